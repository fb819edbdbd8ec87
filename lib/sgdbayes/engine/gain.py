"""Estimate whether a job would finish sooner on a card.

It looks at the arguments alone, and not at a clock, a cache or the number of cores, so a seed
repeats. The launches were counted. The card's times are assumed, so it must win by a margin.
"""

import math
from typing import NamedTuple

from sgdbayes.adaptation.kernel import Adapting
from sgdbayes.adaptation.length import MOST_STEPS
from sgdbayes.core.eager import TILE
from sgdbayes.samplers.adjusted import AdjustedSampler
from sgdbayes.samplers.base import Sampler
from sgdbayes.samplers.hmc import HMC, TYPICAL_STEPS
from sgdbayes.targets.base import LossModel, Target
from sgdbayes.targets.batches import LONGEST_TABLE, Batches
from sgdbayes.targets.control_variates import ControlVariates
from sgdbayes.targets.data import DataModel
from sgdbayes.targets.mlp import MLP

MARGIN = 2
START = 5.0  # seconds to open the card, and to compile CuPy's kernels and ours
LAUNCH = 7e-6  # seconds for CuPy to start one operation
ON_CARD = 2e-12  # seconds for one number of such an operation
IN_THREAD, THREADS = 2e-9, 2**14  # seconds for a thread's instruction; threads that run at once
LONGEST_LAUNCH = 0.5  # seconds; the watchdog of a card that drives a display may allow only two


class Step(NamedTuple):
    """The size of one step."""

    launches: float  # array operations, for all the chains together
    products: float  # one chain's arithmetic that the array engine leaves to BLAS
    others: float  # the rest of its arithmetic


def step_of(target: Target, sampler: Sampler, chains: int) -> Step:
    if isinstance(sampler, Adapting):
        step = step_of(target, sampler.sampler, chains)
        return step._replace(launches=step.launches + 40)  # to tune the step, and to report
    batches = sampler.batches(target.n) if isinstance(target, LossModel) else None
    copies = 2 if batches and isinstance(target, ControlVariates) else 1
    model, dim = target.model if isinstance(target, ControlVariates) else target, target.dim
    rows = 0 if not isinstance(model, DataModel) else batches.size if batches else model.n
    if isinstance(model, MLP):
        launches = 18 + 9 * len(model.hidden)
        products, others = 6 * dim * rows, 20 * sum(model.hidden) * rows
    elif rows:
        launches = (10 + model.operations) * (1 if batches else math.ceil(rows * chains / TILE))
        products, others = 4 * dim * rows, 30 * rows
        if batches:  # each chain gathers rows of its own
            products, others = 0, others + products
    elif isinstance(model, LossModel):
        launches, products, others = 4, 2 * dim**2, 0
    else:  # a formula, with a few operations on each coordinate
        launches, products, others = (
            max(10 * dim, model.operations),
            0,
            max(20 * dim, model.operations),
        )

    repeats = copies * _leapfrog_steps(sampler)
    around = 30 if isinstance(sampler, AdjustedSampler) else 4
    choosing = _launches_to_choose(batches) if batches and rows else 0
    return Step(
        around + choosing + repeats * (launches + 3),
        repeats * products,
        repeats * (others + 4 * dim) + 40 * dim,
    )


def _leapfrog_steps(sampler: Sampler) -> float:
    if not isinstance(sampler, HMC):
        return 1
    if sampler.n_steps is None:
        return TYPICAL_STEPS
    return (sampler.n_steps + 1) / 2 if sampler.jitter else sampler.n_steps


def stretch(sampler: Sampler) -> float:
    """The longest step over a traced one. Warm-up may find that it needs long trajectories."""
    own = sampler.sampler if isinstance(sampler, Adapting) else sampler
    return MOST_STEPS / TYPICAL_STEPS if isinstance(own, HMC) and own.n_steps is None else 1


def _launches_to_choose(batches: Batches) -> int:
    if batches.batching == "without_replacement":
        return 22 + 3 * (batches.size - 1).bit_length()
    return 108 if batches.batching == "reshuffle" and batches.n > LONGEST_TABLE else 0


def kernel_seconds(instructions: float, chains: int) -> float:
    """For one step of a kernel with a thread for each chain. No launch is shorter."""
    return IN_THREAD * instructions * math.ceil(chains / THREADS)


def gains(
    target: Target, sampler: Sampler, chains: int, steps: int, engine: str, on_cpu: bool
) -> bool:
    """`engine` is "array" for a job that cannot be fused. `on_cpu` says if it can be there."""
    launches, products, others = step_of(target, sampler, chains)
    kernel = kernel_seconds(products + others, chains)
    card = LAUNCH * launches + ON_CARD * chains * (products + others)
    if engine == "fused":
        card = kernel
    elif engine == "auto" and kernel * stretch(sampler) <= LONGEST_LAUNCH:
        card = min(card, kernel)
    # The CPU's times are those of a 2 GHz Xeon, with four cores for the kernel.
    cpu = 3e-6 * launches + chains * (0.03e-9 * products + 0.4e-9 * others)
    if engine != "array" and on_cpu:
        cpu = min(cpu, 0.02e-9 * chains * (products + others))
    return MARGIN * (START + steps * card) < steps * cpu
