"""Sliding-window connectomes, called frames, and how alike they are between people."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from metaclean.connectome.cohort import MIN_FRAMES

_FLAT = 1e-5  # a window whose SD is below this share of its run's has only rounding left


@dataclass(frozen=True)
class Frames:
    """One run's windows x edges, split into each frame's mean, length and direction.

    The product of two rows of ``unit`` is the correlation between those frames.
    """

    unit: np.ndarray
    means: np.ndarray
    norms: np.ndarray

    def edges(self, frame: int) -> np.ndarray:
        return self.unit[frame] * self.norms[frame] + self.means[frame]


def sliding_windows(kept: np.ndarray, length: int, step: int) -> tuple[np.ndarray, list[slice]]:
    """When each window starts, and its rows in a series of the ``kept`` time points.

    Lengths are in time points. A window that censoring has cost over half of them is left out.
    """
    starts, before = np.arange(0, len(kept) - length + 1, step), np.append(0, np.cumsum(kept))
    starts = starts[before[starts + length] - before[starts] >= max(MIN_FRAMES, length / 2)]
    return starts, [slice(before[start], before[start + length]) for start in starts]


def sliding_frames(scores: np.ndarray, windows: Sequence[slice]) -> Frames:
    """Pearson connectomes of standardised time x region ``scores``."""
    regions = scores.shape[1]
    upper = np.ravel_multi_index(np.triu_indices(regions, 1), (regions, regions))
    scores = scores.astype(np.float32)
    frames = np.empty((len(windows), len(upper)), dtype=np.float32)
    # One window at a time stays in the cache, which beats a batched product.
    for frame, rows in zip(frames, windows, strict=True):
        centred = scores[rows] - scores[rows].mean(axis=0)
        power = np.einsum("tr,tr->r", centred, centred)
        centred *= np.where(power > len(centred) * _FLAT**2, power, np.float32(np.inf)) ** -0.5
        np.take(centred.T @ centred, upper, out=frame, mode="clip")
    means = frames.mean(axis=1)
    frames -= means[:, None]
    norms = np.sqrt(np.einsum("fe,fe->f", frames, frames))
    frames /= np.where(norms > 0, norms, 1)[:, None]
    return Frames(frames, means, norms)


def identifiability_matrix(test: Sequence[Frames], retest: Sequence[Frames]) -> np.ndarray:
    """The correlation of every test frame with every retest frame, person after person."""
    columns = np.vstack([frames.unit for frames in retest])
    return np.vstack([frames.unit @ columns.T for frames in test])


class Ranking:
    """Gathers people's frames, best first: those most like some frame of their other run.

    dIothers is a mean of products, so it follows from running sums over people, and the
    dynamic identifiability matrix is never formed.
    """

    def __init__(self, depth: int) -> None:
        self.depth = depth  # the number of frames in the shortest run
        self.self_sums: list[np.ndarray] = []
        self.best_pairs: list[tuple[int, int]] = []
        self.best_edges: list[np.ndarray] = []
        self._totals: list[np.ndarray] = []

    def add(self, test: Frames, retest: Frames) -> None:
        block = test.unit @ retest.unit.T
        orders = [np.argsort(-block.max(axis=axis), kind="stable")[: self.depth] for axis in (1, 0)]
        ranked = block[np.ix_(*orders)].astype(float)
        self.self_sums.append(np.diag(ranked.cumsum(axis=0).cumsum(axis=1)).copy())
        if not self._totals:
            self._totals = [np.zeros((self.depth, test.unit.shape[1]), np.float32) for _ in orders]
        for total, frames, order in zip(self._totals, (test, retest), orders, strict=True):
            total += frames.unit[order]
        row, column = divmod(int(block.argmax()), block.shape[1])
        self.best_pairs.append((row, column))
        self.best_edges.append(np.array([test.edges(row), retest.edges(column)]))

    def curves(self) -> np.ndarray:
        """dIself and dIothers (2 x depth) from everyone's best 1, 2, ... frames."""
        people, pairs = len(self.self_sums), np.arange(1, self.depth + 1) ** 2
        own = np.sum(self.self_sums, axis=0)
        everyone = np.einsum("fe,fe->f", *(t.cumsum(axis=0, dtype=float) for t in self._totals))
        return np.array([own / people, (everyone - own) / (people * (people - 1))]) / pairs


@dataclass(frozen=True)
class Comparison:
    """Test against retest, at one window length."""

    matrix: np.ndarray  # people x people: the mean of each block of the dynamic matrix
    matched: Ranking
    mismatched: Ranking  # each test run with the next person's retest: selection alone


def compare_runs(people: Iterable[tuple[Frames, Frames]], depth: int) -> Comparison:
    """Go through everyone's test and retest frames, holding only a few runs in memory."""
    matched, mismatched = Ranking(depth), Ranking(depth)
    means: list[list[np.ndarray]] = []
    previous_test = None
    for test, retest in people:
        matched.add(test, retest)
        means.append([frames.unit.mean(axis=0, dtype=float) for frames in (test, retest)])
        if previous_test is None:
            first_retest = retest
        else:
            mismatched.add(previous_test, retest)
        previous_test = test
    mismatched.add(test, first_retest)
    tests, retests = np.swapaxes(means, 0, 1)
    return Comparison(tests @ retests.T, matched, mismatched)
