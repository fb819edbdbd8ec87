"""Minimise a function that is infinite beyond an edge, and least very close to it.

SciPy's line searches interpolate, and so give up at an infinite value. This is BFGS with a line
search by bisection, which asks only for the weak Wolfe conditions.
"""

from collections.abc import Callable

import numpy as np

from sgdbayes.core.namespace import Floats

STEPS = 2000
BISECTIONS = 60
LONGEST = 4.0  # first move to try in any coordinate
NEGLIGIBLE = 1e-13  # a gain in the loss
PATIENCE, CRAWL = 50, 1e-4  # stop when so many steps gain less than this


def minimise(function: Callable[[Floats], tuple[float, Floats]], point: Floats) -> Floats:
    """A local minimum, given the loss and its gradient, and a start where both are finite."""
    loss, slope = function(point)
    inverse, earlier = np.eye(len(point)), np.inf
    for step in range(STEPS):
        if step % PATIENCE == 0:
            if earlier - loss < CRAWL:
                break
            earlier = loss
        direction = -inverse @ slope
        gain = -slope @ direction
        if not gain > NEGLIGIBLE:
            break
        short, long, length = 0.0, np.inf, min(1, LONGEST / np.abs(direction).max())
        best = point, loss, slope
        for _ in range(BISECTIONS):
            moved = point + length * direction
            new_loss, new_slope = function(moved)
            if new_loss < loss - 1e-4 * length * gain:
                short, best = length, (moved, new_loss, new_slope)
                if new_slope @ direction > -0.9 * gain:
                    break
            else:
                long = length
            if (long - short) * gain < NEGLIGIBLE:
                return best[0]
            length = min(2 * length, (short + long) / 2)
        else:
            return best[0]
        move, turn = moved - point, new_slope - slope
        shear = np.eye(len(point)) - np.outer(move, turn) / (move @ turn)
        inverse = shear @ inverse @ shear.T + np.outer(move, move) / (move @ turn)
        point, loss, slope = best
    return point
