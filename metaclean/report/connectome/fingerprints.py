"""The tables and figures of ``metaclean fingerprint``."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from metaclean.connectome.identification import hits
from metaclean.connectome.matching import Matcher
from metaclean.connectome.pairing import RunPair
from metaclean.connectome.scoring import CohortScores, iself_and_iothers
from metaclean.io.connectome.outputs import write_columns, write_matrix, write_rows
from metaclean.io.tables import write_table
from metaclean.report.connectome.figures import (
    BLUE,
    CHANCE,
    DASHED,
    ORANGE,
    colour_bar,
    legend_below,
    panels,
    show_matrix,
)

if TYPE_CHECKING:
    from metaclean.connectome.draws import Saturation

_UNITS = {
    "correlation": "correlation",
    "geodesic": "minus geodesic distance",
    "ridge": "ridge score",
}

Accuracies = dict[int, np.ndarray]  # the draws' accuracies, by the number of runs or regions


def write_scores(
    folder: Path, scores: CohortScores, pairs: Sequence[RunPair], people: Sequence[str]
) -> list[dict[str, Any]]:
    """Write the scores by person and by pair of runs; return the latter."""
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
    return rows


def draw_attempts(
    path: Path, scores: CohortScores, pairs: Sequence[RunPair], matcher: Matcher, match: str
) -> None:
    """Both panels show the matcher's own scores, unaveraged: a mean over pairs hides the misses."""
    rate, unit, (own, rival) = scores.overall.identification_rate, _UNITS[match], scores.attempts
    pair = pairs[int(np.argmin([abs(one.forward_rate - rate) for one in scores.by_pair]))]
    matrix = matcher.scores([[row] for row in pair.second], pair.first).T
    with panels(path, columns=2, size=(5.3, 4.3)) as (left, right):
        found = own > rival
        for chosen, marker, colour, label in (
            (found, "o", BLUE, "identified"),
            (~found, "x", ORANGE, "missed"),
        ):
            left.plot(rival[chosen], own[chosen], marker, c=colour, ms=3.5, alpha=0.6, label=label)
        left.axline((own.mean(),) * 2, slope=1, label="a tie", **DASHED)
        left.set(xlabel=f"best other person ({unit})", ylabel=f"own person ({unit})")
        left.set_title(f"All {len(own):,} attempts: {rate:.1%} identified")
        missed = np.flatnonzero(~hits(matrix))
        title = (
            f"Run {pair.names[0]} against {pair.names[1]}: {len(missed)} of {len(matrix)} missed"
        )
        colour_bar(show_matrix(right, matrix, title, pair.people), [right], unit)
        right.plot(
            matrix[missed].argmax(axis=1),
            missed,
            "X",
            c="red",
            mec="white",
            mew=0.5,
            ms=6,
            scalex=False,
            scaley=False,
        )
        right.set(xlabel=f"person, run {pair.names[1]}", ylabel=f"person, run {pair.names[0]}")
        legend_below(left)


def write_draws(
    folder: Path,
    by_runs: Accuracies,
    by_regions: Accuracies,
    fit: "Saturation | None",
    chance: float,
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
    with panels(folder / "draws.png", columns=2 if by_regions else 1, size=(5, 3.6)) as grid:
        for axes, (name, draws) in zip(grid, varied.items(), strict=False):
            means, spreads = zip(*((own.mean(), own.std()) for own in draws.values()), strict=True)
            axes.errorbar(list(draws), means, spreads, fmt="o", capsize=3, label="mean and SD")
            axes.axhline(chance, **CHANCE)
            axes.set(
                xlabel=name.replace("_", " "),
                ylabel="share identified",
                xticks=list(draws),
                ylim=(0, 1.05),
            )
        if fit:
            regions = np.linspace(0, max(by_regions), 100)
            label = f"{fit.alpha:.2f} (1 - exp(-{fit.gamma:.3f} n))"
            grid[1].plot(regions, fit.accuracy(regions), label=label)
        legend_below(*grid)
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
