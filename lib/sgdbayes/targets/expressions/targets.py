"""Densities and diffusions from SymPy expressions."""

from functools import cached_property
from typing import Any

import numpy as np
import sympy

from sgdbayes.core.eager import HOST
from sgdbayes.core.namespace import Array, Namespace, Traits
from sgdbayes.inputs import validation
from sgdbayes.inputs.tables import distinct
from sgdbayes.targets.base import LogDensity, Target
from sgdbayes.targets.density import Density
from sgdbayes.targets.diffusion import Coefficients, Diffusion
from sgdbayes.targets.expressions.derivative import derivative
from sgdbayes.targets.expressions.exact import Evaluator
from sgdbayes.targets.expressions.formula import (
    all_formulas,
    as_array,
    coordinates,
    count_operations,
    is_entire,
    program,
)
from sgdbayes.targets.expressions.identities import without_synonyms
from sgdbayes.targets.expressions.model import ExpressionModel
from sgdbayes.targets.expressions.normal import formula_hint
from sgdbayes.targets.expressions.parameters import Parameters, declared_sign, require_scalar
from sgdbayes.targets.expressions.primitives import Choose
from sgdbayes.targets.expressions.stable import stable
from sgdbayes.targets.expressions.stored import read_programs, write_programs
from sgdbayes.targets.scales import LogScale


class ExpressionDensity(Density):
    """What :meth:`Density.from_sympy` returns."""

    stored_as = "Density.from_sympy"

    def __init__(self, log_prob: Any, symbols: Any, log_scale: bool = False) -> None:
        parameters = Parameters(symbols, validation.flag("log_scale", log_scale))
        require_scalar("log_prob", log_prob)
        _require_listed("log_prob", log_prob, parameters.declared)
        self.dim, self._symbols = len(parameters.real), parameters.real
        self.log_scale = parameters.scale
        self.names = self.log_scale.coordinates if self.log_scale else parameters.names
        expression = parameters.log_density(log_prob)
        value = parameters.within_support(expression, -sympy.oo)
        gradient = [
            parameters.within_support(derivative(expression, x), sympy.nan) for x in self._symbols
        ]
        self._programs = {"log_prob": sympy.cse([value]), "gradient": sympy.cse(gradient)}
        self.bind(HOST)  # refuse an unknown function now

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return Traits(is_entire=all(map(is_entire, all_formulas(*self._programs["log_prob"]))))

    @cached_property
    def operations(self) -> int:  # type: ignore[override]
        return count_operations(*self._programs["gradient"])

    def formula_hint(self) -> str:
        return formula_hint(all_formulas(*self._programs["log_prob"]))

    def exact_function(self, name: str) -> Evaluator | None:
        formulas = self._programs.get("gradient" if name == "grad" else name)
        return formulas and Evaluator(self._symbols, *formulas)

    def arguments(self) -> dict[str, Any]:
        scale = {"log_scale": tuple(self.log_scale)} if self.log_scale else {}
        return {"dim": self.dim} | scale | write_programs(self._symbols, self._programs)

    def bind(self, xp: Namespace) -> LogDensity:
        value, gradient = (program(xp, self._symbols, *x) for x in self._programs.values())
        return LogDensity(lambda x: value(x)[0], lambda x: xp.stack(gradient(x)))


