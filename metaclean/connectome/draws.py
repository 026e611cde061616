"""How accuracy grows with runs and regions, by the repeated draws of Novi et al. (2023)."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from metaclean.connectome.identification import hits
from metaclean.connectome.matching import Features, Gallery, Matcher, Method
from metaclean.core.runtime import progress

REGION_SUBSETS = 10
_REGION_COUNTS = (10, 20, 30, 40, 60, 100, 200, 400)


@dataclass(frozen=True)
class Saturation:
    """``accuracy = alpha * (1 - exp(-gamma * regions))``, with accuracy from 0 to 1."""

    alpha: float
    gamma: float
    chi_square: float

    def accuracy(self, regions: np.ndarray) -> np.ndarray:
        return self.alpha * -np.expm1(-self.gamma * regions)

    def regions_until(self, gain: float) -> int:
        """The count past which one more region adds less accuracy than ``gain``."""
        return max(0, math.ceil(math.log(self.alpha * self.gamma / gain) / self.gamma))


def draw_accuracies(
    matcher: Matcher, people: Gallery, training_runs: int, draws: int, rng: np.random.Generator
) -> np.ndarray:
    """Each draw holds out one run of everyone, and trains on up to ``training_runs`` others."""
    accuracies = np.empty(draws)
    for draw in range(draws):
        shuffled = [rng.permutation(rows).tolist() for rows in people]
        gallery = [rows[1 : 1 + training_runs] for rows in shuffled]
        accuracies[draw] = hits(matcher.scores(gallery, [rows[0] for rows in shuffled]).T).mean()
    return accuracies


def accuracy_by_runs(
    matcher: Matcher, people: Gallery, draws: int, rng: np.random.Generator
) -> dict[int, np.ndarray]:
    counts = range(1, max(map(len, people)))
    return {
        count: draw_accuracies(matcher, people, count, draws, rng)
        for count in progress(counts, "drawing runs")
    }


def default_region_counts(regions: int) -> list[int]:
    if regions <= _REGION_COUNTS[2]:
        return sorted({max(3, round(regions * step / 5)) for step in range(1, 6)})
    return [*(count for count in _REGION_COUNTS if count < regions), regions]


def accuracy_by_regions(
    blocks: Sequence[Sequence[np.ndarray]],
    method: Method,
    people: Gallery,
    counts: Sequence[int],
    draws: int,
    rng: np.random.Generator,
) -> dict[int, np.ndarray]:
    """With one training run, on random subsets of the regions that all ``blocks`` of runs share."""
    regions = blocks[0][0].shape[1]
    accuracies = {}
    for count in progress(counts, "drawing regions"):
        repeats = []
        for _ in range(1 if count == regions else REGION_SUBSETS):
            chosen = np.sort(rng.choice(regions, count, replace=False))
            edges = [method.edges([run[:, chosen] for run in runs]) for runs in blocks]
            matcher = Features(edges).matcher(method.match)
            repeats.append(draw_accuracies(matcher, people, 1, draws, rng))
        accuracies[count] = np.concatenate(repeats)
    return accuracies


def fit_saturation(regions: np.ndarray, accuracies: np.ndarray) -> Saturation | None:
    """The least-squares curve, or None where the points cannot fix its two parameters."""
    if len(regions) < 3 or not accuracies.any():
        return None
    fit = least_squares(
        lambda values: Saturation(values[0], values[1], 0).accuracy(regions) - accuracies,
        [0.99 * accuracies.max(), 2 / regions.max()],
        bounds=([1e-9, 1e-6], [1, 10]),
    )
    chi_square = np.sum(fit.fun**2 / (accuracies + fit.fun))
    return Saturation(float(fit.x[0]), float(fit.x[1]), float(chi_square))
