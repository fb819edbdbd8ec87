"""A model given by a user's own loss for one example."""

import copy
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any
from warnings import catch_warnings

import numpy as np
from numpy.typing import ArrayLike

from sgdbayes.core.eager import HOST, ArrayNamespace, tiles
from sgdbayes.core.namespace import PLAIN_FUNCTIONS, Array, Floats, Namespace
from sgdbayes.inputs import tables, validation
from sgdbayes.inputs.batched import Mask, mixes_rows
from sgdbayes.inputs.conversion import column_labels, readable
from sgdbayes.inputs.differences import require_gradient
from sgdbayes.inputs.examples import Data, as_used, example_data, named_parts
from sgdbayes.targets.curvature import (
    ROUGH,
    Difference,
    central_difference,
    has_jumps,
    second_differences,
)
from sgdbayes.targets.data import DataModel, RowSums
from sgdbayes.targets.laplace import Growth, LaplaceFrame

MOST_CURVATURES = 5 * 10**7  # entries in all the examples' Hessians together
TRIAL_ROWS = 64  # on which a parameter is told to be a column's coefficient
HOW_TO_PAIR = (
    "Each theta[i] goes with row i, so take coordinates with theta[:, j], and write x @ theta as "
    "(x * theta).sum(axis=1)."
)


