"""How well two sets of runs of the same people can be paired."""

from dataclasses import dataclass

import numpy as np

from metaclean.connectome.estimators import standardize


@dataclass(frozen=True)
class Identification:
    """Scores of a similarity matrix. ``idiff`` is ``100 * (iself - iothers)``."""

    identification_rate: float  # 0 to 1, the mean of both directions
    forward_rate: float  # rows that pick their own column
    backward_rate: float  # columns that pick their own row
    iself: float
    iothers: float
    idiff: float


def correlate_rows(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Pearson's r between every row of ``first`` and every row of ``second``."""
    return standardize(first.T).T @ standardize(second.T) / first.shape[1]


def own_and_rival(similarity: np.ndarray) -> np.ndarray:
    """Each row's score for its own column, and its best for any other: 2 x rows."""
    others = np.where(np.eye(len(similarity), dtype=bool), -np.inf, similarity)
    return np.array([np.diag(similarity), others.max(axis=1)])


def hits(similarity: np.ndarray) -> np.ndarray:
    """Whether each row is most like its own column. A tie is a miss."""
    return np.greater(*own_and_rival(similarity))


def identify(similarity: np.ndarray) -> Identification:
    """Score a square matrix whose row i and column i are the same person; larger is more alike.

    >>> identify(np.array([[0.75, 0.25], [0.25, 0.75]])).idiff
    50.0
    """
    forward, backward = float(hits(similarity).mean()), float(hits(similarity.T).mean())
    iself = float(np.diag(similarity).mean())
    iothers = float(similarity[~np.eye(len(similarity), dtype=bool)].mean())
    rate = (forward + backward) / 2
    return Identification(rate, forward, backward, iself, iothers, 100 * (iself - iothers))
