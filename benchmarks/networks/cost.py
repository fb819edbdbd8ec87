"""The time and the memory of a forecast for a million weights, each in a new process."""

import time
import warnings
from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import sgdbayes.torch
from benchmarks.measure import in_new_process, peak_megabytes
from benchmarks.networks.loops import train
from benchmarks.tables import heading, row

ROWS, FEATURES, WIDTH, TRAINING, HORIZON = 5000, 256, 880, 10, 40


class Cost(NamedTuple):
    weights: int
    epoch: float  # seconds
    forecast: float
    rank: int
    megabytes: float


def measure(batch_size: int, outputs: int) -> Cost:
    torch.manual_seed(0)
    X, teacher = torch.randn(ROWS + outputs, FEATURES), torch.randn(FEATURES, 10) / FEATURES**0.5
    y = torch.distributions.Categorical(logits=3 * X @ teacher).sample()
    loader = DataLoader(TensorDataset(X[:ROWS], y[:ROWS]), batch_size, shuffle=True)
    layers = nn.Linear(FEATURES, WIDTH), nn.ReLU(), nn.Linear(WIDTH, WIDTH), nn.ReLU()
    network = nn.Sequential(*layers, nn.Linear(WIDTH, 10))
    optimiser = torch.optim.SGD(network.parameters(), 0.01, 0.9, weight_decay=0.005)
    train(network, optimiser, loader, TRAINING)
    began = time.perf_counter()
    train(network, optimiser, loader, TRAINING)
    trained = time.perf_counter()
    with warnings.catch_warnings(action="ignore", category=sgdbayes.ApproximationWarning):
        forecast = sgdbayes.torch.forecast(
            network,
            optimiser,
            loader,
            nn.functional.cross_entropy,
            outputs=lambda network: network(X[ROWS:])[:, 0],
            epochs=HORIZON,
        )
    times = (trained - began) / TRAINING, time.perf_counter() - trained
    weights = sum(x.numel() for x in network.parameters())
    return Cost(weights, *times, forecast.rank, peak_megabytes())


def table() -> Iterator[str]:
    costs = {case: in_new_process(measure, *case) for case in ((32, 1), (32, 100), (128, 1))}
    yield f"\nFor {costs[32, 1].weights:,} weights, {ROWS:,} rows and {HORIZON} epochs ahead."
    yield heading(
        "Batch",
        "Outputs",
        "Epoch, s",
        "Basis vectors per output",
        "Time per output, in epochs",
        "Peak MB",
    )
    for (batch_size, outputs), cost in costs.items():
        each = cost.rank / outputs, cost.forecast / cost.epoch / outputs
        numbers = f"{cost.epoch:.2f}", *(f"{x:.1f}" for x in each), f"{cost.megabytes:,.0f}"
        yield row(str(batch_size), str(outputs), *numbers)
