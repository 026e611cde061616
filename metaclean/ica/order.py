"""How many components a run holds: the Laplace evidence of its eigenvalues."""

import math

import numpy as np

from metaclean.core.structures import Mask
from metaclean.ica.normalise import column_squares

_SMOOTHNESS_VOXELS = 12_000
_LEAST_SHARE_KEPT = 0.6


def independent_voxels(series: np.ndarray, mask: Mask) -> float:
    """How many independent samples the mask holds, given how alike neighbours are."""
    column = mask.place(np.arange(1, len(mask) + 1) * (np.ptp(series, axis=0) > 0)) - 1
    views = [column[1:, 1:, 1:], column[:-1, 1:, 1:], column[1:, :-1, 1:], column[1:, 1:, :-1]]
    groups = np.stack([view.ravel(order="F") for view in views])
    groups = groups[:, (groups >= 0).all(axis=0)]
    n_voxels = float((column >= 0).sum())
    if groups.size == 0:
        return n_voxels / 2.5
    groups = groups[:, :: math.ceil(groups.shape[1] / _SMOOTHNESS_VOXELS)]

    def standardised(columns: np.ndarray) -> np.ndarray:
        values = series.take(columns, axis=1)
        values -= values.mean(axis=0)
        return values / np.sqrt(column_squares(values))

    centre = standardised(groups[0])
    correlation = [(centre * standardised(other)).sum(axis=0).mean() for other in groups[1:]]
    fwhm = np.sqrt(-2 * np.log(2) / np.log(np.clip(np.abs(correlation), 1e-6, 0.9999)))
    return n_voxels / (2.5 * float(fwhm.prod()))


def noise_spectrum(n_values: int, n_samples: float) -> np.ndarray:
    """The eigenvalues, descending, that white noise would give (Marchenko and Pastur)."""
    ratio = min(n_values / n_samples, 0.99)
    points = np.linspace((1 - ratio**0.5) ** 2, (1 + ratio**0.5) ** 2, 30 * n_values)
    density = np.sqrt(np.maximum((points[-1] - points) * (points - points[0]), 0)) / points
    cumulative = np.cumsum(density) / density.sum()
    return np.interp(1 - np.arange(1, n_values + 1) / (n_values + 1), cumulative, points)


def estimate_order(eigenvalues: np.ndarray, n_samples: float, is_filtered: bool = False) -> int:
    """The first peak of the evidence, in the form that MELODIC uses, so that orders agree."""
    raw = eigenvalues[:-2]
    raw = raw[raw > 1e-6 * raw[0]]  # filtering and regression leave exact zeros
    n_kept = int((np.cumsum(raw) / raw.sum() < 0.98).sum())
    if not is_filtered:  # otherwise the small eigenvalues are the filter's, and not noise
        # Heavy motion or a spike would use up the whole 98% itself, and leave no noise in view.
        n_kept = max(n_kept, int(_LEAST_SHARE_KEPT * len(raw)))
    n_kept = n_kept if n_kept >= 3 else len(raw) // 2
    values = np.sort(raw / noise_spectrum(len(raw), n_samples))[::-1][:n_kept]
    if n_kept < 3:
        return max(1, len(raw) // 2)

    order = np.arange(1, n_kept + 1)
    tail = np.cumsum(values[::-1])[::-1][1:] / (n_kept - order[:-1])
    noise = np.maximum(np.append(tail, 0.95 * values[-1]), 0.01)
    halves = (n_kept - order + 1) / 2
    prior = np.cumsum([math.lgamma(h) - h * math.log(math.pi) - math.log(2) for h in halves])
    fit = -n_samples / 2 * (np.cumsum(np.log(values)) + (n_kept - order) * np.log(noise))
    n_parameters = n_kept * order - order * (order + 1) / 2
    volume = (n_parameters + order) / 2 * math.log(2 * math.pi) - order / 2 * math.log(n_samples)

    def upper_logs(gaps: np.ndarray) -> np.ndarray:
        return np.log(np.where(np.triu(gaps, 1) > 0, gaps, 1)).sum(axis=1)

    column = values[:, None]
    curvature = np.cumsum(upper_logs(column - values) + upper_logs(1 / noise - 1 / column))
    falls = np.flatnonzero(np.diff(prior + fit + volume + curvature) <= 0)
    return int(falls[0]) + 1 if len(falls) else n_kept
