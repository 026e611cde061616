"""Symmetric FastICA with a skewness contrast, which suits sparse, mostly positive maps.

FastICA's own step crawls where components are weak. So it serves as the preconditioner of L-BFGS,
which climbs the same contrast, the sum of E[u³], to the same fixed points in fewer passes.
"""

from collections import deque
from dataclasses import dataclass

import numpy as np

from metaclean.core.parallel import map_voxels

MAX_ITERATIONS = 500
TOLERANCE = 5e-5
_PLAIN_STEPS = 5  # FastICA is quick at first, and makes every skewness positive
_MEMORY = 7
_MAX_TURN = 0.5  # radians that one step may turn a component

_History = deque[tuple[np.ndarray, np.ndarray]]  # past turns, and how each lowered the gradient


@dataclass(frozen=True, eq=False)
class Rotation:
    """``matrix.T @ whitened`` are the sources. An iteration is one pass over the data."""

    matrix: np.ndarray
    iterations: int
    converged: bool


def fastica(
    whitened: np.ndarray,
    start: np.ndarray | None = None,
    max_iterations: int = MAX_ITERATIONS,
    tolerance: float = TOLERANCE,
) -> Rotation:
    """Rotate ``whitened`` (components, voxels) until a FastICA step would leave it in place.

    Without a ``start``, it begins at the axes as they are.
    """
    matrix = np.eye(len(whitened)) if start is None else start
    moments = _moments(whitened, matrix)
    history: _History = deque(maxlen=_MEMORY)
    for iteration in range(1, max_iterations):
        turn = orthogonalise(moments)
        if 1 - np.abs(turn.diagonal()).min() < tolerance:
            return Rotation(matrix @ turn, iteration, True)
        if history:
            turn = _quasi_newton_turn(moments, history)
        turned = _moments(whitened, matrix @ turn)
        if history and turned.trace() <= moments.trace():
            history.clear()
            continue
        step, change = (turn - turn.T) / 2, _gradient(moments) - _gradient(turned)
        if iteration > _PLAIN_STEPS and np.vdot(step, change) > 0:
            history.append((step, change))
        matrix, moments = matrix @ turn, turned
    return Rotation(matrix, max_iterations, False)


def orthogonalise(matrix: np.ndarray) -> np.ndarray:
    left, _, right = np.linalg.svd(matrix)
    return left @ right


def _moments(whitened: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """E[u_i u_j²] for the sources u. Its trace is the contrast."""
    unmixing = matrix.T.astype(np.float32)

    def products(voxels: slice) -> np.ndarray:
        sources = unmixing @ whitened[:, voxels]
        return whitened[:, voxels] @ np.square(sources, out=sources).T

    n_voxels = whitened.shape[1]
    return matrix.T @ sum(map_voxels(products, n_voxels), np.zeros_like(matrix)) / n_voxels


def _gradient(moments: np.ndarray) -> np.ndarray:
    return moments - moments.T


def _quasi_newton_turn(moments: np.ndarray, history: _History) -> np.ndarray:
    """L-BFGS's two loops, around the curvature that independent sources would have."""
    skewness = np.abs(moments.diagonal())
    curvature = skewness[:, None] + skewness + 1e-12
    direction, weights = _gradient(moments), []
    for step, change in reversed(history):
        weights.append(np.vdot(step, direction) / np.vdot(step, change))
        direction -= weights[-1] * change
    step, change = history[-1]
    direction *= np.vdot(step, change) / np.vdot(change, change / curvature) / curvature
    for (step, change), weight in zip(history, reversed(weights), strict=True):
        direction += step * (weight - np.vdot(change, direction) / np.vdot(step, change))
    direction /= max(1, np.linalg.norm(direction, axis=0).max() / _MAX_TURN)
    return orthogonalise(np.eye(len(moments)) + direction)
