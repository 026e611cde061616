"""One rotation from several starts, since the contrast has many nearly equal optima."""

from dataclasses import replace

import numpy as np

from metaclean.core.parallel import map_ordered
from metaclean.ica.fastica import Rotation, fastica, orthogonalise
from metaclean.ica.normalise import column_squares

_N_RANDOM_STARTS = 4
_QUICK_ITERATIONS, _WARM_UP_ITERATIONS = 25, 40
_QUICK_VOXELS, _WARM_UP_VOXELS = 100, 200  # for each component
_TOLERANCE = 1e-3  # the averaging moves components further than this


def consensus_rotation(whitened: np.ndarray, seed: int) -> Rotation:
    """Average the full fit from the principal axes with quick fits from random starts.

    Quick fits see only the strongest voxels, which carry most of the skewness; so does the first
    part of the full one. Together they weigh as much as the full fit, and each component of
    theirs counts as far as it matches.
    """
    count, rng = len(whitened), np.random.default_rng(seed)
    ranking = np.argsort(-column_squares(whitened))

    def fit(plan: tuple[np.ndarray | None, int, int]) -> np.ndarray:
        start, n_voxels, iterations = plan
        strongest = whitened.take(np.sort(ranking[: n_voxels * max(count, 20)]), axis=1)
        return fastica(strongest, start, iterations).matrix

    starts = (orthogonalise(rng.normal(size=(count, count))) for _ in range(_N_RANDOM_STARTS))
    plans = [(start, _QUICK_VOXELS, _QUICK_ITERATIONS) for start in starts]
    warm, *quick = map_ordered(fit, [(None, _WARM_UP_VOXELS, _WARM_UP_ITERATIONS), *plans])
    full = fastica(whitened, warm, tolerance=_TOLERANCE)
    total = _N_RANDOM_STARTS * full.matrix
    for matrix in quick:
        cosines = full.matrix.T @ matrix
        closest = np.abs(cosines).argmax(axis=1)
        total += matrix[:, closest] * cosines[np.arange(count), closest] ** 3
    return replace(full, matrix=orthogonalise(total))
