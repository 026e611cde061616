"""The linear probe: L2 logistic regression, with its penalty chosen inside the training set."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import StratifiedGroupKFold

INNER_FOLDS = 3
# Inverse penalties, for features whose total variance is 1.
_STRENGTHS = np.logspace(-1, 2, 7)
_SITE_PRIOR_RUNS = 3  # a small site's mean is drawn towards the overall one


@dataclass(frozen=True)
class LinearClassifier:
    weights: np.ndarray  # classes x features
    biases: np.ndarray
    site_biases: dict[str, np.ndarray]  # a site that was not in training has none

    def probabilities(self, features: np.ndarray, sites: np.ndarray | None = None) -> np.ndarray:
        logits = (features @ self.weights.T + self.biases).astype(float)
        for site, biases in self.site_biases.items():
            logits[sites == site] += biases
        return softmax(logits, axis=1)


def fit_linear(
    features: np.ndarray,
    codes: np.ndarray,
    people: np.ndarray,
    sites: np.ndarray | None = None,
    seed: int = 0,
) -> LinearClassifier:
    """Fit classes numbered from 0. With ``sites``, each site's mean features are removed first."""
    splitter = StratifiedGroupKFold(INNER_FOLDS, shuffle=True, random_state=seed)
    losses = np.zeros(len(_STRENGTHS))
    for train, test in splitter.split(codes, codes, people):
        if len(set(codes[train])) < len(set(codes)):
            continue
        train_sites, test_sites = (None, None) if sites is None else (sites[train], sites[test])
        held_back = features[test]
        for i, model in enumerate(_path(features[train], codes[train], train_sites, _STRENGTHS)):
            probabilities = model.probabilities(held_back, test_sites)
            losses[i] += cross_entropy(probabilities, codes[test]) * len(test)
    return next(_path(features, codes, sites, _STRENGTHS[[losses.argmin()]]))


def cross_entropy(probabilities: np.ndarray, codes: np.ndarray) -> float:
    return float(-np.log(probabilities[np.arange(len(codes)), codes].clip(1e-15)).mean())


def _path(
    features: np.ndarray, codes: np.ndarray, sites: np.ndarray | None, strengths: np.ndarray
) -> Iterator[LinearClassifier]:
    mean = features.mean(axis=0)
    centred, offsets = features - mean, {}
    for site in () if sites is None else set(sites) - {""}:
        own = centred[sites == site]
        offsets[site] = own.sum(axis=0) / (len(own) + _SITE_PRIOR_RUNS)
        centred[sites == site] = own - offsets[site]
    scale = float(np.linalg.norm(centred)) / len(centred) ** 0.5 or 1.0
    centred /= scale
    model = LogisticRegression(warm_start=True, max_iter=1000)
    for strength in strengths:
        model.set_params(C=strength).fit(centred, codes)
        weights = model.coef_ / scale
        biases = model.intercept_ - weights @ mean
        if len(weights) == 1:  # two classes share one row, which is their difference
            weights, biases = (np.concatenate([-one, one]) / 2 for one in (weights, biases))
        site_biases = {site: -(weights @ offset) for site, offset in offsets.items()}
        yield LinearClassifier(weights, biases, site_biases)
