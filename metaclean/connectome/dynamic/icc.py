"""How reliably each edge tells people apart."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaclean.connectome.estimators import edge_matrix

GOOD_ICC = 0.4


@dataclass(frozen=True)
class EdgeReliability:
    icc: np.ndarray  # per edge
    p_values: np.ndarray  # per edge, against the largest ICC of each shuffle (family-wise)
    null_maxima: np.ndarray  # per shuffle


class EdgeIcc:
    """One-way ICC(1,1) of every edge of people x 2 x edges ``values``; 0 where nothing varies."""

    def __init__(self, values: np.ndarray) -> None:
        centred = values - values.mean(axis=(0, 1), dtype=float)
        self.test, self.retest = np.ascontiguousarray(centred.swapaxes(0, 1))
        self.power = np.einsum("pre,pre->e", centred, centred)

    def __call__(self, order: np.ndarray | slice = slice(None)) -> np.ndarray:
        """With the retest runs dealt to people in ``order``."""
        people = len(self.test)
        cross = 2 * np.einsum("pe,pe->e", self.test, self.retest[order])
        between, within = (self.power + cross) / (people - 1), (self.power - cross) / people
        total = between + within
        return np.divide(between - within, total, out=np.zeros_like(total), where=total > 1e-12)


def edge_reliability(
    pairs: Sequence[np.ndarray], permutations: int, rng: np.random.Generator
) -> EdgeReliability:
    """The mean ICC over pairs of runs, and its null when the retest runs' labels are shuffled."""
    measures = [EdgeIcc(values) for values in pairs]
    icc = np.mean([measure() for measure in measures], axis=0)
    orders = (rng.permutation(len(pairs[0])) for _ in range(permutations))
    maxima = np.array([np.mean([one(order) for one in measures], axis=0).max() for order in orders])
    as_large = permutations - np.searchsorted(np.sort(maxima), icc)
    return EdgeReliability(icc, np.asarray((as_large + 1) / (permutations + 1)), maxima)


def nodal_strength(icc: np.ndarray, thresholded: bool = False) -> np.ndarray:
    """Each region's summed ICC, optionally over its good edges alone."""
    return edge_matrix(np.where(icc > GOOD_ICC, icc, 0) if thresholded else icc).sum(axis=1)
