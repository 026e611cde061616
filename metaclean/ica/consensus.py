"""One rotation from several starts, since the contrast has many nearly equal optima."""

from dataclasses import replace

import numpy as np

from metaclean.core.parallel import map_ordered
from metaclean.ica.fastica import Rotation, fastica, orthogonalise
from metaclean.ica.normalise import column_squares

_N_RANDOM_STARTS = 4
_QUICK_ITERATIONS = 25
_VOXELS_PER_COMPONENT = 100


def consensus_rotation(whitened: np.ndarray, seed: int) -> Rotation:
    """Average the full fit from the principal axes with quick fits from random starts.

    The quick fits see only the strongest voxels, which carry most of the skewness. Together they
    weigh as much as the full fit, and each component of theirs counts as far as it matches.
    """
    count = len(whitened)
    strongest = np.argsort(-column_squares(whitened))[: max(2000, _VOXELS_PER_COMPONENT * count)]
    some, rng = whitened.take(np.sort(strongest), axis=1), np.random.default_rng(seed)
    starts = [orthogonalise(rng.normal(size=(count, count))) for _ in range(_N_RANDOM_STARTS)]
    full = fastica(whitened)
    total = _N_RANDOM_STARTS * full.matrix
    for quick in map_ordered(lambda start: fastica(some, start, _QUICK_ITERATIONS), starts):
        cosines = full.matrix.T @ quick.matrix
        closest = np.abs(cosines).argmax(axis=1)
        total += quick.matrix[:, closest] * cosines[np.arange(count), closest]
    return replace(full, matrix=orthogonalise(total))
