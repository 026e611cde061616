"""Symmetric FastICA with a skewness contrast, which suits sparse, mostly positive maps."""

from dataclasses import dataclass

import numpy as np

MAX_ITERATIONS = 500
TOLERANCE = 5e-5
_BLOCK_VOXELS = 2048  # keeps a block's sources in cache between the two products


@dataclass(frozen=True, eq=False)
class Rotation:
    """``matrix.T @ whitened`` are the sources."""

    matrix: np.ndarray
    iterations: int
    converged: bool


def _orthogonalise(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def fastica(whitened: np.ndarray, seed: int, max_iterations: int = MAX_ITERATIONS) -> Rotation:
    """Rotate ``whitened`` (components, voxels) by B <- 3 E[z u²] - B E[u], with u = Bᵀz."""
    n_components, n_voxels = whitened.shape
    matrix = _orthogonalise(np.random.default_rng(seed).normal(size=(n_components, n_components)))
    centre = whitened.mean(axis=1, dtype=float)
    for iteration in range(1, max_iterations + 1):
        unmixing, moments = matrix.T.astype(np.float32), np.zeros_like(matrix)
        for start in range(0, n_voxels, _BLOCK_VOXELS):
            block = whitened[:, start : start + _BLOCK_VOXELS]
            sources = unmixing @ block
            moments += block @ np.square(sources, out=sources).T
        previous, matrix = (
            matrix,
            _orthogonalise(3 * moments / n_voxels - matrix * (centre @ matrix)),
        )
        if 1 - np.abs((matrix * previous).sum(axis=0)).min() < TOLERANCE:
            return Rotation(matrix, iteration, True)
    return Rotation(matrix, max_iterations, False)
