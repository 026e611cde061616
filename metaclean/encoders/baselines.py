"""The connectomes without a network, beside which every encoder is shown."""

from collections.abc import Callable
from functools import partial

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.connectome.estimators import Connectivity, edges, pearson, shrunk_correlation
from metaclean.connectome.matching import Method
from metaclean.connectome.spd import map_eigenvalues
from metaclean.encoders.graphs import framewise_pearson
from metaclean.encoders.segments import spread_sample

Extractor = Callable[[Cohort], np.ndarray]  # gives runs x features

_MAX_REFERENCE_RUNS = 200


def _edges_of(estimate: Callable[[np.ndarray], np.ndarray], cohort: Cohort) -> np.ndarray:
    return np.array([edges(estimate(series)) for series in cohort.series], dtype=np.float32)


def identification_baselines() -> dict[str, Extractor]:
    """As ``metaclean fingerprint`` computes them: the tangent space is at the scored runs' mean."""

    def extract(kind: str, cohort: Cohort) -> np.ndarray:
        return Method(kind).edges(cohort.series)

    return {kind: partial(extract, kind) for kind in ("pearson", "tangent")}


def probe_baselines(train: Cohort) -> dict[str, Extractor]:
    """The tangent space is at the log-Euclidean mean of ``train`` alone."""
    sample = spread_sample(train, _MAX_REFERENCE_RUNS).series
    logs = map_eigenvalues(np.log, np.array([shrunk_correlation(series) for series in sample]))
    tangent = Connectivity("tangent", map_eigenvalues(np.exp, logs.mean(axis=0)))
    return {
        "pearson": partial(_edges_of, pearson),
        "pearson-framewise": partial(_edges_of, framewise_pearson),
        "tangent": lambda cohort: edges(tangent.transform(cohort.series)).astype(np.float32),
    }
