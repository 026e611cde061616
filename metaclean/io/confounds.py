"""fMRIPrep's confounds tables, under their old and new names."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.cells import column_key
from metaclean.core.errors import InputError, StrPath
from metaclean.io.names import SPACE_ENTITIES, run_name, without
from metaclean.io.tables import (
    MAX_MATRIX_LINES,
    Table,
    as_matrix,
    frame_as_table,
    is_path,
    read_table,
)
from metaclean.io.text import read_lines

_SUFFIXES = ("desc-confounds_timeseries", "desc-confounds_regressors", "bold_confounds")
_OLD_NAMES = {
    "rot_x": "RotX",
    "rot_y": "RotY",
    "rot_z": "RotZ",
    "trans_x": "X",
    "trans_y": "Y",
    "trans_z": "Z",
    "white_matter": "WhiteMatter",
    "global_signal": "GlobalSignal",
    "framewise_displacement": "FramewiseDisplacement",
    "std_dvars": "stdDVARS",
}
MOTION_COLUMNS = tuple(_OLD_NAMES)[:6]


def find_confounds(bold: StrPath) -> Path | None:
    """The confounds table beside a BOLD file; one table serves every output space."""
    name = without(run_name(bold), *SPACE_ENTITIES, "echo")
    paths = (Path(bold).with_name(f"{name}_{suffix}.tsv") for suffix in _SUFFIXES)
    return next((path for path in paths if path.is_file()), None)


def read_confounds(source: Any, n_volumes: int | None = None, wanted: Sequence[str] = ()) -> Table:
    """A data frame, or a file whose header has one of fMRIPrep's columns or a ``wanted`` one."""
    if is_path(source):
        known = (
            "trans_x",
            "RotX",
            "global_signal",
            "non_steady_state_outlier00",
            "framewise_displacement",
            "csf",
            "white_matter",
            *wanted,
        )
        read_lines(source, MAX_MATRIX_LINES)  # no run is longer, and cells take far more memory
        table = read_table(source, *([name] for name in known))
    elif hasattr(source, "columns"):
        table = frame_as_table(source, "confounds_file")
    else:
        raise InputError(
            "--confounds-file", "it has no column names", "Give a file or a data frame"
        )
    if n_volumes is not None:
        require_rows(table.path, len(table), n_volumes)
    return table


def read_regressors(source: Any, n_volumes: int, what: str = "confounds") -> np.ndarray:
    """Plain numbers as (volumes, columns), from text, FSL's design.mat, an array or a data frame.

    Only the first row may be n/a, as in a derivative.
    """
    subject = source if is_path(source) else what
    values = as_matrix(source, what)
    require_rows(subject, len(values), n_volumes)
    _fill_first_row(values)
    if not np.isfinite(values).all():
        row = np.isfinite(values).all(axis=1).argmin() + 1
        raise InputError(subject, f"volume {row} has a missing value", "Correct that row")
    return values


def _fill_first_row(values: np.ndarray) -> None:
    """With 0, as for a difference; or with the next value in a signal that lies far from 0."""
    for column in values.T if len(values) > 1 else ():
        if np.isnan(column[0]):
            column[0] = column[1] if abs(column[1:].mean()) > 20 * column[1:].std() else 0


def require_rows(path: StrPath, n_rows: int, n_volumes: int) -> None:
    if n_rows != n_volumes:
        cause = f"has {n_rows} rows, but the run has {n_volumes} volumes"
        raise InputError(path, cause, "Give this run's own file, with one row per volume")


def has_column(table: Table, name: str) -> bool:
    return name in table or _OLD_NAMES.get(name, name) in table


def confound_columns(table: Table, names: Sequence[str]) -> np.ndarray:
    """The named columns as (volumes, names). Only the first row may be n/a."""
    values = np.zeros((len(table), len(names)))
    for column, name in zip(values.T, names, strict=True):
        old_name = _OLD_NAMES.get(name, name)
        column[:] = table.numbers(old_name if old_name in table and name not in table else name)
        _fill_first_row(column[:, None])
        if not np.isfinite(column).all():
            cause = (
                f"column {name} has no value on line {table.lines[np.isfinite(column).argmin()]}"
            )
            raise InputError(table.path, cause, "Only the first row may be n/a")
    return values


def count_non_steady(table: Table) -> int:
    """How many leading volumes fMRIPrep marked as not yet in steady state."""
    names = [n for n in table.names if column_key(n).replace("_", "").startswith("nonsteadystate")]
    marked = np.flatnonzero(confound_columns(table, names).any(axis=1))
    return int(marked.max()) + 1 if len(marked) else 0
