"""What to change. Each suggestion is tried on the theory before it is made."""

import math
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from sgdbayes.auditing.spread import Spread, exact_ratios, within
from sgdbayes.auditing.subject import Subject
from sgdbayes.core.namespace import Floats
from sgdbayes.samplers.base import Sampler
from sgdbayes.samplers.sgld import SGLD
from sgdbayes.targets.base import LossModel
from sgdbayes.targets.laplace import LaplaceFrame
from sgdbayes.targets.quadratic import Quadratic
from sgdbayes.theory.predict import predict
from sgdbayes.theory.tuning.tune import tune

MOST_HALVINGS = 40  # of a Langevin step's variance
SLOWER = 30  # how much slower a change of step may be than a change of sampler
Candidates = Iterator[tuple[Sampler, str]]


def find_mistakes(subject: Subject, spread: Spread, tolerance: float) -> list[str]:
    """Each mistake that, once undone, makes the prediction agree with the iterates."""
    found = []
    for mistake, mended in _corrections(subject):
        with suppress(ValueError, ArithmeticError):
            cov = spread.frame.whiten_cov(mended.expectation().cov)
            comparison = spread.compare(cov, tolerance, centre=False)
            if comparison and comparison.agrees:
                found.append(mistake)
    return found


def _corrections(subject: Subject) -> Iterator[tuple[str, Subject]]:
    assert isinstance(subject.model, Quadratic)
    A, C, n = subject.model.A, subject.model.C, subject.model.n
    sampler: Any = subject.sampler

    def at_rate(factor: float) -> Subject:
        return replace(subject, sampler=sampler.with_rate(factor * sampler.rate_value))

    mistake = "hessian is that of the summed loss: divide it by n"
    yield mistake, replace(subject, model=Quadratic(A / n, C, n))
    if not (batches := sampler.batches(n)):
        return
    size, local = batches.size, subject.model.near_mode()
    momentum = sampler.frozen_at(0).linear_update(local, local.posterior_cov).momentum
    mistake = "example_gradients are each example's share of the mean loss: multiply them by n"
    yield mistake, replace(subject, model=Quadratic(A, C * n**2, n))
    if size > 1:
        mistake = "example_gradients are means over batches: pass one gradient for each example"
        yield mistake, replace(subject, model=Quadratic(A, C * size, n))
    if size > 1 and sampler.rate_name == "learning_rate":
        mistake = f"the loop sums the loss over a batch: pass {size} times its learning_rate"
        yield mistake, at_rate(size)
    if momentum and sampler.rate_name == "learning_rate":
        mistake = f"the loop averages its gradients: pass {1 - momentum:g} times its learning_rate"
        yield mistake, at_rate(1 - momentum)

    ways = {
        ("replacement", False): "draws fresh batches: pass batching='replacement'",
        ("reshuffle", False): "shuffles once in each epoch: pass batching='reshuffle'",
    }
    if size < n and n % size:
        ways["reshuffle", False] += " and drop_last=True"
        ways["reshuffle", True] = (
            "shuffles and keeps a short last batch: pass batching='reshuffle' and drop_last=False"
        )
    for (batching, short), mistake in ways.items() if "batching" in vars(sampler) else ():
        if (batching, short) != (batches.batching, subject.short_batch):
            batched = replace(sampler, batching=batching)
            yield f"the loop {mistake}", replace(subject, sampler=batched, short_batch=short)


class Remedy(NamedTuple):
    """Settings that are predicted to be on target, and the change to them in words."""

    sampler: Sampler
    change: str
    thin: int  # steps in which it relaxes

    def advice(self, dim: int) -> str:
        return (
            f"{self.change} The audit's .suggestion holds these settings. Start at the mode, with "
            f"warmup={5 * self.thin} and thin={self.thin}, and save {max(1000, 25 * dim)} draws or "
            "more in all."
        )


def find_remedy(
    subject: Subject, frame: LaplaceFrame, name: str, goal: Floats, tolerance: float
) -> Remedy | None:
    """The least change that comes within half the tolerance of `goal`, given in the frame."""
    model, sampler = subject.model, subject.sampler
    assert model is not None

    def first(candidates: Candidates) -> Remedy | None:
        for candidate, change in candidates:
            with suppress(ValueError, TypeError, ArithmeticError):
                law = predict(model, candidate)
                if within(exact_ratios(frame.whiten_cov(law.cov), goal), tolerance / 2):
                    return Remedy(candidate, change, max(1, math.ceil(law.relaxation_steps)))
        return None

    size = batches.size if (batches := sampler.batches(model.n)) else max(1, model.n // 100)
    tuned = first(_tunings(model, size, frame.restore_cov(goal) if name == "matrix" else name))
    if name != "posterior":
        return tuned
    if not sampler.claims("is_consistent"):  # SGLD reaches directions that batches miss
        return tuned or first(_smaller_steps(SGLD(1e30, size), frame))
    smaller = first(_smaller_steps(sampler.frozen_at(subject.steps[-1]), frame))
    return tuned if not smaller or (tuned and smaller.thin > SLOWER * tuned.thin) else smaller


def _tunings(model: LossModel, size: int, target: Any) -> Candidates:
    for form in ("scalar", "full"):
        try:
            tuned = tune(model, size, target=target, form=form)
        except (ValueError, ArithmeticError):
            continue
        change = "a matrix learning_rate that multiplies the whole gradient (prior included)"
        if form == "scalar":
            tuned = replace(tuned, learning_rate=float(f"{tuned.learning_rate:.3g}"))
            change = f"learning_rate={tuned.learning_rate:g}"
        batches = f"no momentum, and batches of {size} drawn with replacement"
        yield tuned, f"Use SGD with {change}, {batches}."


def _smaller_steps(sampler: Sampler, frame: LaplaceFrame) -> Candidates:
    """From the posterior's smallest sd downwards: a larger step is biased even with no noise."""
    start = min(sampler.rate_value, 1 / float(np.linalg.norm(frame.transform, 2)))
    for halvings in range(1, MOST_HALVINGS):
        step = float(f"{start / 2 ** (halvings / 2):.2g}")
        change = f"Use {type(sampler).__name__} with a constant {sampler.rate_name} of {step:g}."
        yield sampler.with_rate(step), change
