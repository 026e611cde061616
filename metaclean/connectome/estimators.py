"""Connectivity matrices from time-by-region series.

Each region is standardised first, so its units do not matter. A flat region has no
connections: its row is that of the identity, and ``flat_regions`` says where those are.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaclean.connectome.spd import geometric_mean, to_tangent

_IDENTITY_RUNS = 5  # the identity's weight in a cohort's mean, which few runs leave singular
_MIN_SHRINKAGE = 1e-6  # Ledoit and Wolf's estimate can be 0 for a singular matrix


def flat_regions(series: np.ndarray) -> np.ndarray:
    """Which columns never change, beyond rounding, or hold a missing value."""
    return ~(np.ptp(series, axis=-2) > 1e-12 * np.abs(series).max(axis=-2))


def standardize(series: np.ndarray) -> np.ndarray:
    """Columns with mean 0 and variance 1, or all 0 where flat. Takes stacks of series too."""
    series = np.asarray(series, dtype=np.float64)
    flat = flat_regions(series)[..., None, :]
    centred = np.where(flat, 0, series - series.mean(axis=-2, keepdims=True))
    return centred / np.where(flat, 1, centred.std(axis=-2, keepdims=True))


def pearson(series: np.ndarray) -> np.ndarray:
    scores = standardize(series)
    matrix = scores.T @ scores / len(scores)
    np.fill_diagonal(matrix, 1)
    return matrix


def shrunk_correlation(series: np.ndarray) -> np.ndarray:
    """Pearson's matrix, shrunk towards the identity as Ledoit and Wolf (2004) prescribe."""
    scores, matrix = standardize(series), pearson(series)
    identity = np.eye(len(matrix))
    distance = np.sum((matrix - identity) ** 2)
    power = np.sum(scores**2, axis=1)
    noise = (np.mean(power**2) - distance - power.mean()) / len(scores)
    shrinkage = np.clip(noise / distance, _MIN_SHRINKAGE, 1) if distance else 1
    return (1 - shrinkage) * matrix + shrinkage * identity


def partial_correlation(correlation: np.ndarray) -> np.ndarray:
    precision = np.linalg.inv(correlation)
    scale = np.diag(precision) ** -0.5
    matrix = -precision * np.outer(scale, scale)
    np.fill_diagonal(matrix, 1)
    return matrix


def cohort_tangent(correlations: np.ndarray) -> np.ndarray:
    """How each Pearson matrix departs from the cohort's, in the tangent space at their mean.

    Each is first shrunk halfway to that mean. Shrinking to the identity instead would drown
    the weak modes of a short run, which is where people differ most.
    """
    prior = _IDENTITY_RUNS * np.eye(correlations.shape[-1])
    mean = (correlations.sum(axis=0) + prior) / (len(correlations) + _IDENTITY_RUNS)
    tangents = to_tangent((correlations + mean) / 2, mean)
    return tangents - tangents.mean(axis=0)


def fill_missing(correlations: np.ndarray, missing: np.ndarray) -> np.ndarray:
    """Give each run's ``missing`` regions (runs x regions) what the cohort predicts for them.

    A missing region is regressed on the others in the cohort's mean matrix, and that regression
    is applied to the run's own matrix. Measured entries stay, and so does positive definiteness.
    """
    prior = np.eye(missing.shape[1])
    mean = (correlations.sum(axis=0) + prior) / (len(correlations) + 1)
    filled = correlations.copy()
    for matrix, absent in zip(filled, missing, strict=True):
        if absent.any():
            seen = np.ix_(~absent, ~absent)
            weights = np.linalg.solve(mean[seen], mean[~absent]).T
            matrix[:] = mean + weights @ (matrix[seen] - mean[seen]) @ weights.T
            scale = np.diag(matrix) ** -0.5
            matrix *= np.outer(scale, scale)
    return filled


def edges(matrices: np.ndarray) -> np.ndarray:
    """The entries above the diagonal, row by row: ``(..., n, n)`` to ``(..., n(n-1)/2)``."""
    rows, columns = np.triu_indices(matrices.shape[-1], 1)
    return matrices[..., rows, columns]


def edge_matrix(values: np.ndarray, diagonal: float = 0) -> np.ndarray:
    """The symmetric matrix whose ``edges`` are ``values``."""
    size = round((1 + np.sqrt(1 + 8 * len(values))) / 2)
    matrix = np.full((size, size), diagonal, dtype=float)
    rows, columns = np.triu_indices(size, 1)
    matrix[rows, columns] = matrix[columns, rows] = values
    return matrix


@dataclass(frozen=True)
class Connectivity:
    """One kind of connectome. Only the tangent kind learns anything: its ``reference``.

    >>> train, test = np.random.default_rng(0).normal(size=(2, 5, 100, 4))
    >>> edges(Connectivity("tangent").fit(train).transform(test)).shape
    (5, 6)
    """

    kind: str = "pearson"
    reference: np.ndarray | None = None  # the identity, until fitted

    def fit(self, runs: Sequence[np.ndarray]) -> "Connectivity":
        """A fitted copy."""
        return self.fit_correlations(self.correlations(runs)) if self.kind == "tangent" else self

    def fit_correlations(self, correlations: np.ndarray) -> "Connectivity":
        if self.kind != "tangent":
            return self
        return Connectivity(self.kind, geometric_mean(correlations))

    def transform(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """Matrices, runs x regions x regions."""
        return self.from_correlations(self.correlations(runs))

    def correlations(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """The correlation matrices that this kind starts from."""
        estimate = pearson if self.kind == "pearson" else shrunk_correlation
        return np.array([estimate(series) for series in runs])

    def from_correlations(self, correlations: np.ndarray) -> np.ndarray:
        if self.kind == "pearson":
            return correlations
        if self.kind == "partial":
            return np.array([partial_correlation(matrix) for matrix in correlations])
        identity = np.eye(correlations.shape[-1])
        return to_tangent(correlations, identity if self.reference is None else self.reference)


def run_matrix(series: np.ndarray, estimator: Connectivity) -> np.ndarray:
    """The connectome of the regions with signal, in a full-size matrix that is NaN elsewhere."""
    present = ~flat_regions(series)
    matrix = np.full((len(present), len(present)), np.nan)
    matrix[np.ix_(present, present)] = estimator.transform([series[:, present]])[0]
    return matrix
