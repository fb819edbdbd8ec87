"""The batch and the injected noise that keep a tuned chain close to Gaussian.

A batch's noise grows with the distance from the mode, which gives heavy tails, and a rate tuned to
too little noise is at the edge of stability. Both are cured by Gaussian noise that outweighs it.
"""

import math
from typing import NamedTuple

import numpy as np

from sgdbayes.core.linalg import symmetrise
from sgdbayes.core.namespace import Floats
from sgdbayes.core.progress import tick
from sgdbayes.targets.data import DataModel
from sgdbayes.targets.laplace import LocalModel

# In the frame where the Hessian is the identity, the gradient's noise is brought up to this many
# times the target's covariance, and this many times the part that grows.
OVER_TARGET, OVER_GROWTH = 2.0, 5.0
SMALLEST_BATCH = 16  # a step's own overhead is about that of these rows
PROBES = 3


class Batch(NamedTuple):
    size: int
    growth: Floats  # K at the posterior's spread, in that frame

    def noise(self, local: LocalModel) -> Floats:
        """In θ, the covariance of one row's gradient over the posterior."""
        return symmetrise(local.frame.restore_noise(local.noise + self.growth))

    def rate(self, n: int) -> float:
        """The share of the way to the mode that a step goes, in the slowest direction."""
        grown = n * np.linalg.norm(self.growth, 2) / self.size
        return float(2 / (1 + OVER_TARGET + (1 + OVER_GROWTH) * grown))


def topping_up(noise: Floats, growth: Floats, target: Floats) -> Floats:
    """The covariance to inject, beside the batch's `noise` at the mode and its `growth`."""
    return _positive_part(OVER_TARGET * target + OVER_GROWTH * growth - noise)


def _positive_part(matrix: Floats) -> Floats:
    values, axes = np.linalg.eigh(matrix)
    return np.asarray((axes * values.clip(min=0)) @ axes.T)


def quiet_batch(model: DataModel) -> Batch:
    """The batch for control variates at which injected noise does not slow the chain much, and no
    one row can throw it by more than an sd. It watches each row's gradient at a few probes."""
    frame, dim = model.near_mode().frame, model.dim
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (PROBES, dim))
    points = [frame.mode, *frame.restore(signs / model.n**0.5)]
    total, largest = np.zeros((dim, dim)), 0.0
    sums = np.zeros((PROBES, dim))
    with np.errstate(all="ignore"):
        tiles = (model.gradient_tiles(point, frame.inverse) for point in points)
        for centre, *others in zip(*tiles, strict=True):
            tick()
            squares = np.zeros(len(centre))
            for index, other in enumerate(others):
                change = other - centre
                total += change.T @ change
                sums[index] += change.sum(axis=0)
                squares += np.einsum("ni,ni->n", change, change)
            largest = max(largest, squares.max() / PROBES)
    growth = (total - sums.T @ sums / model.n) / (model.n * PROBES)
    if not np.isfinite(growth).all():
        raise ValueError(
            "The gradient is not finite within a few sds of the mode, where a minibatch sampler "
            "would go. Use HMC(), or change variables so that the loss is defined everywhere."
        )
    growth = _positive_part(growth)  # if the rows curve alike, it is all rounding
    for_noise = OVER_GROWTH / OVER_TARGET * model.n * np.linalg.norm(growth, 2)
    for_kicks = 2 / (1 + OVER_TARGET) * math.sqrt(model.n * largest)
    return Batch(min(math.ceil(max(for_noise, for_kicks, SMALLEST_BATCH)), model.n), growth)
