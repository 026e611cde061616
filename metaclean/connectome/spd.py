"""Geometry of symmetric positive definite matrices. Stacks are ``(..., n, n)``."""

from collections.abc import Callable

import numpy as np

MAX_MEAN_ITERATIONS = 30
MEAN_TOLERANCE = 1e-7  # per entry, as in nilearn


def map_eigenvalues(
    function: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray
) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrices)
    return (vectors * function(values)[..., None, :]) @ vectors.mT


def to_tangent(matrices: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """``log(R^-1/2 C R^-1/2)`` for each matrix C and the reference R."""
    whitener = map_eigenvalues(lambda values: values**-0.5, reference)
    return np.array([map_eigenvalues(np.log, whitener @ one @ whitener) for one in matrices])


def geometric_mean(matrices: np.ndarray) -> np.ndarray:
    """The matrix with the least summed squared geodesic distance, by gradient descent."""
    mean, step, best = matrices.mean(axis=0), 1.0, np.inf
    for _ in range(MAX_MEAN_ITERATIONS):
        gradient = to_tangent(matrices, mean).mean(axis=0)
        root = map_eigenvalues(np.sqrt, mean)
        mean = root @ map_eigenvalues(np.exp, step * gradient) @ root
        norm = float(np.linalg.norm(gradient))
        if norm < MEAN_TOLERANCE * mean.size:
            break
        step, best = (step / 2, best) if norm > best else (step, norm)
    return mean
