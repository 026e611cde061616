"""fMRIPrep's confounds tables, under their old and new names."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from metaclean.core.errors import InputError, StrPath
from metaclean.io.names import run_name
from metaclean.io.tables import Table, column_key, read_table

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
    name = re.sub(r"_(space|cohort|res|den|hemi|echo)-[A-Za-z0-9+]+", "", run_name(bold))
    paths = (Path(bold).with_name(f"{name}_{suffix}.tsv") for suffix in _SUFFIXES)
    return next((path for path in paths if path.is_file()), None)


def read_confounds(path: StrPath, n_volumes: int | None = None) -> Table:
    table = read_table(
        path, ["trans_x"], ["RotX"], ["global_signal"], ["non_steady_state_outlier00"]
    )
    if n_volumes is not None:
        require_rows(path, len(table), n_volumes)
    return table


def require_rows(path: StrPath, n_rows: int, n_volumes: int) -> None:
    if n_rows != n_volumes:
        cause = f"has {n_rows} rows, but the run has {n_volumes} volumes"
        raise InputError(path, cause, "Give this run's own file, with one row per volume")


def confound_columns(table: Table, names: Sequence[str]) -> np.ndarray:
    """The named columns as (volumes, names). Only the first row may be n/a; it becomes 0."""
    values = np.zeros((len(table), len(names)))
    for column, name in zip(values.T, names, strict=True):
        old_name = _OLD_NAMES.get(name, name)
        column[:] = table.numbers(old_name if old_name in table and name not in table else name)
        column[:1] = np.where(np.isnan(column[:1]), 0, column[:1])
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
