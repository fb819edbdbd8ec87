"""The model that a run can be compared with, and the Gaussian to plot its draws against."""

from typing import NamedTuple

import numpy as np

from sgdbayes.core.namespace import Floats
from sgdbayes.run import Run
from sgdbayes.targets.base import LossModel
from sgdbayes.theory.expectation import STAGES, expect
from sgdbayes.theory.linear.chain import local_model


class Gaussian(NamedTuple):
    label: str
    mean: Floats
    cov: Floats


def model_of(run: Run) -> LossModel | None:
    """Its target, if that is a model. A ValueError says why its theory would not apply."""
    if run.target is None:
        raise ValueError(
            "The run's target was made of plain functions, which a file cannot keep. "
            "If it is a model, give it again, as load(path, target=...)."
        )
    if not run._knows_sampler:
        raise ValueError(
            "The run's sampler was of a class that a file cannot keep. "
            "Give it again, as load(path, sampler=...)."
        )
    if run.names != run.target.names:
        raise ValueError("The draws are not positions, but something else that the sampler keeps.")
    return run.target if isinstance(run.target, LossModel) else None


def reference(run: Run) -> Gaussian | None:
    """The law to expect of the steps that were kept, if the target is a model.

    A ValueError or a TypeError says why a model has none.
    """
    if (model := model_of(run)) is None:
        return None
    if run.sampler.is_exact:
        local = local_model(model, "discrete")
        label = "posterior" if local.is_quadratic else "Laplace posterior"
        return Gaussian(label, local.frame.mode, local.posterior_cov)
    steps = np.repeat(run.steps, STAGES)  # so that no stage of a decreasing step is empty
    return Gaussian("predicted", model.mode(), expect(model, run.sampler, steps).cov)
