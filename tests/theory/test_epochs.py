"""Reshuffled epochs, and averages over a window."""

from itertools import permutations

import numpy as np
import pytest
import scipy.linalg

import sgdbayes as sb
from sgdbayes.theory.linear.sylvester import stationary_solver
from tests.support import laws
from tests.support.laws import A, C, symmetric
from tests.support.statistics import assert_estimate, covariances

MEANS = sb.LinearRegression(np.ones((4, 1)), [-1, -1, 1, 1], prior_precision=0)
RATE = np.array([[0.3, 0.1], [-0.05, 0.2]])
GRADIENTS = np.array([[1.0, 0.5], [-2, 0.3], [0.4, -1], [0.1, 2], [0.5, -1.8]])  # they sum to zero
SHARED = sb.Quadratic(A, GRADIENTS.T @ GRADIENTS / 5, n=5)


def every_shuffle(beta=0.0, epochs=1, size=2):
    """The joint covariance of θ over some epochs, as [step, step], by listing the shuffles."""
    steps, past = 5 // size, 150
    shuffles = np.array(list(permutations(GRADIENTS)))[:, : steps * size]
    noise = shuffles.reshape(-1, steps, size, 2).mean(axis=2).reshape(-1, steps * 2)
    joint = np.kron(np.eye(past + epochs), noise.T @ noise / len(noise))
    position, velocity = np.zeros((2, 2, len(joint)))
    responses = []
    for kick in np.eye(len(joint)).reshape(-1, 2, len(joint)):
        velocity = beta * velocity - RATE @ (A @ position + kick)
        responses.append(position := position + velocity)
    responses = np.array(responses[-steps * epochs :])
    return (responses @ joint)[:, None] @ responses.mT


def test_the_worked_case():
    law = sb.predict(MEANS, sb.SGD(0.5, 2, batching="reshuffle"))
    found = [law.at(step).cov.item() for step in range(4)]
    np.testing.assert_allclose(found, [1 / 45, 4 / 45] * 2)
    assert (law.cov.item(), law.epoch_steps, law.is_local) == (pytest.approx(1 / 18), 2, False)


