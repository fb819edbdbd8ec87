"""The kernels' own arithmetic, against NumPy and SciPy."""

import operator
import random
from functools import partial

import mpmath
import numpy as np
import pytest
import scipy.special
import sympy as sp
from scipy import stats

import sgdbayes as sb
from tests.support.evaluate import evaluate
from tests.support.statistics import FALSE_ALARM, assert_estimate

PRECISIONS = ["float64", "float32"]


def by_name(name):
    return lambda xp, random, position: xp.function(name)(position)


def arguments(dtype):
    """Every magnitude, the usual range, and the neighbourhoods of 0, 1 and −1."""
    generator, info = np.random.default_rng(0), np.finfo(dtype)
    exponents = generator.uniform(info.minexp, info.maxexp - 1, 8000)
    small = generator.choice([-1, 1], 4000) * 2 ** generator.uniform(-info.nmant - 2, 0, 4000)
    ranges = [generator.uniform(-top, top, 8000) for top in (3, 0.75 * info.maxexp)]
    parts = [2**exponents, small, 1 + small, small - 1, *ranges]
    return np.concatenate(parts).astype(dtype)


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("name", ["exp", "log", "log1p"])
def test_the_error_is_within_two_units_in_the_last_place(name, dtype, fused, monkeypatch):
    points = arguments(dtype)
    with np.errstate(all="ignore"):
        exact = getattr(np, name)(points.astype(np.longdouble))
        rounded = exact.astype(dtype)
    usual = np.isfinite(rounded) & (abs(rounded) >= np.finfo(dtype).tiny)
    found = evaluate(by_name(name), points[:, None], monkeypatch, dtype)[:, 0]
    assert (abs(found[usual] - exact[usual]) / np.spacing(abs(rounded[usual]))).max() < 2
    np.testing.assert_allclose(found[~usual], rounded[~usual], atol=np.finfo(dtype).tiny)


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("name", ["exp", "log", "log1p", "sign"])
def test_special_values(name, dtype, fused, monkeypatch):
    info = np.finfo(dtype)
    edge = np.log(info.max)
    points = [np.nan, np.inf, -np.inf, 0, -0.0, 1, -1, -2, info.max, -info.max, info.tiny]
    points += [edge * 0.9999, edge * 1.0001, -2 * edge]
    if (fused, dtype) != ("gpu", "float32"):  # CuPy flushes those subnormals to zero
        points += [info.smallest_subnormal, info.tiny / 3, -1.02 * edge]
    points = np.array(points, dtype)[:, None]
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(points)
    found = evaluate(by_name(name), points, monkeypatch, dtype)
    np.testing.assert_allclose(found, expected, rtol=3 * info.eps, atol=0)


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_the_logistic_loss_and_its_slope(dtype, fused, monkeypatch):
    def both(xp, random, position):
        first, second = xp.unstack(position)
        return xp.stack([xp.softplus(first), xp.over_one_plus_exp(-3.0, second)])

    points, info = np.r_[arguments(dtype), np.inf, -np.inf, np.nan].astype(dtype), np.finfo(dtype)
    found = evaluate(both, np.c_[points, points], monkeypatch, dtype)
    with np.errstate(all="ignore"):
        wide = points.astype(np.longdouble)
        expected = np.c_[np.logaddexp(wide, 0), -3 / (1 + np.exp(wide))].astype(dtype)
    np.testing.assert_allclose(found, expected, rtol=4 * info.eps, atol=3 * info.tiny)


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_the_tails_of_the_normal_law(dtype, fused, monkeypatch):
    points = np.concatenate([np.linspace(-12, 9, 400), -np.geomspace(12, 1e15, 50)]).astype(dtype)

    def tails(xp, random, position):
        first, second = xp.unstack(position)
        return xp.stack([xp.function("log_ndtr")(first), xp.function("erfcx")(second)])

    found = evaluate(tails, np.c_[points, -points], monkeypatch, dtype)
    wide = points.astype(float)
    expected = np.c_[scipy.special.log_ndtr(wide), scipy.special.erfcx(-wide)]
    np.testing.assert_allclose(found, expected, rtol=200 * np.finfo(dtype).eps)


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("name", ["expm1", "tanh"])
def test_what_is_linear_at_zero_keeps_its_digits(name, dtype, fused, monkeypatch):
    points = np.r_[arguments(dtype), 0, np.inf, -np.inf, np.nan].astype(dtype)
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(points.astype(np.longdouble)).astype(dtype)
    found = evaluate(by_name(name), points[:, None], monkeypatch, dtype)[:, 0]
    np.testing.assert_allclose(found, expected, rtol=4 * np.finfo(dtype).eps)


SPECIAL = {  # SciPy's digamma loses digits near its poles
    "gammaln": lambda x: mpmath.loggamma(x).real,
    "digamma": mpmath.digamma,
    "gammasgn": lambda x: mpmath.sign(mpmath.gamma(x)),
    "erfc": mpmath.erfc,
}


