"""The tables and figures of ``metaclean fingerprint``."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from metaclean.connectome.pairing import RunPair
from metaclean.connectome.scoring import CohortScores, iself_and_iothers
from metaclean.io.connectome.outputs import write_columns, write_matrix, write_rows
from metaclean.io.tables import write_table
from metaclean.report.connectome.figures import panels, show_matrix

if TYPE_CHECKING:
    from metaclean.connectome.draws import Saturation

Accuracies = dict[int, np.ndarray]  # the draws' accuracies, by the number of runs or regions


def write_scores(
    folder: Path, scores: CohortScores, pairs: Sequence[RunPair], people: Sequence[str]
) -> None:
    write_matrix(folder / "identifiability_matrix.tsv", "participant_id", people, scores.matrix)
    rows = [
        {
            "first_run": pair.names[0],
            "second_run": pair.names[1],
            "n": len(pair.people),
            **asdict(own),
        }
        for pair, own in zip(pairs, scores.by_pair, strict=True)
    ]
    write_rows(folder / "identification_by_pair.tsv", rows)
    iself, iothers = iself_and_iothers(scores.matrix)
    columns: dict[str, Any] = {
        "participant_id": people,
        "identification_rate": scores.rate_by_person,
        "iself": iself,
        "iothers": iothers,
        "idiff": 100 * (iself - iothers),
    }
    write_columns(folder / "identification_by_participant.tsv", columns)
    with panels(folder / "identifiability.png", columns=2) as (left, right):
        title = f"{scores.overall.identification_rate:.1%} identified"
        show_matrix(left, scores.matrix, title, people)
        left.set(xlabel="participant, later run", ylabel="participant, earlier run")
        between = scores.matrix[~np.eye(len(people), dtype=bool)]
        bins = np.linspace(np.nanmin(scores.matrix) - 1e-3, np.nanmax(scores.matrix) + 1e-3, 50)
        for label, values in (("different people", between), ("same person", iself)):
            right.hist(
                values[np.isfinite(values)], list(bins), density=True, alpha=0.7, label=label
            )
        right.set(xlabel="correlation", ylabel="density", title=f"Idiff {scores.overall.idiff:.1f}")
        right.legend()


def write_draws(
    folder: Path, by_runs: Accuracies, by_regions: Accuracies, fit: "Saturation | None"
) -> dict[str, Any]:
    """Write every draw and their figure, and return their part of the summary."""
    varied = {"training_runs": by_runs, "regions": by_regions}
    rows = (
        (name, count, accuracy)
        for name, draws in varied.items()
        for count, accuracies in draws.items()
        for accuracy in accuracies
    )
    write_table(folder / "draws.tsv", ["varied", "count", "accuracy"], rows)
    with panels(folder / "draws.png", columns=2 if by_regions else 1) as grid:
        for axes, (name, draws) in zip(grid, varied.items(), strict=False):
            means, spreads = zip(*((own.mean(), own.std()) for own in draws.values()), strict=True)
            axes.errorbar(list(draws), means, spreads, fmt="o", capsize=3, label="mean and SD")
            axes.set(
                xlabel=name.replace("_", " "), ylabel="accuracy", xticks=list(draws), ylim=(0, 1.05)
            )
        if fit:
            regions = np.linspace(0, max(by_regions), 100)
            label = f"{fit.alpha:.2f} (1 - exp(-{fit.gamma:.3f} n))"
            grid[1].plot(regions, fit.accuracy(regions), label=label)
            grid[1].legend()
    saturation = fit and {
        **asdict(fit),
        "regions_until_0.5_percent": fit.regions_until(0.005),
        "regions_until_0.25_percent": fit.regions_until(0.0025),
    }
    summaries = {
        f"by_{name}": [
            {name: count, "mean": float(own.mean()), "sd": float(own.std())}
            for count, own in draws.items()
        ]
        for name, draws in varied.items()
    }
    return {**summaries, "saturation": saturation}
