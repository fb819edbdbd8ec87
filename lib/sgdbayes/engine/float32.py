"""Say when float32 cannot carry a run: before it from its inputs, and after it from its draws."""

from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sgdbayes.core.namespace import Array, Floats, to_host
from sgdbayes.engine.devices import namespace
from sgdbayes.errors import PrecisionWarning, warn
from sgdbayes.run import Run
from sgdbayes.samplers.base import Sampler
from sgdbayes.targets.base import MOST_DIMENSIONS, LossModel, Target
from sgdbayes.targets.control_variates import ControlVariates
from sgdbayes.targets.quadratic import Quadratic

FLOAT32 = np.finfo("float32")
LARGEST_COLUMN_ERROR = 0.01  # the rounding of a column, as a share of its spread
LARGEST_CONDITION = 2e6  # beyond this, rounding a matrix moves its least eigenvalue by a tenth
ROWS = 4096  # enough to judge a column by
SAMPLE = 32  # the chains, and the draws of each, that are looked at
POINTS = 8  # at which the log density is computed again
FEWEST_SPACINGS = 3  # in a typical step; rounding then adds 1% to its variance
LARGEST_LOG_PROB_ERROR = 0.05  # the standard deviation of the log density's rounding, in nats


def check_inputs(target: Target, sampler: Sampler) -> None:
    """Refuse what would overflow or vanish, and warn of what would be blurred."""
    given = vars(target.model if isinstance(target, ControlVariates) else target) | vars(sampler)
    for name, value in (dict(target.row_data) | given).items():
        if isinstance(value, float | np.ndarray) and name[0] != "_":
            _require_range(name, np.asarray(value))
    for name, table in target.row_data.items():
        if table.dtype.kind == "f":
            _check_spread(name, table)
    if isinstance(target, Quadratic) and target.dim <= MOST_DIMENSIONS:
        _check_condition("A", target.A, "Change to less correlated coordinates")
    if "X" in target.row_data and (X := target.row_data["X"]).shape[1] <= MOST_DIMENSIONS:
        # The first coordinates are the coefficients, or in a network share their precision.
        precisions = np.resize(given["prior_precision"], X.shape[1])
        variance = given.get("noise_variance")
        prior = np.diag(precisions) * (variance if isinstance(variance, float) else 1.0)
        _check_condition("XᵀX", X.T @ X + prior, "Centre the columns of X")


def _warn(problem: str, remedy: str) -> None:
    warn(f"{problem}. {remedy}, or use dtype='float64'.", PrecisionWarning)


def _require_range(name: str, values: NDArray[Any]) -> None:
    size = float(max(values.max(), -values.min())) if values.dtype.kind == "f" else 0
    if size and not float(FLOAT32.tiny) <= size <= float(FLOAT32.max):
        raise ValueError(
            f"{name} is too {'large' if size > 1 else 'small'} for float32: its largest "
            f"magnitude is {size:.3g}. Change its units, or use dtype='float64'."
        )


