"""A task's design, the components that follow it, and how much of its effect is left."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from metaclean.clean.regressors import cosine_drifts, orthonormal_basis, standardise
from metaclean.core.structures import Decomposition

_STEP_S, _RESPONSE_S, _DRIFT_S = 0.05, 32, 128
_FALSE_ALARMS = 0.01  # the chance that a run keeps any artefact for following made-up events
_LEAST_SHARE = 0.1  # with less of the task in it, a large artefact does more harm than good
_AR_ORDER = 3
_MOTION_SHARE, _RIM_SHARE, _RIM_MM, _PEAK_Z = 0.5, 0.7, 4, 3
_N_STRONGEST, _LEAST_T = 100, 3.5


@dataclass(frozen=True, eq=False)
class Task:
    """``regressors`` is (volumes, conditions)."""

    conditions: list[str]
    regressors: np.ndarray


def response(events: np.ndarray, n_volumes: int, t_r: float) -> np.ndarray:
    """The BOLD response, in the middle of each volume, to rows of onset, duration and height."""
    lags = np.arange(0, _RESPONSE_S, _STEP_S)
    peak, undershoot = (lags ** (n - 1) * np.exp(-lags) / math.gamma(n) for n in (6, 16))
    times = np.arange(-_RESPONSE_S, n_volumes * t_r + _STEP_S, _STEP_S)
    stimulus = np.zeros(len(times))
    for onset, duration, height in events:
        start, stop = np.searchsorted(times, [onset, onset + (duration or 1)])  # 0 is an instant
        stimulus[start : max(stop, start + (onset >= times[0]))] += height
    convolved = np.convolve(stimulus, (peak - undershoot / 6) * _STEP_S)[: len(times)]
    return np.interp((np.arange(n_volumes) + 0.5) * t_r, times, convolved)


def without(columns: np.ndarray, regressors: np.ndarray) -> np.ndarray:
    basis = orthonormal_basis(regressors).astype(columns.dtype)
    return columns - basis @ (basis.T @ columns)


def drifts(kept: np.ndarray, t_r: float, cutoff: float = _DRIFT_S) -> np.ndarray:
    """A constant and slow cosines, in the kept volumes."""
    return np.hstack([np.ones((len(kept), 1)), cosine_drifts(len(kept), t_r, cutoff)])[kept]


def judge_components(
    mixing: np.ndarray,
    task: Task,
    kept: np.ndarray,
    t_r: float,
    motion: np.ndarray | None,
    decomposition: Decomposition | None,
) -> list[dict[str, Any]]:
    """For each component that follows the task beyond chance: how well, and any sign of motion."""
    slow = drifts(kept, t_r)
    courses, design = (without(own[kept].astype(float), slow) for own in (mixing, task.regressors))
    on_rim = np.zeros(mixing.shape[1]) if decomposition is None else _rim_shares(decomposition)
    moves = None
    if motion is not None:
        moves = without(
            np.hstack([motion, np.diff(motion, axis=0, prepend=motion[:1])])[kept], slow
        )
    found = []
    for index, course in enumerate(courses.T):
        p_value = _chance_of_following(course, design, slow)
        if p_value > _FALSE_ALARMS / mixing.shape[1] or _explained(course, design) < _LEAST_SHARE:
            continue
        explained, by_motion = (
            _explained(course, design),
            0.0 if moves is None else _explained(course, moves),
        )
        sign = None
        if by_motion > max(_MOTION_SHARE, explained):
            sign = f"head motion explains {by_motion:.0%} of it"
        elif on_rim[index] > _RIM_SHARE:
            sign = f"{on_rim[index]:.0%} of its map lies on the brain's rim"
        closest = task.conditions[int(abs(course @ standardise(design)).argmax())]
        entry = {"component": index + 1, "condition": closest, "explained": explained}
        found.append({**entry, "p": p_value, "motion": sign})
    return found


def _explained(course: np.ndarray, regressors: np.ndarray) -> float:
    """The share of the variance, beyond what as many random regressors would explain."""
    basis = orthonormal_basis(standardise(regressors))
    left = 1 - ((course @ basis) ** 2).sum() / max(course @ course, 1e-12)
    return float(1 - left * len(course) / max(1, len(course) - basis.shape[1]))


def _chance_of_following(course: np.ndarray, design: np.ndarray, slow: np.ndarray) -> float:
    """The p of F tests after prewhitening: of all conditions together, and of their sum."""
    from scipy.special import fdtrc  # only runs with events pay for this import

    def lagged(columns: np.ndarray) -> np.ndarray:
        return np.stack(
            [columns[_AR_ORDER - lag : len(columns) - lag] for lag in range(_AR_ORDER + 1)], -1
        )

    residual = lagged(without(course, design))
    whitener = np.append(1, -np.linalg.lstsq(residual[:, 1:], residual[:, 0])[0])
    white, tasks = (
        without(lagged(own) @ whitener, lagged(slow) @ whitener) for own in (course, design)
    )
    p_values = []
    for tested in (tasks, tasks.sum(axis=1, keepdims=True))[: tasks.shape[1]]:
        basis = orthonormal_basis(standardise(tested))
        fit, rank = ((white @ basis) ** 2).sum(), basis.shape[1]
        dof = len(white) - slow.shape[1] - rank - _AR_ORDER
        ratio = fit / max(rank, 1) / max((white @ white - fit) / max(dof, 1), 1e-12)
        p_values.append(fdtrc(rank, dof, ratio) if rank and dof > 0 else 1.0)
    return float(min(1, len(p_values) * min(p_values)))


def _rim_shares(decomposition: Decomposition) -> np.ndarray:
    """The share of each map's peaks that lies in the outermost layer of voxels."""
    mask = decomposition.mask
    core = padded = np.pad(mask.volume, 1, mode="edge")  # the end of a slab is no rim
    for axis, mm in enumerate(mask.grid.voxel_mm):
        for shift in (-1, 1):
            core = core & np.roll(padded, shift * max(1, int(_RIM_MM / mm)), axis)
    peaks = np.where(abs(decomposition.maps) > _PEAK_Z, decomposition.maps**2, 0)
    return peaks @ ~mask.pick(core[1:-1, 1:-1, 1:-1]) / np.maximum(peaks.sum(axis=1), 1e-12)


def effects_left(
    before: np.ndarray, after: np.ndarray, task: Task, kept: np.ndarray, t_r: float
) -> dict[str, float | None]:
    """Each condition's effect after cleaning over that before; None if it has no clear effect.

    The voxels are those with the highest t in the mean of both, which favours neither.
    """
    design = np.hstack([task.regressors[kept], drifts(kept, t_r)])
    unmixing = np.linalg.pinv(design)[: len(task.conditions)]
    pair = [series[kept] - series[kept].mean(axis=0) for series in (before, after)]
    errors = without(sum(pair), design).std(axis=0, ddof=min(design.shape[1], len(design) - 1))  # type: ignore[arg-type]
    left = {}
    for name, row in zip(task.conditions, unmixing, strict=True):
        was, now = (row @ series for series in pair)
        t = (was + now) / np.maximum(errors * np.linalg.norm(row), 1e-12)
        strongest = np.argsort(-t)[:_N_STRONGEST]
        strongest = strongest[t[strongest] > _LEAST_T]
        left[name] = (
            float(now[strongest].sum() / was[strongest].sum()) if len(strongest) > 10 else None
        )
    return left
