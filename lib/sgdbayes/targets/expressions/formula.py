"""SymPy expressions, rewritten in the vocabulary of `Namespace`."""

import math
import operator
from collections.abc import Callable, Iterable
from functools import lru_cache, partial, reduce
from typing import Any, TypeAlias

import numpy as np
import sympy

from sgdbayes.core.namespace import Array, Namespace
from sgdbayes.targets.expressions.primitives import Primitive

Formula: TypeAlias = Callable[[dict[Any, Array]], Array]  # values of the symbols to a scalar

FUNCTIONS = {
    **{name: name for name in "exp log sin cos tan sinh cosh tanh sign erf erfc gamma".split()},  # noqa: SIM905
    **{"a" + name: "arc" + name for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "Abs": "abs",
    "loggamma": "gammaln",
    "Not": "logical_not",
}
BINARY_FUNCTIONS = {"Min": "minimum", "Max": "maximum", "atan2": "arctan2"}
OPERATORS = {
    "Add": operator.add,
    "Mul": operator.mul,
    "And": operator.and_,
    "Or": operator.or_,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "Equality": operator.eq,
    "Unequality": operator.ne,
}
# These are finite at every real argument, and so are their derivatives.
ENTIRE = {"Add", "Mul", "exp", "sin", "cos", "sinh", "cosh", "tanh", "atan", "erf", "erfc"}


def coordinates(symbols: Any, name: str = "symbols") -> list[Any]:
    """The symbols of a position, in order."""
    listed = list(symbols) if isinstance(symbols, Iterable | sympy.MatrixBase) else [symbols]
    if (
        isinstance(symbols, set | frozenset)
        or not listed
        or not all(isinstance(symbol, sympy.Symbol) for symbol in listed)
        or len(set(listed)) < len(listed)
    ):
        raise TypeError(f"{name} must be an ordered list of distinct Symbols, not {symbols!r}.")
    if any(symbol.is_integer for symbol in listed):
        raise ValueError(f"{name} must be continuous; sum integer ones out first.")
    return listed


def as_array(name: str, value: Any) -> Any:
    """A scalar, a sequence or a matrix, as an object array of SymPy expressions."""
    entries = np.array(value, dtype=object)
    try:
        expressions = [sympy.sympify(entry, strict=True) for entry in entries.flat]
    except sympy.SympifyError:
        raise TypeError(f"{name} must hold SymPy expressions, not {value!r}.") from None
    return np.array(expressions, dtype=object).reshape(entries.shape)


def program(
    xp: Namespace, symbols: list[Any], shared: list[tuple[Any, Any]], reduced: list[Any]
) -> Callable[[Array], list[Array]]:
    """Evaluate expressions of a position, given as `sympy.cse` splits them."""
    outputs = evaluator(xp, symbols, shared, reduced)

    def evaluate(position: Array) -> list[Array]:
        entries = xp.unstack(position)
        zero = xp.zeros_like(entries[0])  # gives a constant its shape
        return [xp.cast(zero + output) for output in outputs(entries)]

    return evaluate


def evaluator(
    xp: Namespace, symbols: list[Any], shared: list[tuple[Any, Any]], reduced: list[Any]
) -> Callable[[Iterable[Array]], list[Array]]:
    """The same, from a value for each symbol."""
    steps = [(symbol, _formula(xp, expression)) for symbol, expression in shared]
    outputs = [_formula(xp, expression) for expression in reduced]

    def evaluate(inputs: Iterable[Array]) -> list[Array]:
        values = dict(zip(symbols, inputs, strict=True))
        for symbol, formula in steps:
            values[symbol] = formula(values)
        return [output(values) for output in outputs]

    return evaluate


def all_formulas(shared: list[tuple[Any, Any]], reduced: list[Any]) -> list[Any]:
    """Those of a program's steps and of its outputs."""
    return [*(formula for _, formula in shared), *reduced]


def count_operations(shared: list[tuple[Any, Any]], reduced: list[Any]) -> int:
    """About how many array operations a program takes."""
    nodes = (x for each in all_formulas(shared, reduced) for x in sympy.preorder_traversal(each))
    return sum(getattr(x, "operations", None) or max(1, len(x.args) - 1) for x in nodes if x.args)


def is_entire(expression: Any) -> bool:
    """Whether only an overflow can keep it, or its gradient, from being finite."""
    if expression.is_Symbol or expression.is_number:
        return expression.is_Symbol or bool(expression.is_finite)
    if expression.is_Pow:
        return bool(expression.exp.is_Integer and expression.exp > 0) and is_entire(expression.base)
    return type(expression).__name__ in ENTIRE and all(map(is_entire, expression.args))


def _formula(xp: Namespace, expression: Any) -> Formula:
    if expression.is_Symbol:
        return lambda values: values[expression]
    if expression.is_number:
        number, is_setting = _number(expression)
        constant = xp.constant(number) if is_setting else number
        return lambda values: constant
    function, arguments = operation(xp, expression)
    parts = [_formula(xp, argument) for argument in arguments]
    return lambda values: function(*[part(values) for part in parts])


@lru_cache(maxsize=4096, typed=True)
def _number(expression: Any) -> tuple[float, bool]:
    """Its value, and whether it holds a Float. SymPy writes log 0 as complex infinity."""
    return -math.inf if expression is sympy.zoo else float(expression), expression.has(sympy.Float)


def operation(xp: Namespace, expression: Any) -> tuple[Callable[..., Array], tuple[Any, ...]]:
    """The array function at the root of an expression, and what it applies to."""
    name, arguments = type(expression).__name__, expression.args
    if isinstance(expression, Primitive):
        return partial(expression.compute, xp), arguments
    if name in FUNCTIONS:
        return xp.function(FUNCTIONS[name]), arguments
    if name in OPERATORS or name in BINARY_FUNCTIONS:
        binary = OPERATORS.get(name) or xp.function(BINARY_FUNCTIONS[name])
        return (lambda *terms: reduce(binary, terms)), arguments
    match name, arguments:
        case "Pow", (base, power) if power.is_number and power < 0:
            return operator.truediv, (sympy.S.One, base**-power)
        case "Pow", (base, power) if power.is_Integer and power <= 8:  # far quicker than pow
            factors = int(power)
            return (lambda x: reduce(operator.mul, [x] * factors)), (base,)
        case "Pow", (base, power) if power.is_number:
            exponent = float(power)
            return (lambda x: x**exponent), (base,)
        case "Pow", _:
            return operator.pow, arguments
        case "Piecewise", (first, *rest):
            otherwise = sympy.Piecewise(*rest) if rest else sympy.nan
            return xp.where, (first.cond, first.expr, otherwise)
        case "ITE", _:  # SymPy's form of a condition on a Piecewise
            return xp.where, arguments
        case "Heaviside", _:
            return (lambda x, tie: xp.where(x == 0, tie, xp.where(x > 0, 1.0, 0.0))), arguments
        case "DiracDelta", _:
            return float, (sympy.S.Zero,)  # a jump has no slope almost everywhere
        case "polygamma", (sympy.S.Zero, argument):
            return xp.function("digamma"), (argument,)
    raise ValueError(
        f"The expression or its gradient uses {name}, which from_sympy cannot evaluate. "
        "Rewrite it in elementary functions, or pass plain functions."
    )
