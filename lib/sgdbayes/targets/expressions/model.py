"""A model from a SymPy expression for one example's loss."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import sympy

from sgdbayes.core.eager import HOST
from sgdbayes.core.namespace import Array, Floats, Namespace, RowTerms, Traits
from sgdbayes.inputs import priors, tables, validation
from sgdbayes.inputs.labels import by_name, listed
from sgdbayes.targets.data import RowSums, log_gaussian_constant
from sgdbayes.targets.design import cache_tiles
from sgdbayes.targets.expressions.formula import count_operations
from sgdbayes.targets.expressions.loss import Programs, Structure, derive, hessian, read_data
from sgdbayes.targets.expressions.normal import formula_hint
from sgdbayes.targets.expressions.parameters import Parameters
from sgdbayes.targets.expressions.program import Program
from sgdbayes.targets.laplace import Growth, LaplaceFrame
from sgdbayes.targets.model import Model
from sgdbayes.targets.scales import LogScale
from sgdbayes.targets.terms import Terms

MOST_KEPT = 2**21  # rows × parameters, up to which the rows' curvatures are computed once


class ExpressionModel(Model):
    """What :meth:`Model.from_sympy` returns.

    All of the prior but the Gaussian on unbounded coordinates is the *penalty*. Each row's loss
    takes 1/N of it, so that whatever sums over rows needs no other case.
    """

    stored_as = "Model.from_sympy"

    def __init__(
        self,
        loss: Any,
        parameters: Any,
        data: Any,
        log_prior: Any,
        prior_precision: Any,
        start: Any,
        log_scale: bool,
    ) -> None:
        symbols = Parameters(parameters, validation.flag("log_scale", log_scale), "parameters")
        columns = read_data(loss, symbols, data)
        if prior_precision is None:
            prior_precision = float(log_prior is None)
        if log_prior is None or isinstance(log_prior, int | float):
            log_prior = sympy.sympify(log_prior or 0)
        programs, structure = derive(loss, log_prior, symbols, columns)
        named = {symbol.name: column for symbol, column in columns.items()}
        self._assemble(programs, structure, named, symbols.names, symbols.scale, prior_precision)
        values = dict(zip(symbols.names, map(float, symbols.signs), strict=True))
        point = tables.point("start", by_name("start", start, values), symbols.names)
        self.start = self.log_scale.to_coordinates(point, "start") if self.log_scale else point
        self._require_finite_start()

    def _assemble(
        self,
        programs: Programs,
        structure: Structure,
        data: Mapping[str, Floats],
        parameters: tuple[str, ...],
        scale: LogScale | None,
        prior_precision: Any,
    ) -> None:
        self._programs, self._structure, self._parameters = programs, structure, parameters
        self.log_scale, self.names = scale, scale.coordinates if scale else parameters
        self._columns = {name: validation.array(name, column) for name, column in data.items()}
        self.data = tuple(self._columns.values())
        self.row_data = {f"data[{name!r}]": column for name, column in self._columns.items()}
        self.n, self.dim = len(self.data[0]), len(parameters)
        self.prior_precision = self._read_prior(prior_precision)
        self._X = programs.features.table(self.data, self.n)
        self._Y = programs.columns.table(self.data, self.n)
        self._constants = programs.constant.table(self.data, self.n)[:, 0]

    def arguments(self) -> dict[str, Any]:
        return {
            "programs": {name: x.written() for name, x in self._programs._asdict().items()},
            "structure": self._structure._asdict(),
            "data": self._columns,
            "parameters": self._parameters,
            "log_scale": self.log_scale.places if self.log_scale else (),
            "prior_precision": self.prior_precision,
            "start": self.start,
        }

    @classmethod
    def from_arguments(cls, arguments: dict[str, Any]) -> "ExpressionModel":
        """Undo `arguments`, without deriving the formulas anew."""
        model, names = object.__new__(cls), arguments["parameters"]
        programs = Programs(**{name: Program.read(x) for name, x in arguments["programs"].items()})
        structure, scale = Structure(**arguments["structure"]), arguments["log_scale"]
        data, precision = arguments["data"], arguments["prior_precision"]
        model._assemble(programs, structure, data, names, LogScale.of(scale, names), precision)
        model.start = tables.point("start", arguments["start"], model.names)
        model._require_finite_start()
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        """SymPy would simplify the formulas as it unpickled them."""
        return self.from_arguments, (self.arguments(),)

    def __copy__(self) -> "ExpressionModel":
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def traits(self) -> Traits:  # type: ignore[override]
        return Traits(is_entire=self._structure.is_entire)

    @cached_property
    def operations(self) -> int:  # type: ignore[override]
        parts = self._programs.prior, self._programs.scalars, self._programs.terms
        return sum(count_operations(x.shared, x.outputs) for x in parts)

    def formula_hint(self) -> str:
        return formula_hint(self._programs.loss.outputs + self._programs.penalty.outputs)

    def default_start(self, seed: int) -> Floats:
        return self.start.copy()

    @np.errstate(all="ignore")
    def _require_finite_start(self) -> None:
        losses = -self.log_likelihoods(self.start[None], slice(None))[:, 0]
        own = self.log_scale.to_parameters(self.start.copy()) if self.log_scale else self.start
        place = ", ".join(f"{x} = {y:g}" for x, y in zip(self._parameters, own, strict=True))
        if (bad := np.flatnonzero(~np.isfinite(losses))).size:
            row = ", ".join(f"{name} = {x[bad[0]]:g}" for name, x in self._columns.items())
            raise ValueError(
                f"loss is not finite in {bad.size:,} of the {self.n:,} rows at the start, {place}. "
                f"It is {losses[bad[0]]} in row {bad[0]}, where {row}. Mend such rows, give them "
                f"a case in a Piecewise, or pass another start.{self.formula_hint()}"
            )
        if not np.isfinite(self.log_prob(self.start)):
            raise ValueError(
                f"The prior is zero or infinite at {place}. Pass another start."
                + self.formula_hint()
            )

    # The prior.

    def _read_prior(self, value: Any) -> float | Floats:
        names = tuple(self._parameters[i] for i in self._structure.gaussian)
        if not names and (isinstance(value, Mapping) or np.any(value)):
            raise ValueError("log_prior holds every parameter, so leave prior_precision out.")
        given = map(str, value) if isinstance(value, Mapping) else ()
        if both := [x for x in given if x in self._parameters and x not in names]:
            raise ValueError(f"{listed(both)} is in both log_prior and prior_precision. Keep one.")
        return priors.precisions(value, names)

    @property
    def _all_precisions(self) -> Floats:
        """Of each parameter on its own scale."""
        precisions = np.zeros(self.dim)
        precisions[self._structure.gaussian] = self.prior_precision
        return precisions

    @property
    def _is_logarithm(self) -> Array:
        return np.isin(np.arange(self.dim), self.log_scale.places if self.log_scale else ())

    @property
    def precisions(self) -> float | Floats:
        if len(self._structure.gaussian) == self.dim and not self.log_scale:
            return self.prior_precision
        return np.where(self._is_logarithm, 0.0, self._all_precisions)

    @property
    def has_proper_prior(self) -> bool:
        return bool(self._all_precisions[self._structure.gaussian].all())

    def _gaussian_prior(self, point: Floats) -> tuple[Floats, Floats]:
        pull, stiffness = super()._gaussian_prior(point)
        halves = self._all_precisions * np.exp(2 * point, where=self._is_logarithm, out=0 * point)
        return pull + halves, stiffness + 2 * halves

    def log_normaliser(self) -> float:
        """A declared sign halves a Gaussian."""
        places = self._structure.gaussian
        names, signs = [self._parameters[i] for i in places], np.take(self._structure.signs, places)
        gaussian = log_gaussian_constant(self._all_precisions[places], names)
        return gaussian + float(np.log(2) * np.count_nonzero(signs))

    @cached_property
    def _penalty_hessian(self) -> Program:
        return hessian(self._programs.penalty, self.dim)

    def _penalty(self, program: Program, point: Floats) -> Floats:
        """One row's share of its outputs."""
        inputs = [*point[:, None], *self._all_precisions[:, None]]
        return np.asarray(program.table(inputs, 1)[0] / self.n)

    # The rows, on any device.

    def bind_rows(self, xp: Namespace) -> RowSums:
        programs, (linear, others, *_) = self._programs, self._structure
        X = xp.constant(self._X if linear else np.zeros((self.n, 1)))  # the sum needs a predictor
        Y = xp.constant(self._Y) if self._Y.size else None
        is_regression = linear == list(range(self.dim))
        is_penalised = any(output != 0 for output in programs.prior.outputs)
        precisions = [xp.constant(float(x)) if is_penalised else 0.0 for x in self._all_precisions]
        scalars, constant = programs.scalars.bind(xp), xp.constant(float(self._constants.mean()))

        def bound(loss: bool, gradient: bool) -> tuple[RowTerms, Callable[..., list[Array]]]:
            which = slice(not loss, None if gradient else 1)
            terms, slopes = programs.terms.bind(xp, which), gradient * (1 + len(others))
            rows = RowTerms(X, Y, lambda first, rest: terms([first, *rest]), loss, slopes)
            return rows, programs.prior.bind(xp, which)

        parts = {key: bound(*key) for key in ((True, False), (False, True), (True, True))}

        def sums(loss: bool, gradient: bool, at: Array, batch: Array = None) -> tuple[Array, Array]:
            (rows, prior), count = parts[loss, gradient], self.n
            if batch is not None:
                count = batch.shape[-1]
            entries = xp.unstack(at) if is_penalised or not is_regression else []
            coefficients = at if is_regression else xp.stack([entries[i] for i in linear or [0]])
            totals = xp.sum_terms(rows, coefficients, scalars([entries[i] for i in others]), batch)
            total: Array = totals.pop(0) + constant * float(count) if loss else None
            if is_regression and not is_penalised:
                return total, totals[0] if gradient else None
            shares: list[Array] = (
                prior(entries + precisions) if is_penalised else [0.0] * (1 + self.dim)
            )
            if count != self.n:
                shares = [count / self.n * share for share in shares]
            if loss:
                total = xp.cast(total + shares[0])
            if not gradient:
                return total, None
            found = xp.unstack(totals[0])[: len(linear)] + totals[1:]
            slopes = dict(zip(linear + others, found, strict=True))
            zero = xp.zeros_like(entries[0])
            whole = (slopes.get(i, zero) + x for i, x in enumerate(shares[-self.dim :]))
            return total, xp.cast(xp.stack(list(whole)))

        return sums

    # The rows, on the host.

    def _terms(self, which: slice, draws: Floats, tile: slice) -> list[Floats]:
        """Each of shape ``(draws, rows)``."""
        programs, (linear, others, *_) = self._programs, self._structure
        predictor = draws[:, linear] @ self._X[tile].T
        with np.errstate(all="ignore"):
            scalars = programs.scalars.bind(HOST)(draws.T[others, :, None])
            inputs = [predictor, *self._Y[tile].T[:, None], *scalars]
            terms = programs.terms.bind(HOST, which)(inputs)
        return [np.broadcast_to(term, predictor.shape) for term in terms]

    def log_likelihoods(self, draws: Floats, tile: slice) -> Floats:
        return -(self._terms(slice(1), draws, tile)[0] + self._constants[tile]).T

    def _changes(self, vectors: Floats, tile: slice) -> list[Floats]:
        """How these rows' predictor, and each other parameter, moves along each vector."""
        first = vectors[:, self._structure.linear] @ self._X[tile].T
        rest = (np.broadcast_to(vectors[:, [i]], first.shape) for i in self._structure.others)
        return [first, *rest]

    def gradient_tiles(self, point: Floats, basis: Floats | None = None) -> Iterator[Floats]:
        linear, others, *_ = self._structure
        share = self._penalty(self._programs.prior, point)[1:]
        for tile in cache_tiles(self.n, self.dim):
            first, *rest = (x[0] for x in self._terms(slice(1, None), point[None], tile))
            gradients = np.zeros((len(first), self.dim))
            gradients[:, linear + others] = np.column_stack([first[:, None] * self._X[tile], *rest])
            yield gradients + share if basis is None else (gradients + share) @ basis

    def _row_gradients(self, point: Floats) -> Floats:
        return np.concatenate(list(self.gradient_tiles(point)))

    @cached_property
    def _row_hessian(self) -> Program:
        return hessian(self._programs.loss, 1 + len(self._structure.others))

    def _pass(self, point: Floats, vectors: Floats) -> Iterator[tuple[Terms, list[Floats], slice]]:
        linear, others, *_ = self._structure
        count = 1 + len(others)
        for tile in cache_tiles(self.n, max(len(vectors), count)):
            predictor, columns = self._X[tile] @ point[linear], (x[tile] for x in self.data)
            fixed = (np.full_like(predictor, point[i]) for i in others)
            table = self._row_hessian.table([predictor, *fixed, *columns], len(predictor))
            curvatures = [list(row) for row in table.T.reshape(count, count, -1)]
            yield Terms([], curvatures), self._changes(vectors, tile), tile

    def _bent_by_penalty(self, point: Floats, vectors: Floats) -> Floats:
        return vectors @ self._penalty(self._penalty_hessian, point).reshape(self.dim, self.dim)

    def _curvature_product(self, point: Floats, vectors: Floats) -> Floats:
        if not self._structure.is_smooth:  # a formula's Hessian would leave out the kinks
            return super()._curvature_product(point, vectors)
        axes = np.eye(self.dim)
        products = (x.product(J, self._changes(axes, i)) for x, J, i in self._pass(point, vectors))
        return np.asarray(sum(products) / self.n + self._bent_by_penalty(point, vectors))

    def _curvature_in(self, basis: Floats, point: Floats) -> Floats:
        if not self._structure.is_smooth:
            return super()._curvature_in(basis, point)
        rows = sum(terms.product(J, J) for terms, J, _ in self._pass(point, basis.T))
        return np.asarray(rows / self.n + self._bent_by_penalty(point, basis.T) @ basis)

    @cached_property
    def _mode(self) -> Floats:
        if not (self._structure.is_smooth or self.has_proper_prior):
            _ = self._axes
        return self._frame.mode

    def _noise_growth(self, frame: LaplaceFrame) -> Growth | None:
        if not self._structure.is_smooth:
            return super()._noise_growth(frame)
        axes = frame.inverse.T
        kept = list(self._pass(frame.mode, axes)) if self.n * self.dim <= MOST_KEPT else None
        # The Hessian is the identity in the frame.
        average = np.eye(self.dim) - self._prior_in(frame.inverse)
        average -= self._bent_by_penalty(frame.mode, axes) @ frame.inverse

        def growth(cov: Floats) -> Floats:
            total = sum(x.sandwich(J, cov) for x, J, _ in kept or self._pass(frame.mode, axes))
            return np.asarray(total / self.n - average @ cov @ average)

        return growth

    def __repr__(self) -> str:
        return super().__repr__().replace(type(self).__name__, "Model", 1)
