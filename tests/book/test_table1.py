"""The stored comparison against values worked out independently, and the code that writes it."""

import copy

import numpy as np
import pytest

from sgdbayes.theory.law import kl_divergences

pytest.importorskip("matplotlib")

import sgdbayes as sb
from sgdbayes.book import check_estimate, mean_and_error, table1, uci
from sgdbayes.book.comparison import Problem, compare, methods
from sgdbayes.book.sharpening import sharpened_moments
from sgdbayes.book.whitening import Whitened

STORED = table1.stored()

# KL(q ‖ posterior) and KL(posterior ‖ q) by the "sde", "discrete" and "exact" theories, from
# Lyapunov equations solved without the library. None marks an unstable chain.
LYAPUNOV = {
    ("wine", "SGD"): [(2.39053, 6.98175), (2.47866, 6.96510), (2.47454, 6.86482)],
    ("wine", "SGD-d"): [(2.09842, 7.75441), (2.17627, 7.75012), (2.17353, 7.65476)],
    ("wine", "SGD-f"): [(0, 0), (0.00216, 0.00212), (0.00369, 0.00358)],
    ("wine", "SGLD"): [(288.892, 14.7494), None, None],
    ("skin", "SGD"): [(0.36200, 0.63920), (0.40337, 0.65740)],
    ("skin", "SGD-d"): [(0.36432, 0.71092), (0.40167, 0.72851)],
    ("skin", "SGD-f"): [(0, 0), (0.00103, 0.00099)],
    ("skin", "SGLD"): [(2.13200, 0.77584), (2.94746, 0.90771)],
    ("protein", "SGD"): [(7.72992, 412.184), (7.75628, 412.183), (7.76558, 412.033)],
    ("protein", "SGD-d"): [(7.48304, 372.372), (7.51600, 372.372), (7.51507, 372.235)],
    ("protein", "SGD-f"): [(0, 0), (0.00002, 0.00002), (0.00009, 0.00009)],
    ("protein", "SGLD"): [(15.1704, 2.42091), (16.0715, 2.46350), (16.7511, 2.52888)],
}
MEAN_FIELD = {"wine": (2.53466, 22.8219), "skin": (1.42706, 5.82153), "protein": (7.89828, 395.465)}


def to_four_digits(pair):
    return pair and pytest.approx(pair, rel=1e-4, abs=6e-6)


@pytest.mark.parametrize(("name", "method"), LYAPUNOV)
def test_the_stored_predictions(name, method):
    predicted = STORED[name]["rows"][method]["predicted"]
    for theory, pair in zip(("sde", "discrete", "exact"), LYAPUNOV[name, method], strict=False):
        assert predicted.get(theory) == to_four_digits(pair)


@pytest.mark.parametrize("name", STORED)
def test_the_stored_rows_are_complete(name):
    rows = STORED[name]["rows"]
    assert list(rows) == [*table1.PUBLISHED[name], "exact tuning", "HMC"]
    assert rows["BBVI"]["predicted"]["exact"] == to_four_digits(MEAN_FIELD[name])
    not_run = {method for method, row in rows.items() if "fit" not in row}
    assert not_run == ({"BBVI", "SGLD"} if name == "wine" else {"BBVI"})


@pytest.mark.parametrize("name", STORED)
def test_the_stored_runs_bear_out_the_chapter(name):
    """A build with the data checks only the recomputed runs, and one without shows these."""
    rows = STORED[name]["rows"]
    for row in rows["SGD"], rows["SGD-d"]:
        found = np.mean(row["sharpened"], axis=0) if "sharpened" in row else row["fit"]["kl"]
        assert found[0] == pytest.approx(row["predicted"]["discrete"][0], rel=0.05)
    for method in "SGD-f", "SGFS-f", "exact tuning", "HMC":
        assert max(rows[method]["fit"]["kl"]) < 0.02
    if name == "skin":
        assert rows["SGLD"]["fit"]["kl"][1] == pytest.approx(0.905, rel=0.05)


@pytest.mark.parametrize("name", STORED)
def test_the_stored_errors_and_covariances_belong_to_their_runs(name):
    for fit in (row["fit"] for row in STORED[name]["rows"].values() if "fit" in row):
        assert fit["error"] == pytest.approx(mean_and_error(fit["jackknife"])[1], rel=1e-3)
        cov = np.array(fit["cov"])
        centred = kl_divergences(np.zeros(len(cov)), cov)  # the mean is not stored
        assert np.all(np.abs(fit["kl"] - centred) < 6 * np.array(fit["error"]))


