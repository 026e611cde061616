"""How far one run's correlations stand out from chance, and how well they repeat."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaclean.connectome.cohort import MIN_FRAMES
from metaclean.connectome.estimators import edges, flat_regions, pearson
from metaclean.connectome.identification import correlate_rows
from metaclean.connectome.regions import NO_NETWORK

CHANCE_SHARE = 0.05
_MIN_NULL_EDGES = 2000


@dataclass(frozen=True)
class Structure:
    """Pearson's r of the edges between the regions that have signal."""

    measured: np.ndarray
    unrelated: np.ndarray  # from series with the same spectra and random phases
    within_network: np.ndarray  # which edges; likewise below
    between_networks: np.ndarray
    split_half: float | None  # the correlation between the edges of the run's two halves

    @classmethod
    def of(cls, series: np.ndarray, networks: Sequence[str], seed: int = 0) -> "Structure":
        present, rng = ~flat_regions(series), np.random.default_rng(seed)
        series, members = series[:, present], np.array(networks)[present]
        measured, spectra = edges(pearson(series)), np.fft.rfft(series, axis=0)
        unrelated = []
        for _ in range(-(-_MIN_NULL_EDGES // len(measured))):
            turned = spectra * np.exp(2j * np.pi * rng.random(spectra.shape))
            unrelated.append(edges(pearson(np.fft.irfft(turned, len(series), axis=0))))
        split_half = None
        if len(series) >= 2 * MIN_FRAMES and len(measured) > 2:
            first, second = (edges(pearson(half))[None] for half in np.array_split(series, 2))
            split_half = correlate_rows(first, second).item()
        known = edges(np.outer(members != NO_NETWORK, members != NO_NETWORK))
        same = edges(members[:, None] == members)
        return cls(measured, np.concatenate(unrelated), known & same, known & ~same, split_half)

    @property
    def threshold(self) -> float:
        """The absolute correlation that ``CHANCE_SHARE`` of unrelated pairs exceed."""
        return float(np.quantile(np.abs(self.unrelated), 1 - CHANCE_SHARE))

    @property
    def share_beyond_chance(self) -> float:
        return float(np.mean(np.abs(self.measured) > self.threshold))
