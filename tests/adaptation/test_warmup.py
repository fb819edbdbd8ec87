"""Samplers that find their own settings."""

import numpy as np
import pytest
import sympy as sp

import sgdbayes as sb
from sgdbayes.samplers.hmc import jittered
from tests.support.statistics import assert_estimate, covariances

generator = np.random.default_rng(0)
X = np.column_stack([np.ones(300), generator.normal(120, 1, 300), generator.normal(5, 3, 300)])
Y = X @ [40.0, 0.5, -2.0] + generator.standard_normal(300)
UNCENTRED = sb.LinearRegression(X, Y, prior_precision=0)
MEAN, ROOT = np.linalg.lstsq(X, Y)[0], np.linalg.qr(X, mode="r")
PLAIN = sb.Density(lambda theta: -np.sum(((theta - MEAN) @ ROOT.T) ** 2, axis=1) / 2, dim=3)
SCALES = np.array([0.01, 1.0, 30.0])
AXES = sb.Quadratic(np.diag(SCALES**-2), np.zeros((3, 3)))


def assert_posterior(run):
    whitened = (run.draws - MEAN) @ ROOT.T
    assert_estimate(whitened.mean(axis=1), 0, unlike=[0.3])
    assert_estimate(whitened.mT @ whitened / len(run.steps), np.eye(3), unlike=[0.7 * np.eye(3)])


@pytest.mark.parametrize(
    "sampler", [sb.Metropolis(), sb.MALA(), sb.HMC()], ids=lambda sampler: type(sampler).__name__
)
def test_an_uncentred_regression_from_the_origin(sampler, device):
    assert np.linalg.cond(X.T @ X) > 1e8
    run = sb.sample(UNCENTRED, sampler, chains=64, draws=300, warmup=400, seed=0)
    assert_posterior(run)
    assert run.acceptance_rate.mean() == pytest.approx(sampler.acceptance_goal, abs=0.05)
    ratios = np.linalg.eigvalsh(ROOT @ run.sampler.inverse_metric @ ROOT.T)
    assert 0.5 < ratios[0] < ratios[-1] < 2


def test_metropolis_needs_no_gradient_for_that():
    assert_posterior(sb.sample(PLAIN, sb.Metropolis(), chains=64, draws=300, warmup=400, seed=0))


def test_one_chain_is_enough_to_learn_from():
    found = sb.sample(UNCENTRED, sb.HMC(), chains=1, draws=1, warmup=400, seed=0)
    init = found.draws[0, -1]
    assert_posterior(
        sb.sample(UNCENTRED, found.sampler, chains=64, draws=100, warmup=20, init=init, seed=0)
    )


def test_adaptation_ends_before_the_first_draw():
    short, long = (
        sb.sample(AXES, sb.HMC(), chains=4, draws=draws, warmup=100, seed=1) for draws in (5, 50)
    )
    assert short.sampler == long.sampler
    np.testing.assert_array_equal(short.draws, long.draws[:, :5])
    assert short.steps.tolist() == [101, 102, 103, 104, 105]


def test_a_diagonal_metric_and_a_length_that_crosses_the_widest_direction():
    """With a correlation of 0.999 the whitened sds are √1.999 and √0.001."""
    cov = np.outer([1, 50], [1, 50]) * [[1, 0.999], [0.999, 1]]
    target = sb.Quadratic(np.linalg.inv(cov), np.zeros((2, 2)))
    run = sb.sample(
        target, sb.HMC(inverse_metric="diagonal"), chains=64, draws=300, warmup=300, seed=0
    )
    found = run.sampler
    assert found.inverse_metric[1] / found.inverse_metric[0] == pytest.approx(2500, rel=0.2)
    widest = np.sqrt(1.999 / found.inverse_metric[0])
    assert found.jitter
    assert 0.5 < found.step_size * found.n_steps / (np.pi * widest) < 2
    assert_estimate(covariances(run), cov, unlike=[0.7 * cov])


def test_what_is_given_stays_fixed():
    def found(sampler):
        return sb.sample(AXES, sampler, chains=4, draws=1, warmup=40, seed=0).sampler

    by_step, by_length = found(sb.HMC(step_size=0.01)), found(sb.HMC(n_steps=2))
    assert (by_step.step_size, by_step.inverse_metric, by_step.jitter) == (0.01, None, True)
    assert (by_length.n_steps, by_length.jitter) == (2, False)
    np.testing.assert_array_equal(found(sb.MALA(inverse_metric=SCALES)).inverse_metric, SCALES)
    assert found(sb.MALA(0.01)) == sb.MALA(0.01)


@pytest.mark.parametrize(
    "make", [sb.Metropolis, sb.MALA, lambda *step, **kw: sb.HMC(*step, 3, **kw)]
)
def test_a_metric_is_a_change_of_coordinates(make):
    root = np.array([[2.0, 0], [-1, 0.5]])
    white, options = sb.Quadratic(np.eye(2), np.eye(2)), {"chains": 5, "draws": 20, "warmup": 0}
    target = sb.Quadratic(np.linalg.inv(root @ root.T), np.eye(2))
    run = sb.sample(target, make(0.9, inverse_metric=root @ root.T), seed=0, **options)
    np.testing.assert_allclose(
        run.draws, sb.sample(white, make(0.9), seed=0, **options).draws @ root.T
    )


