"""SGD's time and memory at ten times the usual rows, chains and steps, each in a new process."""

import time
from collections.abc import Iterator
from itertools import product
from typing import Literal, NamedTuple, get_args

import numpy as np

import sgdbayes as sb
from benchmarks.measure import in_new_process, peak_megabytes
from benchmarks.tables import heading, row
from sgdbayes.targets.batches import Batching

Engine = Literal["array", "fused"]
ROWS, DIM, CHAINS, BATCH, RATE = 20_000, 10, 64, 50, 0.05
STEPS: dict[Engine, int] = {"array": 400, "fused": 4000}  # one epoch, and ten


class Cost(NamedTuple):
    setup: float  # seconds
    step: float  # seconds, for all the chains
    megabytes: float


def measure(engine: Engine, batching: Batching, rows: int, chains: int, steps: int) -> Cost:
    generator = np.random.default_rng(0)
    X = generator.standard_normal((rows, DIM))
    y = X.sum(axis=1) + generator.standard_normal(rows)
    sampler = sb.SGD(RATE, BATCH, batching=batching)

    def seconds(length: int) -> float:
        began = time.perf_counter()
        sb.sample(
            model,
            sampler,
            chains=chains,
            draws=1,
            warmup=length - 1,
            seed=0,
            device="cpu",
            engine=engine,
            progress=False,
        )
        return time.perf_counter() - began

    began = time.perf_counter()
    model = sb.LinearRegression(X, y)
    seconds(1)
    setup = time.perf_counter() - began
    overhead = min(seconds(1), seconds(1))  # what every call pays, once its kernel is compiled
    whole = seconds(steps + 1)
    if whole < 1:
        whole = min(whole, seconds(steps + 1))
    return Cost(setup, (whole - overhead) / steps, peak_megabytes())


def table() -> Iterator[str]:
    costs = {}
    for engine, batching in product(STEPS, get_args(Batching)):
        sizes = [(ROWS, CHAINS, STEPS[engine]) * (1 + 9 * grown) for grown in np.eye(4, 3, -1, int)]
        costs[f"`{batching}`, {engine}"] = [
            in_new_process(measure, engine, batching, *size.tolist()) for size in sizes
        ]
    yield f"\nSGD with batches of {BATCH} on a linear regression in {DIM} dimensions. The usual run"
    yield f"has {ROWS:,} rows and {CHAINS} chains, and keeps the last of {STEPS['array']:,} steps,"
    yield f"or of {STEPS['fused']:,} on the fused engine."
    for title, cell in (
        ("Microseconds for a step of all the chains", lambda cost: f"{1e6 * cost.step:,.0f}"),
        ("Seconds to make the model, compile and take one step", lambda cost: f"{cost.setup:.2f}"),
        ("Peak megabytes of the process, data included", lambda cost: f"{cost.megabytes:,.0f}"),
    ):
        yield f"\n**{title}.**"
        yield heading("Batching, engine", "Usual", "10 × rows", "10 × chains", "10 × steps")
        for name, cases in costs.items():
            yield row(name, *map(cell, cases))
