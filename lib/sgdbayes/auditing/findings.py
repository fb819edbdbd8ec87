"""Reach the four verdicts, and collect the advice that goes with each."""

import math

import numpy as np

from sgdbayes.auditing.advice import find_mistakes, find_remedy
from sgdbayes.auditing.report import Audit
from sgdbayes.auditing.spread import Comparison, Spread, exact_ratios, within
from sgdbayes.auditing.stationarity import RHAT_LIMIT, diagnose
from sgdbayes.auditing.subject import Subject
from sgdbayes.core.namespace import Floats
from sgdbayes.diagnostics.estimates import z_scores
from sgdbayes.errors import UnstableError
from sgdbayes.samplers.base import Sampler
from sgdbayes.targets.laplace import LaplaceFrame
from sgdbayes.theory.expectation import Expectation
from sgdbayes.theory.law import Law
from sgdbayes.theory.tuning.tune import CAUSES, is_singular

HEAVY_KURTOSIS = 1.5  # excess kurtosis; a logistic law has 1.2 and a Laplace law 3
MISSPECIFIED = 0.25  # how far the sandwich's sds may stray from the posterior's without remark
STRAY = "the iterates may stray beyond where the loss is quadratic and its noise constant"
CHECK = (
    "Check that the settings, thin and warmup are the loop's, with random batches and no Adam, "
    "schedule, clipping or Nesterov step that sampler lacks, and that hessian is the whole matrix, "
    "of the same loss as the gradients"
)


