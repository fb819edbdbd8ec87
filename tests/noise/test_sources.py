"""Built-in sources: their memory, and the law of SGD under them."""

import dataclasses
import math

import numpy as np
import pytest
from scipy import stats

import sgdbayes as sb
from sgdbayes.core.eager import HOST
from sgdbayes.core.random import ArrayRandom
from tests.support import laws
from tests.support.laws import A, C, symmetric
from tests.support.statistics import FALSE_ALARM, assert_estimate, covariances

QUIET = sb.Quadratic(1, 0)
ROOT = np.linalg.cholesky(C)


def record(source, model=QUIET, **options):
    options = {"chains": 2048, "steps": 200, "seed": 0} | options
    return sb.gradient_noise(model, sb.SGD(0.1, 1, noise=source), **options)


@pytest.mark.parametrize(
    ("source", "ratio"),
    [
        (sb.AR1(0.8, 2), 0.8),
        (sb.AR1(-0.5, 2), -0.5),
        (sb.SkewTent(0.8, 2), 0.6),
        (sb.SkewTent(0.3, 2), -0.4),
        (sb.LogisticMap(2), 0.0),
    ],
)
def test_lagged_covariances_are_geometric(device, source, ratio):
    noise = record(source)[..., 0]
    lagged = np.stack([(noise[:, j:] * noise[:, : 200 - j]).mean(axis=1) for j in range(4)], 1)
    powers = np.arange(4)
    assert_estimate(lagged, 4 * ratio**powers, unlike=[4 * (ratio + 0.05) ** powers])


@pytest.mark.parametrize(
    ("source", "law"),
    [
        (sb.AR1(0.9), stats.norm()),
        (sb.SkewTent(0.8), stats.uniform(-(3**0.5), 12**0.5)),
        (sb.LogisticMap(), stats.arcsine(-(2**0.5), 8**0.5)),
    ],
)
def test_a_source_starts_stationary_and_stays_so(source, law):
    noise = record(source, chains=20_000, steps=60)
    for step in (0, 1, -1):
        assert stats.kstest(noise[:, step, 0], law.cdf).pvalue > FALSE_ALARM


def test_the_chaotic_sources_follow_their_maps():
    state = record(sb.LogisticMap(8**-0.5), chains=4) + 0.5
    np.testing.assert_allclose(state[:, 1:], 4 * state[:, :-1] * (1 - state[:, :-1]), atol=1e-14)
    state = record(sb.SkewTent(0.8, 12**-0.5), chains=4) + 0.5
    tent = np.minimum(state / 0.8, (1 - state) / 0.2)
    np.testing.assert_allclose(state[:, 1:], tent[:, :-1], atol=1e-14)


def test_sgd_under_autoregressive_noise(device):
    exact = symmetric(0.04451716386, -0.02385515774, 0.1780436725)
    green_kubo = symmetric(0.05057142857, -0.02228571429, 0.1911428571)
    model, sgd = sb.Quadratic(A, 0 * C), sb.SGD(0.02, 1, noise=sb.AR1(0.8, ROOT))
    np.testing.assert_allclose(sb.predict(model, sgd).cov, exact, rtol=1e-9)
    np.testing.assert_allclose(sb.predict(model, sgd, "sde").cov, green_kubo, rtol=1e-9)
    run = sb.sample(model, sgd, chains=1024, draws=200, thin=10, warmup=600, seed=0)
    assert_estimate(covariances(run), exact, unlike=[green_kubo, green_kubo / 9])


@pytest.mark.parametrize(
    ("source", "variance", "unlike"),
    [
        (sb.SkewTent(0.8, 12**-0.5), 0.001644098984, 0.01 / 24),
        (sb.SkewTent(0.3, 12**-0.5), 0.0001811828963, 0.01 / 24),
        (sb.LogisticMap(8**-0.5), 0.0006281407035, 0.01 / 8),
    ],
)
def test_sgd_under_a_chaotic_map(device, source, variance, unlike):
    sgd = sb.SGD(0.01, 1, noise=source)
    assert sb.predict(QUIET, sgd).cov.item() == pytest.approx(variance, rel=1e-9)
    run = sb.sample(QUIET, sgd, chains=1024, draws=50, thin=20, warmup=600, seed=0)
    assert_estimate(covariances(run), variance, unlike=[unlike])


