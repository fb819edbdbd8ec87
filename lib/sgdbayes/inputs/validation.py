"""Turn arguments into clean values, or refuse them by name."""

import math
import secrets
from collections.abc import Callable, Collection
from numbers import Integral, Number
from types import UnionType
from typing import Any, SupportsFloat, cast

import numpy as np

from sgdbayes.core.factored import kept_factors, kept_root
from sgdbayes.core.linalg import is_positive_definite, symmetrise
from sgdbayes.core.namespace import Floats
from sgdbayes.inputs.conversion import column_labels, readable, real_numbers


def count(name: str, value: object, minimum: int = 1) -> int:
    """A whole number of at least `minimum`."""
    value = _scalar(value)
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, not {value!r}.")
    if int(value) < minimum:
        raise ValueError(f"{name} must be at least {minimum}, not {value}.")
    return int(value)


def _scalar(value: Any) -> Any:
    """The Python value in an array of no dimensions, from any framework, or in an Arrow scalar."""
    if getattr(value, "ndim", None) == 0 and not np.ma.is_masked(value):
        return readable(value).item()
    return value.as_py() if hasattr(value, "as_py") else value


def _real(name: str, value: Any) -> float:
    value = _scalar(value)
    if isinstance(value, bool | complex) or not isinstance(value, Number):
        raise TypeError(f"{name} must be a single number, not {value!r}.")
    return float(cast(SupportsFloat, value))


def between(name: str, value: object, low: float, high: float) -> float:
    """A number in an open interval."""
    if not low < (result := _real(name, value)) < high:
        raise ValueError(f"{name} must lie strictly between {low} and {high}, not {value}.")
    return result


def number(name: str, value: object, *, zero: bool = False) -> float:
    """A finite positive number, or zero where that is allowed."""
    result = _real(name, value)
    if not math.isfinite(result) or result < 0 or (result == 0 and not zero):
        wanted = "zero or positive" if zero else "positive"
        raise ValueError(f"{name} must be finite and {wanted}, not {value}.")
    return result


def fraction(name: str, value: object, *, one: bool, why: str) -> float:
    """A number from zero up to one, which may itself be allowed."""
    if (result := number(name, value, zero=True)) > 1 or (result == 1 and not one):
        raise ValueError(f"{name} must be {'at most' if one else 'below'} 1, not {result}{why}.")
    return result


def seed(value: Any) -> int:
    """The one that was given, or a fresh one that a run can record."""
    return secrets.randbits(63) if value is None else count("seed", value, minimum=0)


def flag(name: str, value: object) -> bool:
    if value not in (True, False):
        raise TypeError(f"{name} must be True or False, not {value!r}.")
    return bool(value)


def choice(name: str, value: object, options: Collection[str]) -> str:
    """One of a few words."""
    if not isinstance(value, str) or value not in options:
        raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, not {value!r}.")
    return value


def instance(name: str, value: object, kind: type | UnionType, wanted: str, hint: str = "") -> None:
    """Refuse a value of another class. `wanted` is `kind` in words."""
    if not isinstance(value, kind):
        shown = repr(value)
        if "\n" in shown:  # as that of PyTorch's SGD, which would pass for the library's
            shown = f"a {type(value).__module__}.{type(value).__qualname__}"
        raise TypeError(f"{name} must be {wanted}, not {shown}. {hint}".rstrip())


def function(name: str, value: object) -> Callable[..., Any]:
    if not callable(value):
        raise TypeError(f"{name} must be a function, not {value!r}.")
    return value


def array(name: str, value: Any) -> Floats:
    """A read-only float64 copy of real, finite numbers."""
    copy = None if column_labels(value) else True  # a table has been copied already
    result = np.array(real_numbers(name, value, np.float64), np.float64, order="C", copy=copy)
    result.flags.writeable = False
    return result


def scales(name: str, value: Any, *, matrix: bool) -> float | Floats:
    """A positive number, a positive vector or, if allowed, a square matrix."""
    result = value if kept_factors(value) else array(name, value)
    if result.ndim == 0:
        return number(name, value)
    if result.ndim == 1 and result.size:
        if (result <= 0).any():
            raise ValueError(f"Every entry of {name} must be positive; found {result.min():g}.")
        return result
    if matrix and result.ndim == 2 and result.shape[0] == result.shape[1]:
        return result
    forms = "a number, a vector or a square matrix" if matrix else "a number or a vector"
    raise ValueError(f"{name} must be {forms}, but has shape {result.shape}.")


