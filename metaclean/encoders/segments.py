"""Resampling runs to one TR, and cutting them into segments."""

from collections.abc import Sequence

import numpy as np
from scipy import signal

from metaclean.connectome.cohort import MIN_FRAMES, Cohort
from metaclean.connectome.dynamic.frames import sliding_windows
from metaclean.connectome.filtering import bridge
from metaclean.core.errors import InputError


def resample(
    series: np.ndarray, tr: float, new_tr: float, kept: np.ndarray | None = None
) -> np.ndarray:
    """Fourier resampling of time x region values to ``new_tr``, over the same duration.

    ``series`` holds the ``kept`` time points of its run. What falls in a gap is left out again.
    """
    kept = np.ones(len(series), bool) if kept is None else kept
    n_frames = max(1, round(len(kept) * tr / new_tr))
    if n_frames == len(kept):
        return series
    whole = series if kept.all() else bridge(series, kept).astype(series.dtype)
    # Mirrored, so that the end of the run does not ring into its start.
    resampled = signal.resample(np.concatenate([whole, whole[::-1]]), 2 * n_frames)[:n_frames]
    nearest = np.rint(np.arange(n_frames) * len(kept) / n_frames).astype(int)
    return resampled[kept.take(nearest, mode="clip")]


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
    """Each run's length in seconds, with its censored time points."""
    return cohort.spans * cohort.trs


def check_frames(cohort: Cohort, least: int | np.ndarray) -> None:
    """Refuse a run with fewer frames than ``least``, which may differ between runs."""
    for row, needed in enumerate(np.broadcast_to(least, len(cohort))):
        if len(cohort.series[row]) < needed:
            cause = f"{cohort.describe(row)} gives {len(cohort.series[row])} time points"
            remedy = f"Give at least {needed:.0f}, or leave it out"
            raise InputError(cohort.source, cause, remedy)


def crop(cohort: Cohort, seconds: float | np.ndarray, position: float) -> Cohort:
    """A window of each run, at its start for ``position`` 0 and at its end for 1.

    One that censoring has cost over half of its time points moves to the nearest that is fuller.
    """
    lengths, starts = np.minimum(np.rint(seconds / cohort.trs).astype(int), cohort.spans), []
    for row, (span, length) in enumerate(zip(cohort.spans, lengths, strict=True)):
        wanted = round((span - length) * position)
        usable = sliding_windows(cohort.kept(row), length, 1)[0]
        starts.append(usable[np.abs(usable - wanted).argmin()] if len(usable) else wanted)
    windows = cohort.windows(starts, lengths)
    check_frames(windows, np.minimum(MIN_FRAMES, lengths))
    return windows
