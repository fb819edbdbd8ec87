import numpy as np
import pytest
from scipy import optimize, special, stats

import sgdbayes as sb
from tests.support import laws

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(40, 3)) + 0.5
Y = X @ [1, -1, 0.5] + RANDOM.normal(size=40)
POINT = np.array([0.3, -0.8, 0.1])
CASES = [
    (sb.LinearRegression(X, Y, 2.0, 0.7), lambda p: stats.norm.logpdf(Y, X @ p, 0.7**0.5)),
    (
        sb.LogisticRegression(X, Y > 0, 2.0),
        lambda p: stats.bernoulli.logpmf(Y > 0, special.expit(X @ p)),
    ),
]


def derivative(function, point, step=1e-4):
    shifts = step * np.eye(len(point))
    return np.array([function(point + h) - function(point - h) for h in shifts]).T / (2 * step)


@pytest.mark.parametrize(("model", "log_likelihoods"), CASES, ids=["linear", "logistic"])
def test_a_regression_against_its_definition(model, log_likelihoods):
    def losses(point):
        return -log_likelihoods(point) - stats.norm.logpdf(point, scale=0.5**0.5).sum() / 40

    def loss(point):
        return losses(point).mean()

    gradients = derivative(losses, POINT)
    origin = np.zeros(3)
    assert model.loss(POINT) - model.loss(origin) == pytest.approx(loss(POINT) - loss(origin))
    np.testing.assert_allclose(model.example_gradients(POINT), gradients, atol=1e-7)
    np.testing.assert_allclose(model.grad(POINT), -gradients.sum(axis=0), rtol=1e-6)
    np.testing.assert_allclose(model.gradient_covariance(POINT), np.cov(gradients.T, ddof=0), 1e-6)
    hessian = derivative(lambda point: derivative(loss, point), POINT)
    np.testing.assert_allclose(model.hessian(POINT), hessian, atol=1e-6)
    np.testing.assert_allclose(model.mode(), optimize.minimize(loss, origin, tol=1e-9).x, atol=1e-6)


def test_a_pass_over_the_rows_is_the_same_in_tiles(monkeypatch):
    model, points = CASES[1][0], RANDOM.normal(size=(5, 2, 3))
    whole = model.log_prob(points), model.grad(points)
    monkeypatch.setattr("sgdbayes.core.eager.TILE", 70)
    assert whole[0].shape == (5, 2)
    np.testing.assert_allclose(model.log_prob(points), whole[0])
    np.testing.assert_allclose(model.grad(points), whole[1])


def test_logistic_regression_does_not_overflow():
    model = sb.LogisticRegression([[1.0], [-1.0]], [1, 1], prior_precision=0)
    assert (model.log_prob([1e4]), model.grad([1e4])) == (-1e4, -1)


def test_a_quadratic_stands_for_n_examples():
    model = sb.Quadratic(laws.A, laws.C, n=7)
    assert model.loss([1, 2]) == pytest.approx(4.0)
    np.testing.assert_allclose(model.grad([1, 2]), [-21, -17.5])


def test_input_as_people_bring_it():
    pandas = pytest.importorskip("pandas")
    expected = CASES[1][0].mode()
    for features, labels in [
        (X.tolist(), np.where(Y > 0, 1, -1)),
        (np.asfortranarray(X), (Y > 0)[:, None].astype(np.uint8)),
        (pandas.DataFrame(X).convert_dtypes(), pandas.Series(Y > 0, dtype="boolean")),
    ]:
        np.testing.assert_allclose(sb.LogisticRegression(features, labels, 2.0).mode(), expected)
    with pytest.raises(TypeError, match="X must be .* real numbers"):  # noqa: RUF043
        sb.LinearRegression(pandas.DataFrame({"a": [1, 2], "b": ["u", "v"]}), [1, 2])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: sb.LinearRegression(Y, Y), r"X must have shape \(rows, dim\).*reshape"),
        (lambda: sb.LinearRegression(X, Y[1:]), "y must have one value for each of the 40 rows"),
        (lambda: sb.LinearRegression([[1], [np.nan]], [1, 2]), r"X\[1, 0\] is missing"),
        (
            lambda: sb.LinearRegression([[1], [2]], np.ma.array([1, 2], mask=[0, 1])),
            r"y\[1\] is miss",
        ),
        (lambda: sb.LinearRegression(X + 1j, Y), "X must be .* real numbers"),
        (lambda: sb.LinearRegression(X, Y, -1), "prior_precision must be .* zero or positive"),
        (lambda: sb.LinearRegression(X, Y, noise_variance=0), "noise_variance must be"),
        (lambda: sb.LinearRegression(X[:, [0, 1, 1]], Y, 0).mode(), "collinear"),
        (lambda: sb.LinearRegression(X, Y).hessian([1, 2]), r"position must have shape \(3,\)"),
        (lambda: sb.LogisticRegression(X, 1 + (Y > 0)), r"y must hold 0 and 1.*\[1.0, 2.0\]"),
        (lambda: sb.LogisticRegression(X, X[:, 0] > 0, 0).mode(), "separates the labels"),
        (lambda: sb.LogisticRegression(np.eye(2)[[0, 0, 1]], [0, 1, 1], 0).mode(), "separates"),
        (lambda: sb.Quadratic([1, 2], [1, 2]), "A must be a square matrix.*np.diag"),
        (lambda: sb.Quadratic([[1, 1], [0, 1]], np.eye(2)), "A must be symmetric"),
        (lambda: sb.Quadratic(np.ones((2, 2)), np.eye(2)), "A must be positive definite"),
        (lambda: sb.Quadratic(np.eye(2), 1), "C must have the shape of A"),
        (lambda: sb.Quadratic(np.eye(2), [[1, 2], [2, 1]]), "C must be a covariance"),
        (lambda: sb.Quadratic(np.eye(2), np.diag([1e13, -1])), "C must be a covariance"),
    ],
)
def test_bad_input_is_named(make, message):
    with pytest.raises((TypeError, ValueError), match=message):
        make()


def test_rows_are_not_paired_across_different_indexes():
    pandas = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="different indexes"):
        sb.LinearRegression(pandas.DataFrame(X), pandas.Series(Y).sort_values())


def test_a_model_cannot_change_under_its_mode():
    with pytest.raises(AttributeError, match="Make a new LinearRegression"):
        CASES[0][0].prior_precision = 1000.0
