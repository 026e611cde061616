"""Geometry of symmetric positive definite matrices. Stacks are ``(..., n, n)``."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

MAX_MEAN_ITERATIONS = 30
MEAN_TOLERANCE = 1e-7  # per entry, as in nilearn


def map_eigenvalues(
    function: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray
) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def to_tangent(matrices: Iterable[np.ndarray], reference: np.ndarray) -> Iterator[np.ndarray]:
    """``log(R^-1/2 C R^-1/2)`` for each matrix C in turn, and the reference R."""
    whitener = map_eigenvalues(lambda values: values**-0.5, reference)
    return (map_eigenvalues(np.log, whitener @ one @ whitener) for one in matrices)


def mean_matrix(matrices: Iterable[np.ndarray], identities: int = 0) -> np.ndarray:
    """Their mean, with this many identity matrices among them. One is held at a time."""
    total: Any = 0
    count = identities
    for matrix in matrices:
        total, count = total + matrix, count + 1
    return (total + identities * np.eye(len(total))) / count


def geometric_mean(matrices: Iterable[np.ndarray]) -> np.ndarray:
    """The matrix with the least summed squared geodesic distance, by gradient descent."""
    mean, step, best = mean_matrix(matrices), 1.0, np.inf
    for _ in range(MAX_MEAN_ITERATIONS):
        gradient = mean_matrix(to_tangent(matrices, mean))
        root = map_eigenvalues(np.sqrt, mean)
        mean = root @ map_eigenvalues(np.exp, step * gradient) @ root
        norm = float(np.linalg.norm(gradient))
        if norm < MEAN_TOLERANCE * mean.size:
            break
        step, best = (step / 2, best) if norm > best else (step, norm)
    return mean
