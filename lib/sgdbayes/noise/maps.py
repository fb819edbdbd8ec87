"""Two chaotic maps whose lagged covariances are known, and a watch on an orbit for collapse.

A chaotic orbit never repeats, but there are finitely many floats, so a computed one does. Each new
value is compared with the one before, and with a copy saved every so many steps. A cycle no longer
than that interval returns to the copy, and is found within two intervals.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sgdbayes.core.namespace import Array, Floats, Namespace, Random
from sgdbayes.inputs import validation
from sgdbayes.noise.source import Autocovariance, ScaledSource, Stream

INTERVALS = (128, 16384)


class Orbit(NamedTuple):
    """The state of a map, with the copy that was last saved for each of the `INTERVALS`."""

    state: Array
    saved: tuple[Array, ...]
    step: int


def start_orbit(xp: Namespace, state: Array) -> Orbit:
    if xp.dtype != np.float64:
        raise ValueError(
            f"A chaotic map needs dtype='float64': in {xp.dtype} its orbits fall into short cycles."
        )
    return Orbit(state, (state,) * len(INTERVALS), 0)


def repeats(orbit: Orbit, state: Array) -> Array:
    """Which coordinates of the next state have been seen before."""
    seen = state == orbit.state
    for copy in orbit.saved:
        seen = seen | (state == copy)
    return seen


def advance_orbit(xp: Namespace, orbit: Orbit, state: Array) -> Orbit:
    saved = (
        xp.when(orbit.step % interval == interval - 1, lambda _: state, copy)
        for interval, copy in zip(INTERVALS, orbit.saved, strict=True)
    )
    return Orbit(state, tuple(saved), orbit.step + 1)


@dataclass(frozen=True, eq=False)
class SkewTent(ScaledSource):
    r"""The noise :math:`\xi_k = \sqrt{12}\,B(\omega_k - \tfrac12)`, where :math:`\omega` moves to
    :math:`\omega/c` below the peak :math:`c`, and to :math:`(1-\omega)/(1-c)` above it.

    Each orbit starts from the invariant law, which is uniform, and
    :math:`\Gamma_j = (2c-1)^j BB^\top`. An orbit that collapses in floating point is restarted at
    a random point.

    Parameters
    ----------
    peak : float
        :math:`c`, strictly between 0 and 1, and not ½.
    scale : float or array_like
        :math:`B`: a standard deviation, one for each coordinate, or a matrix with ``dim`` rows and
        a column for each independent orbit.
    """

    peak: float
    scale: float | Floats = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        self._clean("peak", validation.between, low=0, high=1)
        if self.peak == 0.5:
            raise ValueError(
                "With peak=0.5 each step discards one bit, so every floating-point orbit collapses "
                "to 0 within 55 steps. For uncorrelated chaotic noise, use LogisticMap."
            )

    def bind(self, xp: Namespace, dim: int) -> Stream:
        peak = xp.constant(self.peak)

        def tent(state: Array) -> Array:
            rising = state < peak
            return xp.where(rising, state, 1 - state) / xp.where(rising, peak, 1 - peak)

        return _orbits(xp, tent, lambda uniform: uniform, math.sqrt(12), self, dim)

    def lagged_covariances(self, dim: int) -> Autocovariance:
        return self.geometric(dim, 2 * self.peak - 1)


@dataclass(frozen=True, eq=False)
class LogisticMap(ScaledSource):
    r"""The noise :math:`\xi_k = \sqrt8\,B(\omega_k - \tfrac12)`, where
    :math:`\omega_{k+1} = 4\omega_k(1 - \omega_k)`.

    Each orbit starts from the invariant arcsine law. The noise is uncorrelated, with
    :math:`\Gamma_0 = BB^\top`, although each value fixes the next. An orbit that collapses in
    floating point is restarted at a random point.

    Parameters
    ----------
    scale : float or array_like
        :math:`B`, as for :class:`SkewTent`.
    """

    scale: float | Floats = 1.0

    def bind(self, xp: Namespace, dim: int) -> Stream:
        def arcsine(uniform: Array) -> Array:
            return xp.function("sin")(math.pi / 2 * uniform) ** 2

        return _orbits(xp, lambda state: 4 * state * (1 - state), arcsine, math.sqrt(8), self, dim)

    def lagged_covariances(self, dim: int) -> Autocovariance:
        return self.geometric(dim, 0.0)


def _orbits(
    xp: Namespace,
    update: Callable[[Array], Array],
    quantile: Callable[[Array], Array],  # of the invariant law
    gain: float,  # what gives ω − ½ unit variance
    source: ScaledSource,
    dim: int,
) -> Stream:
    width, scale = source.width(dim), xp.constant(gain * source.scale)

    def start(random: Random, position: Array) -> Orbit:
        return start_orbit(xp, quantile(random.uniform(width)))

    def step(random: Random, orbit: Orbit, *_: Array) -> tuple[Array, Orbit]:
        state = update(orbit.state)
        state = xp.where(repeats(orbit, state), random.uniform(width), state)
        return xp.apply(scale, orbit.state - 0.5), advance_orbit(xp, orbit, state)

    return Stream(start, step)
