"""Find out whether a user's function treats each row of its argument separately."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np
from numpy.typing import NDArray

from sgdbayes.core.eager import HOW_TO_BATCH
from sgdbayes.core.namespace import Floats
from sgdbayes.errors import warn

Mask = NDArray[np.bool_]

COUPLING = 0.01  # allowed, since an ODE solver whose steps the rows share couples them weakly
REPEATS = 24  # of a result, before it is blamed on the other rows


def mixes_rows(evaluate: Callable[[Mask], Floats], rows: int) -> bool:
    """Whether moving some rows changes the results of others.

    `evaluate(moved)` gives the results with the marked rows moved. Rows keep their number and
    their places, since a function may hold a buffer, or different data for each chain.
    """

    def results(moved: Mask) -> Floats:
        return np.reshape(evaluate(moved), (rows, -1))

    index = np.arange(rows)
    unmoved = results(index < 0)
    changes = np.abs(results(index >= 0) - unmoved).max(axis=1)
    if not np.isfinite(changes).any():
        return False
    # A row may barely change by chance, so each is allowed a share of the typical change at least.
    changes = np.maximum(changes, np.median(changes[np.isfinite(changes)]))
    allowed = COUPLING * changes + 64 * np.finfo(unmoved.dtype).eps * np.abs(unmoved).max(axis=1)
    for moved in (index % 2 == 0, index % 2 == 1, index == 0):
        found = results(moved)
        if (np.abs(found - unmoved).max(axis=1) > allowed)[~moved].any():
            # Noise or a counter changes results too, but not in step with an irregular order.
            return all(
                np.array_equal(results(moved & is_on), found if is_on else unmoved, equal_nan=True)
                for is_on in np.random.default_rng(0).random(REPEATS) < 0.5
            )
    return False


def require_batched(
    name: str, function: Callable[[Floats], Floats], points: Floats, *, may_interact: bool = False
) -> None:
    """Refuse a function that has the right shape, but in which the chains affect each other.

    The paths of a diffusion `may_interact` by design, as in a mean-field model, and only warn.
    """
    scale = np.where(points == 0, 0.25, 0.05 * points)  # squares hide their mixing near zero
    shares = np.random.default_rng(0).random((2, *points.shape)) / 3
    near, far = points + scale * shares[0], points + scale * (1 - shares[1])  # no move cancels

    def mixes(before: Floats, after: Floats) -> bool:
        with suppress(Exception):  # it may refuse points that the caller never asked for
            return mixes_rows(lambda x: function(np.where(x[:, None], after, before)), len(near))
        return False

    if len(points) > 1 and (mixes(near, far) or mixes(far, near)):  # a max shows in only one
        message = (
            f"{name} mixes the chains: its value for one changed when only others moved. "
            f"Look for a sum, mean or norm without an axis, or for x[i]. {HOW_TO_BATCH}"
        )
        if not may_interact:
            raise ValueError(message)
        warn(f"{message} Ignore this if the paths are meant to interact.")
