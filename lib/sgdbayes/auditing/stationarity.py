"""Whether the chains have settled and mixed."""

import math
from typing import NamedTuple

import numpy as np

from sgdbayes.core.namespace import Floats
from sgdbayes.diagnostics.estimates import burn_in_length, effective_sizes, split_rhat, two_or_more

RHAT_LIMIT = 1.05
FEWEST_EFFECTIVE = 200
ROUNDING = 1e-13  # relative movement that is only the jitter of a fixed point


class Mixing(NamedTuple):
    """The convergence diagnostics of each coordinate."""

    rhat: Floats  # infinite for a frozen coordinate
    ess: Floats  # the lesser of bulk and tail
    frozen: list[int]  # coordinates that no chain moves
    burn_in: int  # draws at the start that are still on their way in

    @property
    def shortfall(self) -> float:
        """How many times more effective draws are needed."""
        needed = max(FEWEST_EFFECTIVE, 5 * len(self.ess))
        return float(needed / self.ess.min()) if self.ess.min() > 0 else math.inf

    @property
    def is_stationary(self) -> bool:
        return bool(self.rhat.max() <= RHAT_LIMIT and self.shortfall <= 1 and not self.burn_in)


def diagnose(draws: Floats) -> Mixing:
    dim = draws.shape[2]
    moves = (np.ptp(draws, axis=1) > ROUNDING * np.abs(draws[:, 0])).any(axis=0)
    rhat, ess = np.full(dim, np.inf), np.zeros(dim)
    if not moves.any():
        return Mixing(rhat, ess, list(range(dim)), 0)
    moving = draws[:, :, moves]
    pieces = two_or_more(moving)
    with np.errstate(all="ignore"):
        rhat[moves] = np.nan_to_num(split_rhat(pieces), nan=np.inf, posinf=np.inf)
        ess[moves] = np.nan_to_num(np.minimum(*effective_sizes(pieces)))
    return Mixing(rhat, ess, np.flatnonzero(~moves).tolist(), burn_in_length(moving))
