"""Where float32 cannot carry a computation the user is told, and only there."""

import numpy as np
import pytest
import sympy as sp

import sgdbayes as sb
from tests.support import cases, laws

pytestmark = pytest.mark.filterwarnings("error::sgdbayes.PrecisionWarning")
SIZE = {"chains": 8, "draws": 40, "warmup": 0, "seed": 0}
NOISE = np.random.default_rng(0).standard_normal((2, 50))
x = sp.Symbol("x", real=True)


def single(target, sampler, **options):
    return sb.sample(target, sampler, **SIZE | {"dtype": "float32"} | options)


@pytest.mark.parametrize("case", [case for case in cases.CASES if case != "extra noise"])
def test_ordinary_runs_are_quiet(case):
    target, sampler = cases.CASES[case]
    single(target, sampler, init=np.ones(target.dim))


def test_chains_at_rest_for_other_reasons_are_quiet():
    single(sb.Quadratic(1, 0), sb.Metropolis(1e6), init=[1])  # every proposal is rejected
    single(sb.Quadratic(1, 0), sb.SGD(0.9, 1), init=[1], warmup=100)  # it has reached zero
    single(sb.Quadratic(1, 0), sb.ULA(0.1), chains=1, draws=1)


def test_units_alone_are_no_fault():
    model = sb.LinearRegression(laws.X * [1e-6, 1e6], laws.Y, prior_precision=0)
    single(model, sb.tune(model, 2), init=model.mode())


@pytest.mark.parametrize(
    ("target", "sampler", "init", "message"),
    [
        (sb.LinearRegression(laws.X * 1e40, laws.Y), sb.SGD(0.1, 2), None, "X is too large"),
        (sb.Quadratic(1e-50, 1), sb.ULA(1), None, "A is too small"),
        (sb.Quadratic(1, 1), sb.SGD(1e-50, 1), None, "learning_rate is too small"),
        (sb.Quadratic(1, 1), sb.MALA(1), [1e25], "float32 cannot carry it"),
        (sb.Density.from_sympy(sp.log(x) - x, x), sb.MALA(1), [1e-50], "float32 cannot carry it"),
    ],
)
def test_what_overflows_or_vanishes_is_refused(target, sampler, init, message):
    with pytest.raises(ValueError, match=message + ".*dtype='float64'"):
        single(target, sampler, init=init)


def design(centre):
    return np.c_[np.ones(50), centre + NOISE[0]]


SPOILT = {
    r"detail of X\[:, 0\]": (
        sb.LinearRegression(design(1e8)[:, 1:], NOISE[1]),
        sb.SGD(1e-17, 5),
        {},
    ),
    "detail of y": (sb.LinearRegression(design(0), 1e8 + NOISE[1]), sb.SGD(0.01, 5), {}),
    "condition number of XᵀX": (sb.LinearRegression(design(1e4), NOISE[1], 0), sb.ULA(1e-5), {}),
    "condition number of A": (sb.Quadratic(1 + 1e-8 * np.eye(2), np.eye(2)), sb.ULA(0.1), {}),
    r"size 1e\+08.*accept test": (sb.Density.from_sympy(1e8 - x**2, x), sb.Metropolis(1), {}),
    "accept test": (  # the terms are large, and their sum is not
        sb.Density(lambda p: (-p * p + 2e4 * p - 1e8)[:, 0], dim=1),
        sb.Metropolis(1),
        {"init": [1e4]},
    ),
    "steps of x: near 1e": (
        sb.Density.from_sympy(-((x - 1e6) ** 2), x),
        sb.Metropolis(0.01),
        {"init": [1e6]},
    ),
    r"steps of theta\[1\]": (
        sb.Quadratic(np.eye(2), np.eye(2)),
        sb.SGD([0.1, 1e-9], 1),
        {"init": [1, 1], "thin": 3},
    ),
}


@pytest.mark.parametrize("message", SPOILT)
def test_what_is_blurred_draws_a_warning(message):
    target, sampler, options = SPOILT[message]
    with pytest.warns(sb.PrecisionWarning, match=message) as caught:
        single(target, sampler, **options)
    assert [warning.filename for warning in caught] == [__file__]
    single(target, sampler, **options, dtype="float64")


def test_the_warning_is_the_same_on_every_device(device):
    with pytest.warns(sb.PrecisionWarning, match="steps of x"):
        single(*SPOILT["steps of x: near 1e"][:2], init=[1e6])


def test_an_average_is_rounded_at_each_step_of_its_window():
    def averages(centre):
        model = sb.LinearRegression(np.ones((50, 1)), centre + NOISE[0], prior_precision=0)
        return single(model, sb.IASG(0.1, 8, window=2000), draws=4, init=model.mode())

    averages(1)
    # The averages are some 30 spacings apart, but the last iterate's share is a fifth of one.
    with pytest.warns(sb.PrecisionWarning, match="cannot resolve the steps"):
        averages(3000)
