"""Head-motion files from FSL, SPM, AFNI, HCP and fMRIPrep."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.errors import InputError
from metaclean.io.confounds import MOTION_COLUMNS, confound_columns, read_confounds, require_rows
from metaclean.io.tables import as_matrix, is_path, read_text


def read_motion(source: Any, n_volumes: int) -> np.ndarray:
    """(volumes, 6) in FSL's order: three rotations in radians, then three translations in mm."""
    path = source if is_path(source) else "motion"
    header = read_text(path) if is_path(source) else str(list(getattr(source, "columns", ())))
    if re.search(r"(?i)\brot[ _-]?x\b", header):
        return confound_columns(read_confounds(source, n_volumes), MOTION_COLUMNS)
    values = as_matrix(source, path)
    name, n_columns = Path(path).name.lower(), values.shape[1]
    if n_columns == 9 and name.endswith(".1d"):  # 3dvolreg -dfile: index, motion, two RMS values
        values = values[:, 1:7]
    elif n_columns not in (6, 12):
        remedy = "Give the 6 motion parameters (12 for HCP), or fMRIPrep's confounds table"
        raise InputError(path, f"has {n_columns} columns", remedy)
    require_rows(path, len(values), n_volumes)
    if not np.isfinite(values).all():
        row = np.isfinite(values).all(axis=1).argmin() + 1
        raise InputError(path, f"volume {row} has a missing value", "Correct that row")

    first, second = values[:, :3], values[:, 3:6]
    if n_columns == 12 or name.startswith("movement_regressors"):
        return np.hstack([np.radians(second), first])
    if name.endswith(".1d"):  # roll, pitch, yaw, then superior, left, posterior
        return np.hstack([np.radians(first), second])[:, [1, 2, 0, 4, 5, 3]]
    # Cleaning does not depend on the order. Under any other name, radians are the smaller values.
    is_spm = name.startswith("rp_") or (not name.endswith(".par") and first.std() > second.std())
    return np.hstack([second, first]) if is_spm else values
