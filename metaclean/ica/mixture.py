"""The null distribution of each map: a Gaussian between two Gamma tails, fitted to a histogram."""

import math

import numpy as np

_BINS = 256
_MAX_PASSES = 300
_MIN_NULL_SHARE = 0.4
_lgamma = np.vectorize(math.lgamma)


def _histogram(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each bin's share of the values, and their mean. Bins widen in the tails."""
    bins = ((np.arcsinh(values) / 10 + 0.5) * _BINS).astype(np.intp).clip(0, _BINS - 1)
    counts = np.bincount(bins, minlength=_BINS)
    return counts / len(values), np.bincount(bins, values, _BINS) / np.maximum(counts, 1)


def fit_null(maps: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mean and SD of the background of each of ``maps`` (components, voxels)."""
    centre = np.array([values.mean() for values in maps])
    spread = np.array([values.std() or 1 for values in maps])
    histograms = [_histogram((z - c) / s) for z, c, s in zip(maps, centre, spread, strict=True)]
    shares, points = map(np.array, zip(*histograms, strict=True))

    # Axes: class (null, positive, negative), component, bin. The negative class is mirrored.
    side = np.array([1, 1, -1])[:, None, None]
    points = side * points
    tails = np.maximum(points[1:], 1e-30)
    log_tails = np.log(tails)
    weight = np.full((3, len(maps), 1), 1 / 3)
    mean, variance = np.zeros_like(weight), np.ones_like(weight)
    mean[1:] = 2
    for _ in range(_MAX_PASSES):
        # Keep each Gamma's mode clear of the null, or it would take the null's shoulders.
        clear = (2.6 - weight[0]) * np.sqrt(variance[0]) + side[1:] * mean[0]
        mean[1:] = np.maximum(mean[1:], (clear + np.sqrt(clear**2 + 4 * variance[1:])) / 2)
        variance[1:] = np.minimum(variance[1:], mean[1:] ** 2 / 2)
        shape, rate = mean[1:] ** 2 / variance[1:], mean[1:] / variance[1:]
        log_gamma = shape * np.log(rate) - _lgamma(shape) + (shape - 1) * log_tails - rate * tails
        log_null = -((points[0] - mean[0]) ** 2 / variance[0] + np.log(2 * np.pi * variance[0])) / 2
        density = weight * np.exp(np.maximum(np.concatenate([log_null[None], log_gamma]), -200))
        owned = density * (shares / np.maximum(density.sum(axis=0), 1e-4))

        previous = variance[0]
        weight = owned.sum(axis=2, keepdims=True) + 1e-12
        mean = (owned * points).sum(axis=2, keepdims=True) / weight
        variance = (owned * (points - mean) ** 2).sum(axis=2, keepdims=True) / weight + 1e-4
        if np.abs(variance[0] / previous - 1).max() < 1e-4:
            break

    null_mean, null_sd = centre + spread * mean[0, :, 0], spread * np.sqrt(variance[0, :, 0])
    for index in np.flatnonzero(weight[0, :, 0] < _MIN_NULL_SHARE):
        low, null_mean[index], high = np.percentile(maps[index], [25, 50, 75])
        null_sd[index] = (high - low) / 1.349 or 1
    return null_mean, null_sd
