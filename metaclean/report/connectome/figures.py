"""Drawing that the connectome commands share. No window or global state is touched."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from metaclean.connectome.regions import NO_NETWORK, Regions

_MAX_TICKS = 24
_STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a $ in a region's name is not TeX
    "text.usetex": False,
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


@contextmanager
def panels(
    path: Path, columns: int = 1, rows: int = 1, size: tuple[float, float] = (4.8, 4.0)
) -> Iterator[list[Axes]]:
    """Yield a grid of axes, each ``size`` inches, and save it."""
    with mpl.rc_context(_STYLE):
        figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
        yield list(figure.subplots(rows, columns, squeeze=False).flat)
        figure.savefig(path, dpi=110)


def show_matrix(
    axes: Axes,
    matrix: np.ndarray,
    title: str,
    names: Sequence[str] | None = None,
    signed: bool = False,
) -> None:
    """A heat map, grey where n/a. ``signed`` centres it on 0 and scales it to the off-diagonal."""
    limits: dict[str, Any] = {}
    if signed:
        values = np.abs(matrix[~np.eye(len(matrix), dtype=bool) & np.isfinite(matrix)])
        reach = values.max(initial=1e-6)
        limits = {"vmin": -reach, "vmax": reach}
    colours = mpl.colormaps["RdBu_r" if signed else "viridis"].with_extremes(bad="0.6")
    image = axes.imshow(matrix, cmap=colours, interpolation="nearest", **limits)
    axes.figure.colorbar(image, ax=axes, shrink=0.8)
    axes.set_title(title)
    if names is not None:
        _label_sides(axes, names)


def _label_sides(axes: Axes, names: Sequence[str]) -> None:
    """One label for each stretch of equal names, if there is room."""
    starts = [i for i, name in enumerate(names) if i == 0 or name != names[i - 1]]
    if len(starts) <= _MAX_TICKS:
        middles = (np.add(starts, [*starts[1:], len(names)]) - 1) / 2
        labels = [names[start][:24] for start in starts]
        axes.set_xticks(middles, labels, rotation=90, fontsize=7)
        axes.set_yticks(middles, labels, fontsize=7)


def draw_matrices(path: Path, regions: Regions, matrices: Mapping[str, np.ndarray]) -> None:
    names = regions.names if set(regions.networks) == {NO_NETWORK} else regions.networks
    with panels(path, len(matrices), size=(6.4, 5.4)) as grid:
        for axes, (title, matrix) in zip(grid, matrices.items(), strict=True):
            show_matrix(axes, matrix, title, names, signed=True)
