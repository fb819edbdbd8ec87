"""Loops that carry any nest of tuples, vectors, scalars and tables."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from sgdbayes.engine.fused.trace.ir import Operand, Program, Register, TraceError
from sgdbayes.engine.fused.trace.values import Scalar, Table, Vector, operand, where


def leaves(nest: Any) -> list[Any]:
    if isinstance(nest, dict):
        return leaves(tuple(nest.values()))
    if isinstance(nest, tuple | Vector):
        return [leaf for part in nest for leaf in leaves(part)]
    return [] if nest is None else [nest]


def scalars(nest: Any) -> list[Any]:
    return [leaf for leaf in leaves(nest) if not isinstance(leaf, Table)]


def refill(nest: Any, values: Iterator[Any]) -> Any:
    """The same nest, with its scalars replaced in order."""
    if isinstance(nest, tuple | Vector):
        return getattr(nest, "_make", type(nest))([refill(part, values) for part in nest])
    return nest if nest is None or isinstance(nest, Table) else next(values)


def loop(
    program: Program,
    total: Any,
    body: Callable[..., Any],
    carry: Any = None,
    *,
    passes: float | None = None,  # a typical `total`, if that is not a plain number
) -> Any:
    """Record ``carry = body(index, carry)`` for each index below `total`; or ``body(index)``.

    A table that is carried is overwritten in place, so its old contents do not outlive the loop.
    """

    def wrap(registers: Sequence[Register]) -> Any:
        return refill(carry, (Scalar(program, register) for register in registers))

    def record(index: Register, carried: Sequence[Register]) -> list[Operand]:
        position = Scalar(program, index)
        result = body(position) if carry is None else body(position, wrap(carried))
        if len(leaves(result)) != len(leaves(carry)):
            raise TraceError("the state changes shape: start a vector as xp.zeros_like(position)")
        for old, new in zip(leaves(carry), leaves(result), strict=True):
            if isinstance(old, Table) and new is not old:
                copy(new, old, len(old))
        return [operand(x, old.kind) for x, old in zip(scalars(result), carried, strict=True)]

    initial = [operand(value) for value in scalars(carry)]
    return wrap(program.loop(operand(total), initial, record, total if passes is None else passes))


def when(condition: Scalar, body: Callable[..., Any], carry: Any = None, chance: float = 0) -> Any:
    """A loop of one pass or none."""
    total = where(condition, 1, 0)
    return loop(condition.program, total, lambda _, *rest: body(*rest), carry, passes=chance)


def copy(
    source: Table, target: Table, size: int, source_start: Any = 0, target_start: Any = 0
) -> Table:
    """Copy consecutive entries, and return the target."""
    loop(target.program, size, lambda i: target.store(i + target_start, [source[i + source_start]]))
    return target
