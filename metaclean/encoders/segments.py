"""Resampling runs to one TR, and cutting them into segments."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import signal

from metaclean.connectome.cohort import Cohort
from metaclean.core.errors import InputError


def resample(series: np.ndarray, tr: float, new_tr: float) -> np.ndarray:
    """Fourier resampling of time x region values to ``new_tr``, over the same duration."""
    n_frames = max(1, round(len(series) * tr / new_tr))
    if n_frames == len(series):
        return series
    # Mirrored, so that the end of the run does not ring into its start.
    return signal.resample(np.concatenate([series, series[::-1]]), 2 * n_frames)[:n_frames]


def random_segment(
    series: np.ndarray, shortest: int, longest: int, rng: np.random.Generator
) -> np.ndarray:
    """A segment of uniform length and position, no longer than the run."""
    longest = min(longest, len(series))
    length = rng.integers(min(shortest, longest), longest + 1)
    start = rng.integers(len(series) - length + 1)
    return series[start : start + length]


def pad(segments: Sequence[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """One zero-padded array, segments x frames x regions, and the segments' lengths."""
    lengths = np.array([len(segment) for segment in segments])
    padded = np.zeros((len(segments), lengths.max(), segments[0].shape[1]), np.float32)
    for row, segment in zip(padded, segments, strict=True):
        row[: len(segment)] = segment
    return padded, lengths


def spread_sample(cohort: Cohort, most: int) -> Cohort:
    """At most ``most`` runs, from all parts of the table."""
    return cohort.select(range(0, len(cohort), -(-len(cohort) // most)))


def durations(cohort: Cohort) -> np.ndarray:
    """Each run's length in seconds."""
    return np.array([len(series) for series in cohort.series]) * cohort.trs


def check_frames(cohort: Cohort, least: int | np.ndarray) -> None:
    """Refuse a run with fewer frames than ``least``, which may differ between runs."""
    for row, needed in enumerate(np.broadcast_to(least, len(cohort))):
        if len(cohort.series[row]) < needed:
            cause = f"{cohort.describe(row)} gives {len(cohort.series[row])} time points"
            remedy = f"Give at least {needed:.0f}, or leave it out"
            raise InputError(cohort.source, cause, remedy)


def crop(cohort: Cohort, seconds: float | np.ndarray, position: float) -> Cohort:
    """A window of each run, at its start for ``position`` 0 and at its end for 1."""
    windows = []
    for series, length in zip(cohort.series, np.rint(seconds / cohort.trs), strict=True):
        start = max(0, round((len(series) - length) * position))
        windows.append(series[start : start + int(length)])
    return replace(cohort, series=tuple(windows))
