"""What every target offers, and what a density and a model with a loss add."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sgdbayes.core.eager import HOST
from sgdbayes.core.namespace import Array, Floats, Namespace, Random, Traits
from sgdbayes.inputs import tables
from sgdbayes.targets.batches import Batches
from sgdbayes.targets.laplace import LocalModel
from sgdbayes.targets.scales import LogScale

if TYPE_CHECKING:
    from sgdbayes.targets.expressions.exact import Evaluator


class LogDensity(NamedTuple):
    """log π and ∇log π as functions on one device."""

    log_prob: Callable[[Array], Array]
    grad: Callable[[Array], Array]
    together: Callable[[Array], tuple[Array, Array]] | None = None  # if they share costly work

    def both(self, position: Array) -> tuple[Array, Array]:
        if self.together:
            return self.together(position)
        return self.log_prob(position), self.grad(position)


# The minibatch estimate ĝ of the mean loss's gradient, on one device. From the random stream, the
# position, the epoch's order of rows and the step's number, it gives ĝ and the next order.
GradientEstimator: TypeAlias = Callable[[Random, Array, Array, int], tuple[Array, Array]]


MOST_DIMENSIONS = 1000  # of dense matrices, whose time grows as the cube
MOST_FOR_HESSIAN = 30_000  # where one such matrix takes 7 GB


class Target(ABC):
    """What chains move on, in ``dim`` real coordinates."""

    dim: int
    traits = Traits()
    row_data: Mapping[str, NDArray[Any]] = MappingProxyType({})  # its data, with a row per example
    trace_obstacle: str | None = None  # why the fused engine declines it, plain functions apart
    mode_obstacle: str | None = None  # why it is known to have no unique mode
    operations = 0  # on arrays, in a gradient, if a formula gives their count
    log_scale: LogScale | None = None  # if a run reports some coordinates as their exponentials

    @cached_property
    def names(self) -> tuple[str, ...]:
        """A distinct name for each coordinate: a column, a symbol, or else ``"theta[i]"``."""
        return tables.numbered(self.dim)

    def __setattr__(self, name: str, value: object) -> None:
        if name in vars(self):  # what was derived from the old value would go stale
            raise AttributeError(f"{name} cannot be changed. Make a new {type(self).__name__}.")
        super().__setattr__(name, value)

    def arguments(self) -> dict[str, Any]:
        """What makes this target again, for a file to keep."""
        return {name: getattr(self, name) for name in inspect.signature(type(self)).parameters}

    def default_start(self, seed: int) -> Floats:
        """Where chains begin if they are given no `init`."""
        return np.zeros(self.dim)

    def require_mode(self) -> None:
        if self.mode_obstacle:
            raise ValueError(self.mode_obstacle)

    def impropriety(self) -> str | None:
        """Why it is known to have no finite integral."""
        return None

    def formula_hint(self) -> str:
        """What to add to a complaint of NaN or rounding, if its formula has a likely cause."""
        return ""

    def exact_function(self, name: str) -> "Evaluator | None":
        """A function that `bind` names, with no overflow and no rounding, if it is a formula."""
        return None

    @abstractmethod
    def bind(self, xp: Namespace) -> tuple[Callable[..., Array] | None, ...]:
        """Bring the target to a device, as a named tuple of functions."""

    def _evaluate(self, function: Callable[[Array], Array], position: ArrayLike) -> Floats:
        points = tables.points("position", position, self.names)
        with np.errstate(all="ignore"):
            values = function(points.reshape(-1, self.dim))
        result: Floats = values.reshape(points.shape[:-1] + values.shape[1:])[()]
        return result


class Distribution(Target):
    """A density, known up to a constant."""

    has_gradient = True  # false only for a Density that was given no grad

    @abstractmethod
    def bind(self, xp: Namespace) -> LogDensity:
        """Bring the density to a device."""

    def log_prob(self, position: ArrayLike) -> Floats:
        """log π up to a constant, at positions of shape ``(..., dim)``."""
        return self._evaluate(self.bind(HOST).log_prob, position)

    def grad(self, position: ArrayLike) -> Floats:
        """∇log π at positions of shape ``(..., dim)``."""
        return self._evaluate(self.bind(HOST).grad, position)


class LossModel(Distribution):
    """A posterior ∝ exp(−n·L), where the loss L is a mean of ``n`` terms."""

    n: int

    @abstractmethod
    def bind_estimator(self, xp: Namespace, batches: Batches) -> GradientEstimator:
        """Bring the minibatch gradient to a device."""

    @abstractmethod
    def near_mode(self) -> LocalModel:
        """Describe the model near its mode."""

    @abstractmethod
    def mode(self) -> Floats:
        """The minimiser θ* of the loss, shape ``(dim,)``."""

    @abstractmethod
    def hessian(self, position: ArrayLike | None = None) -> Floats:
        """The Hessian A of the loss at one position, by default the mode."""

    @abstractmethod
    def gradient_covariance(self, position: ArrayLike | None = None) -> Floats:
        """The covariance C of one example's gradient at one position, by default the mode."""

    @property
    def has_ready_mode(self) -> bool:
        """Whether its mode is sure to be found, and soon, so that it may be sought unasked."""
        return False

    @property
    def can_remark(self) -> bool:
        """Whether `remarks` is cheap enough to be called unasked. A formula has its Hessian."""
        is_formula = self.traits.is_traceable and not self.mode_obstacle and self.dim <= 100
        return self.has_ready_mode or is_formula

    def remarks(self, beyond: float = 1.5) -> tuple[str, ...]:
        """The defaults that scale an sd by more than `beyond`, or shift by `beyond` − 1 sds."""
        return ()

    def log_normaliser(self) -> float:
        """What turns `log_prob` into the log likelihood plus the log of the prior's density.

        A ValueError says if the prior has no density.
        """
        raise ValueError(
            f"{type(self).__name__} has no likelihood and no prior, and so no evidence. "
            "Use a regression or a Model."
        )

    def hessian_product(self, vectors: Floats, position: ArrayLike | None = None) -> Floats:
        """Av for each row v of ``(k, dim)``, at one position, by default the mode."""
        return vectors @ self.hessian(position)

    def loss(self, position: ArrayLike) -> Floats:
        """The mean loss L up to a constant, at positions of shape ``(..., dim)``."""
        return -self.log_prob(position) / self.n

    def loss_gradient(self, position: ArrayLike) -> Floats:
        """The full gradient g = ∇L at positions of shape ``(..., dim)``."""
        return -self.grad(position) / self.n

    def point(self, position: ArrayLike | None) -> Floats:
        """One validated position, by default the mode."""
        return self.mode() if position is None else tables.point("position", position, self.names)

    def __repr__(self) -> str:
        shown = ("n", "dim", "prior_precision", "noise_variance")
        settings = (f"{x}={_brief(getattr(self, x))}" for x in shown if hasattr(self, x))
        return f"{type(self).__name__}({', '.join(settings)})"


def _brief(setting: Any) -> str:
    if isinstance(setting, np.ndarray):
        return np.array2string(setting, 1000, formatter={"float": "{:g}".format}, threshold=8)
    return repr(setting)


def require_dense(dim: int, limit: int = MOST_DIMENSIONS) -> None:
    """Refuse before any dense matrix is made."""
    if dim > limit:
        raise ValueError(
            f"dim={dim} is above the limit of {limit} for dense matrices. "
            "Use fewer features, such as their leading principal components, or hold some "
            "parameters fixed. sample has no such limit."
        )
