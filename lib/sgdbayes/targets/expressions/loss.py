"""From a user's loss and prior to the programs that a model evaluates."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import sympy
from sympy.functions.elementary.piecewise import ExprCondPair
from sympy.logic.boolalg import BooleanFunction

from sgdbayes.core.namespace import Floats
from sgdbayes.inputs.columns import named_columns
from sgdbayes.inputs.labels import listed
from sgdbayes.targets.expressions.derivative import KINKS, derivative
from sgdbayes.targets.expressions.formula import is_entire
from sgdbayes.targets.expressions.normal import NormalTerms
from sgdbayes.targets.expressions.parameters import Parameters, require_scalar
from sgdbayes.targets.expressions.predictor import linear_predictor
from sgdbayes.targets.expressions.primitives import Trigamma
from sgdbayes.targets.expressions.program import Program
from sgdbayes.targets.expressions.stable import stable
from sgdbayes.targets.expressions.stages import in_stages

PROMISES: dict[str, Callable[[Floats], Any]] = {
    "positive": lambda x: x > 0,
    "negative": lambda x: x < 0,
    "nonnegative": lambda x: x >= 0,
    "nonpositive": lambda x: x <= 0,
    "integer": lambda x: x == np.round(x),
}


class Programs(NamedTuple):
    """A loss in its predictor η and in the other parameters φ, which are not coefficients.

    The first two hold whole formulas, from which the Hessian is derived when it is needed.
    """

    loss: Program  # of η, φ and the data
    penalty: Program  # of the position and the precisions: minus the log prior
    prior: Program  # of the same: the penalty and its gradient
    features: Program  # of the data: each coefficient's
    constant: Program  # of the data: the part of the loss that holds no parameter
    columns: Program  # of the data
    scalars: Program  # of φ
    terms: Program  # of η, the columns and the scalars: the loss, and its slopes in η and φ


class Structure(NamedTuple):
    """What else a model keeps of the formulas. Parameters are given by their places."""

    linear: list[int]  # the coefficients of the predictor
    others: list[int]  # φ
    gaussian: list[int]  # those that log_prior leaves out
    signs: list[int]  # as declared
    is_entire: bool
    is_smooth: bool  # so that the Hessian can be derived


def read_data(loss: Any, parameters: Parameters, data: Any) -> dict[Any, Floats]:
    """A column for each symbol of the loss that is not a parameter."""
    require_scalar("loss", loss)
    if odd := loss.atoms(sympy.Indexed, sympy.MatrixSymbol):
        raise TypeError(
            f"loss contains {min(map(str, odd))}, but can hold only plain Symbols. Write it for "
            "one example, with a symbol for each parameter and each column."
        )
    _require_one_meaning("loss", loss, parameters)
    symbols = list(sympy.ordered(loss.free_symbols - set(parameters.declared)))
    found = named_columns(data, [x.name for x in symbols], parameters.names)
    for symbol, column in zip(symbols, found, strict=True):
        for word, holds in PROMISES.items():
            if symbol.assumptions0.get(word) and (bad := np.flatnonzero(~holds(column))).size:
                raise ValueError(
                    f"{symbol} was declared {word}, and SymPy may have relied on that, but row "
                    f"{bad[0]} has {column[bad[0]]:g}. Mend the data, or declare it real."
                )
    return dict(zip(symbols, found, strict=True))


def derive(
    loss: Any, log_prior: Any, parameters: Parameters, data: Mapping[Any, Floats]
) -> tuple[Programs, Structure]:
    position, (known, columns) = parameters.real, _data_symbols(data)
    covered = _covered(loss, log_prior, parameters)
    loss = loss.replace(ExprCondPair, lambda value, test: ExprCondPair(value, _comparison(test)))
    loss = parameters.in_coordinates(loss.xreplace(dict(zip(data, known, strict=True))))
    if not loss.has(*position):
        raise ValueError("loss holds none of the parameters. For a prior alone, use a Density.")
    is_smooth = not any(
        _lacks_hessian(x, position) for x in (loss, parameters.in_coordinates(log_prior))
    )

    def is_finite(feature: Any) -> bool:
        return bool(
            np.isfinite(Program(known, [], [feature]).table(columns, len(columns[0]))).all()
        )

    predictor = sympy.Dummy("predictor", real=True)
    loss, features = linear_predictor(loss, position, predictor, is_finite)
    others = [x for x in position if loss.has(x)]
    constant, loss = stable(loss).as_independent(predictor, *others, as_Add=True)
    slopes = [derivative(loss, symbol) for symbol in (predictor, *others)]
    stages = in_stages([loss, *slopes], known, others)

    precisions = [sympy.Dummy("precision", real=True) for _ in position]
    gaussian = [i for i in range(len(position)) if i not in covered]
    penalty = -parameters.log_density(log_prior)
    for i in set(gaussian) & set(parameters.scale.places if parameters.scale else ()):
        penalty += precisions[i] * sympy.exp(2 * position[i]) / 2
    prior = [parameters.within_support(penalty, sympy.oo)]
    prior += [parameters.within_support(derivative(penalty, x), sympy.nan) for x in position]

    programs = Programs(
        loss=Program([predictor, *others, *known], [], [loss]),
        penalty=Program(position + precisions, [], [penalty]),
        prior=Program.of(position + precisions, prior),
        features=Program.of(known, list(map(stable, features.values()))),
        constant=Program.of(known, [constant]),
        columns=Program.of(known, list(stages.columns)),
        scalars=Program.of(others, list(stages.scalars)),
        terms=Program.of(
            [predictor, *stages.columns.values(), *stages.scalars.values()], stages.outputs
        ),
    )
    linear, rest = (list(map(position.index, group)) for group in (features, others))
    is_finite_everywhere = is_entire(loss) and is_entire(prior[0])
    return programs, Structure(
        linear, rest, gaussian, parameters.signs, is_finite_everywhere, is_smooth
    )


def hessian(whole: Program, count: int) -> Program:
    """The second derivatives of a formula in its first inputs, row by row."""
    (formula,), symbols = whole.outputs, whole.inputs[:count]
    slopes = [derivative(formula, symbol) for symbol in symbols]
    upper = {(i, j): derivative(slopes[i], symbols[j]) for j in range(count) for i in range(j + 1)}
    entries = [upper[min(i, j), max(i, j)] for i in range(count) for j in range(count)]
    return Program.of(whole.inputs, [x.replace(sympy.polygamma, _polygamma) for x in entries])


def _polygamma(order: Any, argument: Any) -> Any:
    return Trigamma(argument) if order == 1 else sympy.polygamma(order, argument)


def _comparison(test: Any) -> Any:
    """A column that stands as a condition is true where it is not zero."""
    if isinstance(test, BooleanFunction):
        return test.func(*map(_comparison, test.args))
    return sympy.Ne(test, 0) if test.is_Symbol else test


def _data_symbols(data: Mapping[Any, Floats]) -> tuple[list[Any], list[Floats]]:
    """Each has the sign that its column has, which spares the formulas their other cases."""
    signs = (
        next((word for word in ("positive", "nonnegative") if PROMISES[word](x).all()), "real")
        for x in data.values()
    )
    known = [sympy.Dummy(x.name, **{word: True}) for x, word in zip(data, signs, strict=True)]
    return known, list(data.values())


def _covered(loss: Any, log_prior: Any, parameters: Parameters) -> list[int]:
    """The parameters that the prior's formula holds."""
    require_scalar("log_prior", log_prior)
    _require_one_meaning("log_prior", log_prior, parameters)
    if unknown := sorted(map(str, log_prior.free_symbols - set(parameters.declared))):
        raise ValueError(
            f"log_prior contains {listed(unknown)}, which parameters does not list. List it, or "
            "substitute a value with .subs."
        )
    used = loss.free_symbols | log_prior.free_symbols
    if unused := [x.name for x in parameters.declared if x not in used]:
        raise ValueError(
            f"parameters lists {listed(unused)}, which neither loss nor log_prior contains. "
            "Use it, or leave it out."
        )
    return [i for i, x in enumerate(parameters.declared) if log_prior.has(x)]


def _require_one_meaning(name: str, expression: Any, parameters: Parameters) -> None:
    names = [x.name for x in expression.free_symbols | set(parameters.declared)]
    if twice := sorted({x for x in names if names.count(x) > 1}):
        raise ValueError(
            f"{name} and parameters hold different symbols named {listed(twice)}, as when only "
            "one is declared positive. Make each symbol once, and use it throughout."
        )


def _lacks_hessian(expression: Any, position: list[Any]) -> bool:
    """Whether it has a kink or a normal law. One in the data alone does not count."""
    return any(
        (part.cond if node.is_Piecewise else part).has(*position)
        for node in expression.atoms(*KINKS, NormalTerms)
        for part in node.args
    )
