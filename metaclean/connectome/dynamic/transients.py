"""Moments when activity changes, from BOLD with the haemodynamic response taken out.

This is the temporal half of total activation: the activity u minimises
``||y - Hu||^2 / 2 + weight * ||Du||_1`` for the response H and the derivative D, and the
transients are Du. The spatial half has no meaning once voxels are averaged into regions.
"""

import math
from functools import lru_cache

import numpy as np

from metaclean.connectome.estimators import standardize

MAX_TIME_POINTS = 5000
_RESPONSE_SECONDS = 32
_MIN_WEIGHT = 0.1  # in SDs; filtered series have no fine-scale noise to measure
_RELAXATION = 1.8
_ITERATIONS = 80  # of ADMM; within about 1% of the optimum


def response_matrix(frames: int, tr: float) -> np.ndarray:
    """Convolution with the double-gamma response, of activity that may start before the run."""
    times = np.arange(0, _RESPONSE_SECONDS, tr)
    response = np.exp(-times) * (times**5 / math.gamma(6) - times**15 / math.gamma(16) / 6)
    matrix = np.zeros((frames, frames + len(times) - 1))
    for row in range(frames):
        matrix[row, row : row + len(times)] = response[::-1] / response.sum()
    return matrix


@lru_cache(maxsize=4)
def _operators(frames: int, tr: float, step_size: float) -> tuple[np.ndarray, np.ndarray]:
    """What takes the data, and the current transients, to the next estimate of Du."""
    response = response_matrix(frames, tr)
    derivative = np.diff(np.eye(response.shape[1]), axis=0)
    normal = response.T @ response + step_size * derivative.T @ derivative
    solved = np.linalg.solve(normal, derivative.T).T
    operators = np.array(solved @ response.T), step_size * np.diff(solved, axis=1)
    # Far from the diagonal the entries would be denormal in float32, and slow.
    from_data, from_estimate = (np.where(abs(m) > 1e-12, m, 0).astype("f4") for m in operators)
    return from_data, from_estimate


def regularisation_weights(scores: np.ndarray) -> np.ndarray:
    """Each region's noise SD, from its second differences, which the slow response lacks."""
    noise = np.median(np.abs(np.diff(scores, 2, axis=0)), axis=0) / (0.6745 * np.sqrt(6))
    return np.maximum(noise, _MIN_WEIGHT)


def transients(series: np.ndarray, tr: float) -> np.ndarray:
    """Sparse changes in activity, time x region like ``series``."""
    scores = standardize(series).astype(np.float32)
    weights = regularisation_weights(scores)
    # ADMM is fastest with a step near the weight; rounding it lets runs share their operators.
    step_size = 2.0 ** round(math.log2(np.median(weights)))
    from_data, from_estimate = _operators(len(scores), float(tr), step_size)
    limit = (weights / step_size).astype(np.float32)
    base = from_data @ scores
    sparse, dual = np.zeros_like(base), np.zeros_like(base)
    for _ in range(_ITERATIONS):
        estimate = base + from_estimate @ (sparse - dual)
        proposal = _RELAXATION * estimate + (1 - _RELAXATION) * sparse + dual
        dual = np.clip(proposal, -limit, limit)
        sparse = proposal - dual
    return sparse[-len(scores) :]
