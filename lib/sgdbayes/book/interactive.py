"""A figure with sliders: a picture of one frame, which carries all the frames for the site."""

import base64
import io
import json
from collections.abc import Callable, Mapping, Sequence
from itertools import product
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from numpy.typing import ArrayLike

from sgdbayes.book.frames import Axis, Frame, Kind, Panel, Slider, Style
from sgdbayes.core.namespace import Floats

METADATA_KEY = "sgdbayes.frames"
UNITS = 1000  # the browser gets whole numbers, with this many to the side of a panel
REACH = 30  # in sides of a panel; a line's points are brought in to this distance
WIDTH = 7.4  # of the picture, in inches

# The picture's counterpart of the rules in viewer.css.
LOOKS: dict[Kind, dict[str, Any]] = {
    "line": {"linewidth": 1.6},
    "thick": {"linewidth": 3.6},
    "thin": {"linewidth": 0.7, "alpha": 0.6},
    "dashed": {"linewidth": 1.4, "linestyle": "--"},
    "dotted": {"linewidth": 1.2, "linestyle": ":"},
    "area": {"linewidth": 1.2},
    "dots": {"linestyle": "", "marker": "o", "markersize": 4.5, "markeredgewidth": 0},
    "cloud": {"linestyle": "", "marker": "o", "markersize": 3, "markeredgewidth": 0, "alpha": 0.5},
    "crosses": {"linestyle": "", "marker": "x", "markersize": 4.5},
    "ring": {"linestyle": "", "marker": "o", "markersize": 8, "fillstyle": "none", "mew": 2},
}


class InteractiveFigure:
    """Compute a frame for every setting of the sliders. End a figure's cell with this.

    A notebook, and print, show the frame at which the sliders start. The site shows the sliders.

    Parameters
    ----------
    frame : callable
        From one value of each slider to a :class:`Frame`.
    sliders, panels
        In the order in which they appear.
    styles : dict
        The style of each series, in the order of drawing. The legend lists their names, but for
        those that begin with an underscore.
    """

    def __init__(
        self,
        frame: Callable[..., Frame],
        *,
        sliders: Sequence[Slider],
        panels: Sequence[Panel],
        styles: Mapping[str, Style],
    ) -> None:
        if not sliders or not panels:
            raise ValueError("Give an interactive figure at least one slider and one panel.")
        self.sliders, self.panels, self.styles = sliders, panels, styles
        self.frames = [frame(*values) for values in product(*(s.values for s in sliders))]
        for each in self.frames:
            if len(each.marks) != len(panels) or len(each.titles) > len(panels):
                raise ValueError(
                    f"Give each frame marks for all {len(panels)} panels, and no more titles."
                )
            if unknown := {name for marks in each.marks for name in marks} - set(styles):
                raise ValueError(f"Add a style for the series {sorted(unknown)}.")
        start = [slider.start_index for slider in sliders]
        self.opening = self.frames[np.ravel_multi_index(start, [len(s.values) for s in sliders])]

    def picture(self) -> Figure:
        """The opening frame, under a legend and over the settings that it shows."""
        places = list(range(len(self.panels)))
        rows = np.reshape([0] * (len(places) % 2) + places, (-1, 2))
        heights = [self.panels[i].shape * (6.6 if i == j else 3.0) for i, j in rows]
        size = (WIDTH, sum(heights) + 0.75 * len(rows) + 0.75)
        with mpl.rc_context({"text.parse_math": False}):
            figure = Figure(figsize=size, layout="constrained")
            axes = figure.subplot_mosaic(rows.astype(str).tolist(), height_ratios=heights)
            for index, title in enumerate(self._titles(self.opening)):
                self._draw(axes[str(index)], index, title)
            handles = [
                Line2D([], [], color=style.colour, label=name, **LOOKS[style.kind])
                for name, style in self.styles.items()
                if not name.startswith("_")
            ]
            columns = len(handles) if len(handles) <= 6 else (len(handles) + 1) // 2
            figure.legend(handles=handles, loc="outside upper center", ncols=max(columns, 1))
            figure.supxlabel(self._settings(), fontsize=9, color="0.3")
        return figure

    def to_json(self) -> str:
        """All that viewer.js needs. A shape that recurs among the frames is stored once."""
        shapes: dict[tuple[tuple[int, ...], ...], int] = {}

        def stored(points: ArrayLike | None, panel: Panel) -> int | None:
            paths = () if points is None else _encode(_as_line(points), panel)
            return shapes.setdefault(paths, len(shapes)) if paths else None

        frames = [
            {
                "marks": [
                    [stored(marks.get(name), panel) for name in self.styles]
                    for marks, panel in zip(frame.marks, self.panels, strict=True)
                ],
                "titles": self._titles(frame),
                "readout": frame.readout,
            }
            for frame in self.frames
        ]
        whole = {
            "units": UNITS,
            "sliders": [
                {"label": s.label, "texts": s.texts, "start": s.start_index, "playable": s.playable}
                for s in self.sliders
            ],
            "panels": [
                {"x": _describe(panel.x), "y": _describe(panel.y), "shape": panel.shape}
                for panel in self.panels
            ],
            "series": [
                {"name": name, "colour": style.colour, "kind": style.kind}
                for name, style in self.styles.items()
            ],
            "shapes": list(shapes),
            "frames": frames,
        }
        return json.dumps(whole, separators=(",", ":"), ensure_ascii=False, allow_nan=False)

    def _draw(self, axes: Axes, index: int, title: str) -> None:
        panel, marks = self.panels[index], self.opening.marks[index]
        for name, style in self.styles.items():
            if name in marks:
                x, y = _as_line(marks[name]).T
                axes.plot(x, y, color=style.colour, **LOOKS[style.kind])
                if style.kind == "area":
                    axes.fill(x, y, color=style.colour, alpha=0.12, linewidth=0)
        axes.set_xscale("log" if panel.x.log else "linear")
        axes.set_yscale("log" if panel.y.log else "linear")
        for drawn, axis in ((axes.xaxis, panel.x), (axes.yaxis, panel.y)):
            drawn.set_ticks(list(axis.ticks), list(axis.ticks.values()))
            drawn.set_label_text(axis.label)
        axes.minorticks_off()
        axes.set(xlim=(panel.x.low, panel.x.high), ylim=(panel.y.low, panel.y.high))
        axes.set(title=title, box_aspect=panel.shape)

    def _titles(self, frame: Frame) -> list[str]:
        return [*frame.titles, *(panel.title for panel in self.panels[len(frame.titles) :])]

    def _settings(self) -> str:
        return ",   ".join(f"{s.label} = {s.texts[s.start_index]}" for s in self.sliders)

    def __repr__(self) -> str:
        return f"<A figure at {self._settings()}. {self.opening.readout}>"

    def _repr_mimebundle_(self, **_: object) -> tuple[dict[str, str], dict[str, Any]]:
        figure, file = self.picture(), io.BytesIO()
        figure.savefig(file, format="png", dpi=200)  # twice the size shown, for sharp screens
        width, height = (round(100 * inches) for inches in figure.get_size_inches())
        return (
            {"image/png": base64.b64encode(file.getvalue()).decode(), "text/plain": repr(self)},
            {"image/png": {"width": width, "height": height}, METADATA_KEY: self.to_json()},
        )


