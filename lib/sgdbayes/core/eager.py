"""The vocabulary of a step, on NumPy or CuPy arrays."""

from collections.abc import Callable
from functools import reduce
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import scipy.special
from numpy.typing import DTypeLike

from sgdbayes.core.elimination import Triangle, eliminate
from sgdbayes.core.factored import kept_factors
from sgdbayes.core.namespace import Array, Carry, KeyedMap, Namespace, Rows, RowTerms

TILE = 2**20  # predictors held at once in a pass over all rows
MAPPED = 2**15  # values of a keyed map that are computed at once, over all chains
HOW_TO_BATCH = (
    "It receives all chains at once, as (chains, dim): take coordinates with x[:, i], sum with "
    "axis=-1, and choose with np.where in place of if."
)
# What code written for one position raises on many. Their other subclasses are the user's own.
BATCH_ERRORS = (ValueError, TypeError, IndexError, AssertionError, np.exceptions.AxisError)


class _Mapped(NamedTuple):
    function: KeyedMap
    keys: Array
    start: int
    values: Array


class ArrayNamespace(Namespace):
    """Carries out each operation at once, for all chains."""

    def __init__(self, module: ModuleType, special: ModuleType, dtype: DTypeLike) -> None:
        self.module = module
        self.special = special
        self.dtype = np.dtype(dtype)
        self._mapped: _Mapped | None = None  # the latest

    def function(self, name: str) -> Any:
        return getattr(self.module, name, None) or getattr(self.special, name)

    def constant(self, value: Any) -> Array:
        if factors := kept_factors(value):
            return self.cast(factors[0]), self.cast(factors[1].T)
        return value if isinstance(value, int | float) else self.cast(value)

    def cast(self, value: Array) -> Array:
        return self.module.asarray(value, dtype=self.dtype)

    def call(
        self, name: str, function: Callable[..., Array], shape: tuple[int, ...], *arrays: Array
    ) -> Array:
        try:  # the function may write to its arguments, or reuse its output buffer
            value = self.cast(function(*(array.copy() for array in arrays))).copy()
        except BATCH_ERRORS as error:
            if type(error) not in BATCH_ERRORS or not arrays:
                raise
            place = " On the GPU these are CuPy arrays." * (self.module is not np)
            raise ValueError(
                f"{name} failed on an array of shape {arrays[0].shape}, with "
                f"{type(error).__name__}: {error}. Is it batched? {HOW_TO_BATCH}{place}"
            ) from error
        if value.shape != shape:
            raise ValueError(
                f"{name} returned shape {value.shape} for {shape[0]} chains, where {shape} is "
                f"needed. {HOW_TO_BATCH}"
            )
        return value

    def zeros_like(self, value: Array) -> Array:
        return self.module.zeros_like(value)

    def where(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        is_vector = getattr(if_true, "ndim", 0) > condition.ndim
        return self.module.where(
            condition[..., None] if is_vector else condition, if_true, if_false
        )

    def finite_or(self, vector: Array, other: Array) -> Array:
        if self.module is np and np.vdot(vector, vector) < np.inf:  # one look at all chains
            return vector
        return super().finite_or(vector, other)

    def times(self, left: Array, right: Array) -> Array:
        if self.module is np and np.vdot(product := left * right, product) < np.inf:
            return product
        return super().times(left, right)

    def dot(self, left: Array, right: Array) -> Array:
        return (left * right).sum(axis=-1)

    def apply(self, operator: Array, vector: Array) -> Array:
        if isinstance(operator, tuple):
            return self.apply(operator[0], self.apply(operator[1], vector))
        return vector @ operator.T if getattr(operator, "ndim", 0) == 2 else operator * vector

    def scale(self, scalar: Array, vector: Array) -> Array:
        return scalar[:, None] * vector

    def eliminate(self, rows: Triangle) -> tuple[Array, Triangle]:
        pivots, matrix = eliminate(self.module, self.dtype, rows)
        return self.module.log(pivots).sum(axis=0), matrix

    def entries(self, order: Array, start: int, size: int) -> Array:
        return order[..., start : start + size]

    def map_range(self, function: KeyedMap, start: int, size: int, keys: Array, n: int) -> Array:
        """The host works ahead, since the function is many operations and each has its overhead."""
        if self.module is not np:
            return function(start + self.module.arange(size), self.unstack(keys[:, None]))
        done = self._mapped
        is_same = done is not None and done.keys is keys and done.function == function
        if not (done and is_same and 0 <= start - done.start <= done.values.shape[1] - size):
            count = size * max(1, min(MAPPED // len(keys), n - start) // size)
            dtype = np.uint32 if n < 2**31 else np.int64
            places = np.arange(start, start + count, dtype=dtype)
            values = function(places, list(keys.T[..., None].astype(dtype, order="C")))
            done = self._mapped = _Mapped(function, keys, start, values)
        return done.values[:, start - done.start :][:, :size].astype(np.int64)

    def wrap(self, value: Array, n: int) -> Array:
        if value.dtype.kind == "u":  # a negative difference comes out large
            return self.module.minimum(value, value - n)
        return super().wrap(value, n)

    def unstack(self, vector: Array) -> list[Array]:
        return [vector[..., index] for index in range(vector.shape[-1])]

    def stack(self, scalars: list[Array]) -> Array:
        return self.module.stack(scalars, axis=-1)

    def append(self, vector: Array, scalar: Array) -> Array:
        return self.module.concatenate([vector, scalar[:, None]], axis=1)

    def leading(self, vector: Array, count: int) -> Array:
        return vector[:, :count]

    def join(self, vectors: list[Array]) -> Array:
        return self.module.concatenate(vectors, axis=1)

    def loop(self, count: Any, body: Callable[[Carry], Carry], carry: Carry, typical: int) -> Carry:
        for _ in range(count):
            carry = body(carry)
        return carry

    def when(self, condition: bool, body: Callable[[Carry], Carry], carry: Carry) -> Carry:
        return body(carry) if condition else carry

    def sum_rows(
        self, rows: Rows, loss: bool, gradient: bool, position: Array, batch: Array = None
    ) -> tuple[Array, Array]:
        X, y, row_loss, row_slopes = rows
        chains, blocks = len(position), position.shape[1] // X.shape[1]
        if batch is not None:
            X, y = X.take(batch, axis=0), y if isinstance(y, float) else y.take(batch)
            products = (X @ position.reshape(chains, blocks, -1).swapaxes(1, 2)).swapaxes(1, 2)
        elif len(parts := tiles(len(X), chains * blocks)) == 1:  # one product serves all chains
            products = (position.reshape(chains * blocks, -1) @ X.T).reshape(chains, blocks, -1)
        else:
            tiled = (rows._replace(X=X[i], y=y if isinstance(y, float) else y[i]) for i in parts)
            return reduce(_add, (self.sum_rows(tile, loss, gradient, position) for tile in tiled))
        predictors = [products[:, 0]] if blocks == 1 else [products[:, k] for k in range(blocks)]
        total = row_loss(y, *predictors).sum(axis=-1) if loss else None
        if not gradient:
            return total, None
        slopes = row_slopes(y, *predictors)
        weights = slopes[0][:, None] if blocks == 1 else self.module.stack(slopes, axis=1)
        weights = weights.reshape(-1, len(X)) if batch is None else weights
        return total, (weights @ X).reshape(position.shape)

    def sum_terms(
        self, rows: RowTerms, coefficients: Array, scalars: list[Array], batch: Array = None
    ) -> list[Array]:
        def sums(X: Array, Y: Array) -> list[Array]:
            """X and Y have a first axis for the chains, or one of length 1."""
            is_shared = len(X) == 1
            predictor = (
                coefficients @ X[0].T if is_shared else (X @ coefficients[..., None])[..., 0]
            )
            columns = [] if Y is None else self.unstack(Y)
            terms = rows.of(predictor, columns + [scalar[:, None] for scalar in scalars])
            totals = []
            for index, term in enumerate(terms):
                if getattr(term, "shape", ()) != predictor.shape:
                    term = self.zeros_like(predictor) + term
                term = self.cast(term)
                if index != rows.has_loss:
                    totals.append(term.sum(axis=1))
                else:
                    totals.append(term @ X[0] if is_shared else (term[:, None] @ X)[:, 0])
            return totals

        if batch is not None:
            return sums(*(x if x is None else x.take(batch, axis=0) for x in rows[:2]))
        held = 32 if self.module is np else 1  # on the host, all the temporaries stay in the cache
        parts = (
            sums(*(x if x is None else x[None, tile] for x in rows[:2]))
            for tile in tiles(len(rows.X), held * len(coefficients))
        )
        return reduce(lambda a, b: [x + y for x, y in zip(a, b, strict=True)], parts)


def _add(first: tuple[Array, Array], second: tuple[Array, Array]) -> tuple[Array, Array]:
    total, gradient = (None if a is None else a + b for a, b in zip(first, second, strict=True))
    return total, gradient


def tiles(n: int, width: int) -> list[slice]:
    """Split `n` rows that each take `width` numbers, so that memory does not grow with both."""
    size = max(1, TILE // max(1, width))
    return [slice(start, start + size) for start in range(0, n, size)]


HOST = ArrayNamespace(np, scipy.special, np.float64)
