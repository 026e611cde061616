"""Some voxels' series before and after cleaning, for a page that has no images behind it."""

from typing import Any

import numpy as np

from metaclean.clean.quality import Comparison
from metaclean.core.structures import Decomposition
from metaclean.report.packing import listed, pack
from metaclean.report.volumes import View

MAX_STORED_VALUES = 150_000


def voxel_data(view: View, decomposition: Decomposition, comparison: Comparison) -> dict[str, Any]:
    """Of the voxels that were compared: the strongest in each map, and others all over."""
    slots = np.flatnonzero(decomposition.mask.pick(comparison.voxels.volume))
    places = np.full((len(decomposition.mask), 3), -1)
    places[view.slots[view.inside]] = np.argwhere(view.inside)
    shown = np.flatnonzero(places[slots, 0] >= 0)  # a large view is thinned
    peaks = shown[np.abs(decomposition.maps[:, slots[shown]]).argmax(axis=1)]
    count = MAX_STORED_VALUES // len(comparison.fitted)
    chosen = np.union1d(peaks, np.random.default_rng(0).permutation(shown)[:count])

    fitted = comparison.fitted
    series = np.stack([own[:, chosen].T for own in comparison.series], axis=1)
    centre = series[:, 0, fitted].mean(axis=1)
    series = np.where(fitted, series - centre[:, None, None], 0)
    scale = np.maximum(np.abs(series).max(axis=(1, 2)), 1e-12)
    return {
        "places": places[slots[chosen]].tolist(),
        "centre": listed(centre.astype(float), 4),
        "scale": [float(f"{own:.4g}") for own in scale],
        "series": pack(series / scale[:, None, None], 1 / 127),
    }
