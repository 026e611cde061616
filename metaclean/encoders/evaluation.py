"""Identification by pair of durations, and variation within and between people."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.identification import correlate_rows, identify
from metaclean.connectome.pairing import RunPair
from metaclean.core.options.encoders import N_WINDOWS
from metaclean.encoders.baselines import Extractor
from metaclean.encoders.segments import crop

PAPER_SECONDS = (120.0, 300.0, 480.0)


@dataclass(frozen=True)
class Variation:
    """Each feature's variance components under a one-way random-effects model."""

    within: np.ndarray
    between: np.ndarray  # an unbiased estimate, which can fall below 0

    @classmethod
    def of(cls, test: np.ndarray, retest: np.ndarray) -> "Variation":
        """From two arrays, people x features."""
        within = np.mean((test - retest) ** 2, axis=0) / 2
        return cls(within, np.var((test + retest) / 2, axis=0, ddof=1) - within / 2)

    @property
    def icc(self) -> np.ndarray:
        """ICC(1,1); 0 where nothing varies."""
        total = self.within + self.between
        return np.divide(self.between, total, out=np.zeros_like(total), where=total > 0)


@dataclass(frozen=True)
class Evaluation:
    rates: dict[tuple[float, float], np.ndarray]  # by pair of durations; one rate for each window
    variation: Variation  # at the shortest duration

    @property
    def objective(self) -> float:
        """The harmonic mean of the mean and the least rate over the pairs of durations."""
        rates = np.array([own.mean() for own in self.rates.values()])
        mean, least = rates.mean(), rates.min()
        return float(2 * mean * least / (mean + least)) if mean else 0.0


def evaluate(
    extract: Extractor,
    cohort: Cohort,
    pairs: Sequence[RunPair],
    seconds: Sequence[float],
    n_windows: int = N_WINDOWS,
) -> Evaluation:
    """Match windows of one run to windows of another, spread evenly from start to end.

    Everyone competes with everyone. A rate is the mean over both directions, over ``pairs``,
    and over which run of a pair gives the shorter window.
    """
    seconds = sorted(set(seconds))
    rates = {both: np.zeros(n_windows) for both in combinations_with_replacement(seconds, 2)}
    variations = []
    for window, position in enumerate(np.linspace(0, 1, n_windows)):
        features = {length: extract(crop(cohort, length, position)) for length in seconds}
        for (short, long), own in rates.items():
            similarities = (
                correlate_rows(features[a][pair.first], features[b][pair.second])
                for pair in pairs
                for a, b in sorted({(short, long), (long, short)})
            )
            own[window] = np.mean([identify(one).identification_rate for one in similarities])
        shortest = features[seconds[0]]
        variations += [Variation.of(shortest[pair.first], shortest[pair.second]) for pair in pairs]
    within, between = np.mean(
        [(one.within, one.between) for one in variations], axis=0, dtype=float
    )
    return Evaluation(rates, Variation(within, between))