@pytest.mark.parametrize(("beta", "size"), [(0.0, 2), (0.6, 2), (0.3, 1), (0.0, 3)])
def test_each_position_against_every_shuffle(beta, size):
    law = sb.predict(SHARED, sb.SGD(RATE, size, beta, batching="reshuffle"))
    expected = np.einsum("kkij->kij", every_shuffle(beta, size=size))
    np.testing.assert_allclose([law.at(k + 1).cov for k in range(5 // size)], expected)
    np.testing.assert_allclose(law.cov, expected.mean(axis=0))


def test_a_tiny_rate_is_not_lost_to_rounding():
    """At an epoch's end the variance is that of θ ← (1 − η)²θ + η²ξ, with Var ξ = 1/3."""
    rate = 1e-7
    law = sb.predict(MEANS, sb.SGD(rate, 2, batching="reshuffle"))
    expected = rate**3 / 3 / ((2 - rate) * (2 - 2 * rate + rate**2))
    np.testing.assert_allclose(law.at(0).cov.item(), expected, rtol=1e-9)


def test_injected_noise_does_not_cancel(device):
    sgld = sb.SGLD(0.5, 2, batching="reshuffle")  # the rate is ε²N/2 = 1/2
    law, injected = sb.predict(MEANS, sgld), 0.25 / 0.75
    np.testing.assert_allclose([law.at(k).cov.item() for k in (0, 1)], injected + np.r_[1, 4] / 45)
    run = sb.sample(MEANS, sgld, chains=1024, draws=200, warmup=40, thin=2, seed=0)
    assert_estimate(covariances(run), law.at(0).cov, unlike=[law.cov])


@pytest.mark.parametrize("position", [0, 20])
def test_least_squares_to_leading_order(position):
    generator = np.random.default_rng(0)
    X = generator.standard_normal((2000, 2))
    model = sb.LinearRegression(X, X.sum(axis=1) + generator.standard_normal(2000))
    sgd = sb.SGD(0.01, 50, 0.5, batching="reshuffle")
    law = sb.predict(model, sgd)
    assert law.is_local
    run = sb.sample(model, sgd, chains=64, draws=60, warmup=600 + position, thin=40, seed=0)
    others = [law.at(position + 20).cov, sb.predict(model, sb.SGD(0.01, 50, 0.5)).cov]
    assert_estimate(covariances(run, law.mean), law.at(position).cov, unlike=others)


def test_the_average_of_a_window():
    model = sb.Quadratic(A, C, n=100)
    law = sb.predict(model, sb.IASG(0.1, 10))
    np.testing.assert_allclose(law.cov, symmetric(0.001825943278, -0.001416412360, 0.008306823327))
    assert law.relaxation_steps == pytest.approx(-0.1 / np.log(1 - 0.1 * np.linalg.eigvalsh(A)[0]))
    np.testing.assert_allclose(sb.predict(model, sb.IASG(0.1, 10, 1)).cov, laws.chain(0.1, 10))
    sandwich = np.linalg.solve(A, np.linalg.solve(A, C).T)
    long = sb.predict(model, sb.IASG(RATE, 10, 10**7)).cov
    np.testing.assert_allclose(long * 10**8, sandwich, rtol=1e-5)


def test_the_diffusions_average():
    law = sb.predict(sb.Quadratic(2.0, 2.0, n=1000), sb.IASG(0.015, 10), theory="sde")
    np.testing.assert_allclose(law.cov / law.posterior_cov, 1 - (1 - np.exp(-3)) / 3)


@pytest.mark.parametrize("epochs", [1, 3])
def test_the_average_of_reshuffled_epochs(epochs):
    law = sb.predict(SHARED, sb.IASG(RATE, 2, 2 * epochs, batching="reshuffle"))
    np.testing.assert_allclose(law.cov, every_shuffle(epochs=epochs).mean(axis=(0, 1)))


def test_iasg_has_the_predicted_law_on_real_batches(device):
    model, iasg = sb.LinearRegression(laws.X, laws.Y, 0), sb.IASG(0.3, 2, window=5)
    run = sb.sample(model, iasg, chains=512, draws=100, warmup=10, seed=0)
    others = [sb.predict(model, iasg, "discrete").cov, sb.predict(model, sb.SGD(0.3, 2)).cov]
    assert_estimate(covariances(run, laws.MODE), sb.predict(model, iasg).cov, unlike=others)


def test_iasg_averages_the_iterates_of_sgd(device):
    model, options = sb.LinearRegression(laws.X, laws.Y), {"chains": 3, "seed": 1}
    averages = sb.sample(model, sb.IASG(0.1, 2), draws=4, warmup=2, thin=2, **options)
    iterates = sb.sample(model, sb.SGD(0.1, 2), draws=24, warmup=6, **options)
    expected = iterates.draws.reshape(3, 8, 3, 2).mean(axis=2)[:, 1::2]
    np.testing.assert_allclose(averages.draws, expected)
    assert averages.steps.tolist() == [4, 6, 8, 10]


@pytest.mark.parametrize(
    ("sampler", "theory", "message"),
    [
        (sb.SGD(0.1, 2, batching="reshuffle"), "sde", "assumes fresh batches"),
        (sb.IASG(0.1, 2, 3, batching="reshuffle"), "exact", "multiple of the epoch's 2 steps"),
        (sb.IASG(0.1, 5), "exact", "Pass a window"),
    ],
)
def test_refusals(sampler, theory, message):
    with pytest.raises(ValueError, match=message):
        sb.predict(MEANS, sampler, theory)


def test_the_solver_across_its_blocks():
    generator = np.random.default_rng(0)
    drift = np.eye(150) + generator.standard_normal((150, 150)) / 20
    noise = np.cov(generator.standard_normal((150, 300)))
    found = stationary_solver(drift, is_discrete=True)(noise)
    expected = scipy.linalg.solve_discrete_lyapunov(np.eye(150) - drift, noise)
    np.testing.assert_allclose(found, expected, atol=1e-10)
