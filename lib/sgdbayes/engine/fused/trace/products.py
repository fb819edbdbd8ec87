"""Products of vectors and matrices."""

from collections.abc import Sequence
from typing import Any

from sgdbayes.engine.fused.trace.control import loop
from sgdbayes.engine.fused.trace.values import Table, Vector, zeros

ACCUMULATORS = 8  # enough independent sums to keep the multipliers busy
UNROLLED = 32  # entries of the largest matrix that is multiplied without a loop


def spill(vector: Vector) -> Table:
    table = Table(vector.program, "real", "scratch", len(vector))
    table.store(0, vector)
    return table


def dot(left: Sequence[Any] | Vector, right: Sequence[Any] | Vector) -> Any:
    """In a few partial sums, since one would wait on itself."""
    pairs = list(zip(left, right, strict=True))
    ways = min(3, len(pairs) // 6 + 1)
    return sum(sum(a * b for a, b in pairs[start::ways]) for start in range(ways))


def multiply(matrix: Table, vector: Vector) -> Vector:
    height, width = matrix.shape
    if height * width <= UNROLLED:
        return Vector(dot(matrix.row(row), vector) for row in range(height))
    matrix.program.work.products += matrix.program.passes * 2 * height * width
    entries = spill(vector)

    def band(rows: range) -> Any:
        def add_column(column: Any, sums: Vector) -> Any:
            return sums + Vector(matrix[column + row * width] for row in rows) * entries[column]

        return loop(matrix.program, width, add_column, zeros(matrix.program, len(rows)))

    starts = range(0, height, ACCUMULATORS)
    return Vector(x for at in starts for x in band(range(height)[at : at + ACCUMULATORS]))
