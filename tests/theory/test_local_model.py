"""A model near its mode: badly scaled columns, rough losses, and too many dimensions."""

import tracemalloc

import numpy as np
import pytest

import sgdbayes as sb


def residual_model(loss, slope, X, y):
    return sb.Model(
        lambda theta, x, y: loss((x * theta).sum(axis=1) - y),
        lambda theta, x, y: slope((x * theta).sum(axis=1) - y)[:, None] * x,
        (X, y),
        dim=X.shape[1],
        prior_precision=0,
    )


def test_too_many_dimensions_are_refused_before_any_dense_matrix():
    model = sb.LinearRegression(np.ones((2, 3000)), [0, 1])
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="limit of 1000"):
            sb.predict(model, sb.SGD(0.1, 1))
        assert tracemalloc.get_traced_memory()[1] < 3000**2
    finally:
        tracemalloc.stop()


def test_softmax_on_uncentred_columns():
    """Two classes are a logistic regression in the difference of their weights."""
    generator = np.random.default_rng(0)
    X = np.c_[np.ones(100), 300 + generator.standard_normal(100)]
    y, rate = generator.random(100) < 0.5, np.linalg.inv(X.T @ X / 10)
    softmax = sb.SoftmaxRegression(X, y.astype(int), 1e-2)
    logistic = sb.LogisticRegression(X, y, 1e-2 / 2)
    found = sb.predict(softmax, sb.SGD(np.kron(np.eye(2), rate), 1)).cov
    difference = np.kron([-1, 1], np.eye(2))
    expected = sb.predict(logistic, sb.SGD(2 * rate, 1)).cov
    np.testing.assert_allclose(difference @ found @ difference.T, expected, rtol=1e-4)


def test_a_loss_that_is_straight_between_kinks_has_no_hessian():
    median = residual_model(abs, np.sign, np.ones((300, 1)), np.linspace(-1, 1.2, 300))
    with pytest.raises(ValueError, match="kink"):
        sb.tune(median, 10)


@pytest.mark.parametrize("seed", range(4))
def test_collinear_columns_in_a_users_model_are_named(seed):
    generator = np.random.default_rng(seed)
    X = generator.standard_normal((50, 2)) @ [[1, 0, 0.3], [0, 1, 1]]
    model = residual_model(lambda e: e**2 / 2, lambda e: e, X, generator.standard_normal(50))
    with pytest.raises(ValueError, match="collinear"):
        sb.predict(model, sb.SGD(0.1, 10))
