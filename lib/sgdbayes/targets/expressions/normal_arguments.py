"""Read what a user gives to `normal_log_density`."""

import math
from typing import Any

import numpy as np
import sympy

from sgdbayes.core.linalg import has_cholesky
from sgdbayes.inputs import validation
from sgdbayes.inputs.labels import axis_labels, in_order
from sgdbayes.targets.expressions.formula import as_array
from sgdbayes.targets.expressions.normal import NormalLogDensity, NormalTerms

MOST_ENTRIES = 32  # each entry of the covariance is written out, and twice as many take minutes
ASYMMETRY = 1e-6  # that rounding may leave, in float32 too


def log_density(value: Any, mean: Any, cov: Any) -> Any:
    n = np.size(value)
    if names := next((x for each in (value, mean, cov) for x in axis_labels(each, n) if x), None):
        mean = in_order(mean, names, name="mean")
        cov = in_order(cov, names, square=True, name="cov")
    value, mean, cov = map(_entries, ("value", "mean", "cov"), (value, mean, cov))
    if not 0 < n <= MOST_ENTRIES or n != max(value.shape, default=1):
        raise ValueError(
            f"value must be a vector of 1 to {MOST_ENTRIES} entries, not of shape {value.shape}. "
            "For many independent vectors, give one to Model.from_sympy as an example's loss. For "
            "a longer one, pass plain functions to Density."
        )
    if mean.size not in (1, n) or mean.size != max(mean.shape, default=1):
        raise ValueError(f"mean must be a scalar or a vector of {n}, not of shape {mean.shape}.")
    if cov.shape != (n, n):
        raise ValueError(f"cov must be a matrix of shape {n, n}, not {cov.shape}.")
    _require_symmetric(cov)
    if all(x.is_number for x in cov.flat) and not has_cholesky(cov.astype(float)):
        raise ValueError("cov is not positive definite. If rounding did that, raise its diagonal.")
    return NormalLogDensity(NormalTerms(*cov[np.tril_indices(n)], *value.ravel() - mean.ravel()))


def _entries(name: str, given: Any) -> Any:
    if not any(isinstance(x, sympy.Basic) for x in np.array(given, dtype=object).flat):
        given = validation.array(name, given)
    entries = as_array(name, given)
    if any(x.has(sympy.Indexed, sympy.MatrixSymbol) for x in entries.flat):
        raise TypeError(f"{name} can hold only plain Symbols. Write it out with sympy.Matrix.")
    if sympy.nan in entries:
        raise ValueError(f"{name} holds a NaN. Drop or fill that entry.")
    return entries


def _require_symmetric(cov: Any) -> None:
    """Equal entries may be written differently, so compare them at an arbitrary point."""
    unlike = np.argwhere(np.tril(cov != cov.T)).tolist()
    symbols = sympy.ordered(set().union(*(x.free_symbols for x in cov.flat))) if unlike else ()
    point = {x: sympy.Float(1 + math.sin(1 + index) / 2) for index, x in enumerate(symbols)}
    for i, j in unlike:
        below, above, *variances = (
            complex(cov[place].xreplace(point)) for place in ((i, j), (j, i), (i, i), (j, j))
        )
        if abs(below - above) > ASYMMETRY * abs(math.prod(variances)) ** 0.5:
            raise ValueError(
                f"cov must be symmetric, but it has {cov[i, j]} at {i, j} and {cov[j, i]} at "
                f"{j, i}. If it is a factor L, pass L·Lᵀ."
            )
