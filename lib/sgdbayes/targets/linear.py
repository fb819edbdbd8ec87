"""Linear regression with known noise."""

import math

import numpy as np
from numpy.typing import ArrayLike

from sgdbayes.core.namespace import Array, Floats, Namespace
from sgdbayes.inputs import validation
from sgdbayes.targets.regression import Regression


class LinearRegression(Regression):
    r"""The model :math:`y_n \sim \mathcal N(x_n^\top\theta, \sigma^2)` with a Gaussian prior.

    Nothing is centred or scaled, and an intercept is a column of ones that you add.

    Parameters
    ----------
    X : array_like
        Features, shape ``(n, dim)``.
    y : array_like
        Responses, shape ``(n,)``.
    prior_precision : float
        The prior is N(0, I / prior_precision); 0 makes it flat.
    noise_variance : float
        The known :math:`\sigma^2`.
    """

    is_convex = is_quadratic = True

    def __init__(
        self, X: ArrayLike, y: ArrayLike, prior_precision: float = 1.0, noise_variance: float = 1.0
    ) -> None:
        super().__init__(X, y, prior_precision)
        self.noise_variance = validation.number("noise_variance", noise_variance)

    def _row_loss(self, xp: Namespace, predictor: Array, y: Array) -> Array:
        return (predictor - y) ** 2 * xp.constant(0.5 / self.noise_variance)

    def _row_slope(self, xp: Namespace, predictor: Array, y: Array) -> Array:
        return (predictor - y) * xp.constant(1 / self.noise_variance)

    def _row_curvature(self, predictor: Floats, y: Floats) -> Floats:
        return np.full_like(predictor, 1 / self.noise_variance)

    def _newton(self, point: Floats, hessian: Floats) -> Floats:
        # The prior enters as extra rows, which avoids squaring the condition number of X.
        ridge = math.sqrt(self.prior_precision * self.noise_variance) * np.eye(self.dim)
        design = np.vstack([self.X, ridge])
        lengths = np.linalg.norm(design, axis=0)
        mode: Floats = np.linalg.lstsq(design / lengths, np.pad(self.y, (0, self.dim)))[0] / lengths
        return mode
