"""Drawing that the connectome commands share. No window or global state is touched."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.image import AxesImage
from matplotlib.rcsetup import cycler

from metaclean.connectome.regions import NO_NETWORK, Regions

DPI = 150
BLUE, ORANGE, GREY = "#1668c4", "#c2500f", "#667085"
DASHED: dict[str, Any] = {"color": "0.2", "linestyle": "--", "linewidth": 1}
CHANCE: dict[str, Any] = {**DASHED, "label": "chance"}
_OTHER_COLOURS = ("#12a35f", "#8e5bbf", "#d9a20a", "#17a5b8", "#d6569b", "#7a5230", "#1a2230")
_MAX_TICKS = 24
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a region's name is not TeX
    "text.usetex": False,
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.prop_cycle": cycler(color=[BLUE, ORANGE, GREY, *_OTHER_COLOURS]),
    "legend.frameon": False,
}


@contextmanager
def panels(
    target: Path | IO[bytes],
    columns: int = 1,
    rows: int = 1,
    size: tuple[float, float] = (4.8, 4.0),
) -> Iterator[list[Axes]]:
    """Yield a grid of axes, each ``size`` inches, and save it as a PNG."""
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        yield list(figure.subplots(rows, columns, squeeze=False).flat)
        figure.savefig(target, dpi=DPI, format="png")


def legend_below(*grid: Axes, columns: int = 6) -> None:
    """One legend for these panels, where it hides no data."""
    entries = {own.get_label(): own for axes in grid for own in axes.get_legend_handles_labels()[0]}
    grid[0].figure.legend(handles=list(entries.values()), loc="outside lower center", ncols=columns)


def colour_bar(image: AxesImage, grid: Sequence[Axes], label: str) -> None:
    grid[0].figure.colorbar(image, ax=list(grid), shrink=0.8, label=label)


def show_matrix(
    axes: Axes,
    matrix: np.ndarray,
    title: str,
    names: Sequence[str] | None = None,
    limits: tuple[float, float] | None = None,
    colours: str = "viridis",
) -> AxesImage:
    """A heat map, grey where n/a."""
    image = axes.imshow(matrix, cmap=mpl.colormaps[colours].with_extremes(bad="0.6"))
    image.set_clim(limits)
    image.set_interpolation("nearest" if len(matrix) <= 500 else "antialiased")
    axes.set_title(title)
    if names is not None:
        _label_sides(axes, names)
    return image


def _label_sides(axes: Axes, names: Sequence[str]) -> None:
    """One label for each stretch of equal names, if there is room."""
    starts = [i for i, name in enumerate(names) if i == 0 or name != names[i - 1]]
    if 1 < len(starts) <= _MAX_TICKS:
        middles = (np.add(starts, [*starts[1:], len(names)]) - 1) / 2
        labels = [shortened(names[start], 20) for start in starts]
        axes.set_xticks(middles, labels, rotation=90, fontsize=7.5)
        axes.set_yticks(middles, labels, fontsize=7.5)


def shortened(name: str, most: int) -> str:
    """Names tend to differ at their ends."""
    return name if len(name) <= most else f"{name[: most // 3]}…{name[most // 3 + 1 - most :]}"


def network_order(networks: Sequence[str]) -> np.ndarray:
    """The rows that put each network's regions together."""
    return np.argsort([networks.index(name) for name in networks], kind="stable")


def draw_matrices(
    path: Path, regions: Regions, matrices: Mapping[str, np.ndarray], unit: str = "correlation"
) -> None:
    order = network_order(regions.networks)
    has_networks = len(set(regions.networks) - {NO_NETWORK}) > 1
    names = [(regions.networks if has_networks else regions.names)[row] for row in order]
    side = "regions, by network" if has_networks else "regions"
    with panels(path, len(matrices), size=(6.2, 5.2)) as grid:
        for axes, (title, matrix) in zip(grid, matrices.items(), strict=True):
            between = matrix[~np.eye(len(matrix), dtype=bool) & np.isfinite(matrix)]
            reach = np.abs(between).max(initial=1e-6)
            ordered = matrix[np.ix_(order, order)]
            image = show_matrix(axes, ordered, title, names, (-reach, reach), "RdBu_r")
            colour_bar(image, [axes], unit)
            axes.set(xlabel=side, ylabel=side)
