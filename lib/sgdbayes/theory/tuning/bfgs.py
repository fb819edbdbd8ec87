"""Minimise a function that is infinite beyond an edge, and least very close to it.

SciPy's line searches interpolate, and so give up at an infinite value. This is BFGS with a line
search by bisection, which asks only for the weak Wolfe conditions.
"""

from collections.abc import Callable

import numpy as np

from sgdbayes.core.namespace import Floats

STEPS = 2000
BISECTIONS = 60
LONGEST_MOVE = 4.0  # first move to try in any coordinate
NEGLIGIBLE = 1e-13  # a gain in the loss
PATIENCE, LEAST_GAIN = 50, 1e-4  # stop when so many steps gain less than this


def minimise(function: Callable[[Floats], tuple[float, Floats]], point: Floats) -> Floats:
    """A local minimum, given the loss and its gradient, and a start where both are finite."""
    loss, gradient = function(point)
    inverse, earlier = np.eye(len(point)), np.inf
    for step in range(STEPS):
        if step % PATIENCE == 0:
            if earlier - loss < LEAST_GAIN:
                break
            earlier = loss
        direction = -inverse @ gradient
        gain = -gradient @ direction
        if not gain > NEGLIGIBLE:
            break
        short, long, length = 0.0, np.inf, min(1, LONGEST_MOVE / np.abs(direction).max())
        best = point, loss, gradient
        for _ in range(BISECTIONS):
            moved = point + length * direction
            new_loss, new_gradient = function(moved)
            if new_loss < loss - 1e-4 * length * gain:
                short, best = length, (moved, new_loss, new_gradient)
                if new_gradient @ direction > -0.9 * gain:
                    break
            else:
                long = length
            if (long - short) * gain < NEGLIGIBLE:
                return best[0]
            length = min(2 * length, (short + long) / 2)
        else:
            return best[0]
        move, change = moved - point, new_gradient - gradient
        projection = np.eye(len(point)) - np.outer(move, change) / (move @ change)
        inverse = projection @ inverse @ projection.T + np.outer(move, move) / (move @ change)
        point, loss, gradient = best
    return point
