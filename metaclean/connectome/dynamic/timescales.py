"""The whole dynamic analysis of a cohort, one window length after another."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.dynamic.frames import (
    Frames,
    compare_runs,
    identifiability_matrix,
    sliding_frames,
    sliding_windows,
)
from metaclean.connectome.dynamic.icc import EdgeIcc, EdgeReliability, edge_reliability
from metaclean.connectome.estimators import standardize
from metaclean.connectome.identification import Identification, identify
from metaclean.connectome.pairing import RunPair
from metaclean.core.errors import InputError

MAX_FRAME_ENTRIES = 5 * 10**8  # frames x edges of one run, at 4 bytes each
_MAX_SAMPLE_ENTRIES = 10**8
_MAX_SAMPLE_FRAMES = 4000


@dataclass(frozen=True)
class Timescale:
    """One window length, averaged over the pairs of runs."""

    window: float
    matrix: np.ndarray  # people x people
    curves: np.ndarray  # dIself and dIothers from the best 1, 2, ... frames
    mismatched_curves: np.ndarray
    best_seconds: np.ndarray  # pairs x people x 2: when the best test and retest frames start
    best_sd: np.ndarray  # per edge, across people's best frames
    reliability: EdgeReliability
    mismatched_icc: np.ndarray
    sample: np.ndarray  # the dynamic identifiability matrix of the first few people
    sample_frames: int  # per person

    @property
    def scores(self) -> Identification:
        return identify(self.matrix)


def analyse_timescale(
    cohort: Cohort,
    pairs: Sequence[RunPair],
    window: float,
    step: float,
    permutations: int = 100,
    sample_size: int = 10,
    seed: int = 0,
) -> Timescale:
    """``window`` and ``step`` are in seconds, and every pair holds the same people."""
    lengths = cohort.frames_in(window, "--windows")
    steps = np.maximum(1, np.round(step / cohort.trs)).astype(int)
    kept = map(cohort.kept, range(len(cohort)))
    onsets, windows = zip(*map(sliding_windows, kept, lengths, steps), strict=True)
    if not (counts := np.array([len(own) for own in windows])).all():
        cause = f"every {window:g} s window of {cohort.describe(int(counts.argmin()))} is censored"
        raise InputError("--windows", cause, "Give other lengths, or leave that run out")
    depth, edges = int(counts.min()), len(cohort.regions) * (len(cohort.regions) - 1) // 2
    if counts.max() * edges > MAX_FRAME_ENTRIES:
        cause = f"{counts.max()} frames of {edges:,} edges in one run are over the size limit"
        raise InputError("--step", cause, "Make it longer, or use fewer regions")
    most_frames = min(_MAX_SAMPLE_FRAMES, _MAX_SAMPLE_ENTRIES // edges)
    shown = max(1, min(sample_size, most_frames // depth))

    def frames(row: int, most: int | None = None) -> Frames:
        return sliding_frames(standardize(cohort.series[row]), windows[row][:most])

    comparisons, samples, starts = [], [], []
    for pair in pairs:
        rows = np.transpose([pair.first, pair.second])
        comparisons.append(compare_runs(((frames(a), frames(b)) for a, b in rows), depth))
        chosen = zip(rows.flat, np.ravel(comparisons[-1].matched.best_pairs), strict=True)
        starts.append([onsets[row][frame] * cohort.trs[row] for row, frame in chosen])
        test, retest = ([frames(row, depth) for row in side[:shown]] for side in rows.T)
        samples.append(identifiability_matrix(test, retest))
    best = [np.array(one.matched.best_edges) for one in comparisons]
    mismatched = [one.mismatched for one in comparisons]
    return Timescale(
        window,
        np.mean([one.matrix for one in comparisons], axis=0),
        np.mean([one.matched.curves() for one in comparisons], axis=0),
        np.mean([ranking.curves() for ranking in mismatched], axis=0),
        np.reshape(starts, (len(pairs), -1, 2)),
        np.mean([values.std(axis=0, ddof=1) for values in best], axis=(0, 1)),
        edge_reliability(best, permutations, np.random.default_rng(seed)),
        np.mean([EdgeIcc(np.array(ranking.best_edges))() for ranking in mismatched], axis=0),
        np.mean(samples, axis=0),
        depth,
    )


def peak_windows(windows: Sequence[float], strengths: np.ndarray) -> np.ndarray:
    """The window at which each column of windows x items is largest; NaN if it is always 0."""
    return np.where(strengths.any(axis=0), np.array(windows)[strengths.argmax(axis=0)], np.nan)


def group_means(values: np.ndarray, groups: Sequence[str]) -> dict[str, np.ndarray]:
    """The mean of each group's columns, ignoring NaN."""
    members = np.array(groups)
    present = np.ma.masked_invalid(values)
    return {
        name: np.ma.filled(present[:, members == name].mean(axis=1), np.nan)
        for name in dict.fromkeys(groups)
    }
