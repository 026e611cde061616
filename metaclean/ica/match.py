"""Whether time courses come from a run, which may be in another space, smoothed or filtered."""

import numpy as np

from metaclean.clean.regressors import standardise
from metaclean.clean.temporal import is_low_passed

_SAMPLED_VOXELS = 1500
_LEAST_VOLUMES, _LEAST_VOXELS = 40, 200
_LEAST_GAIN = 0.25


def is_of_another_run(mixing: np.ndarray, series: np.ndarray) -> bool:
    """True if the run has clear patterns, and the time courses explain them no better than chance.

    Chance is what the same time courses explain once they are shifted in time. The gain over it
    is measured as a share of what the run's own principal components would gain.
    """
    sample = standardise(series[:, :: max(1, series.shape[1] // _SAMPLED_VOXELS)].astype(float))
    sample = sample[:, sample.any(axis=0)]
    if len(sample) < _LEAST_VOLUMES or sample.shape[1] < _LEAST_VOXELS:
        return False
    if is_low_passed(mixing) and not is_low_passed(sample):
        return False  # they would explain little even of their own run
    # Drifts swamp the plain view of an ICA that had none, and noise the differences of a slow one.
    views = [(mixing, sample), (np.diff(mixing, axis=0), np.diff(sample, axis=0))]
    noise_edge = (1 + np.sqrt(len(sample) / sample.shape[1])) ** 2
    has_patterns = np.linalg.eigvalsh(sample @ sample.T / sample.shape[1])[-2] > 1.05 * noise_edge
    return bool(has_patterns and max(_gain(*view) for view in views) < _LEAST_GAIN)


def _gain(courses: np.ndarray, sample: np.ndarray) -> float:
    covariance, basis = sample @ sample.T, np.linalg.qr(standardise(courses.astype(float)))[0]

    def explained(shift: int) -> float:
        shifted = np.roll(basis, shift, axis=0)
        return float((shifted * (covariance @ shifted)).sum())

    chance = np.median([explained(len(basis) * step // 11) for step in range(1, 11)])
    best = np.linalg.eigvalsh(covariance)[-basis.shape[1] :].sum()
    return float((explained(0) - chance) / max(best - chance, 1e-9 * best))