@pytest.mark.parametrize("tau", [0.5, 2.0])
def test_a_small_rate_gives_the_langevin_equation_with_an_auxiliary_variable(tau):
    """dθ = (−Aθ + ζ)dt + √Q dW and τ dζ = −ζ dt + √D dW′, with D = C and Q = 0.1 I."""
    rate, white = 1e-7, 0.1 * np.eye(2)
    source = sb.AR1(math.exp(-rate / tau), ROOT / math.sqrt(2 * tau))
    cov = sb.predict(sb.Quadratic(A, white / rate), sb.SGD(rate, 1, noise=source)).cov
    filtered = np.linalg.solve(np.eye(2) + tau * A, C)
    np.testing.assert_allclose(A @ cov + cov @ A, white + (filtered + filtered.T) / 2, atol=1e-6)


def test_minibatches_and_several_sources_together(device):
    model = sb.LinearRegression(laws.X, laws.Y, prior_precision=0)
    sources = [sb.SkewTent(0.8, [[0.5], [-0.3]]), sb.AR1(-0.5, [0.2, 0.6])]
    sgd = sb.SGD([[0.15, 0.05], [0.0, 0.1]], 2, momentum=0.4, noise=sources)
    run = sb.sample(model, sgd, chains=4096, draws=400, warmup=200, init=laws.MODE, seed=0)
    others = [
        sb.predict(model, sgd, "discrete").cov,
        sb.predict(model, dataclasses.replace(sgd, noise=sources[0])).cov,
    ]
    assert_estimate(covariances(run, laws.MODE), sb.predict(model, sgd).cov, unlike=others)


@pytest.mark.parametrize(("source", "trap"), [(sb.LogisticMap(), 0.0), (sb.LogisticMap(), 0.75)])
def test_a_collapsed_orbit_is_restarted(source, trap):
    stream, random = source.bind(HOST, 2), ArrayRandom(HOST, 1024, seed=0)
    orbit = stream.start(random, None)
    orbit.state[:, 1] = trap
    total = 0
    for step in range(220):
        noise, orbit = stream.step(random, orbit, None, None)
        total += noise**2 * (step >= 20) / 200
    assert_estimate(total, [1, 1], unlike=[[1, 8 * (trap - 0.5) ** 2]])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sb.AR1(1.0), "correlation must lie strictly between -1 and 1"),
        (lambda: sb.AR1(0.5, -1), "scale is a standard deviation"),
        (lambda: sb.SkewTent(0.5), "discards one bit"),
        (lambda: sb.SkewTent(0), "peak must lie"),
        (lambda: sb.SGD(0.1, 1, noise=0.3), "noise must be a noise source"),
        (lambda: sb.SGD(0.1, 1, noise=sb.LogisticMap), "noise must be a noise source"),
        (lambda: record(sb.AR1(0.5, [1, 2])), r"scale has shape \(2,\).*dim=1"),
        (lambda: sb.predict(QUIET, sb.SGD(0.1, 1, noise=sb.AR1(0, ROOT))), "scale has shape"),
    ],
)
def test_a_bad_source_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_single_precision_is_refused_for_a_chaotic_map():
    sgd = sb.SGD(0.1, 1, noise=sb.LogisticMap())
    with pytest.raises(ValueError, match="needs dtype='float64'"):
        sb.sample(QUIET, sgd, chains=2, draws=2, warmup=0, dtype="float32")


def test_sources_compare_by_value():
    def make(scale):
        return sb.SGD(0.1, 1, noise=sb.AR1(0.5, scale))

    assert make(ROOT) == make(ROOT.tolist()) != make(2 * ROOT)
    assert make(1) != sb.SGD(0.1, 1)


def test_gradient_noise_is_centred_and_holds_the_position(device):
    model = sb.LinearRegression(laws.X, laws.Y, prior_precision=0)
    point = np.array([2.0, -1.0])
    noise = sb.gradient_noise(model, sb.SGD(5.0, 2), chains=256, steps=200, position=point, seed=0)
    gradients = laws.X * (laws.X @ point - laws.Y)[:, None]
    expected = np.cov(gradients.T, ddof=0) / 2
    assert_estimate(noise.mT @ noise / 200, expected, unlike=[gradients.T @ gradients / 12])
