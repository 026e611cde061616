"""A task's timing: BIDS events, FSL's three columns, or FEAT's design.mat."""

import unicodedata
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.clean.task import Task, response
from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.io.confounds import read_regressors
from metaclean.io.tables import Table, as_matrix, frame_as_table, is_path, read_table, read_text

MAX_CONDITIONS = 100
MAX_EVENTS = 100_000
_VOLUMES_PER_CONDITION = 5
_WEIGHT_COLUMNS = ("modulation", "weight", "amplitude")


def read_task(sources: Sequence[Any], n_volumes: int, t_r: float) -> Task | None:
    """From files or data frames; None if they hold no event. Onsets count from the first volume."""
    columns: dict[str, np.ndarray] = {}
    for source in [sources] if hasattr(sources, "shape") else sources:
        for name, column in _read_one(source, n_volumes, t_r).items():
            if np.ptp(column) > 0:
                columns[name if name not in columns else f"{name} ({len(columns) + 1})"] = column
    return Task(list(columns), np.column_stack([*columns.values()])) if columns else None


def _read_one(source: Any, n_volumes: int, t_r: float) -> dict[str, np.ndarray]:
    path, text = (Path(source), read_text(source)) if is_path(source) else (Path("events"), "")
    if "/Matrix" in text:
        design = read_regressors(source, n_volumes)
        if design.shape[1] > max(1, min(MAX_CONDITIONS, n_volumes // _VOLUMES_PER_CONDITION)):
            raise InputError(path, f"has {design.shape[1]} columns", "Give the task's columns only")
        return {f"EV {number}": column for number, column in enumerate(design.T, start=1)}
    if hasattr(source, "columns"):
        events, kinds = _from_table(frame_as_table(source, "events"))
    elif "onset" in text.lower():
        events, kinds = _from_table(read_table(path, ["onset", "duration"]))
    elif is_path(source) and not text.strip():
        return {}
    else:
        events = as_matrix(source, "events")
        kinds = np.full(len(events), path.stem)
    _check(path, events, n_volumes * t_r)
    # A name for every trial, as for a beta series, would let anything follow the task.
    if len(set(kinds)) > min(MAX_CONDITIONS, n_volumes // _VOLUMES_PER_CONDITION):
        kinds = np.full(len(events), "all trials")
    return {
        str(kind): response(events[kinds == kind], n_volumes, t_r) for kind in dict.fromkeys(kinds)
    }


def _from_table(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """BIDS allows n/a for an onset or a duration that is not known."""
    weight = next((name for name in _WEIGHT_COLUMNS if name in table), None)
    heights = np.nan_to_num(table.numbers(weight), nan=1) if weight else np.ones(len(table))
    events = np.column_stack(
        [table.numbers("onset"), np.nan_to_num(table.numbers("duration")), heights]
    )
    words = table.text("trial_type") if "trial_type" in table else ["task"] * len(table)
    kinds = np.array([unicodedata.normalize("NFKC", word) for word in words])
    spelled: dict[str, str] = {}
    for kind in dict.fromkeys(kinds.tolist()):
        if (first := spelled.setdefault(kind.casefold().rstrip("."), kind)) != kind:
            log.warning("%s: %r and %r count as two conditions", table.path, first, kind)
    timed = ~np.isnan(events[:, 0])
    return events[timed], kinds[timed]


def _check(path: Path, events: np.ndarray, seconds: float) -> None:
    if events.shape[1] != 3:
        remedy = "Give onset, duration and height; a BIDS events table; or FEAT's design.mat"
        raise InputError(path, f"has {events.shape[1]} columns of numbers", remedy)
    if len(events) > MAX_EVENTS:
        raise InputError(
            path, f"has over {MAX_EVENTS:,} events", "Check that this is the right file"
        )
    if not np.isfinite(events).all() or (events[:, 1] < 0).any():
        raise InputError(path, "an event has a missing value or a negative duration", "Correct it")
    if len(events) and (events[:, 0] > seconds).mean() > 0.5:
        cause = f"most of its onsets lie after the run's end at {seconds:g} s"
        raise InputError(path, cause, "Give this run's events, in seconds")