@pytest.mark.parametrize("name", STORED)
def test_the_files_give_the_same_prediction(name):
    if (folder := uci.folder()) is None:
        pytest.skip("needs the UCI files: make data")
    model, size, *_ = table1.problem(name, *uci.load(name, folder))
    law = sb.predict(model, sb.tune(model, size, form="scalar", theory="sde"), "discrete")
    assert (law.kl_to_posterior, law.kl_from_posterior) == to_four_digits(LYAPUNOV[name, "SGD"][1])


def test_storing_what_is_stored_changes_nothing(tmp_path, monkeypatch):
    text = table1.STORE.read_text("utf-8")
    monkeypatch.setattr(table1, "STORE", tmp_path / "table.json")
    table1.store(STORED)
    assert table1.STORE.read_text("utf-8") == text


def shift_run(row, errors):
    row["fit"]["kl"][0] += errors * row["fit"]["error"][0]


def test_tables_may_differ_by_their_errors():
    other = copy.deepcopy(STORED)
    shift_run(other["skin"]["rows"]["SGD"], 4)
    table1.require_agreement(STORED, other)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda row: shift_run(row, 10), "the run"),
        (lambda row: row.update(sharpened=1.1 * np.array(row["sharpened"])), "the run"),
        (lambda row: row["fit"].update(steps=100), "the length"),
        (lambda row: row["predicted"].update(sde=[0.3621, 0.6392]), "the prediction"),
        (lambda row: row.update(relaxation_steps=170), "the prediction"),
        (lambda row: row.pop("fit"), "stability"),
    ],
)
def test_a_stale_table_is_refused(spoil, fault):
    other = copy.deepcopy(STORED)
    spoil(other["skin"]["rows"]["SGD"])
    with pytest.raises(AssertionError, match=f"skin, SGD, {fault}.*make table"):
        table1.require_agreement(STORED, other)


def test_a_missing_data_set_is_refused():
    fewer = {"wine": STORED["wine"]}
    for old, new in (STORED, fewer), (fewer, STORED):
        with pytest.raises(AssertionError, match="the data sets"):
            table1.require_agreement(old, new)


def test_divergences_count_the_mean():
    forward, reverse = kl_divergences(np.array([3.0, 0.0]), np.diag([4.0, 1.0]))
    assert forward == pytest.approx((4 + 9 - 1 - np.log(4)) / 2)
    assert reverse == pytest.approx((1 / 4 + 9 / 4 - 1 + np.log(4)) / 2)


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    X = rng.standard_normal((400, 2)) @ [[1, 0.8], [0, 0.6]]
    return sb.LinearRegression(X, X @ [1, -1] + rng.standard_normal(400))


def test_the_whitened_posterior_is_standard_normal(model):
    white, u = Whitened(model), np.array([[0.0, 0.0], [1.0, -2.0]])
    np.testing.assert_allclose(white.grad(u), -u, atol=1e-10)
    assert np.diff(white.log_prob(u)) == pytest.approx(-2.5)


def test_the_control_variate_measures_the_noise_that_the_run_had(model):
    pytest.importorskip("sklearn")
    white, run, other = Whitened(model), sb.SGD(0.1, 10), sb.SGD(0.1, 11)
    draws = sb.sample(model, run, chains=32, draws=4000, warmup=200, init=white.mode, seed=0).draws
    _, squares = sharpened_moments(white, 0.1, white.frame.whiten(draws))
    expected, wrong = (white.frame.whiten_cov(sb.predict(model, each).cov) for each in (run, other))
    check_estimate(squares, expected, wrong={"a larger batch": wrong})


def test_a_small_comparison(model):
    pytest.importorskip("llvmlite")
    pytest.importorskip("sklearn")
    lengths = dict.fromkeys(methods(model, 20, 1.0), 100)
    rows = compare(Problem(model, 20, 1.0, lengths, 200, sharpened=("SGD-d",)), seed=0)["rows"]
    assert "fit" not in rows["SGLD"]  # its rate is far too large
    runs = [(row["fit"]["jackknife"], row) for row in rows.values() if "fit" in row]
    runs.append((rows["SGD-d"]["sharpened"], rows["SGD-d"]))
    expected = np.array([row["predicted"]["exact"] for _, row in runs])
    per_chain = np.stack([values for values, _ in runs], axis=1)
    check_estimate(per_chain, expected, wrong={"swapped": expected[:, ::-1]})
    assert mean_and_error(per_chain[:, -1])[1][1] < rows["SGD-d"]["fit"]["error"][1] / 1.5