def _as_line(points: ArrayLike) -> Floats:
    """One path or several as ``(points, 2)``, with a gap after each."""
    paths = np.asarray(points, dtype=float)
    if paths.ndim not in (1, 2, 3) or paths.shape[-1] != 2:
        raise ValueError(
            f"Give marks the shape (points, 2) or (paths, points, 2), not {paths.shape}; "
            "xy(x, y) makes it from coordinates."
        )
    gaps = ((0, 0), (0, 1), (0, 0))
    return np.pad(np.array(paths, ndmin=3), gaps, constant_values=np.nan).reshape(-1, 2)


def _encode(line: Floats, panel: Panel) -> tuple[tuple[int, ...], ...]:
    """Each unbroken stretch as its first point and then its steps, which take fewer digits."""
    offsets = np.column_stack([panel.x.place(line[:, 0]), panel.y.place(line[:, 1])]) - 0.5
    gaps = np.flatnonzero(~np.isfinite(offsets).all(axis=1))
    offsets[gaps] = 0
    offsets /= np.maximum(np.abs(offsets).max(axis=1, keepdims=True) / REACH, 1)
    whole = np.rint(UNITS * (offsets + 0.5)).astype(int)
    return tuple(
        tuple(np.diff(whole[first:last], axis=0, prepend=0).ravel().tolist())
        for first, last in zip([0, *(gaps + 1)], gaps, strict=False)
        if first < last
    )


def _describe(axis: Axis) -> dict[str, Any]:
    ticks = [(round(UNITS * float(axis.place(at))), text) for at, text in axis.ticks.items()]
    return {"label": axis.label, "ticks": ticks}
