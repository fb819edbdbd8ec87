"""HMC with no settings, from the default start, against posteriordb's reference draws."""

from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sgdbayes as sb
from benchmarks.posteriors.collection import MODELS, load, obstacle
from benchmarks.posteriors.loops import in_loops
from tests.support.statistics import FALSE_ALARM


@pytest.fixture(params=MODELS)
def posterior(request):
    if reason := obstacle():
        pytest.skip(reason)
    return load(request.param)


def test_the_peers_are_given_the_same_density(posterior):
    points = np.random.default_rng(0).standard_normal((5, posterior.model.dim))
    assert_allclose(
        posterior.density.log_prob(points), posterior.model.log_prob(points), rtol=1e-10
    )


def test_nutpie_is_given_the_same_density_and_gradient(posterior):
    point = np.random.default_rng(0).standard_normal(posterior.model.dim)
    value = in_loops(posterior.model)(point, gradient := np.empty_like(point))
    assert_allclose(value, posterior.model.log_prob(point), rtol=1e-10)
    assert_allclose(gradient, posterior.density.grad(point), rtol=1e-8)


def test_the_gradient_is_that_of_the_log_density(posterior):
    """A wrong one would leave HMC exact, and only make the benchmark slow."""
    density = posterior.density
    points = np.random.default_rng(0).standard_normal((3, 1, density.dim))
    moves = 1e-4 * np.eye(density.dim)
    slopes = (density.log_prob(points + moves) - density.log_prob(points - moves)) / 2e-4
    assert_allclose(density.grad(points[:, 0]), slopes, rtol=1e-5, atol=1e-5)


def test_hmc_matches_the_reference(posterior):
    run = sb.sample(posterior.density, sb.HMC(), chains=16, draws=1000, warmup=500, seed=0)
    summary = replace(run, device_draws=posterior.model.constrain(run.draws)).summary()
    assert summary.rhat.max() < 1.01
    limit = stats.norm.isf(FALSE_ALARM / 4 / len(summary.mean))
    reference = posterior.reference
    for moment in "mean", "sd":
        errors = np.hypot(getattr(summary, f"mcse_{moment}"), reference[f"mcse_{moment}"])
        gaps = np.abs(getattr(summary, moment) - reference[moment]) / errors
        assert gaps.max() < limit, f"a {moment} is off by {gaps.max():.1f} standard errors"
        assert np.all(limit * errors < 0.2 * reference["sd"]), "too weak to see a fifth of an sd"
