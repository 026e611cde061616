"""The figures of ``metaclean dynamic``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from metaclean.connectome.dynamic.decoding import SIGNIFICANT_Z
from metaclean.connectome.dynamic.icc import GOOD_ICC
from metaclean.connectome.dynamic.timescales import Timescale
from metaclean.connectome.estimators import edge_matrix
from metaclean.report.connectome.figures import (
    BLUE,
    CHANCE,
    GREY,
    ORANGE,
    colour_bar,
    legend_below,
    network_order,
    panels,
    shortened,
    show_matrix,
)

_MAX_PANELS = 6
_MAX_MATRICES = 3  # more would be too small to read


def spread(scales: Sequence[Timescale], most: int = _MAX_PANELS) -> list[Timescale]:
    """As many as a figure has room for, evenly spaced."""
    chosen = np.linspace(0, len(scales) - 1, min(len(scales), most)).round()
    return [scales[int(index)] for index in chosen]


def _window_axis(axes: Axes, windows: Sequence[float]) -> None:
    axes.set_xlabel("window length (s)")
    if len(windows) <= _MAX_PANELS + 2:
        axes.set_xscale("log")
        axes.set_xticks(windows, [f"{window:g}" for window in windows])
        axes.minorticks_off()


def draw_scores(path: Path, by_window: Sequence[dict[str, Any]], n_people: int) -> None:
    def line(axes: Axes, key: str, colour: str, label: str, scale: float = 1) -> None:
        axes.plot(
            windows, [scale * row[key] for row in by_window], "o-", c=colour, ms=4, label=label
        )

    windows, control = [row["window"] for row in by_window], "best frames of mismatched people"
    with panels(path, 3, size=(3.6, 3.5)) as (didiff, rate, icc):
        line(didiff, "didiff", BLUE, "all frames")
        line(didiff, "best_frame_didiff", ORANGE, "best frames")
        line(didiff, "mismatched_best_frame_didiff", GREY, control)
        line(rate, "identification_rate", BLUE, "all frames", 100)
        line(icc, "mean_icc", ORANGE, "best frames")
        line(icc, "mismatched_mean_icc", GREY, control)
        for axes, chance in ((didiff, 0), (rate, 100 / n_people), (icc, 0)):
            axes.axhline(chance, **CHANCE)
            _window_axis(axes, windows)
        didiff.set(title="Distinctness of people", ylabel="dIdiff")
        rate.set(title="Identification", ylabel="identified (%)", ylim=(-3, 103))
        icc.set(title="Reliability of edges", ylabel="mean ICC")
        legend_below(didiff)


def draw_frames(path: Path, scales: Sequence[Timescale]) -> None:
    shown = spread(scales)
    columns, limits = min(len(shown), _MAX_MATRICES), _range([scale.sample for scale in shown])
    with panels(path, columns, -(-len(shown) // columns), (3.5, 3.1)) as grid:
        for axes, scale in zip(grid, shown, strict=False):
            image = show_matrix(axes, scale.sample, f"{scale.window:g} s windows", limits=limits)
            people = np.arange(len(scale.sample) // scale.sample_frames)
            for axis, side in ((axes.xaxis, "retest"), (axes.yaxis, "test")):
                axis.set_ticks((people + 0.5) * scale.sample_frames - 0.5, people + 1)
                axis.set_label_text(f"{side} frames of person")
        for axes in grid[len(shown) :]:
            axes.set_axis_off()
        colour_bar(image, grid, "correlation between frames")


def _range(arrays: Sequence[np.ndarray]) -> tuple[float, float]:
    return min(own.min() for own in arrays), max(own.max() for own in arrays)


def draw_ranking(path: Path, curves_by_window: Mapping[float, np.ndarray]) -> None:
    shades = mpl.colormaps["viridis"](np.linspace(0, 0.85, len(curves_by_window)))
    with panels(path, 3, size=(3.6, 3.4)) as grid:
        for shade, (window, values) in zip(shades, curves_by_window.items(), strict=True):
            counts, names = np.arange(1, values.shape[1] + 1), ("dIself", "dIothers", "dIdiff")
            for axes, curve, name in zip(grid, values, names, strict=False):
                axes.plot(counts, curve, ".-", ms=3, c=shade, label=f"{window:g} s")
                axes.set(xlabel="best frames used", ylabel=name)
            grid[2].plot(counts, values[3], ":", c=shade)
        grid[0].plot([], ":", c=GREY, label="mismatched people")
        legend_below(grid[0], columns=_MAX_PANELS + 1)


def draw_networks(
    path: Path, windows: Sequence[float], means: Sequence[Mapping[str, np.ndarray]]
) -> None:
    titles = ("All edges", f"Edges with ICC above {GOOD_ICC}")
    with panels(path, 2, size=(5, 3.5 + len(means[0]) / 25)) as grid:
        for axes, own, title in zip(grid, means, titles, strict=True):
            for index, (name, curve) in enumerate(own.items()):
                style = ("-", "--", ":")[index // 10 % 3]  # there are ten colours
                axes.plot(windows, curve, marker=".", ls=style, label=shortened(name, 20))
            axes.set(ylabel="summed ICC of a region's edges", title=title)
            _window_axis(axes, windows)
        if 1 < len(means[0]) <= 30:
            legend_below(grid[0], columns=5)


def draw_edges(path: Path, scales: Sequence[Timescale], networks: Sequence[str]) -> None:
    shown, order = spread(scales, _MAX_MATRICES), network_order(networks)
    rows = {
        f"ICC, where above {GOOD_ICC}": [
            np.where(own.reliability.icc > GOOD_ICC, own.reliability.icc, 0) for own in shown
        ],
        "SD across people's best frames": [own.best_sd for own in shown],
    }
    names, grouped = [networks[i] for i in order], np.ix_(order, order)
    with panels(path, len(shown), 2, (3.7, 3.5)) as grid:
        for start, (unit, values) in zip((0, len(shown)), rows.items(), strict=True):
            row, limits = grid[start : start + len(shown)], (0, _range(values)[1] or 1)
            for axes, scale, own in zip(row, shown, values, strict=True):
                title = f"{scale.window:g} s windows"
                image = show_matrix(axes, edge_matrix(own)[grouped], title, names, limits)
                axes.set(xlabel="regions", ylabel="regions")
                axes.label_outer()
            colour_bar(image, row, unit)


def draw_topics(path: Path, names: Sequence[str], z: np.ndarray, windows: Sequence[float]) -> None:
    with panels(path, size=(8, 1.6 + 0.2 * len(names))) as (axes,):
        axes.set(xlabel="window length (s)", title=f"Topics with z above {SIGNIFICANT_Z}")
        if names:
            image = axes.imshow(np.ma.masked_less(z, SIGNIFICANT_Z), "YlOrRd", aspect="auto")
            colour_bar(image, [axes], "association with the most reliable regions (z)")
            axes.set_yticks(range(len(names)), names, fontsize=8)
            ticks = range(0, len(windows), -(-len(windows) // 12))
            axes.set_xticks(ticks, [f"{windows[tick]:g}" for tick in ticks])
