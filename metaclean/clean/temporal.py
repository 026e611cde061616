"""Filtering, censoring and orthogonalising, on (volumes, columns) arrays."""

from collections.abc import Callable

import numpy as np

from metaclean.clean.regressors import standardise
from metaclean.core.errors import InputError


def fast_cosines(n_volumes: int, t_r: float, cutoff: float) -> np.ndarray:
    """The discrete cosines whose period is under ``cutoff`` seconds: a low-pass as regressors."""
    if not cutoff > 2 * t_r:
        remedy = f"Give a period in seconds, above twice the TR ({2 * t_r:g}); 0.1 Hz is 10"
        raise InputError("--lowpass", f"got {cutoff:g}", remedy)
    orders = np.arange(int(2 * n_volumes * t_r / cutoff) + 1, n_volumes)
    return np.cos(np.pi * np.outer(np.arange(n_volumes) + 0.5, orders) / n_volumes)


def mirrored_spectrum(columns: np.ndarray) -> np.ndarray:
    """Of each column followed by its reverse, so that its two ends make no jump."""
    return np.fft.rfft(np.concatenate([columns, columns[::-1]]), axis=0)


def filter_columns(
    columns: np.ndarray, t_r: float, gain: Callable[[np.ndarray], np.ndarray]
) -> np.ndarray:
    """Scale each frequency by ``gain(Hz)``."""
    count, spectrum = len(columns), mirrored_spectrum(columns)
    return np.fft.irfft(spectrum * gain(np.fft.rfftfreq(2 * count, t_r))[:, None], axis=0)[:count]


def is_low_passed(columns: np.ndarray) -> bool:
    """Whether the columns lack the top third of their spectrum, as after a low-pass filter."""
    power = np.abs(mirrored_spectrum(columns)[1:]) ** 2
    return bool((power[2 * len(power) // 3 :].sum(axis=0) < 0.01 * power.sum(axis=0)).all())


def spikes(censored: np.ndarray) -> np.ndarray:
    """One regressor per censored volume, which takes that volume out of the rest of the fit."""
    return (np.arange(len(censored))[:, None] == np.flatnonzero(censored)).astype(float)


def running_line_highpass(columns: np.ndarray, t_r: float, cutoff: float) -> np.ndarray:
    """FSL's high-pass: subtract a Gaussian-weighted line fitted around each volume, and demean.

    As in FIX, a ``cutoff`` of 0 removes one straight line, and a negative one only the mean.
    """
    if 0 < cutoff <= 2 * t_r or not np.isfinite(cutoff):
        remedy = f"Give a period in seconds above twice the TR ({2 * t_r:g}), 0 or -1"
        raise InputError("--highpass", f"got {cutoff:g}", remedy)
    if cutoff >= 0:
        times = np.arange(len(columns), dtype=float)
        lags, sigma = times - times[:, None], cutoff / (2 * t_r) or np.inf
        weights = np.exp(-0.5 * (lags / sigma) ** 2) * (np.abs(lags) <= 3 * sigma)
        s0, s1, s2 = ((weights * lags**power).sum(axis=1, keepdims=True) for power in range(3))
        trend = weights * (s2 - s1 * lags) / (s0 * s2 - s1**2)
        columns = columns - trend.astype(columns.dtype) @ (columns - columns[0])
    return columns - columns.mean(axis=0)


def noise_regressors(
    mixing: np.ndarray, noise: np.ndarray, dummy_scans: int
) -> tuple[np.ndarray, np.ndarray]:
    """The noise time courses, plain and with the signal ones regressed out.

    Both come from the steady volumes alone, and are 0 in the dummy scans.
    """
    courses = standardise(mixing[dummy_scans:].astype(float))
    plain, signal = courses[:, noise], courses[:, ~noise]
    orthogonal = plain - signal @ (np.linalg.pinv(signal) @ plain)
    padding = ((dummy_scans, 0), (0, 0))
    return np.pad(plain, padding), np.pad(orthogonal, padding)
