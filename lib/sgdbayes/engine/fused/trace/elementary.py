"""Elementary functions in plain arithmetic, because the C library's do not vectorise.

Each reduces its argument to a short interval, and sums a series there to the last bit. On a
vector, the entries' instructions alternate, so the processor overlaps them.
"""

import math
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from sgdbayes.engine.fused.trace.values import Traced, apply, where

# ln 2 in two parts. The first is so short that its product with any exponent is exact.
LN2_HIGH = 355 / 512
LN2_LOW = -2.1219444005469058277e-4


class Format(NamedTuple):
    """A floating-point format, and the terms of each series that it needs."""

    digits: int  # stored bits of the significand
    bias: int
    exp_terms: int
    log_terms: int
    log1p_terms: int
    circle_terms: int


SERIES: dict[str, tuple[Callable[[int], float], tuple[float, float]]] = {
    "exp": (lambda k: 1 / math.factorial(k + 2), (-0.35, 0.35)),  # (eʳ − 1 − r)/r²
    "log1p": (lambda k: 2 / (2 * k + 3), (0, 1 / 9)),  # as the next, for 1 + f up to 2
    "log": (lambda k: 2 / (2 * k + 3), (0, 0.0295)),  # (2 artanh s − 2s)/s³, in s²
    "cos": (lambda k: (-1) ** k / math.factorial(2 * k), (0, 0.617)),  # in a², for |a| ≤ π/4
    "sin": (lambda k: (-1) ** k / math.factorial(2 * k + 1), (0, 0.617)),  # over a
}
FORMATS = {"float64": Format(52, 1023, 10, 7, 10, 7), "float32": Format(23, 127, 5, 3, 4, 4)}


def _format(x: Traced) -> Format:
    return FORMATS[x.program.dtype.name]


def _pattern(x: Traced, number: float) -> int:
    """The bits of a number in the precision of `x`."""
    dtype = x.program.dtype
    return int(np.array(number, dtype).view(f"u{dtype.itemsize}"))


@cache
def _economised(series: str, terms: int) -> list[float]:
    """Trade a series' high powers for lower ones, by the Chebyshev polynomials of its interval."""
    coefficient, interval = SERIES[series]
    kept = np.array([coefficient(k) for k in range(terms + 7)])
    for degree in range(terms + 6, terms - 1, -1):
        chebyshev = Chebyshev.basis(degree, interval).convert(kind=Polynomial)
        kept = (kept - kept[-1] / chebyshev.coef[-1] * chebyshev.coef)[:-1]
    return [float(value) for value in kept]


def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """Horner's rule, on the even and odd terms apart so that the processor overlaps them."""
    square = x * x

    def horner(terms: Sequence[float]) -> Any:
        return terms[0] if len(terms) == 1 else horner(terms[1:]) * square + terms[0]

    return horner(coefficients[1::2]) * x + horner(coefficients[::2])


def _exponential(x: Traced) -> tuple[Any, Any]:
    """eˣ = 2ⁿ·eʳ with |r| ≤ ½ ln 2, and eʳ − 1."""
    digits, bias, terms, *_ = _format(x)
    limit = (bias + digits + 2) * math.log(2)  # beyond it, the result is zero or infinite
    x = where(x < -limit, -limit, x)
    x = where(x > limit, limit, x)
    shift = 1.5 * 2**digits + 2 * bias  # adding this rounds, and leaves n + 2·bias in the low bits
    shifted = x * (1 / math.log(2)) + shift
    n = shifted - shift
    r = x - n * LN2_HIGH - n * LN2_LOW
    rise = r + r * r * polynomial(r, _economised("exp", terms))
    # 2ⁿ comes as two factors, so that their product can overflow or be subnormal.
    whole = apply("bits", shifted)
    half = whole >> 1
    first, second = (apply("from_bits", part << digits) for part in (half, whole - half))
    return (1 + rise) * first * second, rise


def exp(x: Traced) -> Any:
    return _exponential(x)[0]


def expm1(x: Traced) -> Any:
    whole, rise = _exponential(x)
    return where(abs(x) < 0.346, rise, whole - 1)  # where n = 0


def tanh(x: Traced) -> Any:
    fall = expm1(-2 * abs(x))
    return where(x < 0, fall, -fall) / (2 + fall)


def _split(x: Traced) -> tuple[Any, Any, Any]:
    """n, n + bias as an int, and f, where x = 2ⁿ(1 + f) and √½ ≤ 1 + f < √2."""
    digits, bias, *_ = _format(x)
    low = _pattern(x, math.sqrt(0.5))
    moved = apply("bits", x) + (_pattern(x, 1.0) - low)
    field = moved >> digits
    n = apply("from_bits", field | _pattern(x, 2.0**digits)) - (2.0**digits + bias)
    return n, field, apply("from_bits", (moved & (2**digits - 1)) + low) - 1


def _join(n: Any, f: Any) -> Any:
    """n ln 2 + log(1 + f), by the series of 2 artanh s with s = f/(2 + f)."""
    s = f / (2 + f)
    square = s * s
    terms = _economised("log", _format(f).log_terms)
    return n * LN2_HIGH + (f - (s * (f - square * polynomial(square, terms)) - n * LN2_LOW))


def _with_limits(x: Any, ordinary: Any) -> Any:
    special = where(x == 0, -math.inf, where(x > 0, x, math.nan))
    return where((x > 0) & (x < math.inf), ordinary, special)


def log_of_normal(x: Traced) -> Any:
    """For a positive, finite number that is not subnormal."""
    n, _, f = _split(x)
    return _join(n, f)


def log(x: Traced) -> Any:
    digits, bias, *_ = _format(x)
    subnormal = x < 2.0 ** (1 - bias)
    n, _, f = _split(where(subnormal, x * 2.0**digits, x))
    return _with_limits(x, _join(where(subnormal, n - digits, n), f))


def log1p(x: Traced) -> Any:
    digits, bias, *_ = _format(x)
    rounded = 1 + x
    n, field, f = _split(rounded)
    lost = (x - (rounded - 1)) * apply("from_bits", (2 * bias - field) << digits)
    return _with_limits(rounded, _join(n, where(x < 2.0**digits, f + lost, f)))


def _log1p_to_one(f: Any) -> Any:
    """For 0 ≤ f ≤ 1, where a longer series saves splitting 1 + f."""
    s = f / (2 + f)
    square = s * s
    return f - s * (f - square * polynomial(square, _economised("log1p", _format(f).log1p_terms)))


def softplus(x: Any) -> Any:
    return where(x > 0, x, 0.0) + _log1p_to_one(exp(-abs(x)))


def over_one_plus_exp(numerator: Any, x: Any) -> Any:
    """By the same exponential as `softplus`, so that a loss and its slope need only one."""
    small = exp(-abs(x))
    return where(x > 0, numerator * small, numerator) / (1 + small)


def logaddexp(a: Any, b: Any) -> Any:
    gap = where(a == b, 0.0, -abs(a - b))  # they may be the same infinity
    return where(a > b, a, b) + _log1p_to_one(exp(gap))


def circle(turns: Traced) -> tuple[Any, Any]:
    """The cosine and sine of 2π·turns, for |turns| ≤ ½: a quarter of the angle, doubled twice."""
    angle = turns * (math.pi / 2)
    square, terms = angle * angle, _format(turns).circle_terms
    cosine = polynomial(square, _economised("cos", terms))
    sine = angle * polynomial(square, _economised("sin", terms))
    for _ in range(2):
        twice = sine + sine
        cosine, sine = 1 - twice * sine, twice * cosine
    return cosine, sine
