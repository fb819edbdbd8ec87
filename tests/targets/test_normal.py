"""`normal_log_density` against SciPy's density, its differences, and a conjugate posterior."""

import numpy as np
import pytest
import sympy as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sgdbayes as sb
from sgdbayes.core.eager import HOST
from sgdbayes.core.namespace import to_host
from sgdbayes.engine.choice import choose_engine
from tests.support.statistics import assert_estimate

generator = np.random.default_rng(0)
TIMES, HEIGHTS = generator.uniform(0, 5, 7), generator.standard_normal(7)
PAIRS = generator.multivariate_normal([1, -1], [[1, 1.2], [1.2, 4]], 37)
a, b, rho, u, v = sp.symbols("a b rho u v")
length, noise = sp.symbols("length noise", positive=True)


def process_cov(length, noise, exp=np.exp):
    return [[exp(-abs(s - t) / length) + noise * int(s == t) for s in TIMES] for t in TIMES]


PROCESS = sb.normal_log_density(HEIGHTS, a * TIMES, process_cov(length, noise, sp.exp))
PAIR = sb.normal_log_density([u, v], [a, b], [[1, rho * noise], [rho * noise, noise**2]])
# Each formula with its symbols, and SciPy's value.
FORMULAS = {
    "a process": (
        PROCESS,
        [a, length, noise],
        lambda a, *rest: stats.multivariate_normal.logpdf(HEIGHTS, a * TIMES, process_cov(*rest)),
    ),
    "a fixed matrix": (
        sb.normal_log_density(sp.Matrix([a, b]).T, 1, np.array([[2, 1], [1, 3]])),
        [a, b],
        lambda *x: stats.multivariate_normal.logpdf(x, [1, 1], [[2, 1], [1, 3]]),
    ),
    "one entry": (
        sb.normal_log_density(a, 2, [[noise]]),
        [a, noise],
        lambda a, noise: stats.norm.logpdf(a, 2, noise**0.5),
    ),
    "far from both parts of a mixture": (
        sp.log(sum(sp.exp(sb.normal_log_density([a, b], x, sp.eye(2))) for x in (-50, 51))),
        [a, b],
        lambda *x: np.logaddexp(*(stats.norm.logpdf(x, mean).sum() for mean in (-50, 51))),
    ),
    "a term of numbers alone": (
        a * sb.normal_log_density([1, 2], 0, sp.eye(2)),
        [a],
        lambda a: a * stats.norm.logpdf([1, 2]).sum(),
    ),
}


def differences(function, point, step=1e-5):
    moves = step * np.eye(len(point))
    return np.array([function(*point + x) - function(*point - x) for x in moves]) / (2 * step)


@pytest.mark.parametrize("name", FORMULAS)
def test_the_value_and_the_gradient_are_scipys(name, device):
    formula, symbols, truth = FORMULAS[name]
    target, point = sb.Density.from_sympy(formula, symbols), np.linspace(0.4, 0.9, len(symbols))
    assert_allclose(target.log_prob(point), truth(*point), rtol=1e-12)
    assert_allclose(float(formula.subs(zip(symbols, point, strict=True))), truth(*point), 1e-12)
    # With the same noise, a step of ULA differs from one on a level density by ε²/2 · ∇log π.
    moved, still = (
        to_host(sb.sample(x, sb.ULA(0.1), chains=3, draws=1, warmup=0, init=point, seed=0).draws)
        for x in (target, sb.Density.from_sympy(sp.S.One, symbols))
    )
    assert_allclose((moved - still)[0, 0] / 0.005, differences(truth, point), rtol=1e-6)


def test_a_variance_has_its_conjugate_posterior(device):
    """With y ~ N(0, σ²K) and the prior 1/σ², the posterior of 1/σ² is Gamma(n/2, yᵀK⁻¹y/2)."""
    K = np.array(process_cov(2.0, 0.1))
    log_prob = sb.normal_log_density(HEIGHTS, 0, noise * K) - sp.log(noise)
    target = sb.Density.from_sympy(log_prob, [noise], log_scale=True)
    run = sb.sample(target, sb.HMC(0.4, 3), chains=256, draws=40, warmup=30, init=[1.0], seed=0)
    right, wrong = (7 / (HEIGHTS @ x @ HEIGHTS) for x in (np.linalg.inv(K), np.eye(7) / 1.1))
    assert_estimate((1 / run.draws).mean(axis=(1, 2)), right, unlike=[wrong])


def test_there_is_no_density_where_the_matrix_is_not_positive_definite(device):
    """Two negative eigenvalues leave the determinant positive."""
    block = sp.Matrix([[1, rho], [rho, 1]])
    target = sb.Density.from_sympy(sb.normal_log_density([0.3] * 4, 0, sp.diag(block, block)), rho)
    assert np.isnan([target.log_prob([1.5]), *target.grad([1.5])]).all()
    run = sb.sample(target, sb.Metropolis(2.0), chains=16, draws=50, warmup=0, seed=0)
    assert np.abs(run.draws).max() < 1
    assert run.nonfinite_proposals.sum() > 100


def pairs():
    return sb.Model.from_sympy(-PAIR, [a, b, rho, noise], {u: PAIRS[:, 0], v: PAIRS[:, 1]})


def test_a_model_of_two_responses_has_scipys_curvature():
    def loss(a, b, rho, log_noise):
        sd = np.exp(log_noise)
        rows = stats.multivariate_normal.logpdf(PAIRS, [a, b], [[1, rho * sd], [rho * sd, sd**2]])
        return -(rows.sum() - (a**2 + b**2 + rho**2 + sd**2) / 2 + log_noise) / len(PAIRS)

    def gradient(*point):
        return differences(loss, np.array(point), 1e-4)

    model = pairs()
    assert_allclose(gradient(*model.mode()), 0, atol=1e-6)
    assert_allclose(model.hessian(), differences(gradient, model.mode(), 1e-4), atol=1e-5)


