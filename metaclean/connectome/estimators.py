"""Connectivity matrices from time-by-region series.

Each region is standardised first, so its units do not matter. A flat region has no
connections: its row is that of the identity, and ``flat_regions`` says where those are.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from metaclean.connectome.spd import geometric_mean, map_eigenvalues, mean_matrix, to_tangent

_IDENTITY_RUNS = 5  # the identity's weight in a cohort's mean, which few runs leave singular
_MIN_SHRINKAGE = 1e-6  # Ledoit and Wolf's estimate can be 0 for a singular matrix
_MAX_DOUBLES = 25_000_000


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


def cohort_tangent(correlations: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    """How each Pearson matrix departs from the cohort's, in the tangent space at their mean.

    Each is first shrunk halfway to that mean. Shrinking to the identity instead would drown
    the weak modes of a short run, which is where people differ most.
    """
    mean = mean_matrix(correlations, _IDENTITY_RUNS)
    return to_tangent(((matrix + mean) / 2 for matrix in correlations), mean)


def fill_missing(correlations: Iterable[np.ndarray], missing: np.ndarray) -> Iterator[np.ndarray]:
    """Give each run's ``missing`` regions (runs x regions) what the cohort predicts for them.

    A missing region is regressed on the others in the cohort's mean matrix, and that regression
    is applied to the run's own matrix. Measured entries stay, and so does positive definiteness.
    """
    mean = mean_matrix(correlations, 1)
    for matrix, absent in zip(correlations, missing, strict=True):
        if absent.any():
            seen = np.ix_(~absent, ~absent)
            weights = np.linalg.solve(mean[seen], mean[~absent]).T
            matrix = mean + weights @ (matrix[seen] - mean[seen]) @ weights.T
            scale = np.diag(matrix) ** -0.5
            matrix *= np.outer(scale, scale)
        yield matrix


def edges(matrices: np.ndarray) -> np.ndarray:
    """The entries above the diagonal, row by row: ``(..., n, n)`` to ``(..., n(n-1)/2)``."""
    upper = ~np.tri(matrices.shape[-1], dtype=bool)
    return matrices[upper] if matrices.ndim == 2 else matrices[..., upper]


def edge_matrix(values: np.ndarray, diagonal: float = 0) -> np.ndarray:
    """The symmetric matrix whose ``edges`` are ``values``."""
    size = round((1 + np.sqrt(1 + 8 * len(values))) / 2)
    matrix, upper = np.full((size, size), diagonal, dtype=float), ~np.tri(size, dtype=bool)
    matrix[upper] = matrix.T[upper] = values
    return matrix


def storage_type(count: int) -> type[np.floating]:
    """Double precision, unless so many values would need much memory."""
    return np.float64 if count <= _MAX_DOUBLES else np.float32


class PackedCorrelations:
    """Many runs' correlation matrices, stored as runs x edges and unpacked one at a time."""

    def __init__(self, n_runs: int, n_regions: int) -> None:
        shape = n_runs, n_regions * (n_regions - 1) // 2
        self.edges = np.empty(shape, storage_type(shape[0] * shape[1]))

    def __iter__(self) -> Iterator[np.ndarray]:
        return (edge_matrix(row, 1) for row in self.edges)

    def store(self, matrices: Iterable[np.ndarray]) -> None:
        """Each of ``matrices`` may be made, when it is asked for, from the one that it replaces."""
        for row, matrix in zip(self.edges, matrices, strict=True):
            row[:] = edges(matrix)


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
        return self.fit_correlations([*self.correlations(runs)]) if self.kind == "tangent" else self

    def fit_correlations(self, correlations: Iterable[np.ndarray]) -> "Connectivity":
        if self.kind != "tangent":
            return self
        return Connectivity(self.kind, geometric_mean(correlations))

    def transform(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """Matrices, runs x regions x regions."""
        return np.array([*self.from_correlations(self.correlations(runs))])

    def correlations(self, runs: Sequence[np.ndarray]) -> Iterator[np.ndarray]:
        """The correlation matrices that this kind starts from."""
        return map(pearson if self.kind == "pearson" else shrunk_correlation, runs)

    def from_correlations(self, correlations: Iterable[np.ndarray]) -> Iterable[np.ndarray]:
        if self.kind == "pearson":
            return correlations
        if self.kind == "partial":
            return map(partial_correlation, correlations)
        if self.reference is None:
            return (map_eigenvalues(np.log, matrix) for matrix in correlations)
        return to_tangent(correlations, self.reference)


def run_matrix(series: np.ndarray, estimator: Connectivity) -> np.ndarray:
    """The connectome of the regions with signal, in a full-size matrix that is NaN elsewhere."""
    present = ~flat_regions(series)
    matrix = np.full((len(present), len(present)), np.nan)
    matrix[np.ix_(present, present)] = estimator.transform([series[:, present]])[0]
    return matrix
