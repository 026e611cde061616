"""One run's time-by-region file."""

import re
from itertools import takewhile
from pathlib import Path

import numpy as np

from metaclean.connectome.cohort import MIN_FRAMES
from metaclean.connectome.estimators import flat_regions
from metaclean.core.cells import column_key, is_number
from metaclean.core.errors import InputError
from metaclean.io.tables import MAX_TITLE_ROWS, read_matrix
from metaclean.io.text import is_comment, read_json, read_text

MAX_REGIONS = 2000
CENSORED = "CensoredTimePoints"
_MIN_COUNTER_ROWS = 10
_INDEX_NAMES = frozenset({"", "unnamed:_0", "index", "time", "frame", "volume"})


def read_series(path: Path) -> tuple[np.ndarray, list[str] | None]:
    """Time x region values, zero where a region has no signal, and the regions' names if any."""
    text = read_text(path)
    series, names = _read_plain_tsv(text) or read_matrix(path, skip_text=True)
    if names is None and _has_numbered_header(series):
        series, names = series[1:], ["" if np.isnan(code) else f"{code:.0f}" for code in series[0]]
    names = names or _commented_header(text, series.shape[1])
    if (names and column_key(names[0]) in _INDEX_NAMES) or _counts_time(series[:, 0]):
        series, names = series[:, 1:], names and names[1:]
    if names and len(set(names)) == 1:  # a row of units
        names = None
    missing = ~np.isfinite(series)
    partial = np.argwhere(missing & ~missing.all(axis=0))
    if len(partial):
        frame, region = partial[0] + 1
        cause = f"region {region} has no value at time point {frame}"
        raise InputError(path, cause, "Make the whole region n/a, or remove that time point")
    frames, regions = series.shape
    if frames < MIN_FRAMES or not 2 <= regions <= MAX_REGIONS:
        remedy = f"Give {MIN_FRAMES} or more rows, and 2 to {MAX_REGIONS} regions as columns"
        raise InputError(path, f"{frames} time points of {regions} regions", remedy)
    flat = flat_regions(series)
    if flat.all():
        raise InputError(path, "every region is flat", "Leave this run out")
    return np.where(flat, 0, series), names


def read_censored(path: Path, n_rows: int) -> tuple[int, ...]:
    """The time points, from 0, that the series' sidecar says were taken out of it."""
    sidecar = path.with_suffix(".json")
    points = read_json(sidecar).get(CENSORED, []) if sidecar.is_file() else []
    is_list = isinstance(points, list)
    if not is_list or [i for i in range(n_rows + len(points)) if i in points] != points:
        cause = f"its {CENSORED} do not fit the {n_rows} rows of {path.name}"
        raise InputError(sidecar, cause, "List them once each, in order, counting from 0")
    return tuple(points)


def _read_plain_tsv(text: str) -> tuple[np.ndarray, list[str] | None] | None:
    """The form that programs write, read ten times faster; None for any other."""
    lines = text.replace("n/a", "nan").strip("\n").split("\n")
    cells = [cell.strip() for cell in lines[0].split("\t")]
    names = None if any(is_number(cell) or cell[0] in '#"' for cell in cells) else cells
    if len(lines) <= MIN_FRAMES:
        return None
    try:
        series = np.loadtxt(lines[bool(names) :], delimiter="\t", comments=None, ndmin=2)
    except ValueError:
        return None
    return (series, names) if series.shape[1] == len(cells) else None


def _commented_header(text: str, count: int) -> list[str] | None:
    """NumPy writes its header as a comment. Words between spaces are taken for prose."""
    comments = list(takewhile(is_comment, text.split("\n", MAX_TITLE_ROWS)[:-1]))
    names = [name.strip() for name in re.split(r"[\t,;]", comments[-1][1:])] if comments else []
    return names if len(set(names)) == len(names) == count and comments[-1][:2] == "# " else None


def _counts_time(column: np.ndarray) -> bool:
    """Row numbers or seconds, under any name: no region's signal rises in equal steps."""
    steps = np.diff(column)
    return len(column) >= _MIN_COUNTER_ROWS and bool(np.ptp(steps) < 0.02 * steps.mean())


def _has_numbered_header(rows: np.ndarray) -> bool:
    """Atlas codes, or the 0, 1, 2... that pandas writes, would otherwise pass for a time point."""
    codes = rows[0, 1:] if np.isnan(rows[0, 0]) else rows[0]
    if len(codes) < 2 or np.any(codes != np.round(codes)) or np.any(np.diff(codes) <= 0):
        return False
    counts_up = codes[0] in (0, 1) and np.all(np.diff(codes) == 1)
    return bool(counts_up or np.any(rows[1:] % 1 > 0))