class Model(DataModel):
    r"""The posterior :math:`\propto \exp(-\sum_n \mathrm{loss}(\theta, \mathrm{row}_n) -
    \tfrac12\lambda_0\|\theta\|^2)`, from plain functions.

    Both functions are called as ``f(theta, *rows)`` on many pairs at once: ``theta`` is
    ``(m, dim)``, and ``theta[i]`` goes with entry ``i`` of each array of rows. They are tried on
    a few rows at once, and ``grad`` is checked against differences of ``loss``.

    Hessians come from differences of ``grad``, so :func:`predict` and :func:`tune` need it to be
    continuous. Their ``"exact"`` theory holds every example's Hessian, which limits
    n × dim² to 5 × 10⁷. Under ``device="auto"`` the model runs where ``init`` lives.

    Parameters
    ----------
    loss : callable
        One example's negative log likelihood, without the prior: shape ``(m,)``.
    grad : callable
        Its gradient in ``theta``: shape ``(m, dim)``.
    data : array_like, or a tuple of them
        Arrays or data frames with a row for each example. Integers stay integers. Booleans count
        as 0 and 1 in arithmetic, and as truth values in ``~y`` or ``x[y]``. A single column
        ``(n, 1)`` is passed as it is if the functions take it so, and otherwise as ``(n,)``.
    dim : int
        The number of parameters.
    prior_precision : float, array_like or dict
        The prior is N(0, I / prior_precision); 0 makes it flat. An array, or a dict or a series by
        the parameters' names, gives each its own.
    start : array_like, optional
        Where the search for the mode begins; by default the origin. If the loss has several
        minima, the mode is the one reached from here.
    names : list of str, optional
        What summaries and plots call the parameters; by default ``"theta[0]"`` and so on. But if
        the first or the last parameters enter the loss only as the coefficients of a data frame's
        two or more columns, they take the columns' names.

    Examples
    --------
    Least squares, whose mode is Σxy / (Σx² + 2) = 28 / 16 with this prior.

    >>> import sgdbayes as sb
    >>> def loss(theta, x, y):
    ...     return ((x * theta).sum(axis=1) - y) ** 2 / 2
    >>> def grad(theta, x, y):
    ...     return ((x * theta).sum(axis=1) - y)[:, None] * x
    >>> x, y = [[1.0], [2.0], [3.0]], [2.0, 4.0, 6.0]
    >>> model = sb.Model(loss, grad, (x, y), dim=1, prior_precision=2.0)
    >>> print(model.mode().round(6))
    [1.75]
    """

    traits = PLAIN_FUNCTIONS

    def __init__(
        self,
        loss: Callable[..., Array],
        grad: Callable[..., Array],
        data: Any,
        *,
        dim: int,
        prior_precision: Any = 1.0,
        start: ArrayLike | None = None,
        names: Iterable[str] | None = None,
    ) -> None:
        self._functions = {"loss": loss, "grad": grad}
        for name, function in self._functions.items():
            if hasattr(function, "free_symbols"):
                raise TypeError(f"{name} must be a function. For a formula, use Model.from_sympy.")
            validation.function(name, function)
        parts = example_data(data)
        self.n, self.dim = len(parts[0]), validation.count("dim", dim)
        start = np.zeros(dim) if start is None else start
        if names is None:
            names = self._column_names(data, parts, start)
        self.names = tables.names_or_numbered(names, self.dim)
        self.prior_precision = self._read_prior(prior_precision)
        self.start = tables.point("start", start, self.names)
        with np.errstate(all="ignore"):
            self.data = self._accepted_form(parts)
        self.row_data = {f"data[{index}]": part for index, part in enumerate(self.data)}

    @staticmethod
    def from_sympy(
        loss: Any,
        parameters: Sequence[Any] | Any,
        data: Any,
        *,
        log_prior: Any = None,
        prior_precision: Any = None,
        start: Any = None,
        log_scale: bool = True,
    ) -> "Model":
        """A model from one example's loss as a SymPy expression.

        Its gradient and Hessian are derived, in forms that do not overflow. It is compiled, runs on
        any device, and is saved with its runs. Where the parameters meet a kink or a
        :func:`normal_log_density`, the Hessian comes from differences of the gradient.

        A parameter ``sigma`` that is declared positive is sampled as its logarithm, and the
        Jacobian is supplied. A run's draws, summary, plots and export are of ``sigma`` itself. All
        else is in the coordinates that ``model.names`` lists, here ``"log(sigma)"``: the mode,
        :func:`laplace`, :func:`predict`, :func:`audit`, a sampler's settings, ``keep``,
        ``run.positions``, and an ``init`` that is not labelled with the parameters' names.

        Parameters
        ----------
        loss : sympy.Expr
            One example's negative log likelihood, in the functions that
            :meth:`Density.from_sympy` takes. Only the evidence and ArviZ need its constants.
        parameters : sympy.Symbol or a sequence of them
            In order. They name the draws.
        data : dict or data frame
            Maps each other symbol of the loss, or its name, to a column. A data frame's columns are
            matched by name, and any others are ignored.
        log_prior : sympy.Expr, optional
            The logarithm of the prior's density, in the parameters as they are declared. For the
            evidence it must integrate to 1.
        prior_precision : float, array_like or dict, optional
            Each parameter that ``log_prior`` leaves out has the prior N(0, 1 / prior_precision),
            or half of it if its sign is declared. 0 makes it flat. The default is 1, or 0 if there
            is a ``log_prior``.
        start : dict or array_like, optional
            The parameters' values where chains and the search for the mode begin. Any that is left
            out is 0, or ±1 if its sign is declared.
        log_scale : bool
            If False, a positive parameter is sampled as it is, with zero density below zero.

        Examples
        --------
        Three waiting times that sum to 7, and an exponential prior, give their rate Gamma(4, 8).

        >>> import sympy
        >>> import sgdbayes as sb
        >>> rate, wait = sympy.symbols("rate wait", positive=True)
        >>> loss = rate * wait - sympy.log(rate)
        >>> model = sb.Model.from_sympy(loss, [rate], {wait: [1, 2, 4]}, log_prior=-rate)
        >>> run = sb.fit(model, seed=0)
        >>> print(model.names, run.names, f"{run.draws.mean():.1f}")
        ('log(rate)',) ('rate',) 0.5
        """
        from sgdbayes.targets.expressions.model import ExpressionModel  # loads SymPy

        return ExpressionModel(loss, parameters, data, log_prior, prior_precision, start, log_scale)

    def _column_names(self, data: Any, parts: Data, start: Any) -> tuple[str, ...] | None:
        """A coefficient shows itself by the rows' gradients, which are multiples of the rows."""
        frames = [
            (tables.distinct(columns), np.asarray(part))
            for given, part in zip(named_parts(data).values(), parts, strict=True)
            if 1 < len(columns := column_labels(given)) <= self.dim
        ]
        if not frames:
            return None
        trial, generator = copy.copy(self), np.random.default_rng(0)
        rows, names = generator.integers(self.n, size=TRIAL_ROWS), list(tables.numbered(self.dim))
        # If the functions fail, the constructor says why.
        with suppress(Exception), np.errstate(all="ignore"), catch_warnings(action="ignore"):
            trial.names, trial.start = tuple(names), np.reshape(readable(start), self.dim)
            some = [part[rows] for part in trial._accepted_form(parts)]
            # Small enough that raw columns do not saturate the loss.
            size = max(1.0, *(np.abs(table[rows].astype(float)).max() for _, table in frames))
            points = trial.start + generator.normal(0, 0.1 / size, (len(rows), self.dim))
            gradients = self._call(HOST, "grad", points, *some)
            for labels, table in frames:
                for block in (slice(len(labels)), slice(self.dim - len(labels), None)):
                    if _are_multiples(gradients[:, block], table[rows].astype(float)):
                        names[block] = labels
                        return tables.distinct(names)
        return None

    def _call(self, xp: Namespace, name: str, theta: Array, *rows: Array) -> Array:
        shape = theta.shape[:1] if name == "loss" else theta.shape
        try:
            value = xp.cast(self._functions[name](theta, *rows))
            if value.shape != shape:
                raise ValueError(f"it returned shape {value.shape}, where {shape} is needed")
        except (ValueError, TypeError, IndexError) as error:
            raise ValueError(
                f"{name} failed on theta of shape {theta.shape} and rows of shapes "
                f"{[row.shape for row in rows]}: {error}. {HOW_TO_PAIR}"
            ) from error
        return value

    def _accepted_form(self, data: Data) -> Data:
        """The data as given, or with as few single columns flattened as the functions need."""
        columns = [index for index, part in enumerate(data) if part.shape[1:] == (1,)]
        failures = []
        for first in [len(data), *reversed(columns)]:  # responses tend to come last
            form = tuple(x[:, 0] if i in columns and i >= first else x for i, x in enumerate(data))
            try:
                form = as_used(form, self._functions.values(), self.start)
                self._try_functions(form)
            except ValueError as error:
                failures.append(error)
            else:
                return form
        raise next((x for x in failures if HOW_TO_PAIR not in str(x)), failures[0])

    def _try_functions(self, data: Data) -> None:
        # With as many pairs as entries in one, a function that is not batched could pass.
        widths = {self.dim, *(size for part in data for size in part.shape[1:])}
        count = min(set(range(5, 6 + len(widths))) - widths)
        rows = np.linspace(0, self.n - 1, count).astype(int)
        points = self.start + 0.1 * np.random.default_rng(0).standard_normal((count, self.dim))

        def evaluate(name: str, theta: Floats, rows: Array = rows) -> Floats:
            return np.array(self._call(HOST, name, theta.copy(), *(part[rows] for part in data)))

        def replaced(name: str, moved: Mask) -> Floats:
            pairs = (np.arange(count) + moved) % count
            return evaluate(name, points[pairs], rows[pairs])

        for name in self._functions:
            if mixes_rows(partial(replaced, name), count):
                raise ValueError(
                    f"{name} mixes the examples: its value for one changed when only others did. "
                    f"Look for a sum or a mean without axis=1. {HOW_TO_PAIR}"
                )
        claimed = evaluate("grad", points)
        require_gradient("loss", partial(evaluate, "loss"), claimed, points, self.names)

    def bind_rows(self, xp: Namespace) -> RowSums:
        assert isinstance(xp, ArrayNamespace), "plain functions are never traced"
        module = xp.module
        data = [module.asarray(x) if x.dtype.kind in "bi" else xp.cast(x) for x in self.data]

        def total(name: str, position: Array, batch: Array | None = None) -> Array:
            if batch is None:
                rows = module.arange(self.n)[None, :]
                parts = (rows[:, tile] for tile in tiles(self.n, position.size))
                return sum(total(name, position, part.repeat(len(position), 0)) for part in parts)
            pairs = (part.take(batch.ravel(), axis=0) for part in data)
            values = self._call(xp, name, position.repeat(batch.shape[1], axis=0), *pairs)
            return values.reshape(batch.shape + values.shape[1:]).sum(axis=1)

        def sums(loss: bool, gradient: bool, *at: Array) -> tuple[Array, Array]:
            return total("loss", *at) if loss else None, total("grad", *at) if gradient else None

        return sums

    def _row_gradients(self, point: Floats) -> Floats:
        rows = (part.copy() for part in self.data)
        with np.errstate(all="ignore"):
            return np.array(self._call(HOST, "grad", np.tile(point, (self.n, 1)), *rows))

    def log_likelihoods(self, draws: Floats, tile: slice) -> Floats:
        rows = np.arange(*tile.indices(self.n))
        pairs = (part[rows.repeat(len(draws))] for part in self.data)
        losses = self._call(HOST, "loss", np.tile(draws, (len(rows), 1)), *pairs)
        return -np.reshape(losses, (len(rows), -1))

    def _mean_gradient(self, point: Floats) -> Floats:
        return np.asarray(self._row_gradients(point).mean(axis=0))

    def _differences(self, point: Floats, vectors: Floats) -> list[Difference]:
        least = float(np.min(self.precisions)) / self.n
        return list(second_differences(self._mean_gradient, point, vectors, least))

    def _curvature_product(self, point: Floats, vectors: Floats) -> Floats:
        return np.array([each.slope for each in self._differences(point, vectors)])

    @cached_property
    def _axes(self) -> list[Difference]:
        """The Hessian along each axis of the frame."""
        frame = self._frame
        differences = self._differences(frame.mode, frame.inverse.T)
        for axis, each in zip(frame.inverse.T, differences, strict=True):
            if not each.error < ROUGH or has_jumps(self._row_gradients, frame.mode, axis, each):
                raise ValueError(f"The loss has no definite Hessian at its mode. {self.flat_cause}")
        return differences

    @cached_property
    def _mode(self) -> Floats:
        if not self.has_proper_prior:  # rounding may have stopped weights that would run away
            _ = self._axes
        return super()._mode

    def _noise_growth(self, frame: LaplaceFrame) -> Growth | None:
        differences = self._axes

        @cache
        def deviations() -> Floats:
            """Aₙ − A for every n."""
            hessians = np.empty((self.n, self.dim, self.dim))
            for index, (axis, each) in enumerate(zip(frame.inverse.T, differences, strict=True)):
                slopes = central_difference(self._row_gradients, frame.mode, axis, each.step)
                hessians[:, index] = (slopes - each.slope) @ frame.inverse
            return hessians

        def growth(cov: Floats) -> Floats:
            stacked = deviations().reshape(-1, self.dim)  # each is symmetric
            return stacked.T @ (cov @ deviations()).reshape(stacked.shape) / self.n

        return growth if self.n * self.dim**2 <= MOST_CURVATURES else None


def _are_multiples(gradients: Floats, rows: Floats) -> bool:
    """Whether each gradient is a multiple of its row, to float32's rounding, and not all are 0."""
    index, largest = np.arange(len(rows)), np.abs(rows).argmax(axis=1)
    pivots, slopes = rows[index, largest, None], gradients[index, largest, None]
    is_parallel = np.allclose(gradients * pivots, slopes * rows, rtol=1e-4, atol=0)
    return bool(is_parallel and (slopes * pivots).any())
