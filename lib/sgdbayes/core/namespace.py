"""The small vocabulary that samplers and targets are written in.

A step may use arithmetic, comparisons, the methods of `Namespace` and the draws of `Random`, and
nothing else. It never reads a value back or branches on one, so the same code runs on NumPy, runs
on CuPy without waiting for the card, and can be traced. A *vector* is ``(chains, dim)`` and a
*scalar* is ``(chains,)``; a step is written as if for one chain.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from sgdbayes.core.elimination import Triangle

Array: TypeAlias = Any  # a NumPy or CuPy array
Floats: TypeAlias = NDArray[np.float64]
KeyedMap: TypeAlias = Callable[[Array, Sequence[Array]], Array]
Carry = TypeVar("Carry")


def on_gpu(value: object) -> bool:
    """Whether this is a CuPy array. Never imports CuPy: if it is not loaded, there are none."""
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def to_host(value: Any) -> Any:
    """Copy a CuPy array to NumPy, and pass anything else through."""
    return value.get() if on_gpu(value) else value


class Rows(NamedTuple):
    """Data on a device, with one row's loss and its derivatives in the predictors x·θₖ."""

    X: Array
    y: Array  # or one number for them all
    loss: Callable[..., Array]  # of y and the predictors
    slopes: Callable[..., Sequence[Array]]


class RowTerms(NamedTuple):
    """Data on a device, with terms in the predictor x·θ, in other columns and in other scalars."""

    X: Array
    Y: Array  # ``(n, columns)``, or None
    of: Callable[[Array, list[Array]], Sequence[Array]]  # of the predictor and the other inputs
    has_loss: bool  # whether the first term is a loss
    slopes: int  # the terms after it; the first of them is in the predictor


class Random(Protocol):
    """Independent draws for every chain. Sizes are those of one chain."""

    def normal(self, size: int) -> Array:
        """A vector of standard normals."""

    def uniform(self, size: int | None = None) -> Array:
        """A scalar or a vector, uniform on [0, 1)."""

    def integers(self, n: int, size: int) -> Array:
        """`size` independent integers below `n`."""

    def subset(self, n: int, size: int) -> Array:
        """`size` distinct integers below `n`, every such set being equally likely."""

    def permutation(self, n: int) -> Array:
        """The integers below `n` in random order."""


class Namespace(Protocol):
    """The operations of a step."""

    dtype: np.dtype[Any]

    def function(self, name: str) -> Callable[..., Array]:
        """An elementwise function, by its name in NumPy or in ``scipy.special``.

        A step that uses one which the fused engine lacks runs on arrays.
        """

    def exp(self, value: Array) -> Array:
        return self.function("exp")(value)

    def log1p(self, value: Array) -> Array:
        return self.function("log1p")(value)

    def isfinite(self, value: Array) -> Array:
        return self.function("isfinite")(value)

    def maximum(self, left: Array, right: Array) -> Array:
        return self.function("maximum")(left, right)

    def softplus(self, value: Array) -> Array:
        """log(1 + eˣ)."""
        return self.maximum(value, 0.0) + self.log1p(self.exp(-abs(value)))

    def over_one_plus_exp(self, numerator: Array, value: Array) -> Array:
        return numerator / (1.0 + self.exp(value))

    def constant(self, value: Any) -> Array:
        """Bring a setting or data to the device. A number used bare becomes part of the kernel."""

    def cast(self, value: Array) -> Array:
        """An array in the run's precision."""

    def call(
        self, name: str, function: Callable[..., Array], shape: tuple[int, ...], *arrays: Array
    ) -> Array:
        """Call a user's function, and require this shape of its result. It cannot be traced."""

    def zeros_like(self, value: Array) -> Array: ...

    def where(self, condition: Array, if_true: Array, if_false: Array) -> Array:
        """Choose, chain by chain, between two scalars or two vectors."""

    def finite_or(self, vector: Array, other: Array) -> Array:
        """Each chain's vector if all its entries are finite, and otherwise the other one."""
        return self.where(self.isfinite(self.dot(vector, self.zeros_like(vector))), vector, other)

    def times(self, left: Array, right: Array) -> Array:
        """The product of two scalars, in which zero wins over an infinity or a NaN."""
        return self.where((left == 0) | (right == 0), 0.0, left * right)

    def dot(self, left: Array, right: Array) -> Array: ...

    def apply(self, operator: Array, vector: Array) -> Array:
        """Multiply a vector by a constant number, diagonal or matrix."""

    def scale(self, scalar: Array, vector: Array) -> Array:
        """Multiply each chain's vector by its own scalar."""

    def eliminate(self, rows: Triangle) -> tuple[Array, Triangle]:
        """From the scalars of [[K, r], [rᵀ, c]], log det K and [[−K⁻¹, w], [wᵀ, c − rᵀw]].

        Here Kw = r. All are NaN unless K is positive definite.
        """

    def entries(self, order: Array, start: int, size: int) -> Array:
        """Consecutive entries of a permutation."""

    def map_range(self, function: KeyedMap, start: int, size: int, keys: Array, n: int) -> Array:
        """`function(i, keys)` for consecutive integers i, with a chain's integer keys.

        These and the results are below `n`. If that fits in 31 bits, the work may be done in 32.
        """

    def wrap(self, value: Array, n: int) -> Array:
        """An integer below 2n, modulo n."""
        return self.where(value < n, value, value - n)

    def unstack(self, vector: Array) -> list[Array]: ...

    def stack(self, scalars: list[Array]) -> Array: ...

    def append(self, vector: Array, scalar: Array) -> Array: ...

    def leading(self, vector: Array, count: int) -> Array:
        """A vector's first entries."""

    def join(self, vectors: list[Array]) -> Array:
        """One vector after another."""

    def loop(self, count: Any, body: Callable[[Carry], Carry], carry: Carry, typical: int) -> Carry:
        """Apply `body`, which draws nothing, `count` times, the same for every chain."""

    def when(self, condition: bool, body: Callable[[Carry], Carry], carry: Carry) -> Carry:
        """Apply `body` if a condition on the step's number holds."""

    def sum_rows(
        self, rows: Rows, loss: bool, gradient: bool, position: Array, batch: Array = None
    ) -> tuple[Array, Array]:
        """The loss and its gradient, where asked for, summed over all rows or each chain's batch.

        The position is one or more blocks θₖ, each as long as a row x.
        """

    def sum_terms(
        self, rows: RowTerms, coefficients: Array, scalars: list[Array], batch: Array = None
    ) -> list[Array]:
        """Each term's sum over all rows or each chain's batch; the predictor's slope, times x.

        The terms' other inputs are the row of Y and then the scalars.
        """


class Traits(NamedTuple):
    """What can be done with a target or a sampler. All hold for a built-in model."""

    runs_anywhere: bool = True  # on any device; otherwise where `init` lives
    is_traceable: bool = True  # by the fused engine
    is_storable: bool = True  # in a file, by its arguments
    is_picklable: bool = True
    is_batched: bool = True  # by construction; otherwise it is tested for mixing the chains
    is_entire: bool = True  # finite everywhere, with its gradient, unless it overflows


PLAIN_FUNCTIONS = Traits(False, False, False, False, False, False)
