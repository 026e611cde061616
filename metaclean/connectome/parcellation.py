"""Region means of a run that arrives a few volumes at a time."""

from collections.abc import Callable, Iterable

import numpy as np


def region_means(
    blocks: Callable[[], Iterable[np.ndarray]], indices: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
    """Time x region means, NaN for an empty region, and how many voxels each is made of.

    ``blocks()`` yields volumes x voxels, and ``indices`` gives each voxel's region, or -1.
    Voxels that never change or are ever non-finite are left out; the latter take a second pass.
    """
    bins = np.where(indices < 0, count, indices).astype(np.intp)
    sums, first = [], None
    varies, finite = np.zeros(len(bins), bool), np.ones(len(bins), bool)
    for block in blocks():
        first = block[0].copy() if first is None else first
        varies |= (block != first).any(axis=0)
        totals = np.array([np.bincount(bins, volume, count + 1)[:count] for volume in block])
        if not np.isfinite(totals).all():
            finite &= np.isfinite(block).all(axis=0)
        sums.append(totals)
    if not finite[indices >= 0].all():
        return region_means(blocks, np.where(finite, indices, -1), count)
    assert first is not None
    constant = np.bincount(bins[~varies], first[~varies], count + 1)[:count]
    sizes = np.bincount(bins[varies], minlength=count + 1)[:count]
    return (np.vstack(sums) - constant) / np.where(sizes, sizes, np.nan), sizes
