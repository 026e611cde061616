"""The tables and figures of ``metaclean compare``."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from metaclean.io.connectome.outputs import write_columns
from metaclean.report.connectome.figures import BLUE, CHANCE, GREY, legend_below, panels

STAGES = ("before", "after")
KINDS = ("pearson", "tangent")
_COLOURS = (GREY, BLUE)

Staged = dict[str, list[np.ndarray]]  # each measure's values, before and after cleaning


def _columns(values: Staged) -> dict[str, np.ndarray]:
    return {f"{name}_{STAGES[i]}": both[i] for name, both in values.items() for i in (0, 1)}


def write_participants(folder: Path, people: Sequence[str], values: Staged) -> None:
    columns = {"participant_id": people, **_columns(values)}
    write_columns(folder / "comparison_by_participant.tsv", columns)
    with panels(folder / "identifiability_change.png", 2, size=(4, 3.2)) as grid:
        for axes, kind in zip(grid, KINDS, strict=True):
            axes.plot(STAGES, values[f"{kind}_idiff"], color="0.6", lw=0.6)
            axes.plot(STAGES, np.mean(values[f"{kind}_idiff"], axis=1), "o-", lw=2)
            axes.axhline(0, **CHANCE)
            axes.set(ylabel="Idiff", title=f"{kind.capitalize()} connectomes", xlim=(-0.3, 1.3))


def write_edges(folder: Path, names: Sequence[str], distances: np.ndarray, by_edge: Staged) -> None:
    first, second = np.array(names)[np.array(np.triu_indices(len(names), 1))]
    columns = {"region": first, "other_region": second, "distance_mm": distances}
    write_columns(folder / "comparison_by_edge.tsv", columns | _columns(by_edge))
    has_distance = bool(np.isfinite(distances).all())
    bins = np.array_split(np.argsort(distances), min(20, len(distances)))
    figure = folder / "motion_and_distance.png"
    with panels(figure, len(by_edge), 1 + has_distance, (5, 2.8)) as grid:
        for column, (name, both) in enumerate(by_edge.items()):
            label = "QC-FC (r with motion)" if name == "qcfc" else "mean connectivity (r)"
            above, below = grid[column], grid[column + len(by_edge) * has_distance]
            for stage, colour, own in zip(STAGES, _COLOURS, both, strict=True):
                above.hist(own, 50, color=colour, alpha=0.6, label=f"{stage} cleaning")
                above.set(xlabel=label, ylabel="edges")
                if has_distance:
                    means = [(distances[rows].mean(), own[rows].mean()) for rows in bins]
                    below.plot(*np.transpose(means), ".-", color=colour)
                    below.set(xlabel="length of edge (mm)", ylabel=label)
            if name == "qcfc":
                above.axvline(0, **CHANCE)
                if has_distance:
                    below.axhline(0, **CHANCE)
        legend_below(*grid)
