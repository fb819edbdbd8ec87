"""The online estimate of the gradient noise, and variational EM."""

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import minimize_scalar

import sgdbayes as sb
from tests.support import laws
from tests.support.laws import A, C
from tests.support.statistics import assert_estimate

ROWS = sb.LinearRegression(laws.X, laws.Y, prior_precision=0)


def test_the_online_estimate_has_its_known_mean(device):
    spread = laws.enumerated(0.2, 3, "replacement", beta=0.3)[1]
    squares = (laws.X @ laws.MODE - laws.Y) ** 2
    hessian = laws.X.T @ laws.X / 6
    at_mode = (laws.X.T * squares) @ laws.X / 6
    growth = (laws.X.T * np.sum(laws.X @ spread * laws.X, axis=1)) @ laws.X / 6
    total = at_mode + growth - hessian @ spread @ hessian
    found = sb.online_covariance(
        ROWS, sb.SGD(0.2, 3, 0.3), chains=512, steps=500, warmup=50, seed=0
    )
    assert_estimate(found, total * 2 / 3, unlike=[total, at_mode * 2 / 3])


def test_each_step_of_variational_em(device):
    """With a batch of all the rows there is no noise, and the recursion can be followed by hand."""
    model, sgd = ROWS.with_prior(2.0), sb.SGD(0.1, 6, 0.5, batching="without_replacement")
    fit = sb.variational_em(model, sgd, chains=2, draws=5, rate=0.3, decay_steps=2, init=[1, 2])
    theta, velocity, variance = np.array([1.0, 2.0]), 0, 0.5
    for step in range(5):
        gradient = (laws.X.T @ (laws.X @ theta - laws.Y) + theta / variance) / 6
        velocity = 0.5 * velocity - 0.1 * gradient
        theta = theta + velocity
        variance += 0.3 * (1 + step / 2) ** -0.7 * (theta @ theta / 2 - variance)
        np.testing.assert_allclose(fit.draws[1, step], theta)
        np.testing.assert_allclose(fit.precisions[:, step], 1 / variance)
    assert fit.model.prior_precision == fit.prior_precision == pytest.approx(1 / variance)


def test_variational_em_finds_the_optimum_of_the_evidence():
    generator = np.random.default_rng(0)
    X = generator.standard_normal((100, 8)) * np.geomspace(1, 0.1, 8)
    y = X @ generator.normal(0, 0.7, 8) + generator.standard_normal(100)

    def surprise(log):
        return -stats.multivariate_normal.logpdf(y, cov=np.eye(100) + X @ X.T / np.exp(log))

    best = np.exp(minimize_scalar(surprise, bounds=(-3, 3)).x)
    model = sb.LinearRegression(X, y, prior_precision=best / 10)
    for seed in range(8):  # each retuning leaves about 0.3 of the error
        options = {"chains": 64, "draws": 1, "warmup": 1500, "rate": 0.02, "decay": 0.8}
        fit = sb.variational_em(model, sb.tune(model, 10), seed=seed, **options)
        model = fit.model
    without_spread = 8 / np.sum(model.mode() ** 2)
    assert_estimate(1 / fit.precisions[:, -1], 1 / best, unlike=[1 / without_spread])


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: sb.online_covariance(ROWS, sb.SGD(0.1, 1), chains=1, steps=1), "batch_size >= 2"),
        (lambda: sb.variational_em(ROWS, sb.SGD(0.1, 1), chains=1, draws=1), "first guess"),
        (lambda: sb.variational_em(ROWS, sb.MALA(0.1), chains=1, draws=1), "an SGD or SGFS"),
        (
            lambda: sb.variational_em(ROWS.with_prior(1), sb.SGD(9, 1), chains=1, draws=100),
            "Variational EM diverged",
        ),
    ],
)
def test_refusals(action, message):
    with pytest.raises((TypeError, ValueError), match=message):
        action()


def test_a_diverging_online_estimate_is_refused():
    """Far out, the two gradients round to the same number, and their difference looks calm."""
    with pytest.raises(sb.DivergenceError, match=r"^SGD diverged"):
        sb.online_covariance(sb.Quadratic(A, C), sb.SGD(9, 2), chains=1, steps=100)


@pytest.mark.parametrize(("kind", "settings"), [(sb.SGD, (0.1, 2)), (sb.SGFS, (0.1, 2, 1.0))])
def test_a_subclass_with_its_own_step_is_not_run_as_its_parent(kind, settings):
    class Timid(kind):
        def kernel(self, xp, target):
            return sb.SGD(self.learning_rate / 2, self.batch_size).kernel(xp, target)

    with pytest.raises(TypeError, match="Timid has a step of its own"):
        sb.variational_em(ROWS.with_prior(1), Timid(*settings), chains=1, draws=1)
