"""Choose a method, run it, check it, and turn to the next if it fails."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from sgdbayes.diagnostics import stein
from sgdbayes.diagnostics.concerns import suspect_divergences
from sgdbayes.errors import ApproximationWarning, DivergenceError, warn
from sgdbayes.fitting import exact
from sgdbayes.fitting.length import lacks, lengthen
from sgdbayes.fitting.minibatch import LEAST_ESS, Plan, minibatch_run, plans
from sgdbayes.fitting.survey import ROUGHLY_GAUSSIAN, Survey
from sgdbayes.inputs import validation
from sgdbayes.run import FitReport, Run
from sgdbayes.samplers.hmc import HMC
from sgdbayes.targets.base import MOST_DIMENSIONS, Distribution, LossModel
from sgdbayes.targets.control_variates import ControlVariates
from sgdbayes.targets.data import DataModel
from sgdbayes.theory.tuning.tune import DECISIVE

STRICT, LENIENT = 0.02, 0.1  # tolerances of the check: with no accept step, and with one
HALVINGS = 3  # of HMC's step, against divergences


def fit(
    model: Distribution,
    *,
    ess: int = 1000,
    seed: int | None = None,
    method: Literal["auto", "minibatch", "hmc"] = "auto",
    init: ArrayLike | None = None,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    progress: bool | Literal["auto"] = "auto",
) -> Run:
    """Draw from the posterior by the cheapest method that passes a check.

    It finds the mode, and measures how far the posterior is from Gaussian and how much the rows
    differ. If they are predicted to cost less, it takes minibatches with control variates: the
    :class:`SGFS` of ``tune(ControlVariates(model))``, or :class:`SGHMC` for a skewed posterior.
    Those draws must pass :func:`stein_check` at a tolerance of 2%. Otherwise it takes :class:`HMC`,
    with a metric from the model's curvature, and a shorter step if a trajectory diverges.

    ``run.fit_report`` says what it chose, why, and at what cost; so does ``run.summary()``.
    All chains start near one mode, and nothing here looks for another.

    Parameters
    ----------
    model
        A regression, a :class:`Model`, or a :class:`Density` with a gradient. One with no mode to
        be found, or with over 1,000 parameters, gets ``HMC()`` from ``init``.
    ess : int
        The least bulk effective sample size of any parameter. The run also goes on until every
        R-hat is at most 1.01, and each sd is as well known as from so many independent draws.
    seed : int, optional
        The same seed gives the same draws.
    method : {"auto", "minibatch", "hmc"}
        What to try first.
    init : array_like, optional
        Where to start if there is no mode, as for a :class:`Density`; by default a model's
        ``start``, or else the origin.
    device, progress
        As for :func:`sample`.

    Warns
    -----
    ApproximationWarning
        If no method passed. The last run is returned, and its ``fit_report.passed`` is False.
    UserWarning
        If a default ``prior_precision`` or ``noise_variance`` is grossly at odds with the data.

    Examples
    --------
    Four successes in ten trials, under a flat prior on the log odds, give Beta(4, 6).

    >>> import numpy as np
    >>> import sgdbayes as sb
    >>> model = sb.LogisticRegression(np.ones((10, 1)), np.arange(10) < 4, prior_precision=0)
    >>> run = sb.fit(model, seed=0)
    >>> print(run.fit_report.passed, f"{np.mean(1 / (1 + np.exp(-run.draws))):.1f}")
    True 0.4
    """
    validation.instance("model", model, Distribution, "a regression, a Model or a Density")
    ess = validation.count("ess", ess)
    seed = validation.seed(seed)
    validation.choice("method", method, ("auto", "minibatch", "hmc"))
    model = model.model if isinstance(model, ControlVariates) else model
    model.require_mode()
    HMC().require_target(model)
    if reason := model.impropriety():
        raise ValueError(reason)

    search = Search(model, ess, seed, device=device, progress=progress)
    for run in search.runs(method, getattr(model, "start", None) if init is None else init):
        run, faults = search.judge(run)
        if not faults or run.interrupted:
            break
    if faults and not run.interrupted:
        warn(f"fit found no run that it can vouch for. {' '.join(faults)}", ApproximationWarning)
    report = FitReport(passed=not faults, gradients=search.gradients, reasons=tuple(search.story))
    return replace(run, fit_report=report)


class Search:
    """One fit in progress: what has been tried, and what it cost."""

    def __init__(self, model: Distribution, ess: int, seed: int, **options: Any) -> None:
        self.model, self.ess, self._options = model, ess, options
        self.generator = np.random.default_rng(seed)
        self.story: list[str] = []
        self.gradients = 0.0
        self._last: Run | None = None

    @property
    def options(self) -> dict[str, Any]:
        """Of `sample`, with a new seed each time."""
        return self._options | {"seed": int(self.generator.integers(2**63))}

    def runs(self, method: str, start: Any) -> Iterator[Run]:
        """Each is asked for only if the one before it failed."""
        if survey := self._survey():
            for plan in self._plans(survey, method):
                yield from self._minibatches(survey, plan)
            for run in self._with_curvature(survey):
                yield run
                start = run.positions
        self.story.append("It ran HMC, with a metric that warm-up learned.")
        yield exact.from_scratch(self.model, start, self.ess, **self.options)
        yield from self._finer()

    def _survey(self) -> Survey | None:
        if not isinstance(self.model, LossModel) or self.model.dim > MOST_DIMENSIONS:
            kind = (
                "has over 1,000 parameters" if isinstance(self.model, LossModel) else "has no rows"
            )
            self.story.append(f"The target {kind}, so minibatches were not considered.")
            return None
        try:
            survey = Survey(self.model, self.generator)
        except ValueError as error:
            self.story.append(f"There is no Gaussian approximation to start from. {error}")
            return None
        self.gradients += stein.PROBES
        for remark in self.model.remarks(DECISIVE):
            warn(remark)
        return survey

    def _plans(self, survey: Survey, method: str) -> list[Plan]:
        """The minibatch samplers that are worth a try."""
        if method == "hmc" or not isinstance(self.model, DataModel):
            return []
        if method == "auto" and not survey.departure < ROUGHLY_GAUSSIAN:
            self.story.append(
                "The posterior is too far from Gaussian to do without an accept step."
            )
            return []
        try:
            found = plans(survey)
        except ValueError as error:
            self.story.append(f"Minibatches were ruled out. {error}")
            return []
        costs, limit = [x.cost(survey, self.ess) for x in found], exact.cost(survey, self.ess)
        self.story.append(
            f"The posterior's score is within about {survey.departure:.2g} of a Gaussian's, and "
            f"minibatches were predicted to take {100 * costs[0] / limit:,.0f}% of HMC's time."
        )
        return [x for x, cost in zip(found, costs, strict=True) if cost < limit or method != "auto"]

    def _minibatches(self, survey: Survey, plan: Plan) -> Iterator[Run]:
        self.story.append(
            f"It ran {plan.name} on batches of {plan.batch_size:,} rows, with control variates."
        )
        try:
            run = minibatch_run(survey, plan, self.ess, **self.options)
        except ValueError as error:  # such as a divergence
            self.story.append(f"That failed. {error}")
        else:
            yield run

    def _with_curvature(self, survey: Survey) -> Iterator[Run]:
        options, metric = self.options, "the Hessian at the mode"
        try:
            if survey.is_nearly_gaussian or not isinstance(self.model, DataModel):
                run = exact.with_hessian_at_mode(survey, self.ess, **options)
            else:
                metric = "the mean Hessian of a pilot run"
                pilot = exact.pilot_run(survey, **options)
                self.gradients += gradients_of(pilot)
                run = exact.with_mean_hessian(survey, pilot, self.ess, **options)
        except ValueError:  # warm-up from scratch will say why, if that fails too
            self.story.append("HMC could not start from the curvature at the mode.")
            return
        self.story.append(f"It ran HMC, with a metric from {metric}.")
        yield run
        yield from self._finer()

    def _finer(self) -> Iterator[Run]:
        for _ in range(HALVINGS):
            if not (self._last and suspect_divergences(self._last)):
                return
            self.story.append("It halved the step.")
            yield exact.with_half_step(self._last, self.ess, **self.options)

    def judge(self, run: Run) -> tuple[Run, list[str]]:
        """The run at its full length, and what is wrong with it."""
        is_exact = isinstance(run.sampler, HMC)
        ess, faults = self.ess if is_exact else max(self.ess, LEAST_ESS), []
        if run.interrupted:
            faults = ["It was interrupted."]
        elif not suspect_divergences(run):
            try:
                run, summary = lengthen(run, ess, self._options["progress"])
            except DivergenceError as error:
                faults = [str(error)]
            else:
                faults = list(lacks(summary, ess))
        if count := suspect_divergences(run):
            faults = [
                f"Of its trajectories, {count:,} diverged, so it may miss a narrow region, as in a "
                "funnel. Another parameterisation may have none."
            ]
        self._last, self.gradients = run, self.gradients + gradients_of(run)
        faults = faults or self._check(run, LENIENT if is_exact else STRICT)
        self.story += faults
        return run, faults

    def _check(self, run: Run, tolerance: float) -> list[str]:
        is_wide = self.model.dim > MOST_DIMENSIONS
        if is_wide or run.nonfinite_proposals.any():
            case = "to over 1,000 parameters" if is_wide else "where proposals leave the support"
            self.story.append(f"The chains mixed. Stein's check does not apply {case}.")
            return []
        try:
            check = stein.check_draws(self.model, run._as_sampled().draws, tolerance)
        except ValueError as error:
            return [str(error)]
        self.gradients += check.gradients
        if check.passed:
            errors = check.mean_errors, check.sd_ratios - 1
            shift, stretch = (math.ceil(100 * np.abs(x).max()) for x in errors)
            self.story.append(
                "The chains mixed, and Stein's check found every mean within "
                f"{shift / 100:g} sds and every sd within "
                f"{stretch}%."
            )
        elif check.passed is None and isinstance(run.sampler, HMC):
            self.story.append(
                "The chains mixed. The score's tails are too heavy for Stein's check."
            )
        else:
            return list(check.faults) or ["Stein's check was inconclusive."]
        return []


def gradients_of(run: Run) -> float:
    """The full gradients that a run of HMC, or of minibatches with control variates, was worth."""
    sampler: Any = run.sampler
    steps = len(run.device_draws) * run._checkpoint.steps
    if isinstance(run.target, ControlVariates):
        return float(steps * 2 * sampler.batch_size / run.target.n)
    length = (sampler.n_steps + 1) / 2 if sampler.jitter else sampler.n_steps
    return float(steps * length + run._warmup_gradients)
