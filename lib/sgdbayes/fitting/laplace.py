"""Laplace's approximation, as a result of its own."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from sgdbayes.core.linalg import symmetrise
from sgdbayes.core.namespace import Floats
from sgdbayes.diagnostics.stein import BLOCKS, check_draws
from sgdbayes.diagnostics.table import MOST_ROWS, as_text
from sgdbayes.errors import ApproximationWarning, optional, warn
from sgdbayes.inputs import validation
from sgdbayes.targets.base import LossModel, require_dense
from sgdbayes.targets.intervals import ResponseIntervals, response_intervals
from sgdbayes.targets.laplace import LaplaceFrame
from sgdbayes.theory.tuning.tune import DECISIVE

CHECKED, MOST_GRADIENTS = 256, 512  # draws in each block of the check, and gradients in all


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Laplace:
    """The Gaussian that :func:`laplace` found.

    Attributes
    ----------
    names : tuple of str
        The parameters, in order.
    mean : numpy.ndarray
        The mode.
    cautions : tuple of str
        How it departs from the posterior, if by more than 10% in an sd or 0.3 sds in a mean.
    """

    names: tuple[str, ...]
    mean: Floats
    cautions: tuple[str, ...]
    _model: LossModel
    _frame: LaplaceFrame  # in which it is standard normal

    @cached_property
    def cov(self) -> Floats:
        """The inverse of n × the Hessian of the mean loss."""
        return symmetrise(self._frame.restore_cov(np.eye(len(self.mean))))

    @property
    def sd(self) -> Floats:
        """Each parameter's standard deviation."""
        return np.asarray(np.linalg.norm(self._frame.inverse, axis=1))

    @property
    def log_evidence(self) -> float:
        """The logarithm of the probability of the data, exact if the loss is quadratic.

        It needs a proper prior. For a :class:`Model`, the loss must be a row's whole negative log
        likelihood, constants included.
        """
        peak = self._model.log_normaliser() + float(self._model.log_prob(self.mean))
        volume = len(self.mean) * math.log(2 * math.pi) / 2
        return peak + volume - float(np.linalg.slogdet(self._frame.transform).logabsdet)

    def sample(self, draws: int, *, seed: int | None = None) -> Floats:
        """Independent draws, ``(draws, dim)``."""
        shape = validation.count("draws", draws), len(self.mean)
        return self._frame.restore(np.random.default_rng(seed).standard_normal(shape))

    def response_intervals(self, X: ArrayLike | None = None, **options: Any) -> ResponseIntervals:
        """As :meth:`Run.response_intervals`, from 4,000 draws with a fixed seed."""
        return response_intervals(self._model, self.sample(4000, seed=0), X, **options)

    def to_pandas(self) -> Any:
        """A data frame with each parameter's mean and sd."""
        pandas = optional("pandas", "to_pandas needs pandas: pip install pandas.")
        return pandas.DataFrame({"mean": self.mean, "sd": self.sd}, index=list(self.names))

    def __repr__(self) -> str:
        rows = zip(self.names, self.mean, self.sd, strict=True)
        cells = [["", "mean", "sd"], *([name, f"{x:.6g}", f"{sd:.3g}"] for name, x, sd in rows)]
        if len(cells) > MOST_ROWS + 1:
            cells[MOST_ROWS:] = [["...", "", ""]]
        remarks = {"Cautions": self.cautions, "Notes": self._model.remarks()}
        return as_text(f"Laplace's approximation to {self._model!r}", cells, remarks)


def laplace(model: LossModel) -> Laplace:
    r"""Approximate the posterior by :math:`\mathcal N(\theta_\star, (NA)^{-1})`.

    It takes a few passes over the data to find the mode, and from 50 to 500 full gradients to hold
    the result against the posterior, as :func:`stein_check` does. With many rows for each
    parameter it is usually enough.

    Parameters
    ----------
    model
        A regression, a :class:`Model` or a :class:`Quadratic`, in at most 1,000 dimensions.

    Warns
    -----
    ApproximationWarning
        For each of its ``cautions``.

    Examples
    --------
    One observation of 1, with unit variance and a standard normal prior, has the law N(0, 2).

    >>> import numpy as np
    >>> import sgdbayes as sb
    >>> fitted = sb.laplace(sb.LinearRegression([[1.0]], [1.0]))
    >>> print(fitted.mean, fitted.cov, f"{np.exp(fitted.log_evidence):.4f}")
    [0.5] [[0.5]] 0.2197
    """
    validation.instance("model", model, LossModel, "a regression, a Model or a Quadratic")
    model.require_mode()
    require_dense(model.dim)
    local = model.near_mode()
    frame, _ = local.standardised()
    cautions = () if local.is_quadratic else _cautions(model, frame)
    for caution in cautions:
        warn(caution, ApproximationWarning)
    for remark in model.remarks(DECISIVE):
        warn(remark)
    mean = frame.mode.copy()
    return Laplace(names=model.names, mean=mean, cautions=cautions, _model=model, _frame=frame)


def _cautions(model: LossModel, frame: LaplaceFrame) -> tuple[str, ...]:
    noise = np.random.default_rng(0).standard_normal((BLOCKS, CHECKED, model.dim))
    check = check_draws(model, frame.restore(noise), 0.1, MOST_GRADIENTS)
    if check.passed:
        return ()
    fault = " ".join(check.faults) or "The gradient at its draws is far from linear."
    return (f"Laplace's approximation is poor here. {fault} Use sgdbayes.fit.",)
