"""The null distribution of each map: a Gaussian between two Gamma tails, fitted to a histogram."""

import math
from dataclasses import dataclass

import numpy as np

from metaclean.core.parallel import map_ordered

_BINS = 128
_MAX_PASSES = 300
_MIN_NULL_SHARE = 0.4
_SIDES = np.array([1, 1, -1])[:, None, None]  # the negative class is a mirrored Gamma
_lgamma = np.vectorize(math.lgamma, otypes=[float])


@dataclass(frozen=True, eq=False)
class _Mixture:
    """Each field is (classes, maps, 1), for the classes null, positive and negative."""

    weight: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    def densities(self, points: np.ndarray) -> np.ndarray:
        """Each class's weighted density at ``points`` (maps, points)."""
        mean, variance = self.mean, self.variance
        tails = np.maximum(_SIDES[1:] * points, 1e-30)
        shape, rate = mean[1:] ** 2 / variance[1:], mean[1:] / variance[1:]
        log_gamma = (shape * np.log(rate) - _lgamma(shape)) + (shape - 1) * np.log(tails)
        log_null = -((points - mean[0]) ** 2 / variance[0] + np.log(2 * np.pi * variance[0])) / 2
        logs = np.concatenate([log_null[None], log_gamma - rate * tails])
        return self.weight * np.exp(np.maximum(logs, -200))


def _histogram(values: np.ndarray) -> tuple[float, float, np.ndarray, np.ndarray]:
    """The mean and SD, then each bin's share and its standardised mean. Bins widen in the tails."""
    centre, spread = values.mean(), values.std() or 1
    values = (values - centre) / spread
    bins = ((values / (np.abs(values) + 3) + 1) * (_BINS / 2)).astype(np.intp)
    counts = np.bincount(bins, minlength=_BINS)
    means = np.bincount(bins, values, _BINS) / np.maximum(counts, 1)
    return centre, spread, counts / len(values), means


def _fit(shares: np.ndarray, points: np.ndarray) -> _Mixture:
    """EM with moment matching, on all of the histograms (maps, bins) at once."""
    mirrored = _SIDES * points
    powers = np.stack([np.ones_like(mirrored), mirrored, mirrored**2], axis=-1)
    ones = np.ones((3, len(shares), 1))
    mixture = _separated(ones / 3, ones * np.array([0, 2, 2])[:, None, None], ones)
    for _ in range(_MAX_PASSES):
        density = mixture.densities(points)
        owned = density * (shares / np.maximum(density.sum(axis=0), 1e-4))
        total, first, second = np.moveaxis(owned[..., None, :] @ powers, -1, 0)
        weight = total + 1e-12
        variance = second / weight - (first / weight) ** 2 + 1e-4
        change = np.abs(variance[0] / mixture.variance[0] - 1).max()
        mixture = _separated(weight, first / weight, variance)
        if change < 1e-4:
            break
    return mixture


def _separated(weight: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> _Mixture:
    """Keep each Gamma's mode clear of the null, or it would take the null's shoulders."""
    clear = (2.6 - weight[0]) * np.sqrt(variance[0]) + _SIDES[1:] * mean[0]
    mean[1:] = np.maximum(mean[1:], (clear + np.sqrt(clear**2 + 4 * variance[1:])) / 2)
    variance[1:] = np.minimum(variance[1:], mean[1:] ** 2 / 2)
    return _Mixture(weight, mean, variance)


def fit_null(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and SD of the background of each of ``maps`` (components, voxels)."""
    centre, spread, *histograms = map(np.array, zip(*map_ordered(_histogram, maps), strict=True))
    mixture = _fit(*histograms)
    null_mean = centre + spread * mixture.mean[0, :, 0]
    null_sd = spread * np.sqrt(mixture.variance[0, :, 0])
    for index in np.flatnonzero(mixture.weight[0, :, 0] < _MIN_NULL_SHARE):
        low, null_mean[index], high = np.percentile(maps[index], [25, 50, 75])
        null_sd[index] = (high - low) / 1.349 or 1
    return null_mean, null_sd


def active_probability(maps: np.ndarray) -> np.ndarray:
    """Each voxel's probability of not being background, as (components, voxels)."""
    centre, spread, *histograms = map(np.array, zip(*map_ordered(_histogram, maps), strict=True))
    points = np.sinh(np.linspace(-3, 3, 601))
    density = _fit(*histograms).densities(np.tile(points, (len(maps), 1)))
    curves = 1 - density[0] / density.sum(axis=0)
    probability = np.empty(maps.shape, np.float32)
    for index, curve in enumerate(curves):
        probability[index] = np.interp(maps[index], centre[index] + spread[index] * points, curve)
    return probability
