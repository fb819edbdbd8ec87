"""`fit` with no settings, beside a long run of `HMC()`, on data as they come."""

import time
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from sklearn import datasets

import sgdbayes as sb
from benchmarks.tables import heading, rounded, row
from sgdbayes.targets.data import DataModel

CHAINS, DRAWS = 16, 1500  # of the reference


def raw(name: str) -> tuple[Any, Any]:
    """The columns with an intercept, and the response."""
    if hasattr(datasets, f"load_{name}"):
        options = {"scaled": False} if name == "diabetes" else {}
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True, as_frame=True, **options)
    else:
        data = import_module(f"statsmodels.datasets.{name}").load_pandas()
        X, y = data.exog, data.endog
        if name == "anes96":
            X, y = data.data.drop(columns="vote"), data.data.vote
    return X.assign(intercept=1.0), y


def fair() -> DataModel:
    X, y = raw("fair")
    return sb.LogisticRegression(X, y > 0)


def star98() -> DataModel:
    X, y = raw("star98")
    return sb.LogisticRegression(X, y.NABOVE, trials=y.sum(axis=1))


def linear(name: str) -> DataModel:
    return sb.LinearRegression(*raw(name), prior_precision=0, noise_variance="estimate")


def rare_events() -> DataModel:
    """Five successes in 20,000 trials."""
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.normal(size=(20_000, 3)), np.ones(20_000)])
    return sb.LogisticRegression(X, np.arange(20_000) < 5, prior_precision=0.01)


def low_counts() -> DataModel:
    """Six groups of 50 rows, one of which has no event at all."""
    groups = np.arange(300) % 6
    counts = np.arange(300) // 6 < np.array([0, 1, 1, 2, 4, 9])[groups]
    return sb.PoissonRegression(np.eye(6)[groups], counts, prior_precision=0.04)


def _of(kind: Callable[..., DataModel], name: str) -> DataModel:
    return kind(*raw(name))


MODELS: dict[str, Callable[[], DataModel]] = {
    "fair": fair,
    "anes96": partial(_of, sb.LogisticRegression, "anes96"),
    "randhie": partial(_of, sb.PoissonRegression, "randhie"),
    "ccard": partial(linear, "ccard"),
    "cpunish": partial(_of, sb.PoissonRegression, "cpunish"),
    "star98": star98,
    "diabetes": partial(linear, "diabetes"),
    "breast cancer": partial(_of, sb.LogisticRegression, "breast_cancer"),
    "rare events": rare_events,
    "low counts": low_counts,
    "digits": partial(_of, sb.SoftmaxRegression, "digits"),
}


def compare(name: str) -> str:
    model, began = MODELS[name](), time.process_time()
    with warnings.catch_warnings(action="ignore"):  # of default priors
        run = sb.fit(model, seed=0, progress=False)
    seconds, report = time.process_time() - began, run.fit_report
    assert report
    # The reference learns its own metric. For 650 weights that is out of reach, so it borrows one.
    hmc = sb.HMC() if model.dim < 100 else run.sampler
    length: dict[str, Any] = {"chains": CHAINS, "draws": DRAWS, "warmup": 1000}
    if model.dim >= 100:
        length |= {"draws": DRAWS // 3, "warmup": 100}
    reference = sb.sample(model, hmc, init="mode", seed=1, progress=False, **length).summary()
    ours = run.summary()
    return row(
        *(name, f"{model.n:,}", model.dim, type(run.sampler).__name__),
        *("yes" if report.passed else "no", rounded(report.gradients), f"{seconds:.1f}"),
        f"{np.max(np.abs(ours.mean - reference.mean) / reference.sd):.2f}",
        f"{np.max(np.abs(ours.sd / reference.sd - 1)):.0%}",
    )


def table() -> Iterator[str]:
    yield "\n**`fit` against long HMC.** The last two columns are the worst over the parameters."
    yield heading(
        "Data",
        "Rows",
        "Dim",
        "Chose",
        "Passed",
        "Gradients",
        "CPU, s",
        "Error of mean, in sds",
        "Error of sd",
    )
    yield from map(compare, MODELS)
