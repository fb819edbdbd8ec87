"""The parts of an interactive figure: sliders, panels, styles, and a frame for each setting.

All text is plain Unicode, not TeX, since both Matplotlib and the browser must show it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import ArrayLike

from sgdbayes.core.namespace import Floats

Kind: TypeAlias = Literal[
    "line", "thick", "thin", "dashed", "dotted", "area", "dots", "cloud", "crosses", "ring"
]


@dataclass(frozen=True)
class Slider:
    """A setting that the reader can change. It opens at the value nearest to ``start``.

    ``format`` writes a value, and ``playable`` adds a button that runs through them all.
    """

    label: str
    values: Sequence[float] | Floats
    _: KW_ONLY
    start: float
    format: str = "g"
    playable: bool = False

    def __post_init__(self) -> None:
        if len(self.values) < 2:
            raise ValueError(f"Give the slider {self.label!r} at least two values.")
        if len(set(self.texts)) < len(self.values):
            raise ValueError(
                f"Two values of the slider {self.label!r} read the same. Remove one, or give a "
                "format with more digits."
            )

    @property
    def texts(self) -> list[str]:
        return [_write(value, self.format) for value in self.values]

    @property
    def start_index(self) -> int:
        return int(np.abs(np.subtract(self.values, self.start)).argmin())


@dataclass(frozen=True)
class Axis:
    """A labelled range, which stays the same in every frame."""

    label: str
    low: float
    high: float
    _: KW_ONLY
    log: bool = False

    def __post_init__(self) -> None:
        if not (0 if self.log else -np.inf) < self.low < self.high < np.inf:
            raise ValueError(
                f"Give the axis {self.label!r} finite limits with low < high, both positive if it "
                f"is logarithmic; not {self.low} and {self.high}."
            )

    def place(self, values: ArrayLike) -> Floats:
        """Where values lie along the axis, from 0 to 1; not finite for those with no place."""
        scale = np.log if self.log else np.asarray
        with np.errstate(all="ignore"):
            low, high = scale([self.low, self.high])
            return np.asarray((scale(values) - low) / (high - low))

    @property
    def ticks(self) -> dict[float, str]:
        if not self.log:
            found = MaxNLocator(6, steps=[1, 2, 5, 10]).tick_values(self.low, self.high)
        else:
            multiples = (1, 2, 5) if self.high < 100 * self.low else (1,)
            found = LogLocator(subs=multiples, numticks=99).tick_values(self.low, self.high)
        inside = np.asarray(found)[np.abs(self.place(found) - 0.5) < 0.5 + 1e-9]
        return {float(value): _write(value, "g") for value in inside}


@dataclass(frozen=True)
class Panel:
    """A pair of axes. ``aspect`` is height over width; ``"equal"`` gives both axes one scale.

    Panels stand two in a row. Of an odd number, the first has a row to itself.
    """

    x: Axis
    y: Axis
    title: str = ""
    aspect: float | Literal["equal"] = 0.62

    @property
    def shape(self) -> float:
        if self.aspect == "equal":
            return (self.y.high - self.y.low) / (self.x.high - self.x.low)
        return self.aspect


@dataclass(frozen=True)
class Style:
    """How a series is drawn. An ``"area"`` is a line whose inside is tinted."""

    colour: str
    kind: Kind = "line"

    def __post_init__(self) -> None:
        if self.kind not in get_args(Kind):
            raise ValueError(f"kind must be one of {get_args(Kind)}, not {self.kind!r}.")


@dataclass(frozen=True)
class Frame:
    """What the figure shows at one setting of its sliders.

    Attributes
    ----------
    marks : sequence of dict
        For each panel, the points of each series: ``(points, 2)``, or ``(paths, points, 2)`` for
        several lines. A series may be absent, and a point that is not finite breaks its line.
    readout : str
        The frame in words, which a screen reader announces.
    titles : sequence of str
        Titles that replace those of the first panels.
    """

    marks: Sequence[Mapping[str, ArrayLike]]
    readout: str
    titles: Sequence[str] = ()


def xy(x: ArrayLike, y: ArrayLike) -> Floats:
    """Pair coordinates into points. Either may be one number, for an upright or a level line."""
    return np.stack(np.broadcast_arrays(x, y), axis=-1).astype(float)


def ellipse(cov: ArrayLike, mean: ArrayLike = (0, 0), sds: float = 2.0, points: int = 61) -> Floats:
    """The contour ``sds`` standard deviations from the mean of a law in the plane."""
    variances, directions = np.linalg.eigh(np.asarray(cov, dtype=float))
    angles = np.linspace(0, 2 * np.pi, points)
    circle = xy(np.cos(angles), np.sin(angles))
    return np.asarray(mean + sds * (circle * np.sqrt(variances.clip(min=0))) @ directions.T)


def _write(value: float, format: str) -> str:
    return f"{value:{format}}".replace("-", "−")
