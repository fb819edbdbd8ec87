"""Read what a user gives to `normal_log_density`."""

import math
from typing import Any

import numpy as np
import sympy

from sgdbayes.core.linalg import has_cholesky
from sgdbayes.inputs import validation
from sgdbayes.inputs.labels import Labels, axis_labels, distinct, in_order
from sgdbayes.targets.expressions.formula import as_array
from sgdbayes.targets.expressions.normal import NormalLogDensity, NormalTerms

MOST_ENTRIES = 32  # each entry of the covariance is written out, and twice as many take minutes
ASYMMETRY = 1e-6  # that rounding may leave, in float32 too


def log_density(value: Any, mean: Any, cov: Any) -> Any:
    n, shape = np.size(value), np.shape(value)
    if not 0 < n <= MOST_ENTRIES or n != max(shape, default=1):
        raise ValueError(
            f"value must be a vector of 1 to {MOST_ENTRIES} entries, not of shape {shape}. "
            "For many independent vectors, give one to Model.from_sympy as an example's loss. For "
            "a longer one, pass plain functions to Density."
        )
    if names := _names(n, value, mean, cov):
        value, mean = in_order(value, names, name="value"), in_order(mean, names, name="mean")
        cov = in_order(cov, names, square=True, name="cov")
    value, mean, cov = map(_entries, ("value", "mean", "cov"), (value, mean, cov))
    if mean.size not in (1, n) or mean.size != max(mean.shape, default=1):
        raise ValueError(f"mean must be a scalar or a vector of {n}, not of shape {mean.shape}.")
    if cov.shape != (n, n):
        raise ValueError(
            f"cov must be a matrix of shape {n, n}, not {cov.shape}. For independent entries, "
            "pass sympy.diag(*variances)."
        )
    if not all(x.is_number for x in cov.flat):
        _require_symmetric(cov)
    elif not has_cholesky(validation.symmetric("cov", cov.astype(float))):
        raise ValueError("cov is not positive definite. If rounding did that, raise its diagonal.")
    return NormalLogDensity(NormalTerms(*cov[np.tril_indices(n)], *value.ravel() - mean.ravel()))


def _names(n: int, *arguments: Any) -> Labels:
    """The order of the entries: that of symbols which the labels name, or else the first labels."""
    labels = [x for each in arguments for x in axis_labels(each, n) if x]
    known = {label.lower() for axis in labels for label in axis}
    for vector in (np.array(x, dtype=object).ravel() for x in arguments[:2]):
        names = distinct(vector)
        if len(names) == n and any(
            isinstance(x, sympy.Symbol) and x.name.lower() in known for x in vector
        ):
            return names
    return labels[0] if labels else ()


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
    for i, j in np.argwhere(np.tril(cov != cov.T)).tolist():
        below, above = cov[i, j], cov[j, i]
        if not (_are_alike(below, above) or _are_alike(below.expand(), above.expand())):
            raise ValueError(
                f"cov must be symmetric, but it has {below} at {i, j} and {above} at {j, i}. "
                "Fill in both halves alike. If it is a factor L, pass L·Lᵀ."
            )


def _are_alike(first: Any, second: Any) -> bool:
    """Whether they are one formula, but for the rounding of its numbers."""
    if first.is_Number and second.is_Number:
        return math.isclose(first, second, rel_tol=ASYMMETRY)
    is_same_shape = first.func == second.func and len(first.args) == len(second.args) > 0
    return first == second or (is_same_shape and all(map(_are_alike, first.args, second.args)))
