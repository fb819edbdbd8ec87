"""The vocabulary of a step, on NumPy or CuPy arrays."""

from collections.abc import Callable
from types import ModuleType
from typing import Any

import numpy as np
import scipy.special
from numpy.typing import DTypeLike

from sgdbayes.core.namespace import Array, Carry, KeyedMap, Namespace, Rows, RowTerm

TILE = 2**20  # predictors held at once in a pass over all rows
HOW_TO_BATCH = (
    "It receives all chains at once, as (chains, dim): take coordinates with x[:, i], sum with "
    "axis=-1, and choose with np.where in place of if."
)
# What code written for one position raises on many. Their other subclasses are the user's own.
BATCH_ERRORS = (ValueError, TypeError, IndexError, AssertionError, np.exceptions.AxisError)


class ArrayNamespace(Namespace):
    """Carries out each operation at once, for all chains."""

    def __init__(self, module: ModuleType, special: ModuleType, dtype: DTypeLike) -> None:
        self.module = module
        self.special = special
        self.dtype = np.dtype(dtype)

    def function(self, name: str) -> Callable[..., Array]:
        owner = self.module if hasattr(self.module, name) else self.special
        found: Callable[..., Array] = getattr(owner, name)
        return found

    def constant(self, value: Any) -> Array:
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

    def dot(self, left: Array, right: Array) -> Array:
        return (left * right).sum(axis=-1)

    def apply(self, operator: Array, vector: Array) -> Array:
        return vector @ operator.T if getattr(operator, "ndim", 0) == 2 else operator * vector

    def scale(self, scalar: Array, vector: Array) -> Array:
        return scalar[:, None] * vector

    def entries(self, order: Array, start: int, size: int) -> Array:
        return order[..., start : start + size]

    def map_range(self, function: KeyedMap, start: int, size: int, keys: Array) -> Array:
        columns = [keys[:, index, None] for index in range(keys.shape[1])]
        return function(start + self.module.arange(size), columns)

    def unstack(self, vector: Array) -> list[Array]:
        return [vector[..., index] for index in range(vector.shape[-1])]

    def stack(self, scalars: list[Array]) -> Array:
        return self.module.stack(scalars, axis=-1)

    def append(self, vector: Array, scalar: Array) -> Array:
        return self.module.concatenate([vector, scalar[:, None]], axis=1)

    def loop(self, count: Any, body: Callable[[Carry], Carry], carry: Carry, typical: int) -> Carry:
        for _ in range(count):
            carry = body(carry)
        return carry

    def when(self, condition: bool, body: Callable[[Carry], Carry], carry: Carry) -> Carry:
        return body(carry) if condition else carry

    def sum_rows(
        self, rows: Rows, position: Array, loss: RowTerm | None, slopes: RowTerm | None
    ) -> tuple[Array, Array]:
        (X, y, batch), total, gradient = rows, None, None
        chains, width = len(position), X.shape[1]
        for part in tiles(len(X), position.size // width) if batch is None else [batch]:
            if batch is None:  # one product serves all chains
                x = X[part]
                products = (position.reshape(-1, width) @ x.T).reshape(chains, -1, len(x))
            else:
                x = X.take(batch, axis=0)
                products = position.reshape(chains, -1, width) @ x.swapaxes(1, 2)
            predictors = [products[:, k] for k in range(products.shape[1])]
            responses = y if isinstance(y, float) else y[part]
            if loss:
                total = _add(total, loss(responses, *predictors).sum(axis=-1))
            if slopes:
                each = slopes(responses, *predictors)
                weights = each[0][:, None] if len(each) == 1 else self.module.stack(each, axis=1)
                weights = weights.reshape(-1, len(x)) if batch is None else weights
                gradient = _add(gradient, (weights @ x).reshape(position.shape))
        return total, gradient


def _add(total: Array | None, term: Array) -> Array:
    return term if total is None else total + term


def tiles(n: int, width: int) -> list[slice]:
    """Split `n` rows that each take `width` numbers, so that memory does not grow with both."""
    size = max(1, TILE // max(1, width))
    return [slice(start, start + size) for start in range(0, n, size)]


HOST = ArrayNamespace(np, scipy.special, np.float64)
