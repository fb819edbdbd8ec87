import warnings

import numpy as np
import pytest
from scipy.signal import lfilter

import sgdbayes as sb
from tests.support.statistics import assert_estimate

pytestmark = pytest.mark.filterwarnings("error::sgdbayes.ShortSeriesWarning")


def white(seed, chains=16, steps=4000, dim=1):
    return np.random.default_rng(seed).standard_normal((chains, steps, dim))


def filtered(seed, moving, recursive, chains=16, steps=4000):
    return lfilter(moving, recursive, white(seed, chains, steps + 1000), axis=1)[:, 1000:]


@pytest.mark.parametrize(
    ("moving", "recursive"),
    [
        ([1], [1]),
        ([1], [1, -0.9]),
        ([1], [1, 0.8]),
        ([1], [1, -1.2, 0.9]),
        ([1, *[0] * 19, 0.7], [1]),
        ([1, -0.96], [1, -0.98]),
    ],
    ids=["white", "slow", "alternating", "ringing", "echo", "weak tail"],
)
def test_the_estimate_is_the_spectrum_at_zero(moving, recursive):
    exact = (sum(moving) / sum(recursive)) ** 2
    series = (filtered(seed, moving, recursive, chains=32) for seed in range(32))
    assert_estimate([sb.green_kubo(x).item() for x in series], exact, unlike=[0.85 * exact])


@pytest.mark.parametrize("correlation", [-0.9, -0.99])
def test_strong_alternation_does_not_leak_into_the_sum(correlation):
    exact = (1 - correlation) ** -2
    series = (filtered(seed, [1], [1, -correlation], 1, 10_000) for seed in range(32))
    assert np.mean([sb.green_kubo(x) for x in series]) == pytest.approx(exact, rel=0.15)


def test_reshuffled_noise_has_none():
    epochs = np.tile(white(0, 1, 100).ravel(), (100, 1))
    series = (np.random.default_rng(seed).permuted(epochs, axis=1) for seed in range(32))
    assert np.mean([sb.green_kubo(x.reshape(1, -1, 1)) for x in series]) < 0.15 * epochs.var()


def test_an_infinite_variance_is_flagged():
    for seed in range(5):
        with pytest.warns(sb.ShortSeriesWarning, match="may be infinite"):
            sb.green_kubo(np.random.default_rng(seed).standard_t(1.5, (1, 10_000, 1)))


def test_noise_that_comes_in_bursts_is_not_stuck():
    series = white(0) * (np.arange(4000) // 200 % 2 == 0)[:, None]
    assert sb.green_kubo(series).item() == pytest.approx(0.5, rel=0.15)
    series[3, 1000:] = 0
    with pytest.raises(sb.CollapseError, match="chain 3"):
        sb.green_kubo(series)


def test_a_coboundary_has_none():
    assert sb.green_kubo(np.diff(white(0), axis=1)).item() == pytest.approx(0, abs=0.01)


def test_lagged_covariances_need_not_be_symmetric():
    echo = np.array([[0.2, 1.5], [-0.4, 0.0]])
    series = [(z := white(seed, 4, dim=2))[:, 1:] + z[:, :-1] @ echo.T + 7 for seed in range(32)]
    lagged = [sb.autocovariance(x, 2) for x in series]
    exact = np.array([np.eye(2) + echo @ echo.T, echo, 0 * echo])
    assert_estimate(lagged, exact, unlike=[exact.mT])
    total = (np.eye(2) + echo) @ (np.eye(2) + echo).T
    assert_estimate([sb.green_kubo(x) for x in series], total, unlike=[exact[0] + 2 * echo])


def test_autocovariance_is_the_mean_of_lagged_products():
    series = white(0, 3, 11, 2)
    x = series - series.mean(axis=(0, 1))
    direct = [(x[:, j:, :, None] * x[:, : 11 - j, None]).mean(axis=(0, 1)) for j in range(11)]
    np.testing.assert_allclose(sb.autocovariance(series, 10), direct, atol=1e-13)


def test_units_constants_and_repeated_coordinates_do_no_harm():
    series = filtered(0, [1], [1, -0.5])
    mixing = np.array([[1e-9, 0.0, -1e6]])
    total = sb.green_kubo(series @ mixing + [0, 0.1, 0])
    np.testing.assert_allclose(total, sb.green_kubo(series) * mixing.T @ mixing, rtol=1e-9)
    assert not sb.green_kubo(np.full((2, 50, 2), 0.1)).any()


@pytest.mark.parametrize(
    ("recursive", "chains", "steps"),
    [
        ([1], 1, 50),
        ([1, -0.99], 1, 1000),
        ([1, -0.99], 1000, 50),
        ([1, -0.9], 2, 400),
        ([1, -1], 8, 4000),
    ],
)
def test_a_short_series_is_flagged(recursive, chains, steps):
    for seed in range(5):
        with pytest.warns(sb.ShortSeriesWarning, match="too short"):
            sb.green_kubo(filtered(seed, [1], recursive, chains, steps))


def test_chains_with_different_means_are_flagged():
    with pytest.warns(sb.ShortSeriesWarning, match="share one mean"):
        sb.green_kubo(white(0, 64) + 0.5 * white(1, 64, 1))


def test_a_stuck_chain_is_refused_but_a_slow_switch_is_not():
    series = white(0)
    series[5, -100:] = -0.5
    with pytest.raises(sb.CollapseError, match="chain 5") as caught:
        sb.green_kubo(series)
    assert caught.value.chains == (5,)
    switch = np.cumprod(np.where(white(0, 256) > 2.5, -1.0, 1.0), axis=1)
    with warnings.catch_warnings(action="ignore", category=sb.ShortSeriesWarning):
        assert sb.green_kubo(switch).item() > 100


@pytest.mark.parametrize(
    ("series", "message"),
    [
        (np.ones((100, 2)), r"series\[None\]"),
        (white(0, 100, 3), "3 steps along its second axis"),
        (np.full((1, 50, 1), np.nan), "not finite"),
    ],
)
def test_a_bad_series_is_named(series, message):
    with pytest.raises(ValueError, match=message):
        sb.green_kubo(series)
