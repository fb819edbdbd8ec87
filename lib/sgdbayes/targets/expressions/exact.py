"""A program's formulas in mpmath, which has no overflow and as many digits as they need."""

import threading
from collections.abc import Callable
from functools import lru_cache
from typing import Any

import mpmath
import numpy as np
import sympy
from numpy.typing import NDArray

from sgdbayes.core.elimination import Triangle, eliminate
from sgdbayes.core.namespace import Floats
from sgdbayes.targets.expressions.formula import FUNCTIONS, Formula, operation

FEWEST_BITS, MOST_BITS = 128, 1200
HUGE = mpmath.mpf(2) ** 1100  # beyond it an argument counts as infinite, or mpmath may not return
LOCK = threading.Lock()  # all threads share mpmath's precision
ALWAYS_QUICK = {"log", "log1p", "arcsinh", "arccosh", "abs", "maximum", "minimum", "logical_not"}
RENAMED = {name: key for key, name in FUNCTIONS.items() if name.startswith("arc")}


class Evaluator:
    """Stands in for a `Namespace`, on one point. What is not a real number is NaN."""

    def __init__(self, symbols: list[Any], shared: list[Any], outputs: list[Any]) -> None:
        self._symbols = symbols
        self.size = 1  # its nodes, which the time to evaluate it follows
        self._lost, self._has_vanished = 0, False  # the most bits that a sum cost; or all of them
        self._steps = [(symbol, self._formula(expression)) for symbol, expression in shared]
        self._outputs = list(map(self._formula, outputs))

    def __call__(self, point: Floats) -> NDArray[np.object_]:
        """The outputs, not rounded."""
        bits, self._lost, self._has_vanished = 0, 0, False
        while bits < min(FEWEST_BITS // 2 + self._lost, MOST_BITS):
            with LOCK, mpmath.workprec(bits := min(FEWEST_BITS + self._lost, MOST_BITS)):
                values = dict(zip(self._symbols, map(mpmath.mpf, point.tolist()), strict=True))
                for symbol, formula in self._steps:
                    values[symbol] = formula(values)
                outputs = [mpmath.mpf(output(values)) for output in self._outputs]
            if self._has_vanished and not all(map(mpmath.isfinite, outputs)):
                self._lost = MOST_BITS
        return np.array(outputs, dtype=object)

    def _formula(self, node: Any) -> Formula:
        self.size += getattr(node, "work", 1)
        if node.is_Symbol:
            return lambda values: values[node]
        if node.is_number:
            return lambda values: _constant(node, mpmath.mp.prec)
        function, arguments = operation(self, node)  # type: ignore[arg-type]
        parts = list(map(self._formula, arguments))
        return lambda values: self._apply(node, function, [part(values) for part in parts])

    def _apply(self, node: Any, function: Callable[..., Any], parts: list[Any]) -> Any:
        if node.is_Pow and not node.exp.is_number and abs(parts[1]) > HUGE:
            return mpmath.nan
        try:
            value = function(*parts)
        except (ArithmeticError, ValueError):
            return mpmath.nan
        if node.is_Add and mpmath.isfinite(value) and any(parts):
            left = min(mpmath.mag(value), 0) if value else 0
            self._has_vanished |= not value
            self._lost = max(self._lost, max(map(mpmath.mag, parts)) - left)
        return mpmath.nan if isinstance(value, mpmath.mpc) else value

    def function(self, name: str) -> Callable[..., Any]:
        function = OWN.get(name) or getattr(mpmath, RENAMED.get(name, name))
        if name in ALWAYS_QUICK:
            return function
        return lambda *values: function(*(x * mpmath.inf if abs(x) > HUGE else x for x in values))

    def maximum(self, left: Any, right: Any) -> Any:
        return OWN["maximum"](left, right)

    def times(self, left: Any, right: Any) -> Any:
        return left * right if left and right else mpmath.mpf(0)

    def eliminate(self, rows: Triangle) -> tuple[Any, Triangle]:
        pivots, matrix = eliminate(np, object, rows)
        return sum(map(mpmath.log, pivots)), matrix

    def where(self, condition: bool, if_true: Any, if_false: Any) -> Any:
        return if_true if condition else if_false


@lru_cache(maxsize=4096)
def _constant(node: Any, bits: int) -> Any:
    value = -sympy.oo if node is sympy.zoo else sympy.N(node, bits // 3)
    return mpmath.mpf(value if value.is_Float else float(value))


def _erfc(x: Any) -> Any:
    """mpmath's own fails on a huge argument."""
    return mpmath.erfc(x) if abs(x) < 1e100 else _erfcx(x) * mpmath.exp(-x * x) if x > 0 else 2


def _erfcx(x: Any) -> Any:
    if x > 1e100:
        return 1 / (x * mpmath.sqrt(mpmath.pi))
    with mpmath.extraprec(700):  # for the exponent
        return mpmath.exp(x * x) * _erfc(x)


def _log_ndtr(x: Any) -> Any:
    tail = _erfc(abs(x) / mpmath.sqrt(2)) / 2
    return mpmath.log1p(-tail) if x > 0 else mpmath.log(tail)


OWN: dict[str, Callable[..., Any]] = {
    "abs": abs,
    "logical_not": lambda x: not x,
    "maximum": lambda a, b: a if a > b or a != a else b,
    "minimum": lambda a, b: a if a < b or a != a else b,
    "arctan2": mpmath.atan2,
    "gammaln": lambda x: mpmath.loggamma(x).real,
    "gammasgn": lambda x: mpmath.sign(1 if x >= 0 else mpmath.sinpi(x)),
    "expit": lambda x: 1 / (1 + mpmath.exp(-x)),
    "logaddexp": lambda a, b: (
        a if a == b == -mpmath.inf else max(a, b) + mpmath.log1p(mpmath.exp(-abs(a - b)))
    ),
    "erfc": _erfc,
    "erfcx": _erfcx,
    "log_ndtr": _log_ndtr,
}
