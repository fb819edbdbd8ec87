"""Solve one Lyapunov equation for many right sides."""

from collections.abc import Callable

import numpy as np
import scipy.linalg
from scipy.linalg.lapack import dtrsyl

from sgdbayes.core.linalg import symmetrise
from sgdbayes.core.namespace import Floats

BLOCK = 64  # LAPACK's solver works entry by entry, so larger problems are split for BLAS


def stationary_solver(drift: Floats, *, is_discrete: bool) -> Callable[[Floats], Floats]:
    """From Q to the Σ with FΣ + ΣFᵀ − FΣFᵀ = Q; or, for a diffusion, without FΣFᵀ."""
    # With P = I − F/2 the left side is FΣPᵀ + PΣFᵀ. Dividing by P leaves a continuous equation,
    # and never forms I − F, in which a small F would be lost to rounding.
    inverse = np.linalg.inv(np.eye(len(drift)) - is_discrete * drift / 2)
    triangle, axes = scipy.linalg.schur(inverse @ drift)
    into = axes.T @ inverse
    return lambda noise: symmetrise(
        axes @ _sylvester(triangle, triangle, into @ noise @ into.T) @ axes.T
    )


def _sylvester(left: Floats, right: Floats, known: Floats) -> Floats:
    """The X with left·X + X·rightᵀ = known, for two real Schur forms."""
    if max(known.shape) <= BLOCK:
        solution, scale, _ = dtrsyl(left, right, known, tranb="T")
        return np.asarray(solution / scale)
    if len(left) < len(right):
        return _sylvester(right, left, known.T).T
    cut = len(left) // 2
    cut += bool(left[cut, cut - 1])  # keep a 2 × 2 block whole
    lower = _sylvester(left[cut:, cut:], right, known[cut:])
    upper = _sylvester(left[:cut, :cut], right, known[:cut] - left[:cut, cut:] @ lower)
    return np.vstack([upper, lower])
