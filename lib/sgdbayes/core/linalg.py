"""Small matrix functions, on the host."""

import numpy as np

from sgdbayes.core.namespace import Floats


def symmetrise(matrix: Floats) -> Floats:
    return (matrix + matrix.T) / 2


def as_matrix(value: float | Floats, dim: int) -> Floats:
    """A number or a diagonal, written out."""
    return np.asarray(value if np.ndim(value) == 2 else value * np.eye(dim))


def is_positive_definite(matrix: Floats) -> bool:
    """Whether a symmetric matrix is positive definite beyond rounding, whatever its units."""
    diagonal = np.diag(matrix)
    if (diagonal <= 0).any():
        return False
    scale = np.sqrt(diagonal)
    return bool(np.linalg.eigvalsh(matrix / np.outer(scale, scale))[0] > 1e-14 * len(matrix))


def has_cholesky(matrix: Floats) -> bool:
    """A quicker test of definiteness, with no allowance for rounding."""
    try:
        return bool(np.isfinite(np.linalg.cholesky(matrix)).all())
    except np.linalg.LinAlgError:
        return False


def row_covariance(rows: Floats) -> Floats:
    """The covariance of one row drawn at random."""
    centred: Floats = rows - rows.mean(axis=0)
    return centred.T @ centred / len(rows)


def mean_outer(rows: Floats, weights: Floats) -> Floats:
    """The mean of wₙ·xₙxₙᵀ."""
    return (rows.T * weights) @ rows / len(rows)
