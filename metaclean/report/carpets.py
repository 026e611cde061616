"""Carpet plots (Power, 2017) of a run before and after cleaning."""

from typing import Any

import numpy as np
from scipy import ndimage

from metaclean.clean.quality import Comparison, brain_tissue
from metaclean.core.structures import Decomposition
from metaclean.report.packing import pack, pooled

_ROWS, _VOXELS_PER_ROW, _MAX_COLUMNS = 160, 4, 1200


def carpet_data(decomposition: Decomposition, comparison: Comparison) -> list[dict[str, Any]]:
    """Rows run from the brain's surface to its core, as there is no segmentation to sort by.

    Both plots are in SDs of the row before cleaning, so what was removed shows as lost contrast.
    """
    depth = ndimage.distance_transform_cdt(np.pad(brain_tissue(decomposition).volume, 1), "taxicab")
    order = np.argsort(comparison.voxels.pick(depth[1:-1, 1:-1, 1:-1]), kind="stable")
    starts = np.linspace(0, len(order), _ROWS, endpoint=False).astype(int)
    members = order[np.minimum(starts[:, None] + np.arange(_VOXELS_PER_ROW), len(order) - 1)]

    fitted, rows = comparison.fitted, []
    for series in comparison.series:
        values = series[:, members].mean(axis=2)
        rows.append(np.where(fitted[:, None], values - values[fitted].mean(axis=0), 0).T)
    scale = np.maximum(rows[0][:, fitted].std(axis=1, keepdims=True), 1e-9)
    return [pack(pooled(values / scale, _MAX_COLUMNS), 1 / 8) for values in rows]
