"""The multivariate normal law in a formula, with its matrix inverted in numbers.

With w = K⁻¹r, the log density is −(rᵀw + log det K + n·log 2π)/2. Its slope in r is −w, and in K
it is (wwᵀ − K⁻¹)/2. One elimination gives all of them.
"""

import math
from collections.abc import Callable
from itertools import islice
from typing import Any

import numpy as np
import sympy

from sgdbayes.core.namespace import Array, Namespace
from sgdbayes.targets.expressions.exact import Evaluator
from sgdbayes.targets.expressions.primitives import Primitive

INDEFINITE = (
    " A normal law needs a cov that is positive definite by more than rounding. Declare a variance "
    "positive, and add to the diagonal of a smooth kernel."
)


def formula_hint(formulas: list[Any]) -> str:
    """What to add to a complaint about the values of these."""
    return INDEFINITE * any(x.has(NormalTerms) for x in formulas)


class NormalTerms(Primitive):
    """The log density, and its slope in each argument: K's lower triangle by rows, and then r."""

    @property
    def operations(self) -> int:
        """On arrays."""
        return 6 * len(self.args)

    @property
    def work(self) -> int:
        """On numbers."""
        return len(self.args) * math.isqrt(2 * len(self.args))

    @classmethod
    def compute(cls, xp: Namespace, *values: Array) -> Array:
        n, entries = math.isqrt(2 * len(values) + 2) - 1, iter([*values, 0.0])
        bordered = [list(islice(entries, i + 1)) for i in range(n + 1)]
        log_det, (*inverse, (*w, square)) = xp.eliminate(bordered)  # both with a minus sign
        slopes = []
        for i, row in enumerate(inverse):  # an entry below the diagonal stands in K twice
            slopes += [w[i] * w[j] + row[j] for j in range(i)] + [(w[i] * w[i] + row[i]) / 2]
        return (square - log_det - n * math.log(2 * math.pi)) / 2, slopes + [-x for x in w]


class NormalLogDensity(Primitive):
    """Of a `NormalTerms`, which it shares with its derivatives."""

    @classmethod
    def compute(cls, xp: Namespace, *values: Array) -> Array:
        return values[0][0]

    def change(self, rate: Callable[[Any], Any]) -> Any:
        """Its derivative, given that of each entry."""
        rates = enumerate(map(rate, self.args[0].args))
        return NormalChange(*self.args, *(x for pair in rates if pair[1] != 0 for x in pair))

    def _eval_evalf(self, bits: int) -> Any:
        if self.free_symbols:
            return None
        return sympy.sympify(Evaluator([], [], [self])(np.empty(0))[0]).evalf()


class NormalChange(Primitive):
    """Of a `NormalTerms`, and then the place and the rate of change of each entry that moves."""

    @classmethod
    def eval(cls, terms: Any, *moves: Any) -> Any:
        return None if moves else sympy.S.Zero

    @classmethod
    def compute(cls, xp: Namespace, *values: Array) -> Array:
        (_, slopes), places, rates = values[0], values[1::2], values[2::2]
        return sum(slopes[int(place)] * rate for place, rate in zip(places, rates, strict=True))
