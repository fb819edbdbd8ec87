"""A posterior in the coordinates where Laplace's approximation is the standard normal law."""

import numpy as np

from sgdbayes.core.namespace import Array, Floats, Namespace
from sgdbayes.targets.base import Distribution, LogDensity, LossModel
from sgdbayes.targets.laplace import LaplaceFrame


class Whitened(Distribution):
    """The model's own posterior, as a density of u, where θ = mode + factor·u.

    The axes of u are the principal axes of the posterior, from the widest to the narrowest.
    """

    def __init__(self, model: LossModel) -> None:
        self.model, self.dim, self.mode = model, model.dim, model.mode()
        precisions, axes = np.linalg.eigh(model.n * model.hessian())
        signs = np.sign(axes[np.abs(axes).argmax(axis=0), range(self.dim)])  # LAPACK's may vary
        self.factor: Floats = signs * axes / np.sqrt(precisions)
        self.frame = LaplaceFrame(self.mode, np.linalg.inv(self.factor))

    def bind(self, xp: Namespace) -> LogDensity:
        density = self.model.bind(xp)
        mode, factor, transpose = map(xp.constant, (self.mode, self.factor, self.factor.T))

        def position(u: Array) -> Array:
            return mode + xp.apply(factor, u)

        return LogDensity(
            lambda u: density.log_prob(position(u)),
            lambda u: xp.apply(transpose, density.grad(position(u))),
        )
