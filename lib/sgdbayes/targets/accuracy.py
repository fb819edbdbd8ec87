"""Compare what floating point makes of a formula with its exact value."""

from collections.abc import Collection

import numpy as np

from sgdbayes.core.eager import HOST, ArrayNamespace
from sgdbayes.core.namespace import Floats
from sgdbayes.targets.base import Target

LARGEST_ERROR = 0.02  # of the log density, in nats; and of its gradient, in nats per sd
EXCUSED = 1e-13  # and any error that such a relative change of the position would make
OPERATIONS, FEWEST_POINTS, MOST_POINTS = 10_000, 3, 24  # for mpmath, where finite and where not
NAMES = {"log_prob": "log density", "grad": "gradient"}
REWRITE = (
    "The formula overflows, underflows or cancels there. Drop its large constants, cancel nearly "
    "equal terms by hand, and centre and scale its parameters"
)


def lost_value(target: Target, name: str, point: Floats, dtype: str) -> str | None:
    """What to say if a formula is finite at a point where floating point says that it is not."""
    if exact := target.exact_function(name):
        truth = exact(point).astype(float)
        if (np.abs(truth) < np.finfo(dtype).max).all():
            return f"It should be {truth.squeeze()}. {REWRITE}.{target.formula_hint()}"
    return None


@np.errstate(all="ignore")
def wrong_value(
    target: Target,
    uses: Collection[str],
    dtype: str,
    points: Floats,
    floors: Floats | float = -np.inf,
    sd: Floats | float = 0.0,
) -> str | None:
    """The first wrong value of a density's formula, at points in falling order of suspicion.

    A point counts if its true log density is above its floor. Without `sd`, a gradient is wrong
    only if it is not finite.
    """
    log_prob, grad = map(target.exact_function, NAMES)
    if not (log_prob and grad):
        return None
    # Round numbers may lie on a jump, or hide a cancellation.
    points = points * (1 + 1e-11 * np.sin(1 + np.arange(points.size)).reshape(points.shape))
    found = _evaluate(target, [name for name in NAMES if name in uses], points, dtype)
    is_finite = np.isfinite(np.hstack([points, *found.values()])).all(axis=1)
    count = np.clip(OPERATIONS // (log_prob.size + grad.size), FEWEST_POINTS, MOST_POINTS)
    for index in np.r_[np.flatnonzero(~is_finite)[:count], np.flatnonzero(is_finite)[:count]]:
        point, floor = points[index], np.broadcast_to(floors, len(points))[index]
        if not floor < (level := log_prob(point))[0] < np.inf:
            continue
        right = {"log_prob": level, "grad": grad(point)}
        slopes = np.abs(right["grad"].astype(float))
        allowed = LARGEST_ERROR + EXCUSED * np.nansum(np.abs(point) * slopes)
        limits = {"log_prob": allowed, "grad": allowed / sd + 1e-6 * slopes}
        for name, values in found.items():
            errors = np.abs(right[name] - values[index]).astype(float)
            truth = right[name].astype(float)
            is_right = np.isfinite(errors) & (errors <= limits[name])
            if (is_wrong := ~is_right & (np.abs(truth) < np.finfo(dtype).max)).any():
                return (
                    f"the {NAMES[name]} is off by {errors[is_wrong].max():.2g}: at {_shown(point)} "
                    f"it is {values[index].squeeze()} and should be {truth.squeeze()}. {REWRITE}"
                    + ("; or use dtype='float64'." if dtype == "float32" else ".")
                    + target.formula_hint()
                )
    return None


def _shown(point: Floats) -> str:
    return np.array2string(point, 1000, formatter={"float": "{:.6g}".format}, threshold=8)


def _evaluate(target: Target, names: list[str], points: Floats, dtype: str) -> dict[str, Floats]:
    """A row for each point. Of float32 only the range counts; its rounding is judged elsewhere."""
    found: dict[str, Floats] = {}
    for precision in dict.fromkeys([dtype, "float64"]):
        xp = ArrayNamespace(HOST.module, HOST.special, precision)
        functions = target.bind(xp)
        for name in names:
            wide = getattr(functions, name)(xp.cast(points)).reshape(len(points), -1)
            own = found.get(name, wide)
            found[name] = np.where(np.isfinite(own), wide, own)
    return found