@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions(name, dtype, fused, monkeypatch):
    """Near a zero the error is absolute. Left of zero, the reflection's two terms can cancel."""
    generator, eps = np.random.default_rng(0), np.finfo(dtype).eps
    sizes = np.r_[np.geomspace(1e-30, 1e30, 200), generator.uniform(0, 12, 500), 1, 2, 9]
    sizes = np.r_[sizes, generator.uniform(0, 100, 100)].astype(dtype)
    points = np.r_[sizes, -sizes[sizes % 1 > 0], 0, np.inf].astype(dtype)
    found = evaluate(by_name(name), points[:, None], monkeypatch, dtype)[:, 0]
    np.testing.assert_allclose(found[-2:], getattr(scipy.special, name)(points[-2:]), rtol=2 * eps)
    with mpmath.workprec(80):
        expected = np.array([SPECIAL[name](x) for x in points[:-2].tolist()], dtype=float)
    errors = abs(found[:-2] - expected) / np.maximum(1, abs(expected)) / eps
    assert errors[: len(sizes)].max() < 6
    assert errors.max() < 20


def test_the_poles_of_the_gamma_function(fused, monkeypatch):
    poles = np.array([[-1.0], [-2.0], [-1e17]])
    assert (evaluate(by_name("gammaln"), poles, monkeypatch) == np.inf).all()
    assert np.isnan(evaluate(by_name("digamma"), poles, monkeypatch)).all()


@pytest.mark.parametrize("dtype", PRECISIONS)
def test_draws_are_independent_normals_and_uniforms(dtype, fused, monkeypatch):
    def draw(xp, random, position):
        return xp.stack([*random.normal(5), *random.normal(1), *random.uniform(2)])

    values = evaluate(draw, np.zeros((40_000, 8)), monkeypatch, dtype).astype(float)
    assert 0 <= values[:, 6:].min() < values[:, 6:].max() < 1
    values[:, :6] = stats.norm.cdf(values[:, :6])
    assert stats.kstest(values.ravel(), "uniform").pvalue > FALSE_ALARM
    for centred in (values - 0.5, abs(2 * values - 1) - 0.5):
        products = 12 * centred[:, :, None] * centred[:, None, :]
        assert_estimate(products, np.eye(8), unlike=[np.eye(8) + 0.05])


UNARY = [
    *(sp.exp, sp.log, sp.sin, sp.cos, sp.tan, sp.sinh, sp.cosh, sp.tanh, sp.erf, sp.erfc),
    *(sp.asin, sp.acos, sp.atan, sp.asinh, sp.acosh, sp.atanh, sp.gamma, sp.loggamma, sp.sqrt),
    *(lambda x, power=power: x**power for power in (2, 3, -1, -0.5, 1.5, 0.3, 11)),
]
BINARY = [
    *(operator.add, operator.sub, operator.mul, operator.truediv, operator.pow) * 2,
    *(sp.Min, sp.Max, sp.atan2),
]
SYMBOLS = sp.symbols("x:3", real=True)


def random_expression(generator, depth):
    first, second = generator.sample(SYMBOLS, 2)
    if depth == 0:
        kinks = [abs(first), sp.Piecewise((first, (first < second) | (second >= 1)), (0.3, True))]
        return generator.choice([first, first + generator.random(), *kinks])
    if generator.random() < 0.5:
        return generator.choice(UNARY)(random_expression(generator, depth - 1))
    function = generator.choice(BINARY)
    if function in (sp.Min, sp.Max, sp.atan2):  # SymPy wants to know that the arguments are real
        return function(first, second - 0.25) * random_expression(generator, depth - 1)
    return function(*(random_expression(generator, depth - 1) for _ in range(2)))


@pytest.mark.parametrize("seed", range(12))
def test_random_expressions_agree_with_numpy(seed, fused, monkeypatch):
    generator = random.Random(seed)
    expressions = [random_expression(generator, depth) for depth in (2, 3, 3)]
    diffusion = sb.Diffusion.from_sympy(expressions, 1, SYMBOLS)
    points = np.random.default_rng(seed).normal(0.5, 1, (200, 3))
    found = evaluate(lambda xp, _, x: diffusion.bind(xp).drift(x), points, monkeypatch)
    expected = diffusion.drift(points)
    assert np.isfinite(expected).any()
    np.testing.assert_allclose(found, expected, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("function", [sp.log, sp.exp, sp.erf, partial(sp.Max, 1, SYMBOLS[0])])
def test_a_function_of_a_shared_constant(function, fused, monkeypatch):
    """SymPy takes out the constant that occurs twice, so the function meets a plain number."""
    x, constant = SYMBOLS[0], sp.sqrt(2)
    diffusion = sb.Diffusion.from_sympy(x * function(constant) + sp.sin(x + constant), 1, x)
    points = [[0.5], [2.0]]
    found = evaluate(lambda xp, _, x: diffusion.bind(xp).drift(x), points, monkeypatch)
    np.testing.assert_allclose(found, diffusion.drift(points), rtol=1e-13)


def test_a_sum_over_many_rows_keeps_single_precision(fused, monkeypatch):
    rows = np.random.default_rng(0).normal(size=(200_000, 2))
    model = sb.LinearRegression(rows[:, :1], rows[:, 1])

    def log_prob(xp, random, position):
        return xp.stack([model.bind(xp).log_prob(position)])

    found = evaluate(log_prob, [[0.5]], monkeypatch, "float32").item()
    assert found == pytest.approx(-((rows @ [0.5, -1]) ** 2).sum() / 2 - 0.125, rel=3e-7)
