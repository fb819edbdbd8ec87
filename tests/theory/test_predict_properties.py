"""What holds of `predict` for any matrices."""

import numpy as np
import pytest

pytest.importorskip("hypothesis")

from hypothesis import given, strategies as st
from hypothesis.extra.numpy import arrays

import sgdbayes as sb
from tests.support.properties import seeded

THEORIES = st.sampled_from(["sde", "discrete", "exact"])
BATCHINGS = st.sampled_from(["replacement", "without_replacement"])


def entries(*shape):
    """Eighths, among which ties, zeros and repeated eigenvalues are common."""
    return arrays(int, shape, elements=st.integers(-8, 8), fill=st.nothing()).map(lambda x: x / 8)


@st.composite
def problems(draw):
    """Least squares, and a rate that need not be symmetric but is small enough to be stable."""
    dim = draw(st.integers(1, 4))
    X = np.vstack([np.eye(dim), draw(entries(draw(st.integers(3, 6)), dim))])
    root, skew = draw(entries(dim, dim)), draw(entries(dim, dim))
    rate = np.eye(dim) + root @ root.T + draw(st.sampled_from([0, 0.02])) * (skew - skew.T)
    rate *= 10.0 ** -draw(st.integers(1, 6)) / np.linalg.norm(rate, 2) / (X**2).sum(axis=1).max()
    return X, draw(entries(len(X))), rate, draw(st.integers(1, 3))


@seeded(40)
@given(problems(), THEORIES, BATCHINGS)
def test_the_covariance_solves_its_equation(problem, theory, batching):
    X, y, H, size = problem
    n, sgd = len(X), sb.SGD(H, size, batching=batching)
    cov = sb.predict(sb.LinearRegression(X, y, 0), sgd, theory).cov
    A, gradients = X.T @ X / n, X * (X @ np.linalg.lstsq(X, y)[0] - y)[:, None]
    noise = gradients.T @ gradients / n
    if theory == "exact":
        noise += np.mean([(np.outer(x, x) - A) @ cov @ (np.outer(x, x) - A) for x in X], axis=0)
    factor = (1 if batching == "replacement" else (n - size) / (n - 1)) / size
    pull, source = H @ A @ cov, factor * H @ noise @ H.T
    residual = pull + pull.T - (theory != "sde") * pull @ A @ H.T - source
    assert np.abs(residual).max() <= 1e-9 * np.abs(source).max() + 1e-25 * np.abs(H).max() ** 2
    assert np.linalg.eigvalsh(cov)[0] >= -1e-10 * np.abs(cov).max()


@seeded(40)
@given(problems(), st.data(), THEORIES, st.sampled_from([0, 0.5]), st.booleans())
def test_the_law_follows_a_change_of_coordinates(problem, data, theory, momentum, reshuffle):
    """With θ = Tφ, the design becomes XT and the rate T⁻¹HT⁻ᵀ."""
    X, y, H, size = problem
    dim = len(H)
    units = 1e4 ** data.draw(entries(dim))
    T = (np.eye(dim) + np.triu(data.draw(entries(dim, dim)), 1))[::-1] * units
    back = np.linalg.inv(T)
    batching = "reshuffle" if reshuffle and theory != "sde" else "replacement"
    plain, moved = (
        sb.predict(
            sb.LinearRegression(design, y, 0),
            sb.SGD(rate, size, momentum, batching=batching),
            theory,
        )
        for design, rate in ((X, H), (X @ T, back @ H @ back.T))
    )
    np.testing.assert_allclose(T @ moved.mean, plain.mean, atol=1e-10)
    limit = 1e-7 * np.abs(plain.cov).max() + 1e-25
    np.testing.assert_allclose(T @ moved.cov @ T.T, plain.cov, atol=limit)
    assert moved.relaxation_steps == pytest.approx(plain.relaxation_steps, rel=1e-4)
