"""The shuffle of long epochs, which is computed from keys."""

import numpy as np
import pytest
from scipy import stats

import sgdbayes as sb
from sgdbayes.core.eager import HOST
from sgdbayes.targets.batches import KEYS, shuffled
from tests.support.statistics import FALSE_ALARM, assert_estimate, covariances


def rows(n, places, shuffles):
    keys = np.random.default_rng(0).integers(0, n, (KEYS, shuffles, 1))
    return shuffled(HOST, n, np.asarray(places), list(keys))


@pytest.mark.parametrize("n", [4097, 8191, 8192, 10_007, 245_057])
def test_each_row_comes_once(n):
    np.testing.assert_array_equal(np.sort(rows(n, range(n), 3)), [np.arange(n)] * 3)


@pytest.mark.parametrize("other", [1, 2, 64, 2048, 4096])
def test_two_places_hold_unrelated_rows(other):
    n = 4097
    first, second = rows(n, [0, other], 200_000).T
    for outcome in (first, (first - second) % n - 1):
        assert stats.chisquare(np.bincount(outcome)).pvalue > FALSE_ALARM


def test_sorted_data_have_the_variance_of_a_true_shuffle(device):
    """θ ← θ − (θ − ȳ)/2 with two batches an epoch: ξ, then −ξ, where Var ξ = 1/(N − 1)."""
    n = 4100
    model = sb.LinearRegression(np.ones((n, 1)), np.repeat([-1, 1], n // 2), prior_precision=0)
    sgd = sb.SGD(0.5, n // 2, batching="reshuffle")
    run = sb.sample(model, sgd, chains=64, draws=40, warmup=10, thin=2, seed=0)
    expected = 1 / 15 / (n - 1)
    assert_estimate(covariances(run), expected, unlike=[0, 4 * expected])
