"""What SGD asks of a source of extra noise, and what `predict` asks."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

from sgdbayes.core.linalg import as_matrix
from sgdbayes.core.namespace import Array, Floats, Namespace, Random, Traits
from sgdbayes.inputs import validation
from sgdbayes.inputs.settings import Settings


class Stream(NamedTuple):
    """A source on one device.

    ``start(random, position)`` gives a hidden state, and
    ``step(random, hidden, position, gradient)`` gives ξ and the next one. ``collapsed(hidden)``
    marks the chains whose noise has stopped being noise.
    """

    start: Callable[[Random, Array], Any]
    step: Callable[[Random, Any, Array, Array], tuple[Array, Any]]
    collapsed: Callable[[Any], Array] | None = None


class Autocovariance(NamedTuple):
    """Γⱼ = E ξⱼ ξ₀ᵀ: a table from lag 0, continued by multiplying by `ratio` at each lag."""

    table: Floats
    ratio: float = 0.0


@dataclass(frozen=True, eq=False)
class NoiseSource(Settings, ABC):
    """A stationary sequence ξₖ that is added to the minibatch gradient."""

    traits: ClassVar[Traits] = Traits()
    is_additive: ClassVar[bool] = True  # whether it is known to ignore θ and the batches

    @abstractmethod
    def bind(self, xp: Namespace, dim: int) -> Stream:
        """Bring the source to a device."""

    def lagged_covariances(self, dim: int) -> Autocovariance:
        raise TypeError(f"{type(self).__name__} must define lagged_covariances to be predicted.")


class ScaledSource(NoiseSource):
    """ξ = scale·v, where v has independent coordinates of unit variance and correlation ρʲ."""

    scale: float | Floats

    def __post_init__(self) -> None:
        self._clean("scale", validation.noise_scale)

    def width(self, dim: int) -> int:
        """The number of coordinates of v."""
        return validation.noise_columns("scale", self.scale, dim)

    def geometric(self, dim: int, ratio: float) -> Autocovariance:
        self.width(dim)
        factor = as_matrix(self.scale, dim)
        return Autocovariance((factor @ factor.T)[None], ratio)


def clean_sources(name: str, value: object) -> tuple[NoiseSource, ...]:
    """One source, or a list of them, as a tuple."""
    sources = tuple(value) if isinstance(value, list | tuple) else (value,)
    if not all(isinstance(source, NoiseSource) for source in sources):
        raise TypeError(
            f"{name} must be a noise source or a list of them, not {value!r}. "
            "Use AR1, SkewTent or LogisticMap, or wrap functions in ChaoticMap or CustomNoise."
        )
    return sources