class ExpressionDiffusion(Diffusion):
    """What :meth:`Diffusion.from_sympy` returns."""

    traits, stored_as = Traits(), "Diffusion.from_sympy"

    def __init__(self, drift: Any, noise: Any, symbols: Any) -> None:
        self._symbols = coordinates(symbols)
        self.dim = len(self._symbols)
        self.names = distinct(symbol.name for symbol in self._symbols)
        drift, noise = as_array("drift", drift), as_array("noise", noise)
        if drift.size != self.dim:
            raise ValueError(f"drift needs {self.dim} entries, one per symbol, not {drift.size}.")
        if noise.ndim < 2 and noise.size in (1, self.dim):
            noise = noise * np.eye(self.dim, dtype=int)
        if noise.ndim != 2 or len(noise) != self.dim:
            raise ValueError(
                f"noise must be a matrix with {self.dim} rows, one per symbol, not {noise.shape}."
            )
        self.noise_dim = noise.shape[1]
        self._places = np.argwhere(noise != 0).tolist()  # noise is often diagonal
        self._programs = {
            name: _coefficients(_require_listed(name, sympy.Tuple(*x.flat), self._symbols))
            for name, x in (("drift", drift), ("noise", noise[noise != 0]))
        }
        self.bind(HOST)  # refuse an unknown function now

    @property
    def declared_signs(self) -> list[int]:
        return list(map(declared_sign, self._symbols))

    def exact_function(self, name: str) -> Evaluator | None:
        formulas = self._programs.get(name)
        return formulas and Evaluator(self._symbols, *formulas)

    def arguments(self) -> dict[str, Any]:
        shape = {"dim": self.dim, "noise_dim": self.noise_dim, "places": self._places}
        return shape | write_programs(self._symbols, self._programs)

    def bind(self, xp: Namespace) -> Coefficients:
        drift, noise = (program(xp, self._symbols, *x) for x in self._programs.values())

        def matrix(position: Array) -> Array:
            entries = [xp.zeros_like(xp.unstack(position)[0])] * (self.dim * self.noise_dim)
            for (row, column), value in zip(self._places, noise(position), strict=True):
                entries[row * self.noise_dim + column] = value
            return xp.stack(entries)

        def noise_term(position: Array, wiener: Array) -> Array:
            sums, shocks = xp.unstack(xp.zeros_like(position)), xp.unstack(wiener)
            for (row, column), value in zip(self._places, noise(position), strict=True):
                sums[row] = sums[row] + value * shocks[column]
            return xp.stack(sums)

        return Coefficients(lambda x: xp.stack(drift(x)), matrix, noise_term)


def from_arguments(name: str, arguments: dict[str, Any]) -> Target:
    """Undo `arguments`, without the constructor, which would derive the formulas anew."""
    if name == "Model":
        return ExpressionModel.from_arguments(arguments)
    kind: Any = {"Density": ExpressionDensity, "Diffusion": ExpressionDiffusion}[name]
    target: Target = object.__new__(kind)
    symbols, programs = read_programs(arguments)
    vars(target).update(dim=len(symbols), _symbols=symbols, _programs=programs)
    if kind is ExpressionDiffusion:
        vars(target).update(noise_dim=arguments["noise_dim"], _places=arguments["places"])
    else:
        vars(target)["log_scale"] = LogScale.of(*arguments.get("log_scale", ((), ())))
    return target


def _coefficients(entries: Any) -> tuple[list[Any], list[Any]]:
    """The program for a drift or a noise, which a step may take past a symbol's declared sign.

    SymPy has dropped any clamp on such a symbol, as in √Max(v, 0), so each root gets one back.
    """
    signed = filter(declared_sign, sympy.ordered(entries.free_symbols))
    real = {symbol: sympy.Dummy(symbol.name, real=True) for symbol in signed}

    def is_root(node: Any) -> bool:
        if not (node.is_Pow and node.exp.is_positive and node.base.is_nonnegative):
            return False
        return not ((node.exp % 1).is_zero or node.base.xreplace(real).is_nonnegative)

    clamped = entries.doit().replace(is_root, lambda x: Choose(x.base, x.base, 0) ** x.exp)
    shared, outputs = sympy.cse([stable(x) for x in without_synonyms(clamped.xreplace(real))])
    return [(dummy, symbol) for symbol, dummy in real.items()] + shared, outputs


def _require_listed(name: str, expression: Any, symbols: list[Any]) -> Any:
    if unknown := expression.free_symbols - set(symbols):
        raise ValueError(
            f"{name} contains {', '.join(sorted(map(str, unknown)))}, which symbols does not "
            "list. List them, or substitute values with .subs."
        )
    return expression
