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
    PackedCorrelations,
    cohort_tangent,
    edge_matrix,
    fill_missing,
    flat_regions,
)
from metaclean.connectome.geodesic import geodesic_distances
from metaclean.connectome.spd import mean_matrix

RIDGE_PENALTY = 1.0
_VALUES_PER_PASS = 4_000_000

Gallery = Sequence[Sequence[int]]


class Matcher(Protocol):
    def scores(self, gallery: Gallery, probes: Sequence[int]) -> np.ndarray:
        """People x probes; a probe goes to the person with its highest score."""


class CorrelationMatcher:
    """Pearson's r between a probe's features and the mean of each person's."""

    def __init__(self, blocks: Sequence[np.ndarray]) -> None:
        total = sum(block.sum(axis=1, keepdims=True, dtype=float) for block in blocks)
        self.gram = _gram(blocks, total / sum(block.shape[1] for block in blocks))

    def scores(self, gallery: Gallery, probes: Sequence[int]) -> np.ndarray:
        rows, members = _membership(gallery)
        products = members @ self.gram[np.ix_(rows, probes)]
        norms = np.sum(members @ self.gram[np.ix_(rows, rows)] * members, axis=1)
        scale = np.sqrt(np.outer(norms, np.diag(self.gram)[list(probes)]))
        return np.divide(products, scale, out=np.zeros_like(products), where=scale > 0)


class RidgeMatcher:
    """Ridge regression, with an intercept, from each gallery run to its one-hot owner."""

    def __init__(self, blocks: Sequence[np.ndarray]) -> None:
        self.gram = _gram(blocks)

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

    Several ``blocks`` (each runs x edges) act as one block-diagonal matrix.
    """

    def __init__(self, blocks: Sequence[np.ndarray]) -> None:
        self.blocks = [[edge_matrix(row, 2).astype("f4") for row in block] for block in blocks]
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
                geodesic_distances([mean_matrix(own[i] for i in rows)], [own[i] for i in new])[0]
                for own in self.blocks
            ]
            known[new] = np.linalg.norm(parts, axis=0)
            if len(rows) == 1:
                for probe in new:
                    self._known([probe])[rows[0]] = known[probe]
        return known[probes]


def _gram(blocks: Sequence[np.ndarray], centres: np.ndarray | float = 0) -> np.ndarray:
    """The product of every two runs' features, in double precision, without copying them all."""
    gram, width = np.zeros((len(blocks[0]),) * 2), max(1, _VALUES_PER_PASS // len(blocks[0]))
    for block in blocks:
        for start in range(0, block.shape[1], width):
            part = block[:, start : start + width].astype(float) - centres
            gram += part @ part.T
    return gram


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

    def edges(self, runs: Sequence[np.ndarray]) -> np.ndarray:
        """Runs x edges. Any reference comes from all the runs, without their labels."""
        by_cohort = self.kind == "tangent" and self.shrinkage == "cohort"
        estimator = Connectivity("pearson" if by_cohort else self.kind)
        packed = PackedCorrelations(len(runs), runs[0].shape[1])
        packed.store(estimator.correlations(runs))
        if (missing := np.array([flat_regions(series) for series in runs])).any():
            packed.store(fill_missing(packed, missing))
        if by_cohort:
            packed.store(cohort_tangent(packed))
            packed.edges -= packed.edges.mean(axis=0, dtype=float)
        elif self.kind != "pearson":
            packed.store(estimator.fit_correlations(packed).from_correlations(packed))
        return packed.edges


@dataclass(frozen=True)
class Features:
    """What is matched: one or more blocks, each with a row per run."""

    blocks: Sequence[np.ndarray]

    @cached_property
    def correlation(self) -> CorrelationMatcher:
        return CorrelationMatcher(self.blocks)

    def matcher(self, match: str) -> Matcher:
        if match == "geodesic":
            return GeodesicMatcher(self.blocks)
        return RidgeMatcher(self.blocks) if match == "ridge" else self.correlation
