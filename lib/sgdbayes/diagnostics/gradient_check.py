"""Check a gradient that was written by hand."""

import numpy as np
from numpy.typing import ArrayLike

from sgdbayes.core.namespace import Floats
from sgdbayes.errors import PrecisionWarning, warn
from sgdbayes.inputs import tables, validation
from sgdbayes.inputs.batched import require_batched
from sgdbayes.inputs.differences import require_gradient
from sgdbayes.targets.base import Distribution
from sgdbayes.targets.data import DataModel


def check_gradient(target: Distribution, position: ArrayLike | None = None) -> None:
    """Compare ``target.grad`` with finite differences of ``target.log_prob``.

    It returns quietly if they agree to about 0.2%. Steps of many sizes are tried, one-sided at the
    edge of a support, so the units of the coordinates do not matter. It runs on the CPU in float64.

    Parameters
    ----------
    target
        A :class:`Density` with a gradient, or a model.
    position : array_like, optional
        Where to check, ``(dim,)`` or ``(points, dim)``. By default, at those of a few fixed points
        around the origin, or a :class:`Model`'s ``start``, where the density is positive. A mode
        is a poor choice, since a wrong sign or factor leaves a zero unchanged.

    Raises
    ------
    ValueError
        If an entry is wrong. The message gives the entry, the point and both values.

    Warns
    -----
    PrecisionWarning
        If the log density changes too little along some coordinate for differences to tell.
    """
    hint = "Wrap two functions as Density(log_prob, grad, dim=...)."
    validation.instance("target", target, Distribution, "a Density or a model", hint)
    if not target.has_gradient:
        raise ValueError("This Density has no grad to check. Pass one after log_prob.")
    with np.errstate(all="ignore"):
        points = _points(target, position)
        if len(points) == target.dim:  # a function that is not batched would have the right shape
            points = np.vstack([points, points[:1]])
        claimed = target.grad(points)
        if not target.traits.is_batched:
            require_batched("log_prob", target.log_prob, points)
            require_batched("grad", target.grad, points)
        if (bad := np.argwhere(~np.isfinite(claimed))).size:
            row, index = bad[0]
            raise ValueError(
                f"At {points[row]} log_prob is finite, but entry {index} of grad is "
                f"{claimed[row, index]}. Check the derivative in {target.names[index]} for a "
                "division by zero or an overflow."
            )
        unchecked = require_gradient("log_prob", target.log_prob, claimed, points, target.names)
    if unchecked:
        warn(
            f"The derivative in {', '.join(unchecked)} was not checked, because log_prob changes "
            "by less than its rounding there. Pass a position typical of the density.",
            PrecisionWarning,
        )


def _points(target: Distribution, position: ArrayLike | None) -> Floats:
    """The points to check, all within the support."""
    if position is None:
        generator = np.random.default_rng(0)
        normal, unit = generator.standard_normal((4, target.dim)), generator.random((4, target.dim))
        offsets = np.vstack([normal, unit, -unit, np.sort(unit) / target.dim])
        points: Floats = offsets + (target.start if isinstance(target, DataModel) else 0)
    else:
        points = tables.points("position", position, target.names).reshape(-1, target.dim)
    is_inside = np.isfinite(target.log_prob(points))
    if not is_inside.any() or (position is not None and not is_inside.all()):
        place = "any point tried" if position is None or not len(points) else points[~is_inside][0]
        raise ValueError(
            f"log_prob is not finite at {place}. Pass a position where the density is positive."
        )
    return points[is_inside]
