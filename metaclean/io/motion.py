"""Head-motion files from FSL, SPM, AFNI, HCP and fMRIPrep."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.errors import InputError
from metaclean.io.confounds import MOTION_COLUMNS, confound_columns, read_confounds, require_rows
from metaclean.io.tables import MAX_MATRIX_LINES, as_matrix, frame_as_table, is_path, read_table
from metaclean.io.text import names_like, read_lines

# A head turns about a point some 50 mm away, so from one volume to the next its translations
# are about 50 times its rotations in radians, and about equal to them in degrees.
_DEGREES_BELOW, _RADIANS_ABOVE = 5, 12
_STILL_STEP, _STILL_RANGE = 0.005, 0.1  # in degrees, less than any living head moves
_UNIT = r"([_ ]?[(\[]?(mm|deg(rees)?|rad(ians)?)[)\]]?)?"
_ROTATION = rf"((rot[ _-]?|r_?)[xyz]|roll|pitch|yaw){_UNIT}"
_TRANSLATION = rf"((trans[ _-]?|[td]_?)?[xyz]|d[slp]){_UNIT}"
_FSL, _SPM, _AFNI = [0, 1, 2, 3, 4, 5], [3, 4, 5, 0, 1, 2], [1, 2, 0, 4, 5, 3]


@dataclass(frozen=True, eq=False)
class Motion:
    """Six columns, rotations first. They serve as regressors even if there is a ``doubt``."""

    columns: np.ndarray
    doubt: InputError | None = None

    def in_known_units(self) -> np.ndarray:
        if self.doubt:
            raise self.doubt
        return self.columns


def read_motion(source: Any, n_volumes: int) -> np.ndarray:
    """(volumes, 6) in FSL's order: three rotations in radians, then three translations in mm."""
    return open_motion(source, n_volumes).in_known_units()


def open_motion(source: Any, n_volumes: int) -> Motion:
    """The name or the header says which columns are which, and the values must bear that out."""
    path = Path(source if is_path(source) else "motion")
    header = "\t".join(map(str, getattr(source, "columns", ())))
    lines = read_lines(path, MAX_MATRIX_LINES) if is_path(source) else [header]
    turns, shifts = (sorted(names_like(kind, lines)) for kind in (_ROTATION, _TRANSLATION))
    if any(re.fullmatch(r"(?i)rot[ _-]?x", name) for name in turns):
        return Motion(confound_columns(read_confounds(source, n_volumes), MOTION_COLUMNS))
    if len(turns) == len(shifts) == 3:
        table = (
            read_table(path, turns + shifts)
            if is_path(source)
            else frame_as_table(source, "motion")
        )
        values, order = np.column_stack([table.numbers(name) for name in turns + shifts]), _FSL
        _check(path, values, n_volumes)
        if unit := re.search(r"deg|rad", turns[0].lower()):
            return Motion(_in_radians(values) if unit[0] == "deg" else values)
        in_degrees = _by_name(path, values)[1]
    else:
        values = as_matrix(source, "motion")
        _check(path, values, n_volumes)
        if values.shape[1] == 9:  # 3dvolreg -dfile: the volume's number, motion, two RMS values
            return Motion(_in_radians(values[:, 1:7][:, _AFNI]))
        order, in_degrees = _by_name(path, values)
        order, in_degrees = (order, in_degrees) if order else _by_values(values)
    return _checked_units(path, values, order, in_degrees)


def _checked_units(path: Path, values: np.ndarray, order: Any, in_degrees: bool | None) -> Motion:
    columns = values[:, order or _FSL]
    shown = _units_shown(columns)
    if in_degrees is None:
        in_degrees = shown == "degrees"

    if order is None:
        cause = "its rotations seem to be in degrees, so nothing shows which columns they are"
    elif in_degrees and shown != "radians":
        return Motion(_in_radians(columns))
    elif not in_degrees and shown in ("radians", None):
        return Motion(columns)
    else:
        size = "small for degrees" if in_degrees else "large for radians"
        cause = f"beside its translations, its rotations are too {size}"
    remedy = (
        "Name it *.1D if it is degrees and then mm (AFNI), or Movement_Regressors.txt if mm and "
        "then degrees (HCP); or head each column, as rx_deg or rx_rad, and tx_mm"
    )
    return Motion(columns, InputError(path, cause, remedy))


def _check(path: Path, values: np.ndarray, n_volumes: int) -> None:
    n_columns = values.shape[1]
    is_dfile = n_columns == 9 and 2 * (np.diff(values[:, 0]) == 1).sum() >= len(values) - 1
    if n_columns not in (6, 12) and not is_dfile:
        remedy = "Give the 6 motion parameters (12 for HCP), or fMRIPrep's confounds table"
        raise InputError(path, f"has {n_columns} columns", remedy)
    require_rows(path, len(values), n_volumes)
    if not np.isfinite(values).all():
        row = np.isfinite(values).all(axis=1).argmin() + 1
        raise InputError(path, f"volume {row} has a missing value", "Correct that row")
    if n_columns == 12:
        turns = values.reshape(-1, 3, 4)[..., :3]
        if np.allclose(turns @ turns.mT, np.eye(3), atol=0.3):
            remedy = "Give the six parameters, as 3dvolreg's -1Dfile writes them"
            raise InputError(path, "its rows are affine matrices, not motion parameters", remedy)


def _in_radians(columns: np.ndarray) -> np.ndarray:
    return np.hstack([np.radians(columns[:, :3]), columns[:, 3:]])


def _by_name(path: Path, values: np.ndarray) -> tuple[Any, bool | None]:
    """The order that puts rotations first, and whether they are degrees; None where unknown."""
    name = path.name.lower()
    if name.endswith(".1d"):  # roll, pitch, yaw, then superior, left, posterior
        return _AFNI, True
    if name.startswith(("rp_", "movement_regressors")):
        return _SPM, not name.startswith("rp_")
    return (_FSL, _is_from_hcp(path, values)) if name.endswith(".par") else (None, None)


def _by_values(values: np.ndarray) -> tuple[Any, bool | None]:
    order = _FSL if _step(values[:, :3]) <= _step(values[:, 3:6]) else _SPM
    if _units_shown(values[:, order]) in ("radians", None):
        return order, False
    return (_SPM, True) if values.shape[1] == 12 else (None, None)


def _is_from_hcp(path: Path, values: np.ndarray) -> bool:
    """HCP's scripts copy their columns into X.ica/mc/*.par, and leave the degrees as they are."""
    run_folder = Path(os.path.normpath(path.absolute() / "../../.."))
    has_original = path.parent.name == "mc" and any(run_folder.glob("Movement_Regressors*.txt"))
    return has_original and _units_shown(values[:, :6]) != "radians"


def _step(columns: np.ndarray) -> float:
    return float(np.linalg.norm(np.diff(columns, axis=0)) / np.sqrt(columns.size))


def _units_shown(columns: np.ndarray) -> str | None:
    """The first three columns' units: radians, degrees, or either. None if nothing tells."""
    turn, shift = _step(columns[:, :3]), _step(columns[:, 3:])
    if not turn or not shift:
        return None
    if shift > _RADIANS_ABOVE * turn:
        return "radians"
    if shift < _DEGREES_BELOW * turn and turn > _STILL_STEP:
        return "degrees"
    return "either" if np.ptp(columns[:, :3], axis=0).max() > _STILL_RANGE else None
