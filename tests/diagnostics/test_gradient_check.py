import numpy as np
import pytest
from scipy import special

import sgdbayes as sb
from tests.support import laws

pytestmark = pytest.mark.filterwarnings("error")

# One coordinate's log density and its derivative.
SHAPES = {
    "normal": (lambda u: -(u**2) / 2, lambda u: -u),
    "cauchy": (lambda u: -np.log1p(u**2), lambda u: -2 * u / (1 + u**2)),
    "laplace": (lambda u: -abs(u), lambda u: -np.sign(u)),
    "gamma": (lambda u: 2 * np.log(u) - u, lambda u: 2 / u - 1),
    "beta": (lambda u: np.log(u) + 3 * np.log1p(-u), lambda u: 1 / u - 3 / (1 - u)),
    "sigmoid": (
        lambda u: special.log_expit(200 * u) - u,
        lambda u: 200 / (1 + np.exp(200 * u)) - 1,
    ),
    "ripples": (lambda u: np.sin(1e3 * u), lambda u: 1e3 * np.cos(1e3 * u)),
}
POINTS = np.array([[1e-3], [0.3], [0.9]])


def density(shape, centre=0.0, scale=1.0, constant=0.0, factor=1.0):
    value, slope = SHAPES[shape]
    return sb.Density(
        lambda x: value((x[:, 0] - centre) / scale) + constant,
        lambda x: factor * slope((x - centre) / scale) / scale,
        dim=1,
    )


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("centre", "scale", "constant"),
    [(0, 1, 0), (0, 1e-12, 0), (0, 1e12, 0), (1e5, 1e-2, 0), (0, 1, -1e7)],
)
def test_a_gradient_is_judged_alike_at_every_scale(shape, centre, scale, constant):
    points = centre + scale * POINTS
    sb.check_gradient(density(shape, centre, scale, constant), points)
    for factor in (-1, 0, 1.02):
        with pytest.raises(ValueError, match="not the gradient"):
            sb.check_gradient(density(shape, centre, scale, constant, factor), points)


@pytest.mark.parametrize("shape", SHAPES)
def test_the_default_points_find_the_support(shape):
    sb.check_gradient(density(shape))
    with pytest.raises(ValueError, match="not the gradient"):
        sb.check_gradient(density(shape, factor=2))


def test_modes_kinks_and_edges_raise_no_alarm():
    sb.check_gradient(density("gamma"), 2)
    sb.check_gradient(density("laplace"), 0)
    edge = sb.Density(lambda x: np.where(x >= 0, -x, -np.inf)[:, 0], lambda x: 0 * x - 1, dim=1)
    sb.check_gradient(edge, 0)


def test_a_density_computed_in_float32_raises_no_alarm():
    def log_prob(x):
        return 100 - (x.astype("float32") ** 2).sum(axis=1) / 2

    sb.check_gradient(sb.Density(log_prob, np.negative, dim=5))
    with pytest.raises(ValueError, match="not the gradient"):
        sb.check_gradient(sb.Density(log_prob, np.positive, dim=5))


def test_the_models_pass():
    for model in (sb.LinearRegression, sb.LogisticRegression, sb.SoftmaxRegression):
        sb.check_gradient(model(laws.X * [1e-3, 1e3], laws.Y > 1))


def test_the_wrong_entries_are_named():
    target = sb.Density(lambda x: -(x**2).sum(1), lambda x: x * [-2, -1, 2], dim=3, names=[*"abc"])
    with pytest.raises(ValueError, match=r"entry 1 is -2, where .* give -4\..* in b, .* in c, "):
        sb.check_gradient(target, [1, 2, 3])


def test_a_check_that_saw_nothing_says_so():
    with pytest.warns(sb.PrecisionWarning, match=r"theta\[0\] was not checked"):
        sb.check_gradient(density("normal", constant=1e20, factor=-1))


@pytest.mark.parametrize(
    ("target", "position", "message"),
    [
        (np.sum, None, "must be a Density or a model"),
        (sb.Density(np.sum, dim=1), None, "no grad"),
        (density("gamma"), -1, r"not finite at \[-1\.\]"),
        (density("gamma", centre=100), None, "any point tried. Pass a position"),
        (density("normal", factor=np.nan), 1, "entry 0 of grad is nan"),
        (density("normal"), [1, 2], "position must have shape"),
        (sb.Density(lambda x: x[:, 0] * x.sum(), np.negative, dim=1), None, "mixes the chains"),
    ],
)
def test_refusals(target, position, message):
    with pytest.raises((TypeError, ValueError), match=message):
        sb.check_gradient(target, position)


def test_a_gradient_of_the_wrong_sign_is_reported_with_both_values():
    target = sb.Density(lambda x: -(x[:, 0] ** 2) / 2, lambda x: x, dim=1)
    with pytest.raises(ValueError, match=r"entry 0 is 1, where differences of log_prob give -1\."):
        sb.check_gradient(target, [1])
