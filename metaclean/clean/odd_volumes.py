"""Volumes that are not ordinary BOLD, and steps between joined runs, found from the data."""

import numpy as np

from metaclean.core.masking import has_anatomy
from metaclean.core.structures import OddVolumes, SampleMask

_SAMPLED_VOXELS = 3000
_NON_FINITE_SHARE = 0.01  # of a volume's voxels; fewer are the voxels' fault, not the volume's
_MOST_DUMMY_SCANS = 20
_DUMMY_EXCESS = 0.015  # T1 saturation, as a share of the intensity
_ODD_CHANGE = 0.08  # far beyond what motion or breathing does to the whole brain
_NO_RF_LEVEL = 0.25
_STEP_GAIN, _STEP_PATTERN = 0.03, 10
_SPAN = 5  # volumes on each side of a step
_CHANCE_SDS = 6


def non_finite_volumes(series: np.ndarray) -> list[int]:
    with np.errstate(invalid="ignore", over="ignore"):
        broken = ~np.isfinite(series.sum(axis=0))
    missing = ~np.isfinite(series[:, broken])
    counts = missing[:, missing.mean(axis=0) < 0.25].sum(axis=1)
    return np.flatnonzero(counts > _NON_FINITE_SHARE * series.shape[1]).tolist()


def find_odd_volumes(series: np.ndarray, dummy_scans: int, may_add_dummies: bool) -> OddVolumes:
    """Look through the (volumes, voxels) that follow ``dummy_scans``."""
    causes = {own: "non-finite" for own in non_finite_volumes(series) if own >= dummy_scans}
    numbers = np.setdiff1d(np.arange(dummy_scans, len(series)), list(causes))
    sample = series[:, :: max(1, series.shape[1] // _SAMPLED_VOXELS)][numbers].astype(float)
    sample = sample[:, np.isfinite(sample).all(axis=0)]
    if len(sample) < 3 * _SPAN or not sample.size:
        return OddVolumes(dummy_scans, causes)
    typical = np.median(sample, axis=0)
    is_odd = ~sample.any(axis=1)
    causes |= dict.fromkeys(numbers[is_odd].tolist(), "blank")
    if not has_anatomy(typical) or np.median(abs(typical)) < np.median(sample.std(axis=0)) / 2:
        return OddVolumes(dummy_scans, dict(sorted(causes.items())))  # demeaned: no intensity

    gain = sample @ typical / (typical @ typical)
    no_rf = ~is_odd & (gain < _NO_RF_LEVEL)
    causes |= dict.fromkeys(numbers[no_rf].tolist(), "no RF")
    numbers, sample, gain = (own[~is_odd & ~no_rf] for own in (numbers, sample, gain))
    is_odd = np.zeros(len(gain), bool)
    if count := _count_bright(gain):
        is_odd[:count] = True  # and if the user said how many there are, the rest are ordinary
        dummy_scans = int(numbers[count - 1]) + 1 if may_add_dummies else dummy_scans
    change = gain / _running_median(gain) - 1
    outlying = ~is_odd & (abs(change) > max(_ODD_CHANGE, _CHANCE_SDS * _spread(change)))
    for number, amount in zip(numbers[outlying].tolist(), change[outlying], strict=True):
        causes[number] = "too bright" if amount > 0 else "too dark"
    numbers, sample, gain = (own[~is_odd & ~outlying] for own in (numbers, sample, gain))
    causes = {number: causes[number] for number in sorted(causes) if number >= dummy_scans}
    return OddVolumes(dummy_scans, causes, tuple(numbers[_find_steps(sample, gain)].tolist()))


def mend(series: np.ndarray, odd: OddVolumes) -> int:
    """Put the mean in odd volumes, and 0 in voxels that are not finite in others. Counts those."""
    ordinary = SampleMask(len(series), odd.dummy_scans, tuple(odd.causes)).kept[:, None]
    np.nan_to_num(series[: odd.dummy_scans], copy=False, posinf=0, neginf=0)
    with np.errstate(invalid="ignore", over="ignore"):
        if odd.causes:
            series[list(odd.causes)] = series.mean(axis=0, dtype=float, where=ordinary)
        broken = ~np.isfinite(series.sum(axis=0))
    series[:, broken] = 0
    return int(broken.sum())


def _spread(values: np.ndarray) -> float:
    return float(1.4826 * np.median(abs(values - np.median(values))))


def _running_median(values: np.ndarray) -> np.ndarray:
    """It follows a step, but not a few odd volumes, even at an end."""
    width = min(len(values), 2 * _SPAN + 1)
    medians = np.median(np.lib.stride_tricks.sliding_window_view(values, width), axis=1)
    return medians[np.clip(np.arange(len(values)) - _SPAN, 0, len(medians) - 1)]


def _count_bright(gain: np.ndarray) -> int:
    """The leading volumes that are brighter than those just after them, and fade."""
    noise = _spread(np.diff(gain)) / np.sqrt(2)
    for count in range(min(_MOST_DUMMY_SCANS, len(gain) // 3)):
        excess = gain[count] / np.median(gain[count + 1 : count + 1 + 2 * _SPAN]) - 1
        if excess < max(_DUMMY_EXCESS, _CHANCE_SDS * noise):
            return count
    return 0


def _find_steps(sample: np.ndarray, gain: np.ndarray) -> list[int]:
    """Where the image changes at once and for good, in intensity or in pattern."""
    jumps = np.sqrt((np.diff(sample, axis=0) ** 2).mean(axis=1))
    found = []
    for after in np.flatnonzero(jumps > 1.5 * np.median(jumps)) + 1:
        if not _SPAN <= after <= len(sample) - _SPAN:
            continue
        sides = slice(after - _SPAN, after), slice(after, after + _SPAN)
        lasting = np.subtract(*(np.median(sample[side], axis=0) for side in sides))
        size = np.sqrt((lasting**2).mean())
        gain_step = abs(np.divide(*(np.median(gain[side]) for side in sides)) - 1)
        is_large = gain_step > max(_STEP_GAIN, _CHANCE_SDS * _spread(np.diff(gain)))
        is_sudden = (
            jumps[after - 1] > 0.7 * size
            and jumps[after - 1] == jumps[after - _SPAN : after + _SPAN].max()
        )
        if is_sudden and (is_large or size > _STEP_PATTERN * np.median(jumps)):
            found.append(int(after))
    return found
