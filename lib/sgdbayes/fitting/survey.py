"""How far a posterior is from Gaussian, and how much its rows differ."""

from functools import cached_property

import numpy as np
from scipy.special import ndtri

from sgdbayes.adaptation.metric import triangular
from sgdbayes.core.factored import square
from sgdbayes.core.namespace import Floats
from sgdbayes.diagnostics import stein
from sgdbayes.targets.base import LossModel
from sgdbayes.targets.data import DataModel
from sgdbayes.theory.tuning.recipe import Batch, quiet_batch

# Departures from Gaussian, up to which the mode's curvature serves as it is, and at all.
NEARLY_GAUSSIAN, ROUGHLY_GAUSSIAN = 0.15, 0.5


class Survey:
    """Of a model whose mode has a definite Hessian."""

    def __init__(self, model: LossModel, generator: np.random.Generator) -> None:
        self.model, self.generator = model, generator
        self.frame, _ = model.near_mode().standardised()
        # Every axis gets the same normal quantiles, so that the choice does not hang on luck.
        quantiles = ndtri((np.arange(stein.PROBES) + 0.5) / stein.PROBES)
        probes = generator.permuted(np.tile(quantiles[:, None], model.dim), axis=0)
        with np.errstate(all="ignore"):
            excess = stein.residuals(model, self.frame, self.frame.restore(probes))
        self.departure = stein.departure(excess)

    @property
    def is_nearly_gaussian(self) -> bool:
        return self.departure < NEARLY_GAUSSIAN

    @property
    def cov(self) -> Floats:
        return metric_of(self.frame.inverse)

    def starts(self, count: int) -> Floats:
        """Laplace's draws, each brought towards the mode until it is not behind a wall."""
        mode, dim = self.frame.mode, self.model.dim
        points = self.frame.restore(self.generator.standard_normal((count, dim)))
        if self.is_nearly_gaussian and self.model.traits.is_entire:
            return points
        lowest = self.model.log_prob(mode) - dim - 10
        for _ in range(30):
            if not (is_far := ~(self.model.log_prob(points) > lowest)).any():
                break
            points[is_far] = mode + (points[is_far] - mode) / 2
        return points

    @cached_property
    def batch(self) -> Batch:
        assert isinstance(self.model, DataModel)
        return quiet_batch(self.model)

    def cost_of_check(self, draws: int) -> float:
        return min(stein.gradients_needed(self.departure, draws), stein.MOST_GRADIENTS)


def metric_of(root: Floats) -> Floats:
    return square(triangular(root))
