"""What regressions share: each row enters the loss through its predictor x·θ."""

import math
from abc import abstractmethod
from functools import partial
from typing import Any, ClassVar

import numpy as np
import scipy.linalg
from numpy.typing import ArrayLike

from sgdbayes.core.eager import HOST
from sgdbayes.core.linalg import mean_outer, row_covariance
from sgdbayes.core.namespace import Array, Floats, Namespace, Rows
from sgdbayes.inputs import tables, validation
from sgdbayes.inputs.conversion import column_labels
from sgdbayes.targets.data import DataModel, RowSums
from sgdbayes.targets.laplace import LaplaceFrame, LocalModel


class Regression(DataModel):
    """Row n's negative log likelihood is row_loss(xₙ·θ, yₙ)."""

    is_quadratic: ClassVar[bool] = False
    _flat_cause = (
        "The columns of X are collinear. Drop the redundant columns, or raise prior_precision."
    )

    def __init__(self, X: ArrayLike, y: ArrayLike, prior_precision: float = 1.0) -> None:
        self.X = tables.features(X)
        self.n, self.dim = self.X.shape
        self.names = tables.distinct(column_labels(X)) or tables.numbered(self.dim)
        self._given_y = tables.column(validation.array("y", y), self.n)
        self.y = self._encode(self._given_y)
        tables.require_aligned({"X": X, "y": y})
        self.row_data = {"X": self.X, "y": self.y}
        self.prior_precision = validation.number("prior_precision", prior_precision, zero=True)

    def arguments(self) -> dict[str, Any]:
        return super().arguments() | {"y": vars(self).get("_given_y", self.y)}

    def _encode(self, y: Floats) -> Floats:
        """The responses in the form that the row functions take."""
        return y

    @abstractmethod
    def _row_loss(self, xp: Namespace, predictor: Array, y: Array) -> Array:
        """One row's negative log likelihood, up to a constant."""

    @abstractmethod
    def _row_slope(self, xp: Namespace, predictor: Array, y: Array) -> Array:
        """Its derivative in the predictor."""

    @abstractmethod
    def _row_curvature(self, predictor: Floats, y: Floats) -> Floats:
        """Its second derivative, which may be negative."""

    def bind_rows(self, xp: Namespace) -> RowSums:
        def loss(y: Array, predictor: Array) -> Array:
            return self._row_loss(xp, predictor, y)

        def slopes(y: Array, predictor: Array) -> list[Array]:
            return [self._row_slope(xp, predictor, y)]

        return partial(xp.sum_rows, Rows(xp.constant(self.X), xp.constant(self.y), loss, slopes))

    def _row_gradients(self, point: Floats) -> Floats:
        return self._slopes(point)[:, None] * self.X

    def _curvature(self, point: Floats) -> Floats:
        return mean_outer(self.X, self._row_curvature(self.X @ point, self.y))

    def _curvature_product(self, point: Floats, vectors: Floats) -> Floats:
        return (vectors @ self.X.T * self._row_curvature(self.X @ point, self.y)) @ self.X / self.n

    def near_mode(self) -> LocalModel:
        mode = self.mode()
        curvatures = self._row_curvature(self.X @ mode, self.y)
        prior = math.sqrt(self.prior_precision) * np.eye(self.dim)
        weighted = np.vstack([np.sqrt(np.abs(curvatures))[:, None] * self.X, prior])
        root = np.asarray(np.linalg.qr(weighted, mode="r")) / math.sqrt(self.n)
        if curvatures.min() < 0:  # these rows were added where they should be subtracted
            rows = scipy.linalg.solve_triangular(root, self.X.T, trans="T").T
            correction = np.eye(self.dim) + 2 * mean_outer(rows, curvatures.clip(max=0))
            root = scipy.linalg.cholesky(correction) @ root
        rows = scipy.linalg.solve_triangular(root, self.X.T, trans="T").T
        average = mean_outer(rows, curvatures)

        def noise_growth(cov: Floats) -> Floats:
            """mean(AₙΣAₙ) − AΣA, where Aₙ is row n's Hessian; the prior cancels."""
            spreads = np.einsum("ni,ni->n", rows @ cov, rows)
            return mean_outer(rows, curvatures**2 * spreads) - average @ cov @ average

        noise = row_covariance(self._slopes(mode)[:, None] * rows)
        return LocalModel(LaplaceFrame(mode, root), self.n, noise, noise_growth, self.is_quadratic)

    def _slopes(self, point: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.asarray(self._row_slope(HOST, self.X @ point, self.y))
