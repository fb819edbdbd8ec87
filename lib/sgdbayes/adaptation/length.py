"""Choose the length of HMC's trajectories by the ChEES criterion.

The criterion is the expected square of the change in ‖z − Ez‖², which is large when second moments
mix (Hoffman, Radul and Sountsov, 2021). They follow its gradient. We tabulate it over the jittered
lengths of a window, which also charges a trajectory for leaving the support. With heavy tails that
expectation is infinite, and one far proposal would set the length. So we measure the change in
log(c + ‖z − Ez‖²), where c is a typical value, which is much the same in the bulk.
"""

import numpy as np

from sgdbayes.core.namespace import Floats

MOST_STEPS = 1024
FEWEST_STEPS = 3  # the jitter needs a few lengths to choose from
# The criterion ends in a noisy plateau, so we look for where it first reaches that level. On a
# Gaussian this is at π/2 sd, and a jitter up to twice as far leaves successive draws uncorrelated.
PLATEAU, STRETCH = 0.95, 2.0
PRIOR_COUNT = 60  # proposals that count for as much as the length we had


class ChEES:
    """The criterion for each length up to `longest`."""

    def __init__(self, longest: int) -> None:
        self.longest = min(longest, MOST_STEPS)
        self._lengths: list[int] = []
        self._records: list[Floats] = []

    def add(self, length: int, before: Floats, after: Floats, acceptances: Floats) -> None:
        """Positions and proposals are measured from the centre, in whitened coordinates."""
        self._lengths.append(length)
        self._records.append(np.stack([np.sum(before**2, 1), np.sum(after**2, 1), acceptances]))

    def improve(self, length: float) -> float:
        """A better limit for the jitter than `length`, in steps."""
        before, after, acceptances = np.stack(self._records, axis=1)  # each is (steps, chains)
        typical = np.median(before)
        change = np.log((typical + after) / (typical + before))
        gains = np.sum(acceptances * change**2, axis=1, where=np.isfinite(change))
        totals, counts = (np.bincount(self._lengths, each).cumsum() for each in (gains, None))
        values = totals / counts.clip(min=1)
        enough = (counts > 0) & (values >= PLATEAU * values[-1])
        found = STRETCH * (int(np.argmax(enough)) - 0.25)  # between two lengths
        weight = acceptances.size / (acceptances.size + PRIOR_COUNT)
        return float(length * (found / length) ** weight)
