"""The template's tissues in a real run, by an affine fit to its mean image."""

import numpy as np
import torch
from nibabel.affines import apply_affine
from scipy import ndimage
from torch import Tensor

from metaclean.core.masking import tissue_level
from metaclean.core.structures import Mask
from metaclean.simulate.head import Head, template_tissues, tissues_at

_TEMPLATE_CENTRE = (0.0, -20.0, 10.0)
_START_HEIGHTS_MM = (-15.0, 0.0, 15.0)  # a slab can lie anywhere
_SHORTEST_ADULT_MM = 135
_N_POINTS, _N_STEPS = 12_000, 120
_STIFFNESS = 0.03  # against stretches and shears, which a slab does not pin down


def fit_head(mean: np.ndarray, mask: Mask) -> Head | None:
    """``mean`` (voxels,) is the mean EPI image. None if the brain is too small for an adult's."""
    voxel_mm, volume = mask.grid.voxel_mm, mask.place(mean)
    bright = volume > 0.3 * tissue_level(mean)
    if (np.ptp(np.argwhere(bright), axis=0) * voxel_mm).max() < _SHORTEST_ADULT_MM:
        return None
    local_sum, local_count = (
        ndimage.gaussian_filter(part, 20 / voxel_mm) for part in (volume * bright, bright * 1.0)
    )
    flattened = np.clip(volume * local_count / np.maximum(local_sum, 1e-9), 0, 1.5)
    world = apply_affine(mask.grid.affine, np.moveaxis(np.indices(volume.shape), 0, -1))
    world -= world[bright].mean(axis=0)

    nearby = np.flatnonzero(ndimage.binary_dilation(mask.volume, iterations=3))
    chosen = np.random.default_rng(0).permutation(nearby)[:_N_POINTS]
    points, seen = (
        torch.tensor(values, dtype=torch.float32)
        for values in (world.reshape(-1, 3)[chosen], flattened.ravel()[chosen])
    )
    fits = [_fit_affine(points, seen, height) for height in _START_HEIGHTS_MM]
    to_template = min(fits, key=lambda fit: fit[0])[1]
    position = np.moveaxis(world @ to_template[:3] + to_template[3], -1, 0).astype(np.float32)
    grey, white, fluid, brain = tissues_at(position)
    inside = np.pad(ndimage.binary_fill_holes((brain > 0.5) & (flattened > 0.4)), 1, "edge")
    depth = ndimage.distance_transform_edt(inside, sampling=voxel_mm)[1:-1, 1:-1, 1:-1]
    scaled = (1000 * flattened).astype(np.float32)
    return Head(mask, grey, white, fluid, depth.astype(np.float32), position, scaled)


def _fit_affine(points: Tensor, seen: Tensor, height_mm: float) -> tuple[float, np.ndarray]:
    """The misfit, and (4, 3) weights that take ``points`` and a 1 to template mm."""
    fractions, affine = template_tissues()
    tissues = torch.tensor(ndimage.gaussian_filter(fractions, (0, 1, 1, 1)))[None]
    corner = torch.tensor(affine[:3, 3], dtype=torch.float32)
    half_extent = torch.tensor(fractions.shape[1:]) - 1.0  # the voxels are 2 mm
    start = torch.tensor(_TEMPLATE_CENTRE) + torch.tensor([0, 0, height_mm])
    change = torch.zeros(4, 3, requires_grad=True)
    optimizer = torch.optim.Adam([change], 0.01)
    for _ in range(_N_STEPS):
        weights = torch.cat([1.08 * torch.eye(3) + change[:3], start + 100 * change[3:]])
        where = (points @ weights[:3] + weights[3] - corner) / half_extent - 1
        design = torch.nn.functional.grid_sample(
            tissues, where.flip(-1)[None, None, None], align_corners=True
        )[0, :, 0, 0].T
        levels = torch.linalg.lstsq(design.detach(), seen[:, None]).solution[:, 0]
        strain = change[:3] + change[:3].T
        misfit = (design @ levels - seen).square().mean() + _STIFFNESS * strain.square().sum()
        optimizer.zero_grad()
        misfit.backward()
        optimizer.step()
    return misfit.item(), weights.detach().numpy()
