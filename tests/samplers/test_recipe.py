"""A sampler added by CONTRIBUTING.md's recipe needs nothing but its file and its export."""

from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
import pytest
from scipy.optimize import brentq

import sgdbayes as sb
from tests.support import laws, philox
from tests.support.cases import MODELS
from tests.support.recipe import RMSprop
from tests.support.resuming import assert_same, reloaded, short
from tests.support.statistics import assert_estimate, covariances

BOWL = sb.Quadratic(laws.A, laws.C, n=10)


@pytest.fixture(autouse=True)
def exported(monkeypatch):
    monkeypatch.setattr(sb, "RMSprop", RMSprop, raising=False)


def test_the_engines_agree(fused):
    target, sampler = MODELS["logistic"], RMSprop(0.01, 9, batching="reshuffle")
    options = {"chains": 5, "draws": 6, "warmup": 4, "thin": 2, "init": np.ones(11), "seed": 1}
    draws, _ = philox.array_engine_trace(target, sampler, **options)
    np.testing.assert_allclose(sb.sample(target, sampler, **options).draws, draws, rtol=1e-10)


def test_it_is_saved_and_extended(device, tmp_path):
    sampler = RMSprop(0.01, 4, batching="reshuffle")
    whole, part = (short(MODELS["linear"], sampler, draws) for draws in (30, 7))
    loaded = reloaded(part, tmp_path)
    assert loaded.sampler == sampler
    assert_same(loaded.extend(23), whole)


def test_without_its_export_it_is_given_again_and_recognised(monkeypatch, tmp_path):
    monkeypatch.delattr(sb, "RMSprop")
    run = short(BOWL, RMSprop(0.01, 4), 20)
    assert_same(reloaded(run, tmp_path, sampler=run.sampler).extend(3), run.extend(3))
    with pytest.raises(ValueError, match="its batch_size is 5, not 4"):
        reloaded(run, tmp_path, sampler=RMSprop(0.01, 5))
    assert "load(path, sampler=...)" in " ".join(sb.audit(reloaded(run, tmp_path)).notes)


def test_its_settings_are_checked_by_their_names():
    with pytest.raises(ValueError, match="learning_rate must be finite and positive"):
        RMSprop(-0.1, 4)


@pytest.mark.parametrize("rate", [1e-6, 0.01, 1, 30])
def test_its_law_is_the_fixed_point_even_where_the_first_guess_is_unstable(rate):
    """With a = 3 and c/S = 1/2, σ² = h/(2a(2 − ha)) and h = η/√(a²σ² + 1/2)."""

    def variance(h):
        return h / (6 * (2 - 3 * h))

    h = brentq(lambda h: h * np.sqrt(9 * variance(h) + 0.5) - rate, 0, 2 / 3 - 1e-12, xtol=1e-300)
    law = sb.predict(sb.Quadratic(3, 2, n=100), RMSprop(rate, 4))
    np.testing.assert_allclose(law.cov, variance(h), rtol=1e-5)
    assert law.is_local
    assert law.approximations == ("The mean square gradient is taken as constant.",)
    assert law.approximations[0] in repr(law)


@pytest.mark.parametrize("rate", [0.01, 0.3, 3])
def test_in_many_dimensions_the_law_is_sgds_at_the_rate_that_it_implies(rate):
    model = MODELS["quadratic"]
    cov = sb.predict(model, RMSprop(rate, 20)).cov
    implied = rate / np.sqrt(np.diag(model.A @ cov @ model.A + model.C / 20))
    step = np.eye(11) - implied[:, None] * model.A
    added = np.outer(implied, implied) * model.C / 20
    np.testing.assert_allclose(step @ cov @ step.T + added, cov, atol=1e-7 * cov.max())


def test_it_samples_that_law_and_is_audited(device):
    sampler = RMSprop(0.3, 1, memory=0.998)
    run = sb.sample(BOWL, sampler, chains=64, draws=500, warmup=3000, thin=2, seed=0)
    at_the_mode = sb.predict(BOWL, sb.SGD(0.3 / np.sqrt(np.diag(laws.C)), 1)).cov
    assert_estimate(covariances(run), sb.predict(BOWL, sampler).cov, unlike=[at_the_mode])

    report = sb.audit(run)
    assert (report.verdicts["as_predicted"], report.verdicts["on_target"]) == (True, False)
    assert isinstance(report.suggestion, sb.SGD)
    assert "taken as constant" in " ".join(report.notes)


def test_another_frameworks_iterates_are_audited_against_it():
    model, sampler = MODELS["linear"], RMSprop(0.02, 4, memory=0.998)
    size = {"chains": 32, "draws": 200, "warmup": 4000, "thin": 30}
    draws = sb.sample(model, sampler, **size, init=model.mode(), seed=0).draws
    arrays = {"example_gradients": model.example_gradients(), "hessian": model.hessian(), "n": 70}
    for stated, agrees in [(sampler, True), (replace(sampler, learning_rate=0.05), False)]:
        report = sb.audit(draws, stated, **arrays, thin=30, warmup=4000)
        assert report.verdicts["as_predicted"] is agrees


def test_a_rate_of_another_dimension_is_named():
    with pytest.raises(ValueError, match=r"learning_rate has shape \(3,\), but .* dim=2"):
        short(BOWL, RMSprop([0.1, 0.1, 0.1], 4), 5)


def test_with_no_noise_at_the_mode_there_is_no_fixed_point():
    with pytest.raises(ValueError, match="no noise at the mode"):
        sb.predict(sb.ControlVariates(MODELS["linear"]), RMSprop(0.01, 10))


def test_a_release_that_lacks_it_says_so(monkeypatch, tmp_path):
    short(BOWL, RMSprop(0.01, 4), 5).save(tmp_path / "run.npz")
    monkeypatch.delattr(sb, "RMSprop")
    with pytest.raises(ValueError, match=r"newer sgdbayes.* RMSprop, .* Upgrade"):
        sb.load(tmp_path / "run.npz")


@pytest.mark.parametrize("setting", [abs, Fraction(1, 2)])
def test_a_setting_that_a_file_cannot_hold_is_given_again(setting, monkeypatch, tmp_path):
    @dataclass(frozen=True, eq=False)
    class Wider(RMSprop):
        extra: object = None

    monkeypatch.setattr(sb, "Wider", Wider, raising=False)
    run = short(BOWL, Wider(0.01, 4, extra=setting), 5)
    with pytest.raises(ValueError, match="Give them again"):
        reloaded(run, tmp_path).extend(3)
    assert_same(reloaded(run, tmp_path, sampler=run.sampler).extend(3), run.extend(3))
