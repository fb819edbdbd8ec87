"""HMC, from the cheapest set-up to the most general."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from sgdbayes.core.namespace import Array
from sgdbayes.engine.sample import sample
from sgdbayes.fitting.survey import Survey, metric_of
from sgdbayes.run import Run
from sgdbayes.samplers.hmc import HMC
from sgdbayes.targets.base import Distribution
from sgdbayes.targets.data import DataModel

CHAINS = 8
HESSIANS = 4  # from each chain of the pilot


def _sample(target: Distribution, sampler: HMC, ess: int, **options: Any) -> Run:
    return sample(
        target, sampler, chains=CHAINS, draws=max(math.ceil(ess / CHAINS), 100), **options
    )


def _half_turn(dim: int) -> int:
    """The leapfrog steps that cross a standard normal."""
    return round(3 * math.pow(max(1, dim / 10), 0.25))


def cost(survey: Survey, ess: int) -> float:
    """In full gradients, with the check. An sd takes about three draws for each effective one."""
    draws, warmup = 3 * max(ess, 1000), 50 if survey.is_nearly_gaussian else 400
    trajectory = (1 + _half_turn(survey.model.dim)) / 2
    return (draws + CHAINS * warmup) * trajectory + survey.cost_of_check(draws)


def _in_laplaces_frame(survey: Survey, half_turns: int) -> HMC:
    steps = half_turns * _half_turn(survey.model.dim)
    return HMC(n_steps=steps, jitter=True, inverse_metric=survey.cov)


def with_hessian_at_mode(survey: Survey, ess: int, **options: Any) -> Run:
    hmc, start = _in_laplaces_frame(survey, half_turns=1), survey.starts(CHAINS)
    return _sample(survey.model, hmc, ess, warmup=50, init=start, **options)


def pilot_run(survey: Survey, **options: Any) -> Run:
    hmc, start = _in_laplaces_frame(survey, half_turns=2), survey.starts(CHAINS)
    length: dict[str, Any] = {"chains": CHAINS, "draws": HESSIANS, "thin": 5, "warmup": 40}
    pilot = sample(survey.model, hmc, init=start, **length, **options)
    if pilot.interrupted:
        raise KeyboardInterrupt
    return pilot


def with_mean_hessian(survey: Survey, pilot: Run, ess: int, **options: Any) -> Run:
    """The metric is the inverse of the Hessian's mean over the pilot's draws."""
    model, root = survey.model, survey.frame.inverse
    assert isinstance(model, DataModel)
    with suppress(ValueError), np.errstate(all="ignore"):  # the mean may not be definite
        points = pilot._as_sampled().draws.reshape(-1, model.dim)
        hessians = map(partial(model.hessian_in, root), points)
        factor = np.linalg.cholesky(model.n * sum(hessians) / (CHAINS * HESSIANS))
        root = root @ np.linalg.inv(np.asarray_chkfinite(factor)).T
    hmc = HMC(inverse_metric=metric_of(root))
    return _sample(model, hmc, ess, warmup=150, init=pilot.positions, **options)


def from_scratch(target: Distribution, init: Array | None, ess: int, **options: Any) -> Run:
    return _sample(target, HMC(), ess, warmup=1000, init=init, **options)


def with_half_step(run: Run, ess: int, **options: Any) -> Run:
    """Trajectories of the same duration, for walls that the longer step ran through."""
    hmc: Any = run.sampler
    finer = replace(hmc, step_size=hmc.step_size / 2, n_steps=2 * hmc.n_steps)
    assert isinstance(run.target, Distribution)
    return _sample(run.target, finer, ess, warmup=20, init=run.positions, **options)
