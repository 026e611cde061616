"""Many runs side by side: their table, their outliers, and those most worth labelling."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np

from metaclean.clean.cautions import result_warnings
from metaclean.report.content import Cleaning
from metaclean.report.pages import figure, sentence

OUTLIER_Z = 3.5
MIN_RUNS_FOR_OUTLIERS = 5
N_WORTH_LABELLING = 10


@dataclass(frozen=True)
class Column:
    """``worse`` is +1 if high values are suspect, -1 if low ones are, 0 for both, None for neither.

    ``least_spread`` keeps a trifle from standing out among runs that are nearly alike.
    """

    name: str
    title: str
    spec: str
    worse: int | None = None
    least_spread: float = 0


COLUMNS = (
    Column("components", "ICs", "d", 0, 4),
    Column("signal_components", "Kept", "d", -1, 2),
    Column("noise_share", "ICs removed", ".0%", 0, 0.06),
    Column("variance_removed", "Variance removed", ".0%", 1, 0.05),
    Column("dof_left", "DoF left", "d", -1, 8),
    Column("mean_fd", "Mean FD, mm", ".2f", 1, 0.04),
    Column("tsnr_before", "tSNR before", ".0f"),
    Column("tsnr_after", "tSNR after", ".0f", -1, 4),
    Column("dvars_after", "DVARS after", ".2f", 1, 0.1),
    Column("dvars_fd_after", "DVARS r with FD", ".2f", 1, 0.1),
    Column("doubtful_components", "Doubtful", "d"),
    Column("reviewed_components", "Looked at", "d"),
    Column("corrected_components", "Corrected", "d"),
)


class State(StrEnum):
    NOT_REVIEWED = "not reviewed"
    IN_PROGRESS = "in progress"
    SAVED = "saved, not applied"
    APPLIED = "applied"
    STALE = "stale"
    PENDING = "pending"
    FAILED = "failed"


@dataclass(frozen=True)
class RunSummary:
    """``cause`` explains the state. ``need`` ranks runs for labelling, if they are unreviewed."""

    name: str
    state: State
    cause: str
    values: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    need: float | None = None

    @property
    def is_current(self) -> bool:
        """Whether its figures are those of the run as it is now."""
        return self.state not in (State.STALE, State.PENDING, State.FAILED)


def summarise_run(
    name: str, state: State, cause: str, record: Mapping[str, Any], marks: Sequence[str | None]
) -> RunSummary:
    quality, cleaning = record.get("quality", {}), Cleaning.from_record(record)
    count, n_noise = record["components"], len(cleaning.noise_numbers)
    found = {
        **quality,
        "components": count,
        "signal_components": count - n_noise,
        "noise_share": n_noise / count,
        "variance_removed": cleaning.variance_removed,
        "dof_left": cleaning.dof_left,
        "reviewed_components": sum(map(bool, marks)),
        **{key: len(record[key]) for key in ("doubtful_components", "corrected_components")},
    }
    values = {own.name: found.get(own.name) for own in COLUMNS}
    values = {key: own for key, own in values.items() if own is not None and math.isfinite(own)}
    # Doubt is below 1, so every run that is unfamiliar to the model comes before the rest.
    need = None if any(marks) else record["mean_doubt"] + record["unfamiliar"]
    warnings = [*map(str, record["warnings"]), *result_warnings(record)]
    return RunSummary(name, state, cause, values, list(dict.fromkeys(warnings)), need)


def find_outliers(runs: Sequence[RunSummary]) -> list[list[str]]:
    """Each run's outlying columns, by the modified z score (Iglewicz and Hoaglin, 1993)."""
    found: list[list[str]] = [[] for _ in runs]
    for column in COLUMNS:
        current = [run.values.get(column.name) if run.is_current else None for run in runs]
        values = np.array(current, float)
        if column.worse is None or np.isfinite(values).sum() < MIN_RUNS_FOR_OUTLIERS:
            continue
        gaps = values - np.nanmedian(values)
        scores = gaps / max(1.4826 * np.nanmedian(np.abs(gaps)), column.least_spread)
        for index in np.flatnonzero(
            (scores * column.worse if column.worse else abs(scores)) > OUTLIER_Z
        ):
            found[index].append(column.name)
    return found


def worth_labelling(runs: Sequence[RunSummary]) -> list[int]:
    """The runs that the model is least sure of, with no person twice before every person once."""

    def subject(run: RunSummary) -> str:
        return match[0] if (match := re.search(r"sub-[^_/]+", run.name)) else run.name

    taken = Counter(subject(run) for run in runs if run.values.get("reviewed_components"))
    needs = [
        (-run.need, i) for i, run in enumerate(runs) if run.need is not None and run.is_current
    ]
    ranks = []
    for need, index in sorted(needs):
        ranks.append((taken[subject(runs[index])], need, index))
        taken[subject(runs[index])] += 1
    return [index for *_, index in sorted(ranks)[:N_WORTH_LABELLING]]


def _judged(runs: Sequence[RunSummary]) -> Iterator[tuple[RunSummary, list[str], int | None]]:
    """Each run with its outlying columns, and its rank among those most worth labelling."""
    ranks = {index: rank for rank, index in enumerate(worth_labelling(runs), start=1)}
    return zip(runs, find_outliers(runs), map(ranks.get, range(len(runs))), strict=True)


def table_of(runs: Sequence[RunSummary]) -> tuple[list[str], list[list[Any]]]:
    """The header and rows of the TSV file."""
    names = [column.name for column in COLUMNS]
    rows = [
        [
            run.name,
            *map(run.values.get, names),
            ", ".join(outlying) or None,
            rank,
            "; ".join([f"{run.state}: {run.cause}"] * bool(run.cause) + run.warnings) or None,
            run.state,
        ]
        for run, outlying, rank in _judged(runs)
    ]
    return ["run", *names, "outlier_in", "label_priority", "warnings", "state"], rows


def page_rows(runs: Sequence[RunSummary]) -> list[dict[str, Any]]:
    return [
        {
            "name": run.name,
            "state": run.state,
            "cause": run.cause,
            "values": [run.values.get(own.name) for own in COLUMNS],
            "texts": [figure(run.values.get(own.name), own.spec) for own in COLUMNS],
            "outlying": [index for index, own in enumerate(COLUMNS) if own.name in outlying],
            "warnings": list(map(sentence, run.warnings)),
            "rank": rank,
        }
        for run, outlying, rank in _judged(runs)
    ]
