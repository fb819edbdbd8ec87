"""Gauss–Jordan elimination of a chain's symmetric matrix, in loops over its rows."""

import math
from typing import Any

from sgdbayes.core.elimination import Triangle
from sgdbayes.engine.fused.trace import elementary
from sgdbayes.engine.fused.trace.control import loop
from sgdbayes.engine.fused.trace.ir import Program
from sgdbayes.engine.fused.trace.values import Vector, room, where, zeros


def eliminate(program: Program, rows: Triangle) -> tuple[Any, Triangle]:
    """What `Namespace.eliminate` describes. Entries are vectors when they span rows of data."""
    counts = [len(entry) for row in rows for entry in row if isinstance(entry, Vector)]
    if not counts:
        return _eliminate(program, rows)
    picked = (
        [[x.entries[index] if isinstance(x, Vector) else x for x in row] for row in rows]
        for index in range(counts[0])
    )
    volumes, matrices = zip(*(_eliminate(program, each) for each in picked), strict=True)
    together = (zip(*same_rows, strict=True) for same_rows in zip(*matrices, strict=True))
    return Vector(volumes), [list(map(Vector, row)) for row in together]


def _eliminate(program: Program, rows: Triangle) -> tuple[Any, Triangle]:
    size = len(rows)
    matrix = room(program, size * size)
    matrix.store(0, [rows[max(i, j)][min(i, j)] for i in range(size) for j in range(size)])

    def use_pivot(k: Any, log_det: Any) -> Any:
        pivot = matrix[k * size + k]
        pivot = where(pivot > 0, pivot, math.nan)
        reciprocal = 1 / pivot
        scaled = [reciprocal * entry for entry in matrix.load(k * size, size)]

        def reduce(i: Any) -> None:
            factor, row = matrix[i * size + k], matrix.load(i * size, size)
            matrix.store(i * size, [x - factor * y for x, y in zip(row, scaled, strict=True)])
            matrix[i * size + k] = factor * reciprocal

        loop(program, size, reduce)
        matrix.store(k * size, scaled)
        matrix[k * size + k] = -reciprocal
        return log_det + elementary.log(pivot)

    log_det = loop(program, size - 1, use_pivot, *zeros(program, 1))
    return log_det, [matrix.load(i * size, i + 1) for i in range(size)]
