"""Identification over every pair of runs of a cohort."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from metaclean.connectome.identification import Identification, hits, identify, own_and_rival
from metaclean.connectome.matching import Features, Matcher
from metaclean.connectome.pairing import RunPair


@dataclass(frozen=True)
class CohortScores:
    """Rates come from the chosen matcher; Iself, Iothers and Idiff are always correlations."""

    overall: Identification  # the mean over pairs of runs, weighted by their people
    by_pair: list[Identification]
    matrix: np.ndarray  # people x people: the mean correlation of earlier with later runs
    rate_by_person: np.ndarray
    attempts: np.ndarray  # 2 x attempts: the matcher's score for the owner, and for the best other


def score_cohort(
    features: Features, matcher: Matcher, pairs: Sequence[RunPair], people: Sequence[str]
) -> CohortScores:
    position = {person: index for index, person in enumerate(people)}
    total, count = np.zeros((2, len(people), len(people)))
    found, by_pair = np.zeros(len(people)), []
    attempts: list[np.ndarray] = []
    for pair in pairs:
        first, second = ([[row] for row in rows] for rows in (pair.first, pair.second))
        similarity = features.correlation.scores(first, pair.second)
        both = matcher.scores(second, pair.first).T, matcher.scores(first, pair.second).T
        forward, backward = map(hits, both)
        attempts += map(own_and_rival, both)
        by_pair.append(
            replace(
                identify(similarity),
                identification_rate=float(np.mean([forward, backward])),
                forward_rate=float(forward.mean()),
                backward_rate=float(backward.mean()),
            )
        )
        own = [position[person] for person in pair.people]
        total[np.ix_(own, own)] += similarity
        count[np.ix_(own, own)] += 1
        found[own] += np.mean([forward, backward], axis=0)
    weights = [len(pair.people) for pair in pairs]
    means = (
        float(np.average([getattr(scores, field.name) for scores in by_pair], weights=weights))
        for field in fields(Identification)
    )
    count[count == 0] = np.nan
    return CohortScores(
        Identification(*means), by_pair, total / count, found / np.diag(count), np.hstack(attempts)
    )


def iself_and_iothers(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each person's own entry, and the mean of the others in their row and column."""
    others = np.where(np.eye(len(matrix), dtype=bool), np.nan, matrix)
    return np.diag(matrix), np.nanmean(np.hstack([others, others.T]), axis=1)
