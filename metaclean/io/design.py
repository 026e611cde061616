"""Regressors as plain numbers, in a text file or in FSL's design.mat."""

import numpy as np

from metaclean.core.errors import InputError, StrPath
from metaclean.io.confounds import require_rows
from metaclean.io.tables import read_matrix


def read_design(path: StrPath, n_volumes: int) -> np.ndarray:
    """(volumes, columns). Only the first row may be n/a, as in a derivative; it becomes 0."""
    design, _ = read_matrix(path)
    require_rows(path, len(design), n_volumes)
    design[0, np.isnan(design[0])] = 0
    if not np.isfinite(design).all():
        row = np.isfinite(design).all(axis=1).argmin() + 1
        raise InputError(path, f"volume {row} has a missing value", "Correct that row")
    return design
