"""What models with rows of data share: a Gaussian prior, minibatches and a mode."""

import copy
from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import ClassVar, Self, TypeAlias

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from sgdbayes.core.eager import HOST
from sgdbayes.core.linalg import is_positive_definite, row_covariance, symmetrise
from sgdbayes.core.namespace import Array, Floats, Namespace, Random
from sgdbayes.inputs import validation
from sgdbayes.targets.base import GradientEstimator, LogDensity, LossModel, require_dense
from sgdbayes.targets.batches import Batches
from sgdbayes.targets.laplace import LaplaceFrame, LocalModel

NEWTON_STEPS = 100


# The negative log likelihood and its gradient, summed over rows: `Namespace.sum_rows` of some data.
RowSums: TypeAlias = Callable[..., tuple[Array, Array]]


class DataModel(LossModel):
    """Example n contributes ℓₙ(θ) = −log likelihoodₙ(θ) + prior_precision·‖θ‖²/(2N).

    A subclass gives the three abstract methods, none of which needs a dim × dim matrix.
    """

    prior_precision: float
    is_convex: ClassVar[bool] = False  # if so, Newton's method can start anywhere
    _flat_cause = (
        "It is flat or curves down in some direction: features may be collinear or labels "
        "separable, a parameter unused, the loss straight between kinks, or start a saddle. "
        "Raise prior_precision, smooth the loss, or move start."
    )
    _runaway_cause = (
        "The loss may keep falling, as with separable labels, be flat, as with collinear features, "
        "or have a kink at its minimum. Raise prior_precision, or smooth the loss."
    )

    @cached_property
    def start(self) -> Floats:
        """Where the search for the mode begins."""
        return np.zeros(self.dim)

    @abstractmethod
    def bind_rows(self, xp: Namespace) -> RowSums:
        """Bring the data to a device."""

    @abstractmethod
    def _row_gradients(self, point: Floats) -> Floats:
        """Each row's gradient, without the prior."""

    @abstractmethod
    def _curvature_product(self, point: Floats, vectors: Floats) -> Floats:
        """The mean of the rows' Hessians, without the prior, times each of ``(k, dim)``."""

    def _curvature(self, point: Floats) -> Floats:
        """That mean as a matrix."""
        require_dense(self.dim)
        return symmetrise(self._curvature_product(point, np.eye(self.dim)))

    def bind(self, xp: Namespace) -> LogDensity:
        sums, precision = self.bind_rows(xp), xp.constant(self.prior_precision)

        def evaluate(log_prob: bool, grad: bool, position: Array) -> tuple[Array, Array]:
            losses, slopes = sums(log_prob, grad, position)
            return (
                -losses - precision / 2 * xp.dot(position, position) if log_prob else None,
                -slopes - precision * position if grad else None,
            )

        return LogDensity(
            lambda position: evaluate(True, False, position)[0],
            lambda position: evaluate(False, True, position)[1],
            partial(evaluate, True, True),
        )

    def bind_batch(self, xp: Namespace, size: int) -> Callable[[Array, Array], Array]:
        """The mean of ∇ℓₙ at a position, over a batch of `size` rows."""
        sums, decay = self.bind_rows(xp), xp.constant(self.prior_precision / self.n)
        return lambda at, rows: sums(False, True, at, rows)[1] / float(size) + decay * at

    def bind_estimator(self, xp: Namespace, batches: Batches) -> GradientEstimator:
        return estimator(xp, batches, self.bind_batch(xp, batches.size))

    def with_prior(self, prior_precision: float) -> Self:
        """The same model and data, with another prior precision."""
        model = copy.copy(self)
        vars(model).pop("_mode", None)
        vars(model)["prior_precision"] = validation.number(
            "prior_precision", prior_precision, zero=True
        )
        return model

    def example_gradients(self, position: ArrayLike | None = None) -> Floats:
        """Every ∇ℓₙ at one position, by default the mode; shape ``(n, dim)``."""
        point = self.point(position)
        return self._row_gradients(point) + self.prior_precision / self.n * point

    def gradient_covariance(self, position: ArrayLike | None = None) -> Floats:
        return row_covariance(self._row_gradients(self.point(position)))

    def hessian(self, position: ArrayLike | None = None) -> Floats:
        curvature = self._curvature(self.point(position))
        return curvature + self.prior_precision / self.n * np.eye(self.dim)

    def hessian_product(self, vectors: Floats, position: ArrayLike | None = None) -> Floats:
        prior = self.prior_precision / self.n * vectors
        return self._curvature_product(self.point(position), vectors) + prior

    def mode(self) -> Floats:
        return self._mode.copy()

    @cached_property
    def _mode(self) -> Floats:
        start = self.start if self.is_convex else self._bfgs()
        hessian = self.hessian(start)
        if not is_positive_definite(hessian):
            raise ValueError(f"The loss has no unique minimum. {self._flat_cause}")
        return self._newton(start, hessian)

    def _bfgs(self) -> Floats:
        """Newton's method needs a convex neighbourhood, which BFGS finds."""
        density = self.bind(HOST)

        def objective(point: Floats) -> tuple[float, Floats]:
            log_prob, grad = (value[0] / self.n for value in density.both(point[None]))
            return (-log_prob if np.isfinite(log_prob) else np.inf), -grad

        with np.errstate(all="ignore"):
            if not np.isfinite(np.hstack(objective(self.start))).all():
                raise ValueError(f"loss or grad is not finite at {self.start}. Pass another start.")
            return np.asarray(minimize(objective, self.start, jac=True, method="BFGS").x)

    def _newton(self, point: Floats, hessian: Floats) -> Floats:
        """Newton's method, halving any step that overshoots."""
        metric = hessian  # later Hessians vanish if the weights run away, and would hide the steps
        for _ in range(NEWTON_STEPS):
            step = np.linalg.solve(hessian, self.loss_gradient(point))
            if step @ metric @ step < 1e-15:  # the error after this step is its square
                return point - step
            loss = self.loss(point)
            while not self.loss(point - step) <= loss + 1e-12 * abs(loss):
                step /= 2
            point = point - step
            hessian = self.hessian(point)
            if not is_positive_definite(hessian):
                break
        raise ValueError(f"The search for the mode does not settle. {self._runaway_cause}")

    def near_mode(self) -> LocalModel:
        frame = LaplaceFrame(self.mode(), scipy.linalg.cholesky(self.hessian()))
        noise = row_covariance(self._row_gradients(frame.mode) @ frame.inverse)
        return LocalModel(frame, self.n, noise, noise_growth=None)


def estimator(
    xp: Namespace, batches: Batches, gradient: Callable[[Array, Array], Array]
) -> GradientEstimator:
    """Draw the rows of each step, and take a gradient on them."""

    def estimate(random: Random, position: Array, order: Array, step: int) -> tuple[Array, Array]:
        rows, order = batches.draw(xp, random, order, step)
        return gradient(position, rows), order

    return estimate
