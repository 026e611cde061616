"""How far the head still moves in the images, which tells a run that was never realigned."""

import numpy as np

from metaclean.clean.regressors import HEAD_RADIUS_MM
from metaclean.core.masking import has_anatomy
from metaclean.core.structures import Mask

_SAMPLED_VOXELS = 6000


def residual_motion_mm(series: np.ndarray, mask: Mask) -> float:
    """The displacement from the mean position that a tenth of the volumes exceed.

    A small rigid movement changes each voxel in proportion to the mean image's gradient.
    """
    mean = series[:: max(1, len(series) // 30)].mean(axis=0)
    if not has_anatomy(mean) or min(mask.grid.shape) < 3:
        return 0.0
    image = np.where(mask.volume, mask.place(mean), np.nan)
    gradient = np.stack([mask.pick(own) for own in np.gradient(image, *mask.grid.voxel_mm)], 1)
    inside = np.flatnonzero(np.isfinite(gradient).all(axis=1))
    voxels = inside[:: max(1, len(inside) // _SAMPLED_VOXELS)]
    if len(voxels) < 100:
        return 0.0
    places = mask.voxel_indices()[voxels]
    arms = (places - places.mean(axis=0)) * mask.grid.voxel_mm / HEAD_RADIUS_MM
    effects = np.column_stack([gradient[voxels], np.cross(arms, gradient[voxels]), mean[voxels]])
    sample = series[:, voxels].astype(float)
    moves = (np.linalg.pinv(effects) @ (sample - sample.mean(axis=0)).T)[:6]
    return float(np.quantile(np.linalg.norm(moves, axis=0), 0.9))
