"""Gaussian noise with an exponential memory."""

import math
from dataclasses import dataclass

from sgdbayes.core.namespace import Array, Floats, Namespace, Random
from sgdbayes.inputs import validation
from sgdbayes.noise.source import Autocovariance, ScaledSource, Stream


@dataclass(frozen=True, eq=False)
class AR1(ScaledSource):
    r"""The noise :math:`\xi_k = B v_k`, where :math:`v_{k+1} = \rho v_k + \sqrt{1 - \rho^2}\,z`.

    It starts in its stationary law, and :math:`\Gamma_j = \rho^j BB^\top`. With
    :math:`\rho = e^{-\eta/\tau}` it is an Ornstein–Uhlenbeck process of correlation time
    :math:`\tau`, seen at the times :math:`k\eta`.

    Parameters
    ----------
    correlation : float
        :math:`\rho`, strictly between −1 and 1. Zero gives white noise.
    scale : float or array_like
        :math:`B`: a standard deviation, one for each coordinate, or a matrix with ``dim`` rows and
        a column for each independent sequence.
    """

    correlation: float
    scale: float | Floats = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._clean("correlation", validation.between, low=-1, high=1)

    def bind(self, xp: Namespace, dim: int) -> Stream:
        width = self.width(dim)
        fresh = math.sqrt((1 - self.correlation) * (1 + self.correlation))
        scale, correlation, renewal = map(xp.constant, (self.scale, self.correlation, fresh))

        def step(random: Random, hidden: Array, *_: Array) -> tuple[Array, Array]:
            return xp.apply(scale, hidden), correlation * hidden + renewal * random.normal(width)

        return Stream(lambda random, position: random.normal(width), step)

    def lagged_covariances(self, dim: int) -> Autocovariance:
        return self.geometric(dim, self.correlation)