def _check_spread(name: str, table: Floats) -> None:
    rows = table.reshape(len(table), -1)[:: max(1, len(table) // ROWS)]
    spread, error = rows.std(axis=0), (rows.astype("float32") - rows).std(axis=0)
    varies = spread > 1e-14 * np.abs(rows[0])  # by more than float64's own rounding
    if (blurred := np.flatnonzero(varies & (error > LARGEST_COLUMN_ERROR * spread))).size:
        first = blurred[0]
        column = f"{name}[:, {first}]" if table.ndim == 2 else name
        values = f"whose values are near {rows[0, first]:.3g} and vary by {spread[first]:.3g}"
        _warn(f"float32 rounds away the detail of {column}, {values}", "Centre and scale it")


def _check_condition(name: str, matrix: Floats, remedy: str) -> None:
    """In the best units, since floating point does not mind the units."""
    units = np.sqrt(np.diag(matrix))
    if (used := np.flatnonzero(units)).size:
        condition = np.linalg.cond(matrix[np.ix_(used, used)] / np.outer(units[used], units[used]))
        if condition > LARGEST_CONDITION:
            problem = f"The condition number of {name} is {condition:.1e} even after scaling"
            _warn(f"{problem}, which is more than float32 can carry", remedy)


def check_draws(run: Run) -> None:
    """Warn if steps were lost to rounding, or if rounding decided the accept test."""
    if run.device_draws.dtype == np.float32 and run.device_draws.size:
        assert run.target is not None, "it has just been sampled"
        with np.errstate(all="ignore"):
            if not run._is_mapped:  # a function of the position may rightly stand still
                _check_steps(run._as_sampled(), run.sampler.stride(run.target))
            if "rejected" in run.statistics and (points := run._points()) is not None:
                _check_log_density(run, run.target, points)


def _check_steps(run: Run, window: int) -> None:
    stride = max(1, run.device_draws.shape[1] // SAMPLE)
    latest = to_host(run.device_draws[:SAMPLE, -SAMPLE:])
    acceptance = run.acceptance_rate[:SAMPLE].mean()
    if not acceptance * run.thin * latest[:, 1:, 0].size >= (1 if acceptance == 1 else 20):
        return  # the chains may be still because their proposals were rejected
    # Each underestimates the step: one may miss rare moves, and the other spans the chain's memory.
    throughout = to_host(run.device_draws[:SAMPLE, ::stride])
    squares = np.maximum(_square_move(latest), _square_move(throughout) / stride)
    steps = np.sqrt(squares / (acceptance * run.thin * window))  # an average is rounded at each
    size = np.abs(latest[:, -1]).max(axis=0)
    should_move = size > 1e-30  # 0 is at rest
    if np.ndim(rate := run.sampler.rate_value) == 2:
        should_move &= np.any(rate, axis=1)  # a row of zeros freezes its coordinate
    if isinstance(run.target, LossModel) and run.target.mode_obstacle:  # it may have idle weights
        should_move &= run.target.grad(latest[:, -1]).any(axis=0)
    if (lost := np.flatnonzero((steps < FEWEST_SPACINGS) & should_move)).size:
        first = lost[0]
        _warn(
            f"float32 cannot resolve the steps of {run.names[first]}: near "
            f"{size[first]:.3g} its numbers are {np.spacing(size[first]):.1g} apart, and a step "
            f"moves it by about {steps[first]:.1g} such spacings. The draws reflect rounding",
            "Shift that coordinate towards zero, take larger steps",
        )


def _square_move(draws: Floats) -> Floats:
    """Each coordinate's mean square move from draw to draw, in spacings of the format."""
    spacing = np.spacing(np.maximum(np.abs(draws[:, 1:]), np.abs(draws[:, :-1])))
    return np.asarray(((np.diff(draws, axis=1) / spacing).astype(float) ** 2).mean(axis=(0, 1)))


def _check_log_density(run: Run, target: Any, draws: Array) -> None:
    chains = POINTS if target.traits.is_batched else None  # a plain function may need them all
    batches = to_host(draws[:chains, -max(1, POINTS // len(draws)) :]).swapaxes(0, 1)

    def log_prob(dtype: str) -> Floats:
        xp = namespace("cpu" if target.traits.runs_anywhere else run.device, dtype)
        return np.concatenate([to_host(target.bind(xp).log_prob(xp.cast(x))) for x in batches])

    single = log_prob("float32")
    size = np.median(np.abs(single))
    error = float(np.spacing(size)) / 12**0.5
    if np.array_equal(single, log_prob("float32")):  # else it is random
        with suppress(Exception):  # a plain function may insist on float32
            error = max(error, float((single - log_prob("float64")).std()))  # terms may cancel
    if error > LARGEST_LOG_PROB_ERROR:
        remedy = f"{target.formula_hint()} Drop large constants from log_prob and centre the data"
        _warn(
            f"In float32 the log density, of size {size:.3g}, is rounded by about {error:.2g}. "
            "That spoils the accept test, so the draws may follow the wrong law",
            remedy.lstrip(),
        )
