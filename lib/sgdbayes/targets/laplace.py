"""A model near its mode, and the coordinates in which its loss is round."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from sgdbayes.core.namespace import Floats

Growth: TypeAlias = Callable[[Floats], Floats]  # from a covariance to the noise that it adds


@dataclass(frozen=True, eq=False)
class LaplaceFrame:
    """Coordinates z = T(θ − θ*), in which Laplace's approximation is isotropic."""

    mode: Floats
    transform: Floats  # T

    @cached_property
    def inverse(self) -> Floats:
        return np.linalg.inv(self.transform).astype(float)

    @property
    def rounding(self) -> float:
        """How far z may be moved by rounding θ."""
        return float(np.finfo(float).eps * np.linalg.norm(np.abs(self.transform) @ abs(self.mode)))

    def whiten(self, positions: Floats) -> Floats:
        return (positions - self.mode) @ self.transform.T

    def restore(self, whitened: Floats) -> Floats:
        return self.mode + whitened @ self.inverse.T

    def whiten_cov(self, cov: Floats) -> Floats:
        """The covariance of z, given that of θ."""
        return self.transform @ cov @ self.transform.T

    def restore_cov(self, cov: Floats) -> Floats:
        """The covariance of θ, given that of z. A rate H is restored in the same way."""
        return self.inverse @ cov @ self.inverse.T

    def whiten_noise(self, cov: Floats) -> Floats:
        """The covariance of a gradient in z, given that of one in θ."""
        return self.inverse.T @ cov @ self.inverse

    def restore_noise(self, cov: Floats) -> Floats:
        return self.transform.T @ cov @ self.transform


@dataclass(frozen=True, eq=False)
class LocalModel:
    """A model with every example's gradient made linear about the mode.

    The fields are in the frame where the Hessian is the identity. Forming them in θ first would
    lose their small directions to rounding when the data are not centred. The methods are in θ.
    """

    frame: LaplaceFrame
    n: int
    noise: Floats  # C
    noise_growth: Growth | None  # K, where E C(z) = C + K(Cov z), if known
    is_quadratic: bool = False  # whether the gradients were linear already
    plain_noise: Floats | None = None  # C without the control variates, if there are any
    gradient: float | Floats = 0.0  # in θ, if the frame is centred away from the mode
    foresight: Floats | None = None  # E(θ − mean)ξᵀ in θ, where ξ is the next batch's noise

    @property
    def dim(self) -> int:
        return len(self.noise)

    @cached_property
    def hessian(self) -> Floats:
        return self.frame.restore_noise(np.eye(self.dim))

    @cached_property
    def posterior_cov(self) -> Floats:
        return self.frame.restore_cov(np.eye(self.dim)) / self.n

    def gradient_covariance(self, cov: Floats) -> Floats:
        """C + K(Σ): that of one example's gradient, on average over iterates of covariance Σ."""
        growth = self.noise_growth(self.frame.whiten_cov(cov)) if self.noise_growth else 0
        return self.frame.restore_noise(self.noise + growth)

    def mean_square(self, cov: Floats, variance_factor: float) -> Floats:
        """The mean of each entry of ĝ², over batches and over iterates of covariance Σ."""
        A = self.hessian
        moved = A @ cov @ A if self.foresight is None else A @ (cov @ A + 2 * self.foresight)
        variances = np.diag(moved + variance_factor * self.gradient_covariance(cov))
        return np.asarray(self.gradient**2 + variances.clip(min=0))

    def standardised(self) -> tuple[LaplaceFrame, Floats]:
        """The frame in which Laplace's approximation is standard normal, and the sandwich there."""
        frame = LaplaceFrame(self.frame.mode, self.n**0.5 * self.frame.transform)
        return frame, self.noise if self.plain_noise is None else self.plain_noise
