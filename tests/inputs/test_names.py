import numpy as np
import pytest
import sympy as sp

import sgdbayes as sb
from tests.support import laws

pd = pytest.importorskip("pandas")

FRAME = pd.DataFrame(laws.X, columns=["age", "dose"])
a, b = sp.symbols("a b")


def model(**options):
    return sb.Model(lambda t, y: (t**2).sum(1), lambda t, y: 2 * t, laws.Y, dim=2, **options)


@pytest.mark.parametrize(
    ("target", "names"),
    [
        (sb.LinearRegression(laws.X, laws.Y), "theta[0] theta[1]"),
        (sb.Quadratic(1, 1), "theta[0]"),
        (sb.Diffusion(np.negative, 1, dim=1), "theta[0]"),
        (sb.LinearRegression(FRAME, laws.Y).with_prior(2), "age dose"),
        (sb.ControlVariates(sb.LogisticRegression(FRAME, laws.Y > 1)), "age dose"),
        (sb.SoftmaxRegression(FRAME, list("vuvuvu")), "age[u] dose[u] age[v] dose[v]"),
        (sb.LinearRegression(pd.DataFrame(np.eye(3), columns=[1, "1", 1.1]), [0] * 3), "1 1.2 1.1"),
        (sb.LinearRegression(pd.concat({"p": FRAME}, axis=1), laws.Y), "p:age p:dose"),
        (sb.Density.from_sympy(-(a**2) - b**2, [b, a]), "b a"),
        (sb.Diffusion.from_sympy([-a, -b], 1, [a, b]), "a b"),
        (sb.Density(np.sum, dim=1, names="rate"), "rate"),
        (model(names=FRAME.columns), "age dose"),
    ],
)
def test_coordinates_are_named(target, names):
    assert target.names == tuple(names.split())


@pytest.mark.parametrize("names", [["a"], ["a", "a"], "ab", {"a", "b"}, [1, 2], 2])
def test_names_must_be_one_distinct_string_for_each_coordinate(names):
    with pytest.raises((TypeError, ValueError), match="names must"):
        model(names=names)


def test_only_a_density_without_grad_lacks_a_gradient():
    assert not sb.Density(np.sum, dim=1).has_gradient
    others = sb.Density(np.sum, np.sign, dim=1), sb.Density.from_sympy(-(a**2), a), model()
    assert all(target.has_gradient for target in others)


def test_labelled_points_and_covariances_are_matched_by_label():
    rng, order, shuffled = np.random.default_rng(0), ["c", "a", "b"], ["a", "b", "c"]
    frame = pd.DataFrame(rng.normal(size=(40, 3)), columns=order)
    model = sb.LinearRegression(frame, rng.normal(size=40))
    point, cov = np.array([1.0, 2.0, 3.0]), np.diag([1.0, 2.0, 3.0]) / 50
    series = pd.Series(point, order)[shuffled]
    table = pd.DataFrame(cov, order, order).loc[shuffled, shuffled]

    for given in (series, series.to_frame(), series.to_frame().T):
        np.testing.assert_array_equal(model.grad(given).ravel(), model.grad(point))
        np.testing.assert_array_equal(
            model.example_gradients(given), model.example_gradients(point)
        )
        np.testing.assert_array_equal(sb.ControlVariates(model, given).anchor, point)
    own = sb.Model(
        lambda t, x: (t * x).sum(axis=1), lambda t, x: x, frame, dim=3, start=series, names=order
    )
    np.testing.assert_array_equal(own.start, point)

    for name in ("target", "injected_covariance", "gradient_covariance"):
        assert sb.tune(model, 4, **{name: table}) == sb.tune(model, 4, **{name: cov})
    run = sb.sample(model, sb.SGD(0.1, 4), chains=4, draws=20, warmup=0, seed=0)
    found = sb.audit(run, target=table).comparisons["matrix"].cov
    np.testing.assert_allclose(found, cov, atol=1e-12)


def test_a_labelled_start_is_matched_by_label():
    pd = pytest.importorskip("pandas")
    target = sb.Density(lambda x: 0 * x[:, 0], dim=3, names=["c", "a", "b"])
    start = pd.Series({"b": 3.0, "c": 1.0, "a": 2.0})
    for init in (start, start.to_frame().T):
        run = sb.sample(target, sb.Metropolis(1e-9), chains=1, draws=1, warmup=0, init=init)
        np.testing.assert_allclose(run.draws.ravel(), [1, 2, 3], rtol=1e-6)
