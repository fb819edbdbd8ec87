"""The gamma and error functions that likelihoods use, in plain arithmetic that vectorises.

Each is written through a smooth function on a finite interval, which a polynomial interpolates.
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from sgdbayes.engine.fused.trace.elementary import circle, exp, log, log1p, polynomial
from sgdbayes.engine.fused.trace.values import Traced, where

STIRLING = 10  # from here, his series is exact with these Bernoulli numbers
BERNOULLI = [1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6]
HALFWAY = 3.75  # of the map from the half line to an interval (Shepherd and Laframboise, 1981)


class Smooth(NamedTuple):
    """A function of an mpmath context and of t in [−1, 1], and the degrees that it needs."""

    of: Callable[[Any, Any], Any]
    float64: int
    float32: int

    def __call__(self, t: Any) -> Any:
        return polynomial(t, _interpolate(self.of, getattr(self, t.program.dtype.name)))


@cache
def _interpolate(function: Callable[[Any, Any], Any], degree: int) -> list[float]:
    """At Chebyshev's nodes. The sums are in mpmath too, so that every machine gets the same."""
    import mpmath

    mp, count = mpmath.MPContext(), degree + 1
    mp.prec = 100
    angles = [mp.pi * (j + 0.5) / count for j in range(count)]
    values = [function(mp, mp.cos(angle)) for angle in angles]
    sums = (mp.fdot(values, [mp.cos(k * angle) for angle in angles]) for k in range(count))
    series = np.array([float(total * (2 if k else 1) / count) for k, total in enumerate(sums)])
    return [float(value) for value in Chebyshev(series).convert(kind=Polynomial).coef]


def _log_gamma_without_zeros(mp: Any, t: Any) -> Any:
    y = STIRLING ** ((t + 1) / 2)
    return mp.loggamma(y) / (y - 1) / (y - 2)


def _scaled_erfcx(mp: Any, t: Any) -> Any:
    x = HALFWAY * (1 + t) / (1 - t)
    return (1 + 2 * x) * mp.exp(x * x) * mp.erfc(x)


LOG_GAMMA = Smooth(_log_gamma_without_zeros, 21, 9)
DIGAMMA = Smooth(lambda mp, t: mp.digamma(STIRLING ** ((t + 1) / 2)), 21, 9)
ERFCX = Smooth(_scaled_erfcx, 23, 10)


def _half_turns(x: Traced) -> tuple[Any, Any]:
    """cos πf and sin πf, for the distance f from a negative x to the nearest integer."""
    whole = 1 / float(np.finfo(x.program.dtype).eps)  # subtracting this rounds
    return circle(where(x > -whole, x - ((x - whole) + whole), 0.0) / 2)


def gammaln(x: Traced) -> Any:
    """From log Γ(1 + |x|): one step down if x is positive, and otherwise by Euler's reflection."""
    a = abs(x)
    logarithm, inverse = log1p(a), 1 / (1 + a)
    near = a * (a - 1) * LOG_GAMMA(logarithm * (2 / math.log(STIRLING)) - 1)
    terms = [b / (2 * k * (2 * k - 1)) for k, b in enumerate(BERNOULLI, 1)]
    series = inverse * polynomial(inverse * inverse, terms) + (math.log(2 * math.pi) - 1) / 2
    above = where(1 + a < STIRLING, near, (a + 0.5) * (logarithm - 1) + series)
    divisor = where(x < 0, abs(_half_turns(x)[1]) * (1 / math.pi), x)
    return where(x == math.inf, x, where(x < 0, -above, above) - log(divisor))


def digamma(x: Traced) -> Any:
    """From ψ(1 + |x|), in the same way."""
    y = 1 + abs(x)
    logarithm, inverse = log(y), 1 / y
    terms = [b / (2 * k) for k, b in enumerate(BERNOULLI, 1)]
    far = logarithm - inverse * (0.5 + inverse * polynomial(inverse * inverse, terms))
    above = where(y < STIRLING, DIGAMMA(logarithm * (2 / math.log(STIRLING)) - 1), far)
    cosine, sine = _half_turns(x)
    sine = where(sine == 0, math.nan, sine)  # at a pole
    return above - where(x < 0, math.pi * cosine, 1.0) / where(x < 0, sine, x)


def gammasgn(x: Traced) -> Any:
    """Left of zero, Γ has the sign of sin πx."""
    return where((x >= 0) | (_half_turns(x / 2)[1] > 0), 1.0, -1.0)


def _erfcx_of_size(x: Any) -> Any:
    return ERFCX(1 - 2 * HALFWAY / (abs(x) + HALFWAY)) / (1 + 2 * abs(x))


def erfcx(x: Any) -> Any:
    right = _erfcx_of_size(x)
    return where(x < 0, 2 * exp(x * x) - right, right)


def erfc(x: Any) -> Any:
    tail = exp(-x * x) * _erfcx_of_size(x)
    return where(x < 0, 2 - tail, tail)


def log_ndtr(x: Any) -> Any:
    scaled, exponent = _erfcx_of_size(x * math.sqrt(0.5)) / 2, -0.5 * x * x
    return where(x > 0, log1p(-scaled * exp(exponent)), log(scaled) + exponent)
