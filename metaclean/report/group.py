"""Many runs side by side: their table, their outliers, and those most worth labelling."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from metaclean.report.content import Cleaning, quality_warnings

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
    Column("components", "Components", "d", 0, 4),
    Column("signal_components", "Kept", "d", -1, 2),
    Column("noise_share", "Share removed", ".0%", 0, 0.06),
    Column("variance_removed", "Variance removed", ".0%", 1, 0.05),
    Column("dof_left", "DoF left", "d", -1, 8),
    Column("mean_fd", "Mean FD, mm", ".2f", 1, 0.04),
    Column("tsnr_before", "tSNR before", ".0f"),
    Column("tsnr_after", "tSNR after", ".0f", -1, 4),
    Column("dvars_after", "DVARS after", ".2f", 1, 0.1),
    Column("dvars_fd_after", "DVARS–FD r after", ".2f", 1, 0.1),
    Column("doubtful_components", "Doubtful", "d"),
    Column("corrected_components", "Corrected", "d"),
)


@dataclass(frozen=True)
class RunSummary:
    """``need`` ranks runs for labelling; it is None for a run that has been reviewed."""

    name: str
    values: dict[str, Any]
    warnings: list[str]
    need: float | None


def summarise_run(name: str, record: Mapping[str, Any]) -> RunSummary:
    quality, cleaning = record.get("quality", {}), Cleaning.from_record(record)
    count, n_noise = record["components"], len(cleaning.noise_numbers)
    values = {
        **quality,
        "components": count,
        "signal_components": count - n_noise,
        "noise_share": n_noise / count,
        "variance_removed": cleaning.variance_removed,
        "dof_left": cleaning.dof_left,
        **{key: len(record[key]) for key in ("doubtful_components", "corrected_components")},
    }
    # Doubt is below 1, so every run that is unfamiliar to the model comes before the rest.
    need = None if record["reviewed"] else record["mean_doubt"] + record["unfamiliar"]
    warnings = [*record["warnings"], *quality_warnings(cleaning, quality)]
    return RunSummary(name, {c.name: values.get(c.name) for c in COLUMNS}, warnings, need)


def find_outliers(runs: Sequence[RunSummary]) -> list[list[str]]:
    """Each run's outlying columns, by the modified z score (Iglewicz and Hoaglin, 1993)."""
    found: list[list[str]] = [[] for _ in runs]
    for column in COLUMNS:
        values = np.array([run.values[column.name] for run in runs], float)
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
        return match[0] if (match := re.match(r"sub-[^_]+", run.name)) else run.name

    taken = Counter(subject(run) for run in runs if run.need is None)
    ranks = []
    for need, index in sorted((-run.need, i) for i, run in enumerate(runs) if run.need is not None):
        ranks.append((taken[subject(runs[index])], need, index))
        taken[subject(runs[index])] += 1
    return [index for *_, index in sorted(ranks)[:N_WORTH_LABELLING]]
