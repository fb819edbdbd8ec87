"""A target from SymPy, as the formulas that it evaluates.

They are stored as they stand after differentiation and the sharing of subexpressions, and rebuilt
without simplifying, so that neither hashing nor another SymPy can reorder a sum. The arguments are:

``symbols``, ``dim``
    The name and assumptions of each symbol. The first ``dim`` are the coordinates.
``log_prob`` and ``gradient``, or ``drift`` and ``noise``
    Each has ``shared``, pairs of a symbol and its formula in order, and ``outputs``, the formulas.
``noise_dim``, ``places``
    For a diffusion: the columns of σ, and the row and column of each output of ``noise``.
``log_scale``
    For a density, if any coordinates are logarithms: their places, and every parameter's name.

A model has ``programs``, each with its own ``symbols``, ``dim`` and ``formulas``, and a
``structure``; `loss.py` lists both. Its other arguments are in `model.py`.

A formula is a list: ``["Symbol", index]``, ``["Rational", p, q]``, ``["Float", p, q, bits]``, a
name from `CONSTANTS` alone, or a name from `OPERATIONS` followed by formulas.
"""

from typing import Any

import sympy
from sympy.functions.elementary.piecewise import ExprCondPair

from sgdbayes.errors import UnstorableError
from sgdbayes.targets.expressions import formula, normal  # noqa: F401, for its primitives
from sgdbayes.targets.expressions.primitives import Primitive

PROGRAMS = ("log_prob", "gradient", "drift", "noise", "formulas")
ASSUMPTIONS = ("real", "positive", "negative", "nonnegative", "nonpositive", "nonzero")
CONSTANTS = {"-oo": -sympy.oo} | {
    name: getattr(sympy, name) for name in ("E", "pi", "oo", "zoo", "nan", "true", "false")
}
OPERATIONS = {"ExprCondPair": ExprCondPair} | {
    name: getattr(sympy, name)
    for name in (
        *formula.FUNCTIONS,
        *formula.BINARY_FUNCTIONS,
        *formula.OPERATORS,
        *("Pow", "Piecewise", "ITE", "Heaviside", "DiracDelta", "polygamma"),
    )
}
OPERATIONS |= {kind.__name__: kind for kind in Primitive.__subclasses__()}


def write_programs(coordinates: list[Any], programs: dict[str, Any]) -> dict[str, Any]:
    indices = {symbol: index for index, symbol in enumerate(coordinates)}
    arguments: dict[str, Any] = {
        name: {
            "shared": [[_write(part, indices) for part in pair] for pair in shared],
            "outputs": [_write(output, indices) for output in outputs],
        }
        for name, (shared, outputs) in programs.items()
    }
    symbols = [[x.name, *filter(x.assumptions0.get, ASSUMPTIONS)] for x in indices]
    return arguments | {"symbols": symbols}


def read_programs(arguments: dict[str, Any]) -> tuple[list[Any], dict[str, Any]]:
    symbols = [
        sympy.Dummy(label, **{word: True for word in ASSUMPTIONS if word in words})
        for label, *words in arguments["symbols"]
    ]
    return symbols[: arguments["dim"]], {
        name: (
            [tuple(_read(part, symbols) for part in pair) for pair in arguments[name]["shared"]],
            [_read(output, symbols) for output in arguments[name]["outputs"]],
        )
        for name in PROGRAMS
        if name in arguments
    }


def _write(node: Any, indices: dict[Any, int], in_number: bool = False) -> list[Any]:
    if node.is_Symbol:
        return ["Symbol", indices.setdefault(node, len(indices))]
    if node.is_Rational:
        return ["Rational", int(node.p), int(node.q)]
    if node.is_Float:
        exact = sympy.Rational(node)
        return ["Float", int(exact.p), int(exact.q), node._prec]
    for name, constant in CONSTANTS.items():
        if node is constant:
            return [name]
    if node.is_number and not in_number:
        try:
            return _write(node, indices, in_number=True)
        except UnstorableError:  # a constant may use any function, and only its value matters
            kind = sympy.Float if node.has(sympy.Float) else sympy.Rational
            return _write(kind(float(node)), indices)
    name = type(node).__name__
    if OPERATIONS.get(name) is not type(node):
        raise UnstorableError(name)
    return [name, *(_write(part, indices, in_number) for part in node.args)]


def _read(node: list[Any], symbols: list[Any]) -> Any:
    match node:
        case ["Symbol", int(index)]:
            return symbols[index]
        case ["Rational", int(p), int(q)]:
            return sympy.Rational(p, q)
        case ["Float", int(p), int(q), int(bits)]:
            return sympy.Float(sympy.Rational(p, q), precision=bits)
        case [name] if name in CONSTANTS:
            return CONSTANTS[name]
        case ["ExprCondPair", value, condition]:
            return ExprCondPair(_read(value, symbols), _read(condition, symbols))
        case [name, *parts] if name in OPERATIONS:
            return OPERATIONS[name](*(_read(part, symbols) for part in parts), evaluate=False)
    raise ValueError(f"{node!r:.60} is not a formula")
