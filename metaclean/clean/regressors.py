"""Confound regressors, each as (volumes, columns)."""

import numpy as np

from metaclean.core.errors import InputError

MOTION_SETS = {"motion6": 6, "motion12": 12, "motion24": 24, "motion": 24}
HEAD_RADIUS_MM = 50.0
_RANK_TOLERANCE = 1e-6


def standardise(columns: np.ndarray) -> np.ndarray:
    """Mean 0 and SD 1. A column that is constant but for rounding becomes 0."""
    centred = columns - columns.mean(axis=0)
    spread = centred.std(axis=0)
    rounding = 10 * np.finfo(centred.dtype).eps * np.abs(columns).max(axis=0, initial=0)
    return centred / np.where(spread > rounding, spread, np.inf)


def significant_svd(columns: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The tolerance is absolute, since a standardised column may have been projected to nothing."""
    left, singular, right = np.linalg.svd(columns, full_matrices=False)
    kept = singular > _RANK_TOLERANCE * np.sqrt(len(columns))
    return left[:, kept], singular[kept], right[kept]


def orthonormal_basis(columns: np.ndarray) -> np.ndarray:
    return significant_svd(columns.astype(float, copy=False))[0]


def expand_motion(motion: np.ndarray) -> np.ndarray:
    """FIX's 24 regressors: the parameters, their backward differences, and the squares of both."""
    linear = standardise(np.hstack([motion, np.diff(motion, axis=0, prepend=motion[:1])]))
    return np.hstack([linear, standardise(linear**2)])


def cosine_drifts(n_volumes: int, t_r: float, cutoff: float) -> np.ndarray:
    """The discrete cosines whose period is at least ``cutoff`` seconds."""
    if not cutoff > 2 * t_r:
        remedy = f"Give a period in seconds, above twice the TR ({2 * t_r:g}); 100 is usual"
        raise InputError("--highpass", f"got {cutoff:g}", remedy)
    orders = np.arange(1, int(2 * n_volumes * t_r / cutoff) + 1)
    return np.cos(np.pi * np.outer(np.arange(n_volumes) + 0.5, orders) / n_volumes)


def framewise_displacement(motion: np.ndarray) -> np.ndarray:
    """Power's FD in mm, from motion in FSL's order."""
    steps = np.abs(np.diff(motion, axis=0, prepend=motion[:1]))
    return HEAD_RADIUS_MM * steps[:, :3].sum(axis=1) + steps[:, 3:].sum(axis=1)
