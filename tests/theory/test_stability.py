"""The Lyapunov equation and the edge of stability, on cases small enough to solve by hand."""

import numpy as np
import pytest

import sgdbayes as sb
from tests.support import laws

NORMAL = sb.Quadratic(1, 0)
NOISY = sb.Quadratic(1, 1)


@pytest.mark.parametrize(
    ("drift", "theory", "expected"),
    [
        ([[1 / 2, -1], [0, 1]], "discrete", [[8 / 3, 0], [0, 1]]),
        ([[1, 1], [0, 2]], "sde", np.array([[7, -1], [-1, 3]]) / 12),
    ],
)
def test_the_lyapunov_equation_is_not_transposed(drift, theory, expected):
    """The rate H is the drift, and C = (HᵀH)⁻¹ makes the noise HCHᵀ the identity."""
    rate = np.array(drift, dtype=float)
    model = sb.Quadratic(np.eye(2), np.linalg.inv(rate.T @ rate))
    np.testing.assert_allclose(sb.predict(model, sb.SGD(rate, 1), theory).cov, expected, atol=1e-12)


def test_an_unstable_chain_is_not_given_a_negative_variance():
    with pytest.raises(sb.UnstableError) as error:
        sb.predict(NORMAL, sb.ULA(np.sqrt(2 * 2.5)))
    assert error.value.limit**2 / 2 == pytest.approx(2)


def test_weak_friction_does_not_make_momentum_unstable():
    """At h = 0.1 and friction 0.01, plain Euler has radius 1.0045. Using the new velocity, √β."""
    sgd = sb.SGD(0.1**2, 1, momentum=0.999)
    law = sb.predict(NOISY, sgd)
    assert law.relaxation_steps == pytest.approx(-2 / np.log(0.999))
    np.testing.assert_allclose(
        law.cov, laws.chain(0.01, 1, 0.999, hessian=np.eye(1), noise=np.eye(1))
    )
    path = sb.sample(NORMAL, sgd, chains=1, draws=100, warmup=2000, init=[1]).draws
    assert np.abs(path).max() == pytest.approx(0.999**1000, rel=0.05)
