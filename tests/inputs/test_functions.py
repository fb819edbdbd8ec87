"""A user's function is refused if it mixes the chains, and only then, however odd it is."""

import itertools
import math

import numpy as np
import pytest
from scipy.integrate import solve_ivp

import sgdbayes as sb
from tests.support import laws

X, Y = np.abs(laws.X), np.abs(laws.Y)  # whole numbers, which every dtype holds exactly
SMALL = {"chains": 4, "draws": 3, "warmup": 0, "seed": 0}


def gaussian(x):
    return -(x * x).sum(axis=1) / 2


@pytest.mark.parametrize("dtype", ["float64", "float32"])
@pytest.mark.parametrize("place", ["cpu", "gpu"])
@pytest.mark.parametrize(
    ("log_prob", "grad", "message"),
    [
        (lambda x: gaussian(x) - x.sum() ** 2, None, "log_prob mixes the chains"),
        (lambda x: gaussian(x) * x[0, 1], None, "log_prob mixes the chains"),
        (gaussian, lambda x: -x / (1 + (x * x).sum()), "grad mixes the chains"),
        (gaussian, lambda x: -x[::-1], "grad mixes the chains"),
        (lambda x: -x @ x / 2, None, r"log_prob failed on .*\(4, 2\).*Is it batched"),
    ],
)
def test_a_function_that_is_not_batched(log_prob, grad, message, place, dtype, cupy):
    target = sb.Density(log_prob, grad or (lambda x: -x), dim=2)
    with pytest.raises(ValueError, match=message):
        sb.sample(target, sb.MALA(0.1), **SMALL, device=place, dtype=dtype)


@pytest.mark.parametrize("log_prob", [lambda x: math.log(x), lambda x: -x if x > 0 else -np.inf])
def test_a_function_of_one_number_is_explained(log_prob):
    with pytest.raises(ValueError, match=r"Is it batched.*np\.where"):
        sb.sample(sb.Density(log_prob, dim=1), sb.Metropolis(1), **SMALL)


def test_a_drift_or_a_loss_that_mixes_rows():
    with pytest.warns(UserWarning, match="drift mixes the chains"):  # paths may interact by design
        sb.sample(sb.Diffusion(lambda x: x.mean() - x, 1, dim=2), sb.EulerMaruyama(0.1), **SMALL)
    with pytest.raises(ValueError, match="loss mixes the examples"):
        sb.Model(lambda t, y: t[:, 0] * (y - y.mean()), lambda t, y: t, Y, dim=1)


def test_batched_functions_that_only_look_mixed_are_accepted():
    generator, centres = np.random.default_rng(0), np.arange(4.0)[:, None]

    def shifted(x):
        return np.log(np.exp(-(x**2) - (top := x.max())).sum(axis=1)) + top

    def noisy(x):
        return gaussian(x) + generator.standard_normal(len(x))

    for log_prob in (shifted, noisy, lambda x: gaussian(x - centres)):
        sb.sample(sb.Density(log_prob, dim=2), sb.Metropolis(1), **SMALL)


def short(target, sampler=None, **options):
    settings = {"chains": 4, "draws": 2, "warmup": 0, "seed": 0, "device": "cpu", "engine": "array"}
    return sb.sample(target, sampler or sb.Metropolis(0.01), **settings | options)


def test_noise_with_few_outcomes_is_sampled_saved_and_loaded(tmp_path):
    generator = np.random.default_rng(0)
    target = sb.Density(lambda x: gaussian(x - generator.integers(2)), dim=2)
    for _ in range(20):
        short(target).save(tmp_path / "run.npz")
        sb.load(tmp_path / "run.npz", target=target)


@pytest.mark.parametrize("period", range(1, 9))
def test_a_density_that_counts_its_calls(period):
    calls = itertools.count()
    short(sb.Density(lambda x: gaussian(x - next(calls) // period % 2), dim=2))


@pytest.mark.parametrize("chains", [4, 1000])
def test_chains_may_share_the_steps_of_an_ode_solver(chains):
    def log_prob(x):
        solution = solve_ivp(lambda t, y: -np.exp(x[:, 0]) * y, (0, 2), np.ones(len(x)))
        return gaussian(x) - (solution.y[:, -1] - 0.2) ** 2 / 0.02

    short(sb.Density(log_prob, dim=1), chains=chains)


@pytest.mark.parametrize("reduce", [np.mean, np.max, np.min])
def test_a_reduction_over_very_many_chains_is_still_refused(reduce):
    with pytest.raises(ValueError, match="mixes the chains"):
        short(sb.Density(lambda x: x[:, 0] - reduce(x), dim=1), chains=100_000)


def test_a_density_may_refuse_what_only_the_checks_ask_of_it():
    def log_prob(x):
        if x.dtype != np.float32 or (x > 1).any():
            raise LookupError("not in the table")
        return gaussian(x)

    short(sb.Density(log_prob, dim=2), sb.Metropolis(1e-4), init=[0.99, 0.99], dtype="float32")


def test_a_parameter_for_each_chain():
    target = sb.Density(lambda x: np.arange(1, 5) * gaussian(x), dim=2)
    short(target)
    with pytest.raises(ValueError, match="chains equals dim"):
        short(sb.Density(lambda x: np.arange(1, 5) * gaussian(x), dim=4))


def test_the_paths_of_a_diffusion_may_interact():
    flock = sb.Diffusion(lambda x: x.mean(axis=0) - x, 0.0, dim=1)
    with pytest.warns(UserWarning, match="meant to interact"):
        run = sb.sample(flock, sb.EulerMaruyama(0.5), chains=2, draws=1, warmup=0, init=[[0], [4]])
    assert run.draws.ravel().tolist() == [1, 3]