def require_dim(name: str, value: float | Floats, dim: int) -> None:
    """Refuse a vector or matrix setting that was made for another dimension."""
    if isinstance(value, np.ndarray) and len(value) != dim:
        raise ValueError(
            f"{name} has shape {value.shape}, but the target has dim={dim}. "
            f"Give one number, or shape {(dim,) * value.ndim}."
        )


def noise_scale(name: str, value: Any) -> float | Floats:
    """What multiplies unit noise: a standard deviation, a vector of them, or any matrix."""
    result = array(name, value)
    if result.ndim > 2 or not result.size:
        raise ValueError(
            f"{name} must be a number, a vector or a matrix, but has shape {result.shape}."
        )
    if result.ndim < 2 and (result < 0).any():
        raise ValueError(f"{name} is a standard deviation, and cannot be {result.min():g}.")
    return result if result.ndim else float(result)


def noise_columns(name: str, value: float | Floats, dim: int) -> int:
    """How many unit noises a `noise_scale` takes, to make a vector of length `dim`."""
    require_dim(name, value, dim)
    return np.shape(value)[1] if np.ndim(value) == 2 else dim


def symmetric(name: str, value: Any) -> Floats:
    """A symmetric matrix; a single number stands for a 1 × 1 matrix."""
    given = np.atleast_2d(array(name, value))
    if given.ndim != 2 or given.shape[0] != given.shape[1] or not given.size:
        raise ValueError(
            f"{name} must be a square matrix, but has shape {np.shape(value)}. "
            "For a diagonal one, use np.diag."
        )
    units = np.sqrt(np.abs(np.diag(given)))
    if (np.abs(given - given.T) > 1e-6 * np.outer(units, units)).any():
        raise ValueError(f"{name} must be symmetric. Use ({name} + {name}.T) / 2 if that is meant.")
    return array(name, symmetrise(given))


def square_root(name: str, covariance: Floats) -> Floats:
    """A matrix B for which BBᵀ is this symmetric matrix, which may be singular."""
    units = np.sqrt(np.abs(np.diag(covariance)))
    units[units == 0] = 1
    values, axes = np.linalg.eigh(covariance / np.outer(units, units))
    # A singular matrix that was computed in float32 has eigenvalues that far below zero.
    with np.errstate(over="ignore"):
        is_single = (covariance.astype(np.float32) == covariance).all()
    if values[0] < -(2e-7 if is_single else 1e-12) * len(values):
        raise ValueError(
            f"{name} must be a covariance, with no negative eigenvalue, such as B @ B.T."
        )
    return np.asarray(units[:, None] * axes * np.sqrt(values.clip(min=0)))


def variances(name: str, value: Any) -> float | Floats:
    """One variance for all coordinates, one for each, or a covariance matrix."""
    result = array(name, value)
    if result.ndim >= 2:
        square_root(name, result := symmetric(name, result))  # refuses a negative eigenvalue
        return result
    if not result.size or (result < 0).any():
        raise ValueError(f"{name} must hold variances, which are zero or positive, not {result}.")
    return result if result.ndim else float(result)


def definite_covariance(name: str, value: Any, dim: int) -> Floats:
    """A covariance in `dim` dimensions, with variance in every direction."""
    matrix = symmetric(name, value)
    if len(matrix) != dim or not is_positive_definite(matrix):
        raise ValueError(f"{name} must be a positive definite covariance of shape {(dim, dim)}.")
    return matrix


def metric(name: str, value: Any) -> str | Floats:
    """Variances, a positive definite covariance, or the form of one that is to be learned."""
    if isinstance(value, str):
        return choice(name, value, ("diagonal", "dense"))
    if kept_root(value) is not None:  # a run's own, which a copy would blur
        return cast(Floats, value)
    result = scales(name, value, matrix=True)
    if isinstance(result, float):
        raise ValueError(f"{name} must be a vector of variances or a covariance, not one number.")
    if result.ndim == 2 and not is_positive_definite(result := symmetric(name, result)):
        raise ValueError(f"{name} must be positive definite, like the target's covariance.")
    return result