@pytest.mark.parametrize(
    "sampler", [sb.Metropolis(), sb.MALA(), sb.HMC()], ids=lambda sampler: type(sampler).__name__
)
def test_a_wall_that_the_gradient_cannot_see(sampler):
    wait, other = sp.Symbol("wait", positive=True), sp.Symbol("other", real=True)
    target = sb.Density.from_sympy(-wait - other**2 / 200, [wait, other])
    run = sb.sample(target, sampler, chains=64, draws=600, warmup=300, init=[1, 0], seed=0)
    assert_estimate(covariances(run), np.diag([2, 100]), unlike=[np.diag([2, 60])])


def test_a_coordinate_whose_first_moves_are_lost_to_rounding():
    """The narrow one asks for steps of 1e-4, and float32 numbers near 1e6 are 0.06 apart."""
    mean, sds = np.float32([1e6, 0]), np.float32([1e3, 1e-4])
    target = sb.Density(
        lambda theta: -np.sum(((theta - mean) / sds) ** 2, axis=1) / 2,
        lambda theta: (mean - theta) / sds**2,
        dim=2,
    )
    options = {"chains": 3, "draws": 1, "warmup": 100, "init": [1e6 + 0.1, 0], "dtype": "float32"}
    found = sb.sample(target, sb.MALA(), seed=0, **options).sampler
    np.testing.assert_allclose(np.diag(found.inverse_metric), sds**2, rtol=0.2)


def test_chains_that_start_on_a_cliff_do_not_spoil_the_rest():
    """Their gradients of 1e56 are what a moving average gives when it is not invertible."""
    target = sb.Density(
        lambda theta: np.sum(theta - np.exp(theta), axis=1), lambda theta: 1 - np.exp(theta), dim=2
    )
    init = np.repeat([[0, 0], [130, 0], [0, 120], [110, 125]], 8, axis=0)
    run = sb.sample(target, sb.MALA(), chains=32, draws=300, warmup=100, init=init, seed=0)
    assert 0.2 < run.sampler.step_size < 3
    assert_estimate(run.draws.mean(axis=1), -np.euler_gamma, unlike=[0])


def test_heavy_tails_do_not_inflate_the_length():
    """Student's law with three degrees of freedom has no fourth moment, so ChEES is infinite."""
    target = sb.Density(
        lambda theta: -2 * np.log1p(theta**2 / 3).sum(axis=1),
        lambda theta: -4 * theta / (3 + theta**2),
        dim=5,
    )
    runs = (sb.sample(target, sb.HMC(), chains=64, draws=1, warmup=200, seed=k) for k in range(6))
    assert max(run.sampler.n_steps for run in runs) < 30


def test_a_metric_in_the_wrong_units_does_not_inflate_the_length():
    calls = []

    def grad(theta):
        calls.append(None)
        return -1e8 * theta

    target = sb.Density(lambda theta: -1e8 * theta[:, 0] ** 2 / 2, grad, dim=1)
    sb.sample(target, sb.HMC(inverse_metric=[1]), chains=32, draws=1, warmup=100, seed=0)
    assert len(calls) < 3000


def test_jitter_is_even_and_breaks_a_resonance():
    counts = np.bincount([jittered(7, step) for step in range(7000)])
    np.testing.assert_allclose(counts, [0, *[1000] * 7], atol=5)
    target, options = sb.Quadratic(1, 1), {"chains": 256, "draws": 60, "warmup": 30, "init": [2]}
    stuck = sb.sample(target, sb.HMC(1.0, 3), seed=0, **options)  # three steps are a reflection
    np.testing.assert_allclose(np.abs(stuck.draws), 2)
    assert_estimate(
        covariances(sb.sample(target, sb.HMC(1.0, 3, jitter=True), seed=0, **options)),
        1,
        unlike=[4],
    )


def test_divergences_are_counted_after_warm_up(device):
    """Leapfrog on N(0, 1) is stable for steps below 2, and at 3 grows 6.85-fold with each one."""
    options = {"chains": 3, "draws": 10, "thin": 2, "warmup": 7, "seed": 0}
    assert (
        sb.sample(sb.Quadratic(1, 1), sb.HMC(3.0, 12), **options).divergences.tolist() == [20] * 3
    )
    assert not sb.sample(sb.Quadratic(1, 1), sb.HMC(1.5, 12), **options).divergences.any()


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda: sb.sample(AXES, sb.HMC(), chains=1, draws=1, warmup=0), "warmup=0 is too short"),
        (lambda: sb.MALA(0.1, inverse_metric="dense"), "Leave step_size out"),
        (lambda: sb.MALA(inverse_metric="full"), "one of 'diagonal', 'dense'"),
        (lambda: sb.MALA(inverse_metric=2.0), "not one number"),
        (lambda: sb.HMC(inverse_metric=[[1, 2], [2, 1]]), "positive definite"),
        (
            lambda: sb.sample(AXES, sb.HMC(inverse_metric=[1]), chains=1, draws=1, warmup=20),
            "dim=3",
        ),
        (lambda: sb.sample(PLAIN, sb.HMC(), chains=1, draws=1, warmup=20), "has no grad"),
    ],
)
def test_refusals(action, message):
    with pytest.raises(ValueError, match=message):
        action()


def test_a_density_that_cannot_be_normalised_is_named():
    flat = sb.Density(lambda theta: 0 * theta[:, 0], lambda theta: 0 * theta, dim=1)
    with pytest.raises(sb.DivergenceError, match="finite integral"):
        sb.sample(flat, sb.HMC(), chains=4, draws=1, warmup=100, seed=0)
