"""How much a cohort's connectivity depends on head motion and on distance."""

from dataclasses import dataclass

import numpy as np
from scipy import stats

from metaclean.connectome.identification import correlate_rows

RESAMPLES = 200


@dataclass(frozen=True)
class Change:
    """One measure before and after cleaning, with a 95% interval for ``after - before``."""

    before: float
    after: float
    low: float | None = None
    high: float | None = None

    def verdict(self, higher_is_better: bool | None) -> str | None:
        if higher_is_better is None or self.low is None or self.high is None:
            return None
        if self.low <= 0 <= self.high:
            return "no clear change"
        return "better" if (self.low > 0) == higher_is_better else "worse"


def paired_change(before: np.ndarray, after: np.ndarray) -> Change:
    """Means of one value per person, with Student's interval for their difference."""
    difference = after - before
    reach = stats.t.ppf(0.975, len(difference) - 1) * stats.sem(difference)
    bounds = difference.mean() - reach, difference.mean() + reach
    return Change(float(before.mean()), float(after.mean()), *map(float, bounds))


def qc_fc(connectivity: np.ndarray, motion: np.ndarray) -> np.ndarray:
    """Across people, the correlation of each edge (people x edges) with mean displacement."""
    return correlate_rows(motion[None], connectivity.T)[0]


def significant_share(correlations: np.ndarray, people: int) -> float:
    """The share of correlations with p < 0.05, uncorrected."""
    t = stats.t.ppf(0.975, people - 2)
    return float(np.mean(np.abs(correlations) > t / np.sqrt(people - 2 + t**2)))


def distance_dependence(values: np.ndarray, distances: np.ndarray) -> float:
    """Spearman's correlation, over edges, with their length."""
    return float(
        correlate_rows(stats.rankdata(values)[None], stats.rankdata(distances)[None])[0, 0]
    )


def motion_change(
    before: np.ndarray, after: np.ndarray, motion: np.ndarray, rng: np.random.Generator
) -> Change:
    """The median absolute QC-FC, with an interval from resampling people."""

    def medians(people: np.ndarray) -> list[float]:
        return [
            float(np.median(np.abs(qc_fc(own[people], motion[people])))) for own in (before, after)
        ]

    first, second = medians(np.arange(len(motion)))
    resampled = [
        np.diff(medians(rng.integers(len(motion), size=len(motion)))) for _ in range(RESAMPLES)
    ]
    reach = 1.96 * float(np.std(resampled))
    return Change(first, second, second - first - reach, second - first + reach)
