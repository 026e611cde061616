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
    return float(np.mean(np.abs(correlations) > chance_correlation(people, 0.05)))


def chance_correlation(people: int, share: float) -> float:
    """The absolute correlation that this ``share`` of unrelated normal variables exceed."""
    t = stats.t.isf(share / 2, people - 2)
    return float(t / np.sqrt(people - 2 + t**2))


def distance_dependence(values: np.ndarray, distances: np.ndarray) -> float:
    """Spearman's correlation, over edges, with their length."""
    return float(
        correlate_rows(stats.rankdata(values)[None], stats.rankdata(distances)[None])[0, 0]
    )


def motion_change(
    before: np.ndarray, after: np.ndarray, motion: np.ndarray, rng: np.random.Generator
) -> Change:
    """The median absolute QC-FC, with an interval from resampling people."""
    even = np.full(len(motion), 1 / len(motion))
    weights = np.vstack([even, rng.multinomial(len(motion), even, RESAMPLES) / len(motion)])
    first, second = (_median_qc_fc(own, motion, weights) for own in (before, after))
    change = second - first
    reach = 1.96 * change[1:].std()
    return Change(*map(float, (first[0], second[0], change[0] - reach, change[0] + reach)))


def _median_qc_fc(connectivity: np.ndarray, motion: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """One for each row of people's ``weights``, which is far faster than copying resamples."""
    centred = motion - (weights @ motion)[:, None]
    covariance = (weights * centred) @ connectivity
    variances = weights @ connectivity**2 - (weights @ connectivity) ** 2
    variances *= np.sum(weights * centred**2, axis=1, keepdims=True)
    return np.median(np.abs(covariance) / np.sqrt(np.maximum(variances, 1e-20)), axis=1)
