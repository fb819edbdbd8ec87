"""The vocabulary of a step, recording each operation in place of carrying it out."""

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from sgdbayes.core.elimination import Triangle
from sgdbayes.core.factored import kept_factors
from sgdbayes.core.namespace import Carry, KeyedMap, Namespace, Rows, RowTerms
from sgdbayes.engine.fused.trace import (
    control,
    elementary,
    elimination,
    lanes,
    products,
    special,
    values,
)
from sgdbayes.engine.fused.trace.ir import Constant, Kind, Program, TraceError
from sgdbayes.engine.fused.trace.rows import Layout, Term, TracedRows
from sgdbayes.engine.fused.trace.sums import fold
from sgdbayes.engine.fused.trace.values import Long, Scalar, Table, Traced, Vector, where

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "exp": elementary.exp,
    "log": elementary.log,
    "log1p": elementary.log1p,
    "logaddexp": elementary.logaddexp,
    "expit": lambda x: 1 / (1 + elementary.exp(-x)),
    "expm1": elementary.expm1,
    "tanh": elementary.tanh,
    "erfc": special.erfc,
    "erfcx": special.erfcx,
    "log_ndtr": special.log_ndtr,
    "gammaln": special.gammaln,
    "gammasgn": special.gammasgn,
    "digamma": special.digamma,
    "abs": operator.abs,
    "logical_not": operator.invert,
    "isfinite": lambda x: abs(x) < math.inf,
    "sign": lambda x: where(x > 0, 1.0, where(x < 0, -1.0, x)),
    # As in NumPy, a NaN on either side wins.
    "maximum": lambda a, b: where((a > b) | (a != a), a, b),
    "minimum": lambda a, b: where((a < b) | (a != a), a, b),
}
C_NAMES = {
    **{name: name for name in ("sqrt", "erf", "sin", "cos", "tan", "sinh", "cosh")},
    **{"arc" + name: "a" + name for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "gamma": "tgamma",
}


class TracedNamespace(Namespace):
    """Appends each operation to a program, for one chain."""

    def __init__(self, program: Program, layout: Layout) -> None:
        self.program, self.dtype, self._layout = program, program.dtype, layout
        # Settings are read from memory, so that another value needs no other kernel.
        self._settings: dict[Kind, Table] = {
            "real": Table(program, "real", "shared", contents=[]),
            "int": Table(program, "int", "shared", contents=[]),
        }
        self.constants = list(self._settings.values())

    def function(self, name: str) -> Callable[..., Any]:
        if name not in FUNCTIONS | C_NAMES:
            raise TraceError(f"it has no {name}, but only {', '.join(FUNCTIONS | C_NAMES)}")
        in_c = partial(values.apply, f"call:{C_NAMES.get(name)}")

        def function(first: Any, *rest: Any) -> Any:
            if not any(isinstance(value, Traced) for value in (first, *rest)):
                first = Scalar(self.program, Constant(float(first), "real"))  # as in log(2π)
            return FUNCTIONS.get(name, in_c)(first, *rest)

        return function

    def softplus(self, value: Any) -> Any:
        return elementary.softplus(value)

    def over_one_plus_exp(self, numerator: Any, value: Any) -> Any:
        return elementary.over_one_plus_exp(numerator, value)

    def constant(self, value: Any) -> Any:
        if factors := kept_factors(value):
            return self.constant(factors[0]), self.constant(factors[1].T)
        if not isinstance(value, int | float):
            table = Table(self.program, "real", "shared", *np.shape(value), contents=value)
            self.constants.append(table)
            return table
        table = self._settings[values.kind_of(value)]
        table.memory.contents.append(value)
        return table[len(table.memory.contents) - 1]

    def cast(self, value: Any) -> Any:
        return value

    def call(self, name: str, *_: Any) -> Any:
        raise TraceError(f"{name} is a plain Python function")

    def zeros_like(self, value: Any) -> Any:
        return values.each(lambda _: Scalar(self.program, values.ZEROS["real"]), value)

    def where(self, condition: Any, if_true: Any, if_false: Any) -> Any:
        return where(condition, if_true, if_false)

    def dot(self, left: Vector, right: Vector) -> Any:
        return products.dot(left, right)

    def apply(self, operator: Any, vector: Vector) -> Any:
        if isinstance(operator, tuple):
            return self.apply(operator[0], self.apply(operator[1], vector))
        is_matrix = isinstance(operator, Table) and len(operator.shape) == 2
        return products.multiply(operator, vector) if is_matrix else operator * vector

    def scale(self, scalar: Any, vector: Vector) -> Any:
        return scalar * vector

    def eliminate(self, rows: Triangle) -> tuple[Any, Triangle]:
        return elimination.eliminate(self.program, rows)

    def entries(self, vector: Table, start: Any, size: int) -> Table:
        return control.copy(vector, Table(self.program, "int", "chain", size), size, start)

    def map_range(self, function: KeyedMap, start: Any, size: int, keys: Table, n: int) -> Table:
        table, loaded = Table(self.program, "int", "chain", size), list(keys)
        if lanes.share(self.program, size, 2):
            lanes.fill_together(table, size, lambda i: [function(start + i, loaded)])
        else:
            control.loop(
                self.program, size, lambda i: table.store(i, [function(start + i, loaded)])
            )
        return table

    def unstack(self, vector: Vector) -> list[Any]:
        return list(vector)

    def stack(self, scalars: list[Any]) -> Vector | Long:
        if len(scalars) <= values.LONGEST_SHORT:
            return Vector(scalars)
        return values.vector_in(values.spill(Vector(scalars)))

    def append(self, vector: Vector | Long, scalar: Any) -> Vector | Long:
        return self.join([vector, Vector([scalar])])

    def leading(self, vector: Vector | Long, count: int) -> Vector | Long:
        if isinstance(vector, Vector):
            return Vector(vector.entries[:count])
        shorter = values.room(self.program, count)
        return values.vector_in(control.copy(vector.table(), shorter, count))

    def join(self, vectors: list[Vector | Long]) -> Vector | Long:
        if all(isinstance(vector, Vector) for vector in vectors):
            return self.stack([entry for vector in vectors for entry in vector])
        joined, done = values.room(self.program, sum(map(len, vectors))), 0
        for vector in vectors:
            control.copy(values.spill(vector), joined, len(vector), target_start=done)
            done += len(vector)
        return values.vector_in(joined)

    def loop(self, count: Any, body: Callable[[Carry], Carry], carry: Carry, typical: int) -> Carry:
        program = self.program
        was_repeating, program.is_repeating = program.is_repeating, True
        carry = control.loop(program, count, lambda _, state: body(state), carry, passes=typical)
        program.is_repeating = was_repeating
        return carry

    def when(self, condition: Any, body: Callable[[Carry], Carry], carry: Carry) -> Carry:
        result: Carry = control.when(condition, body, carry)
        return result

    def sum_rows(
        self, rows: Rows, loss: bool, gradient: bool, position: Vector, batch: Any = None
    ) -> tuple[Any, Any]:
        terms = [Term(lambda *row: [rows.loss(*row)], is_gradient=False)] if loss else []
        terms += [Term(rows.slopes, is_gradient=True)] if gradient else []
        sums = fold(TracedRows(rows.X, rows.y, batch), terms, position, self._layout)
        return sums[0] if loss else None, sums[-1] if gradient else None

    def sum_terms(
        self, rows: RowTerms, coefficients: Vector, scalars: list[Any], batch: Any = None
    ) -> list[Any]:
        found: list[Any] = []

        def term(index: int, y: Any, predictor: Any) -> list[Any]:
            if not index:  # they are asked for in order, and share their work
                columns = [] if rows.Y is None else list(y)
                if isinstance(predictor, Vector):  # several rows at once
                    columns = list(map(Vector, zip(*columns, strict=True)))
                found[:] = rows.of(predictor, columns + scalars)
            return [self.zeros_like(predictor) + found[index]]

        terms = [
            Term(partial(term, i), i == rows.has_loss, i < rows.has_loss, is_finite=False)
            for i in range(rows.has_loss + rows.slopes)
        ]
        traced = TracedRows(rows.X, 0.0 if rows.Y is None else rows.Y, batch)
        return fold(traced, terms, coefficients, self._layout)
