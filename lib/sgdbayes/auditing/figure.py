"""An audit in three panels."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter
from scipy.special import ndtr

from sgdbayes.auditing.spread import Comparison
from sgdbayes.core.namespace import Floats
from sgdbayes.diagnostics.estimates import distances, z_scores

RUN = "#0072B2"
STYLES = {
    "prediction": ("#D55E00", "o"),
    "posterior": ("#222222", "s"),
    "sandwich": ("#992277", "^"),
    "matrix": ("#009E73", "D"),
}
MOST_POINTS = 200  # along each chain
MOST_CHAINS = 8


def draw(draws: Floats, comparisons: dict[str, Comparison], tolerance: float) -> Figure:
    widths = [1, 1.3, 1] if comparisons else [1, 1]
    figure, axes = plt.subplots(
        1, len(widths), figsize=(7.4, 3.0), width_ratios=widths, layout="constrained"
    )
    _course(axes[0], draws)
    _tails(axes[-1], draws)
    if comparisons:
        _ratios(axes[1], comparisons, tolerance)
        figure.legend(
            *axes[1].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False
        )
    return figure


def _course(axes: Axes, draws: Floats) -> None:
    squares = distances(draws)
    parts = np.array_split(np.arange(squares.shape[1]), min(MOST_POINTS, squares.shape[1]))
    starts = [part[0] for part in parts]
    binned = np.column_stack([squares[:, part].mean(axis=1) for part in parts])
    axes.plot(starts, np.sqrt(binned[:MOST_CHAINS].T), color=RUN, alpha=0.2, linewidth=0.6)
    axes.plot(starts, np.sqrt(binned.mean(axis=0)), color=RUN, linewidth=1.2)
    axes.set(title="Stationary?", xlabel="draw", ylabel="distance from the mean, in sds")
    if binned.max() > 100:
        axes.set_yscale("log")
    else:
        axes.set_ylim(bottom=0)


def _ratios(axes: Axes, comparisons: dict[str, Comparison], tolerance: float) -> None:
    axes.axhspan(1 / (1 + tolerance), 1 + tolerance, color="0.9", linewidth=0)
    for place, (name, found) in enumerate(comparisons.items()):
        colour, marker = STYLES[name]
        ranks = np.arange(1, len(found.sd_ratios) + 1) + 0.12 * (place - 1)
        errors = 2 * found.sd_ratio_errors
        label = f"against the {name}"
        axes.errorbar(ranks, found.sd_ratios, errors, fmt=marker, color=colour, ms=3, label=label)
    axes.set(title="The right spread?", xlabel="direction, narrowest first", ylabel="sd ratio")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ratios = np.concatenate([[1.0], *(found.sd_ratios for found in comparisons.values())])
    if 0 < 4 * ratios.min() < ratios.max():
        axes.set_yscale("log")
        if ratios.max() < 100 * ratios.min():
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
        axes.yaxis.set_minor_formatter(NullFormatter())


def _tails(axes: Axes, draws: Floats) -> None:
    scores = np.abs(z_scores(draws, draws)).reshape(-1, draws.shape[2])
    worst = np.sort(scores[:, np.mean(scores**4, axis=0).argmax()])[::-1]
    ranks = np.unique(np.geomspace(1, len(worst), MOST_POINTS).astype(int))
    grid = np.linspace(0, 6, 100)
    axes.plot(grid, 2 * ndtr(-grid), "--", color="0.4", linewidth=1, label="Gaussian")
    axes.plot(worst[ranks - 1], ranks / len(worst), color=RUN, label="heaviest\ncoordinate")
    axes.set(title="Light tails?", xlabel="distance, in sds", ylabel="share of draws beyond")
    axes.set(yscale="log", ylim=(0.5 / len(worst), 1.5), xlim=(0, max(7, 1.05 * worst[0])))
    axes.legend(loc="upper right", fontsize="x-small", frameon=False, handlelength=1.4)
