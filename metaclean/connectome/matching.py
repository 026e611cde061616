"""Ways to say whose run a probe is, given a gallery of everyone's other runs.

Runs are row numbers. A gallery lists, for each person, the rows that stand for them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np

from metaclean.connectome.estimators import (
    Connectivity,
    cohort_tangent,
    edges,
    fill_missing,
    flat_regions,
    pearson,
)
from metaclean.connectome.geodesic import geodesic_distances

RIDGE_PENALTY = 1.0

Gallery = Sequence[Sequence[int]]


class Matcher(Protocol):
    def scores(self, gallery: Gallery, probes: Sequence[int]) -> np.ndarray:
        """People x probes; a probe goes to the person with its highest score."""


class CorrelationMatcher:
    """Pearson's r between a probe's features and the mean of each person's."""

    def __init__(self, features: np.ndarray) -> None:
        centred = features - features.mean(axis=1, keepdims=True)
        self.gram = centred @ centred.T

    def scores(self, gallery: Gallery, probes: Sequence[int]) -> np.ndarray:
        rows, members = _membership(gallery)
        products = members @ self.gram[np.ix_(rows, probes)]
        norms = np.sum(members @ self.gram[np.ix_(rows, rows)] * members, axis=1)
        scale = np.sqrt(np.outer(norms, np.diag(self.gram)[list(probes)]))
        return np.divide(products, scale, out=np.zeros_like(products), where=scale > 0)


class RidgeMatcher:
    """Ridge regression, with an intercept, from each gallery run to its one-hot owner."""

    def __init__(self, features: np.ndarray) -> None:
        self.gram = features @ features.T

    def scores(self, gallery: Gallery, probes: Sequence[int]) -> np.ndarray:
        rows, members = _membership(gallery)
        kernel = self.gram[np.ix_(rows, [*rows, *probes])]
        kernel = kernel - kernel.mean(axis=0)
        kernel -= kernel[:, : len(rows)].mean(axis=1, keepdims=True)
        penalised = kernel[:, : len(rows)] + RIDGE_PENALTY * np.eye(len(rows))
        intercept = members.mean(axis=1, keepdims=True)
        return (members - intercept) @ np.linalg.solve(
            penalised, kernel[:, len(rows) :]
        ) + intercept


class GeodesicMatcher:
    """Minus the geodesic distance to each person's mean matrix, with the identity added to both.

    Several ``blocks`` (each runs x regions x regions) act as one block-diagonal matrix.
    """

    def __init__(self, blocks: Sequence[np.ndarray]) -> None:
        self.blocks = [block + np.eye(block.shape[-1]) for block in blocks]
        self.known: dict[tuple[int, ...], np.ndarray] = {}  # draws repeat the same pairs

    def scores(self, gallery: Gallery, probes: Sequence[int]) -> np.ndarray:
        return -np.array([self._distances(rows, np.array(probes)) for rows in gallery])

    def _known(self, rows: Sequence[int]) -> np.ndarray:
        key = tuple(sorted(rows))
        if key not in self.known:
            self.known[key] = np.full(len(self.blocks[0]), np.nan)
        return self.known[key]

    def _distances(self, rows: Sequence[int], probes: np.ndarray) -> np.ndarray:
        known = self._known(rows)
        new = probes[np.isnan(known[probes])]
        if len(new):
            parts = [
                geodesic_distances(block[list(rows)].mean(axis=0, keepdims=True), block[new])[0]
                for block in self.blocks
            ]
            known[new] = np.linalg.norm(parts, axis=0)
            if len(rows) == 1:
                for probe in new:
                    self._known([probe])[rows[0]] = known[probe]
        return known[probes]


def _membership(gallery: Gallery) -> tuple[list[int], np.ndarray]:
    """All the gallery's rows, and a people x rows matrix that says whose each is."""
    owners = [person for person, rows in enumerate(gallery) for _ in rows]
    return [row for rows in gallery for row in rows], np.eye(len(gallery))[:, owners]


@dataclass(frozen=True)
class Method:
    """A kind of connectome and a way to match it."""

    kind: str = "tangent"
    match: str = "correlation"
    shrinkage: str = "cohort"  # matters to the tangent kind alone

    def matrices(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """Each run's connectome. Any reference comes from all the runs, without their labels."""
        missing = np.array([flat_regions(series) for series in runs])
        if self.kind == "tangent" and self.shrinkage == "cohort":
            return cohort_tangent(fill_missing(np.array([pearson(run) for run in runs]), missing))
        estimator = Connectivity(self.kind)
        correlations = fill_missing(estimator.correlations(runs), missing)
        return estimator.fit_correlations(correlations).from_correlations(correlations)


@dataclass(frozen=True)
class Features:
    """What is matched: one or more blocks, each of matrices or of vectors, with a row per run."""

    blocks: Sequence[np.ndarray]

    @cached_property
    def vectors(self) -> np.ndarray:
        return np.hstack([edges(block) if block.ndim == 3 else block for block in self.blocks])

    @cached_property
    def correlation(self) -> CorrelationMatcher:
        return CorrelationMatcher(self.vectors)

    def matcher(self, match: str) -> Matcher:
        if match == "geodesic":
            return GeodesicMatcher(self.blocks)
        return RidgeMatcher(self.vectors) if match == "ridge" else self.correlation