def test_a_prior_of_correlated_coefficients_gives_the_conjugate_law():
    cov, (x, y) = np.array([[0.02, 0.01], [0.01, 0.03]]), PAIRS.T
    prior = sb.normal_log_density([a, b], 0, cov)
    model = sb.Model.from_sympy((v - a - b * u) ** 2 / 2, [a, b], {u: x, v: y}, log_prior=prior)
    X = np.c_[np.ones_like(x), x]
    precision = X.T @ X + np.linalg.inv(cov)
    assert_allclose(model.mode(), np.linalg.solve(precision, X.T @ y), rtol=1e-6)
    assert_allclose(model.n * model.hessian(), precision, rtol=1e-6)


def test_a_saved_run_goes_on(tmp_path):
    run = sb.sample(pairs(), sb.MALA(0.01), chains=2, draws=3, warmup=0, seed=0)
    run.save(tmp_path / "run.npz")
    assert_array_equal(sb.load(tmp_path / "run.npz").extend(3).draws, run.extend(3).draws)


def test_a_long_formula_is_compiled_sooner_than_a_short_one(monkeypatch):
    pytest.importorskip("llvmlite")
    monkeypatch.delenv("SGDBAYES_ENGINE")
    targets = (sb.Density.from_sympy(x, [a, length, noise]) for x in (PROCESS, -(a**2)))
    engines = [choose_engine("auto", HOST, x, sb.HMC(0.1, 4), 64, 500, 0).name for x in targets]
    assert engines == ["fused", "array"]


def test_a_start_with_no_positive_definite_matrix_says_so():
    formula = sb.normal_log_density([1, b], 0, a * sp.eye(2))
    with pytest.raises(ValueError, match="Declare a variance positive"):
        sb.sample(sb.Density.from_sympy(formula, [a, b]), sb.MALA(1), chains=1, draws=1, warmup=0)
    with pytest.raises(ValueError, match="Declare a variance positive"):
        sb.Model.from_sympy(-formula, [a], {b: HEIGHTS})


def test_a_kernel_that_rounding_leaves_singular_gets_the_advice_that_cures_it():
    def run(jitter):
        smooth = sp.Matrix(10, 10, lambda i, j: sp.exp(-((i - j) ** 2) / length / 500))
        log_prob = sb.normal_log_density(np.zeros(10), 0, smooth + jitter * sp.eye(10))
        target = sb.Density.from_sympy(log_prob, length, log_scale=True)
        return sb.sample(target, sb.MALA(0.1), chains=1, draws=1, warmup=0, seed=0)

    with pytest.raises(ValueError, match=r"It should be .* add to the diagonal"):
        run(0)
    assert np.isfinite(run(1e-6).draws).all()


def test_labels_are_matched():
    frame = pytest.importorskip("pandas").DataFrame(PAIRS, columns=["u", "v"])
    truth = stats.multivariate_normal.logpdf(PAIRS[0], PAIRS.mean(axis=0), np.cov(PAIRS.T))
    value = sb.normal_log_density(frame.iloc[0, ::-1], frame.mean(), frame.cov())
    assert_allclose(float(value), truth)
    for vectors in ([v, u], frame.mean()), (frame.mean(), sp.Matrix([v, u])):
        value = sb.normal_log_density(*vectors, frame.cov()).subs({u: PAIRS[0, 0], v: PAIRS[0, 1]})
        assert_allclose(float(value), truth)


def test_equal_entries_may_be_written_differently():
    cov = [[2, sp.exp(-0.3 * (a - b) ** 2)], [sp.exp(-(0.1 + 0.2) * (b - a) ** 2), 2]]
    value = sb.normal_log_density([1, 0], 0, cov).subs({a: 1, b: 1})
    assert_allclose(float(value), stats.multivariate_normal.logpdf([1, 0], cov=[[2, 1], [1, 2]]))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((PAIRS, 0, np.eye(2)), "many independent vectors"),
        ((np.zeros(33), 0, np.eye(33)), "1 to 32 entries"),
        ((np.zeros(33), 0, "the size is refused before this is read"), "1 to 32 entries"),
        (([1, 2], [1, 2, 3], np.eye(2)), "mean must be a scalar or a vector of 2"),
        (([1, 2], 0, [1, 2]), r"cov must be a matrix of shape \(2, 2\)"),
        (([a, np.nan], 0, np.eye(2)), "value holds a NaN"),
        ((np.ma.array([1, 2], mask=[0, 1]), 0, np.eye(2)), "value"),
        (([a, b], 0, [[1, 2], [2, 1]]), "cov is not positive definite"),
        (([a, b], 0, sp.MatrixSymbol("K", 2, 2)), "cov can hold only plain Symbols"),
        (([1, 2], 0, [[a, 0], [b, a]]), "If it is a factor"),
        (([1, 2], 0, [[1, sp.exp(-1e4 / length)], [0, 1]]), "cov must be symmetric"),
        (([1, 2], 0, [[1, abs(rho)], [rho, 1]]), "cov must be symmetric"),
        (([1, 2], 0, [[1, sp.Piecewise((rho, u), (0, True))], [0, 1]]), "cov must be symmetric"),
        (([a, b], 0, [[1, 0.5], [0, 1]]), "cov must be symmetric"),
    ],
)
def test_what_is_no_normal_law_is_refused(arguments, message):
    with pytest.raises((ValueError, TypeError), match=message):
        sb.normal_log_density(*arguments)
