"""The chain rule, without 0·∞.

Where a clamp holds an argument still, or a factor has underflowed, the slope is zero however steep
the rest. An expression with no such risk is left to SymPy.
"""

from functools import lru_cache
from typing import Any

import sympy

from sgdbayes.targets.expressions.normal import NormalLogDensity
from sgdbayes.targets.expressions.primitives import Choose, Primitive, Times

KINKS = (sympy.Abs, sympy.sign, sympy.Heaviside, sympy.Max, sympy.Min, sympy.Piecewise)
STEEP = (sympy.exp, sympy.cosh, sympy.sinh, sympy.gamma)


def derivative(expression: Any, symbol: Any) -> Any:
    """The partial derivative. At a kink it is zero, or that of the branch that holds there."""
    if not expression.has(symbol):
        return sympy.S.Zero
    if _is_plain(expression):
        return expression.diff(symbol)
    parts = expression.args
    match expression:
        case sympy.Add():
            return sympy.Add(*(derivative(part, symbol) for part in parts))
        case sympy.Mul():
            terms = (
                (*parts[:i], derivative(x, symbol), *parts[i + 1 :]) for i, x in enumerate(parts)
            )
            return sympy.Add(*(sympy.Mul(*term) for term in terms))
        case sympy.Piecewise():
            return sympy.Piecewise(*((derivative(part, symbol), test) for part, test in parts))
        case Choose():
            return Choose(parts[0], *(derivative(part, symbol) for part in parts[1:]))
        case NormalLogDensity():
            return expression.change(lambda entry: derivative(entry, symbol))
        case sympy.log() if parts[0].has(*KINKS, Primitive):  # no slope where there is no density
            return Choose(parts[0], derivative(parts[0], symbol) / parts[0], sympy.nan)
    terms = (_link(expression, index, symbol) for index, x in enumerate(parts) if x.has(symbol))
    return sympy.Add(*terms)


def _link(outer: Any, index: int, symbol: Any) -> Any:
    """What one argument adds to the derivative of a function."""
    if (slope := _slope(outer, index)) == 0:
        return slope
    inner = derivative(outer.args[index], symbol)
    is_tame = outer.is_Pow and outer.exp.is_Integer and outer.exp > 0
    return slope * inner if is_tame else Times(slope, inner)


def _slope(outer: Any, index: int) -> Any:
    part, others = outer.args[index], outer.args[:index] + outer.args[index + 1 :]
    match outer:
        case Primitive():
            return outer.slope(index)
        case sympy.sign() | sympy.Heaviside():
            return sympy.S.Zero
        case sympy.Abs():
            return sympy.sign(part)
        case sympy.Max():
            return Choose(part - sympy.Max(*others), 1, 0)
        case sympy.Min():
            return Choose(sympy.Min(*others) - part, 1, 0)
        case sympy.Pow() if index == 0:
            return Times(outer.exp, part ** (outer.exp - 1))
        case sympy.Pow():
            return Times(outer, sympy.log(outer.base))
    return outer.fdiff(index + 1)


@lru_cache(maxsize=4096)
def _is_plain(expression: Any) -> bool:
    """Whether it has no kink, no variable power, and no function of something steep."""
    if expression.is_number or not expression.args:
        return True
    if isinstance(expression, (*KINKS, Primitive)):
        return False
    if expression.is_Pow and not (expression.exp.is_Integer and expression.exp > 0):
        return bool(expression.exp.is_number) and _is_gentle(expression.base)
    if isinstance(expression, sympy.exp) and any(x.exp.is_negative for x in _powers(expression)):
        return False
    return all(map(_is_gentle if expression.is_Function else _is_plain, expression.args))


def _is_gentle(expression: Any) -> bool:
    return _is_plain(expression) and not expression.has(*STEEP)


def _powers(expression: Any) -> list[Any]:
    return [power for power in expression.atoms(sympy.Pow) if not power.is_number]
