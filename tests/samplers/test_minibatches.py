"""What each way of batching does to a chain, on the mean of a few numbers."""

from itertools import combinations

import numpy as np
import pytest

import sgdbayes as sb
from tests.support.statistics import assert_estimate, covariances

SIZE = {"chains": 512, "draws": 150, "warmup": 50, "seed": 0}
ONCE = {"draws": 1, "warmup": 0, "seed": 0}


def mean_of(y, prior_precision=0):
    return sb.LinearRegression(np.ones((len(y), 1)), y, prior_precision)


def test_a_batch_is_scaled_up_to_the_data_and_the_prior_counts_once():
    y = [1, 2, 3, 4]
    model, sgd = mean_of(y, prior_precision=1), sb.SGD(1, 2, batching="without_replacement")
    scores = 4 * (sb.sample(model, sgd, chains=4000, **ONCE, init=[1]).draws.ravel() - 1)
    assert set(scores) == {2 * (sum(pair) - 2) - 1 for pair in combinations(y, 2)}
    assert model.grad([1]) == 5
    assert_estimate(scores, 5, unlike=[4, 2])


def test_zero_temperature_is_sgd():
    model, frozen = mean_of([-1, -1, 1, 1]), sb.SGFS(0.5, 2, injected_covariance=0)
    assert_estimate(covariances(sb.sample(model, frozen, **SIZE)), 1 / 6, unlike=[1 / 5])
    np.testing.assert_allclose(sb.predict(model, frozen).cov, 1 / 6)


@pytest.mark.parametrize(("size", "seen"), [(5, 10), (4, 8)])
def test_sgd_does_not_stay_on_its_first_batch(size, seen):
    """At rate 1 an iterate is its batch's mean, whose bits name the rows."""
    sgd = sb.SGD(1, size, batching="reshuffle")
    run = sb.sample(mean_of(2 ** np.arange(10)), sgd, chains=3, draws=40, warmup=0, seed=0)
    first, second = np.rint(size * run.draws.reshape(3, -1, 2)).astype(int).T
    assert not (first & second).any()
    assert (np.bitwise_count(first | second) == seen).all()
    assert (np.bitwise_or.reduce(first | second) == 2**10 - 1).all()


@pytest.mark.parametrize(
    ("batching", "variance"), [("replacement", 1 / 6), ("without_replacement", 1 / 9)]
)
def test_the_way_of_batching_changes_the_variance(batching, variance):
    model, sgd = mean_of([-1, -1, 1, 1]), sb.SGD(0.5, 2, batching=batching)
    others = {1 / 6, 1 / 9, 1 / 18} - {variance}
    assert_estimate(covariances(sb.sample(model, sgd, **SIZE)), variance, unlike=others)
    np.testing.assert_allclose(sb.predict(model, sgd).cov, variance)


def test_thinning_by_epoch_sees_one_phase():
    sgd = sb.SGD(0.5, 2, batching="reshuffle")
    run = sb.sample(mean_of([-1, -1, 1, 1]), sgd, **SIZE, thin=2)
    assert_estimate(covariances(run), 1 / 45, unlike=[4 / 45, 1 / 18])