class Findings:
    """One audit in progress. Later verdicts rest on earlier ones."""

    def __init__(self, subject: Subject, target: str | Floats, tolerance: float) -> None:
        self.subject, self.target, self.tolerance = subject, target, tolerance
        self.name = target if isinstance(target, str) else "matrix"
        self.noisy_tolerance = tolerance + subject.noise_error  # for whatever is made from C
        self.mixing = diagnose(subject.draws)
        self.advice: list[str] = []
        self.notes = list(subject.notes)
        self.comparisons: dict[str, Comparison] = {}
        self.expected: Expectation | None = None
        self.suggestion: Sampler | None = None
        self.is_unstable = self.is_misread = False

    def report(self) -> Audit:
        subject = self.subject
        points = subject.draws.reshape(-1, subject.draws.shape[2])
        centred = points - points.mean(axis=0)
        kurtosis = np.mean(z_scores(points, subject.draws) ** 4, axis=0) - 3

        if subject.divergences:
            self.advice.append(
                f"{subject.divergences:,} of the trajectories diverged, so the chains may be "
                "missing a narrow region. Use a smaller step_size, or reparameterise."
            )
        stationary = self._stationary()
        if subject.model is None:
            as_predicted, on_target = None, self._on_target_without_model()
        else:
            frame, sandwich = subject.model.near_mode().standardised()
            spread = Spread(subject.draws, frame, subject.mode)
            as_predicted = self._as_predicted(spread)
            on_target = self._on_target(spread, sandwich, as_predicted)
        verdicts = {
            "stationary": stationary,
            "as_predicted": as_predicted,
            "on_target": on_target,
            "light_tails": self._light_tails(kurtosis),
        }
        return Audit(
            verdicts=verdicts,
            advice=tuple(self.advice),
            notes=tuple(self.notes),
            suggestion=self.suggestion,
            comparisons=self.comparisons,
            mean=points.mean(axis=0),
            cov=centred.T @ centred / len(points),
            rhat=self.mixing.rhat,
            ess=self.mixing.ess,
            excess_kurtosis=kurtosis,
            _draws=subject.draws,
            _sampler=type(subject.sampler).__name__,
            _target="given matrix" if self.name == "matrix" else self.name,
            _tolerance=self.tolerance,
        )

    @property
    def _passes(self) -> bool | None:
        """The verdict on a run that nothing shows to be off target."""
        return (self.mixing.is_stationary and not self.subject.divergences) or None

    def _stationary(self) -> bool:
        subject, mixing = self.subject, self.mixing
        if len(subject.draws) == 1:
            self.notes.append("One chain cannot show whether another start would end elsewhere.")
        if mixing.is_stationary:
            return True
        if subject.acceptance_rate is not None and subject.acceptance_rate < 0.1:
            self.advice.append(
                f"Only {subject.acceptance_rate:.1%} of proposals are accepted. Make them shorter, "
                "by a lower step_size or scale, and start near the mode."
            )
        elif mixing.frozen:
            others = f" (and {len(mixing.frozen) - 1} more)" if len(mixing.frozen) > 1 else ""
            remedy = (
                "Leave frozen parameters out of every array, save copies of the parameters and not "
                "views, and shuffle the data. Steps may also be lost to rounding: use float64."
                if subject.is_external
                else "No noise reaches it, or its steps are lost to rounding: use SGLD, or float64."
            )
            still = subject.coordinate(mixing.frozen[0])
            self.advice.append(f"{still}{others} never moves. {remedy}")
        elif 4 * mixing.burn_in > len(subject.steps):
            self.advice.append(
                "The run is on its way in for much of its length. Start at the mode, or run at "
                f"least five times as long with warmup={2 * subject.steps[-1]}."
            )
        elif mixing.burn_in:
            drop = 2 * mixing.burn_in
            self.advice.append(
                f"The run begins far from where it ends. Drop the first {drop} draws of each "
                f"chain, which makes warmup={subject.steps[drop - 1]}, or start at the mode."
            )
        else:
            # R-hat² − 1 falls as one over the length. Estimates from a short run are optimistic.
            excess = (mixing.rhat.max() ** 2 - 1) / (RHAT_LIMIT**2 - 1)
            factor = math.ceil(min(3 * max(excess, mixing.shortfall), 1000))
            self.advice.append(
                f"Run each chain at least {factor} times as long, by more draws or a larger thin. "
                "If R-hat stays high, the chains are still drifting or are in different minima."
            )
        return False

    def _as_predicted(self, spread: Spread) -> bool | None:
        subject = self.subject
        if subject.is_exact and not subject.is_external:
            return None
        try:
            self.expected = subject.expectation()
        except UnstableError as error:
            # Another framework's iterates that have settled outrank what is said of its settings.
            self.is_unstable = not (subject.is_external and self.mixing.is_stationary)
            if not self._find_misreading(spread):
                caveat = "" if self.is_unstable else f" Yet the iterates have settled. {CHECK}."
                self.advice.insert(0, f"{error}{caveat}")
            return False
        except (ValueError, TypeError, ArithmeticError) as error:
            if subject.is_external:  # then the settings themselves may be at fault
                raise
            self.notes.append(f"There is no prediction. {error}")
            return None
        if subject.sampler.frozen_at(0) is not subject.sampler:
            self.notes.append(
                "A decreasing step has no stationary law. The prediction averages those of the "
                "steps in force, and the draws count equally."
            )
        if (law := self.expected.law) and law._of_sampler:
            self.notes.append(f"The prediction is approximate. {law._of_sampler}")
        predicted = spread.frame.whiten_cov(self.expected.cov)
        found = spread.compare(predicted, self.noisy_tolerance, centre=False)
        if found:
            self.comparisons["prediction"] = found
        if not found or not self.mixing.is_stationary:
            return None
        if not found.agrees and not self._find_misreading(spread):
            self.advice.append(self._why_unpredicted(self.expected.law))
        return found.agrees

    def _find_misreading(self, spread: Spread) -> bool:
        if not (self.subject.is_external and self.mixing.is_stationary):
            return False
        if mistakes := find_mistakes(self.subject, spread, self.noisy_tolerance):
            self.is_misread = True
            self.advice.append(
                f"The iterates would be as predicted if {'; or if '.join(mistakes)}. "
                "Correct that, and audit again."
            )
        return self.is_misread

    def _why_unpredicted(self, law: Law | None) -> str:
        subject = self.subject
        if law is None:
            return (
                "This sampler should give the posterior. Either that is far from Gaussian, or "
                "hessian and n do not describe it, or the accept step is wrong."
            )
        if subject.steps[-1] < 5 * (relaxation := law.relaxation_steps):
            return (
                f"The slowest direction needs {relaxation:,.0f} steps to relax, and the run has "
                f"taken {subject.steps[-1]:,}. Run at least {50 * relaxation:,.0f}."
            )
        stray = f"{STRAY}: lower the {subject.sampler.rate_name}, or raise the batch size."
        if not subject.is_external:
            return f"The prediction is an expansion about the mode, and {stray}"
        if subject.short_batch:
            stray = f"train with drop_last=True, since after a short batch {STRAY}."
        return f"{CHECK}. If so, {stray}"

    def _on_target_without_model(self) -> bool | None:
        if self.subject.is_exact and self.name == "posterior":
            return self._passes
        self.notes.append(
            "Bias was not checked, and R-hat cannot see it. Compare with a run at half the step, "
            "or with MALA or HMC."
        )
        return None

    def _on_target(
        self, spread: Spread, sandwich: Floats, as_predicted: bool | None
    ) -> bool | None:
        subject, frame = self.subject, spread.frame
        references = {"posterior": np.eye(len(sandwich)), "sandwich": sandwich}
        if not isinstance(self.target, str):
            references["matrix"] = frame.whiten_cov(self.target)
        for name, reference in references.items():
            tolerance = self.noisy_tolerance if name == "sandwich" else self.tolerance
            if found := spread.compare(reference, tolerance, centre=True):
                self.comparisons[name] = found
        if self.is_misread or self.name not in self.comparisons:
            return None
        ratios = exact_ratios(sandwich, references["posterior"])
        if is_singular(sandwich):
            self.notes.append(
                f"The sandwich is singular, so it says nothing of the model's fit. {CAUSES}"
            )
        elif not within(ratios, MISSPECIFIED + subject.noise_error):
            self.notes.append(
                f"The sandwich's sds are {ratios[0]:.3g} to {ratios[-1]:.3g} times the "
                "posterior's. Unless the data are few or the prior strong, the model is "
                "misspecified: for intervals that cover over repeated data sets, aim at the "
                "sandwich."
            )

        found, goal = self.comparisons[self.name], references[self.name]
        if subject.is_exact and not subject.is_external and self.name == "posterior":
            if self._passes and not found.agrees:
                self.notes.append(
                    "This sampler is exact, so its distance from the posterior above is the error "
                    "of Laplace's approximation, on which predict and tune rest."
                )
            return self._passes
        fault = self._fault(found, frame, goal, as_predicted)
        if not fault:
            return self._passes
        remedy = find_remedy(subject, frame, self.name, goal, self.tolerance)
        self.suggestion = remedy.sampler if remedy else None
        self.advice.append(
            f"{fault} {remedy.advice(len(goal))}"
            if remedy
            else f"{fault} No tuning of SGD reaches it: the batches' noise may miss a direction. "
            "Pass injected_covariance to tune, which adds noise."
        )
        return False

    def _fault(
        self, found: Comparison, frame: LaplaceFrame, goal: Floats, as_predicted: bool | None
    ) -> str | None:
        """How the run misses the target, by its draws or else by their prediction."""
        if self.is_unstable:
            return f"These settings cannot sample the {self.name}."
        is_stationary, ratios = self.mixing.is_stationary, found.sd_ratios
        if is_stationary and not found.agrees:
            if found.offset and found.offset**2 > self.tolerance and within(ratios, self.tolerance):
                return f"The mean is {found.offset:.2g} sds from the mode."
            return f"The sds are {_span(ratios)} times the {self.name}'s."
        # The prediction has no Monte Carlo error, so it can show a fault that the draws cannot.
        intervals = np.concatenate([ratios + sign * 2 * found.sd_ratio_errors for sign in (-1, 1)])
        is_within = is_stationary and within(intervals, self.tolerance)
        if self.expected is None or as_predicted is False or is_within:
            return None
        ratios = exact_ratios(frame.whiten_cov(self.expected.cov), goal)
        if within(ratios, self.noisy_tolerance):
            return None
        return f"These settings lead to sds {_span(ratios)} times the {self.name}'s."

    def _light_tails(self, kurtosis: Floats) -> bool | None:
        if not self.mixing.is_stationary:
            return None
        excess = kurtosis - HEAVY_KURTOSIS - 5 * np.sqrt(24 / self.mixing.ess)
        if excess.max() <= 0:
            return True
        heaviest = self.subject.coordinate(int(excess.argmax()))
        heavy = f"{heaviest} has heavy tails, so its sd is a poor summary."
        if self.subject.is_exact or self.subject.model is None:
            self.notes.append(f"{heavy} They may be the target's own: report quantiles.")
            return None
        self.advice.append(
            f"{heavy} Lower the {self.subject.sampler.rate_name} or raise the batch size, and look "
            "for examples with extreme gradients."
        )
        return False


def _span(ratios: Floats) -> str:
    low, high = f"{ratios.min():.3g}", f"{ratios.max():.3g}"
    return low if low == high else f"{low} to {high}"
