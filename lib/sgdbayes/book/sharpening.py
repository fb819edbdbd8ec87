"""The moments of a run of SGD, less a term of mean zero that carries most of their error."""

import numpy as np
from scipy.linalg import solve_discrete_lyapunov

from sgdbayes.book.checks import second_moments
from sgdbayes.book.whitening import Whitened
from sgdbayes.core.namespace import Floats

NODES = 256  # draws at which the full gradient is computed
ACCURACY = 1e-5  # of the cubic through them, as a share of the largest gradient


def sharpened_moments(
    white: Whitened, rate: float | Floats, draws: Floats
) -> tuple[Floats, Floats]:
    """Each chain's first and second moments, from consecutive whitened iterates of SGD.

    A step is its conditional mean, which the full gradient gives, plus an innovation. If the
    batches are unbiased, the innovation and its product with that mean average to zero, whatever
    the loss and the noise. They are control variates: subtracting any linear function of those two
    averages adds no bias. The Hessian only chooses the function that removes most variance.

    Parameters
    ----------
    white
        The model, and the coordinates of ``draws``.
    rate
        The learning rate, a number or a diagonal.
    draws
        ``(chains, draws, dim)``, with no thinning.
    """
    gain = white.frame.transform * rate
    contraction = np.eye(white.dim) - gain @ white.model.hessian() @ white.factor
    expected = draws[:, :-1] - _full_gradients(white, draws[:, :-1]) @ gain.T
    innovation = draws[:, 1:] - expected
    products = expected.mT @ innovation / innovation.shape[1]
    mean_errors = np.linalg.solve(np.eye(white.dim) - contraction, innovation.mean(axis=1).T).T
    cov_errors = [solve_discrete_lyapunov(contraction, each + each.T) for each in products]
    return draws.mean(axis=1) - mean_errors, second_moments(draws) - np.array(cov_errors)


def _full_gradients(white: Whitened, draws: Floats) -> Floats:
    """A pass over the data for each draw would cost more than the run, so interpolate."""
    from sklearn.preprocessing import PolynomialFeatures

    monomials = PolynomialFeatures(3).fit_transform(draws.reshape(-1, white.dim))
    nodes = np.linspace(0, len(monomials) - 1, max(NODES, 2 * monomials.shape[1]), dtype=int)
    positions = white.mode + draws.reshape(-1, white.dim)[nodes] @ white.factor.T
    gradients = white.model.loss_gradient(positions)
    coefficients = np.linalg.lstsq(monomials[nodes], gradients)[0]
    error = np.abs(monomials[nodes] @ coefficients - gradients).max()
    if error > ACCURACY * np.abs(gradients).max():
        raise ValueError("The iterates spread too far for a cubic to stand for the full gradient.")
    interpolated: Floats = monomials @ coefficients
    return interpolated.reshape(draws.shape)
