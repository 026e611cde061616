"""Many people's region time series, from a table or a ``metaclean bids`` output folder."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from metaclean.connectome.estimators import flat_regions
from metaclean.core.cells import column_key, parse_number
from metaclean.core.errors import InputError

MIN_FRAMES = 3


@dataclass(frozen=True)
class Cohort:
    """One entry per run in every field but ``regions`` and ``source``.

    ``series`` are time x region, with no missing values: a region without signal is all zeros.
    They lack the ``censored`` time points, which count from 0 on the run's regular time axis.
    ``columns`` holds the table's other columns as text, under their ``column_key``.
    """

    participant_ids: tuple[str, ...]
    runs: tuple[str, ...]
    trs: np.ndarray
    regions: tuple[str, ...]
    series: tuple[np.ndarray, ...]
    columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    source: str = "the cohort"  # what messages call it
    files: tuple[Path, ...] = ()  # all that was read, so that no output replaces it
    censored: tuple[tuple[int, ...], ...] = ()  # may be empty if no run has any

    def __len__(self) -> int:
        return len(self.series)

    @property
    def participants(self) -> list[str]:
        """Each person once, in natural order."""
        return sorted(set(self.participant_ids), key=natural_key)

    @property
    def flat(self) -> np.ndarray:
        """Runs x regions: true where a region has no signal."""
        return np.array([flat_regions(series) for series in self.series])

    def runs_by_participant(self) -> dict[str, list[int]]:
        """Each person's row numbers, in the natural order of their runs."""
        rows: dict[str, list[int]] = {person: [] for person in self.participants}
        for row in sorted(range(len(self)), key=lambda row: natural_key(self.runs[row])):
            rows[self.participant_ids[row]].append(row)
        return rows

    def kept(self, row: int) -> np.ndarray:
        """Which time points of a run its series holds."""
        censored = self.censored[row] if self.censored else ()
        return ~np.isin(np.arange(len(self.series[row]) + len(censored)), censored)

    @property
    def spans(self) -> np.ndarray:
        """Each run's number of time points, with those that are censored."""
        return np.array([len(self.kept(row)) for row in range(len(self))])

    def describe(self, row: int) -> str:
        return f"run {self.runs[row]} of {self.participant_ids[row]}"

    def column(self, name: str) -> tuple[str, ...]:
        if column_key(name) not in self.columns:
            remedy = f"Add it, or choose from: {', '.join(self.columns) or 'no other columns'}"
            raise InputError(self.source, f"no column is named {name!r}", remedy)
        return self.columns[column_key(name)]

    def numbers(self, name: str) -> np.ndarray:
        """One column as floats, NaN where a value is missing."""
        cells = self.column(name)
        try:
            return np.array([parse_number(cell) for cell in cells])
        except ValueError as error:
            cause = f"the column {name!r} holds text ({error})"
            raise InputError(self.source, cause, "Give numbers, or n/a") from error

    def select(self, rows: Iterable[int]) -> "Cohort":
        """The runs with these row numbers, in that order."""
        chosen = list(rows)

        def pick(values: Sequence) -> tuple:
            return tuple(values[row] for row in chosen)

        return replace(
            self,
            participant_ids=pick(self.participant_ids),
            runs=pick(self.runs),
            trs=self.trs[chosen],
            series=pick(self.series),
            censored=self.censored and pick(self.censored),
            columns={name: pick(cells) for name, cells in self.columns.items()},
        )

    def select_regions(self, columns: Iterable[int]) -> "Cohort":
        chosen = list(columns)
        series = tuple(series[:, chosen] for series in self.series)
        return replace(self, regions=tuple(self.regions[i] for i in chosen), series=series)

    def frames_in(self, seconds: float, option: str) -> list[int]:
        """How many time points of each run a window spans; an error if it does not fit one."""
        if not 0 < seconds < np.inf:
            raise InputError(option, f"got {seconds:g}", "Give a length in seconds")
        counts = [round(seconds / tr) for tr in self.trs]
        for row, (count, span) in enumerate(zip(counts, self.spans, strict=True)):
            if count > span:
                length = span * self.trs[row]
                cause = f"a {seconds:g} s window is longer than {self.describe(row)} ({length:g} s)"
                raise InputError(option, cause, "Shorten the window, or leave that run out")
            if count < MIN_FRAMES:
                cause = f"a {seconds:g} s window spans {count} time points of {self.describe(row)}"
                raise InputError(option, cause, f"Make it span at least {MIN_FRAMES}")
        return counts

    def windows(self, starts: Iterable[int], lengths: Iterable[int]) -> "Cohort":
        """A stretch of each run's time axis, without the time points in it that were censored."""
        series, censored = [], []
        for row, (start, length) in enumerate(zip(starts, lengths, strict=True)):
            kept = self.kept(row)
            first, within = kept[:start].sum(), kept[start : start + length]
            series.append(self.series[row][first : first + within.sum()])
            censored.append(tuple(np.flatnonzero(~within).tolist()))
        return replace(self, series=tuple(series), censored=tuple(censored))

    def first_seconds(self, seconds: float) -> "Cohort":
        start = self.windows([0] * len(self), self.frames_in(seconds, "--window"))
        for row in (row for row, own in enumerate(start.series) if len(own) < MIN_FRAMES):
            cause = f"the first {seconds:g} s of {self.describe(row)} are censored"
            raise InputError("--window", cause, "Lengthen the window, or leave that run out")
        return start


def natural_key(text: str) -> list[str | int]:
    """Sorts ``run-2`` before ``run-10``."""
    return [int(part) if i % 2 else part for i, part in enumerate(re.split(r"([0-9]+)", text))]
