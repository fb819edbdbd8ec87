"""Gauss–Jordan elimination of many small symmetric matrices, on arrays."""

from types import ModuleType
from typing import Any, TypeAlias

import numpy as np

Triangle: TypeAlias = list[list[Any]]  # a symmetric matrix's rows, each as far as the diagonal


def eliminate(module: ModuleType, dtype: Any, rows: Triangle) -> tuple[Any, Triangle]:
    """The pivots, and the matrix that `Namespace.eliminate` describes.

    The chains' axes come last, since LAPACK would spend its time passing from one to the next.
    """
    size = len(rows)
    shape = np.broadcast_shapes(*{getattr(entry, "shape", ()) for row in rows for entry in row})
    matrix = module.empty((size, size, *shape), dtype)
    pivots = module.empty((size - 1, *shape), dtype)
    for i, row in enumerate(rows):
        for j, entry in enumerate(row):
            matrix[i, j] = matrix[j, i] = entry
    for k in range(size - 1):
        pivots[k, ...] = module.where(matrix[k, k] > 0, matrix[k, k], np.nan)
        scaled = matrix[k] / pivots[k]
        matrix -= matrix[k, :, None] * scaled
        scaled[k] = -1 / pivots[k]
        matrix[k] = matrix[:, k] = scaled
    return pivots, [[matrix[i, j] for j in range(i + 1)] for i in range(size)]
