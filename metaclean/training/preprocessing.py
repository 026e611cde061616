"""What another scanner or pipeline would have made of a run."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage, sparse
from scipy.spatial.transform import Rotation

from metaclean.clean.regressors import cosine_drifts
from metaclean.clean.temporal import fast_cosines
from metaclean.core.masking import tissue_level
from metaclean.core.structures import Grid, Mask
from metaclean.simulate.head import random_field

_FWHM_PER_SD = 2.355
_TEMPLATE_FIELD_MM = (168, 208, 168)


@dataclass(frozen=True)
class Pipeline:
    """Runs of one dataset that share a pipeline are one domain for meta-learning."""

    resampled: bool
    fwhm: int
    filter: str

    @classmethod
    def drawn(cls, rng: np.random.Generator) -> "Pipeline":
        filters = ("unfiltered", "high-pass", "low-pass")
        return cls(
            bool(rng.random() < 0.35),
            int(rng.choice([0, 4, 6, 8], p=(0.6, 0.13, 0.17, 0.1))),
            str(rng.choice(filters, p=(0.38, 0.44, 0.18))),
        )

    def __str__(self) -> str:
        space, smoothing = ("native", "resampled")[self.resampled], "smoothed" * bool(self.fwhm)
        return " ".join(filter(None, (space, smoothing, self.filter)))


def chosen_volumes(n_volumes: int, t_r: float, rng: np.random.Generator) -> slice:
    """All of them, a shorter run, or every second one."""
    if rng.random() < 0.45 and n_volumes > 80:
        length = int(rng.integers(max(60, n_volumes // 3), n_volumes))
        first = int(rng.integers(n_volumes - length + 1))
        return slice(first, first + length, 1)
    if rng.random() < 0.3 and t_r < 1.6 and n_volumes > 150:
        return slice(int(rng.integers(2)), None, 2)
    return slice(0, None, 1)


def temporal_filter(
    pipeline: Pipeline, n_volumes: int, t_r: float, rng: np.random.Generator
) -> np.ndarray:
    """(volumes, volumes). It keeps the mean."""
    removed = [np.empty((n_volumes, 0))]
    if pipeline.filter == "high-pass" or (pipeline.filter == "low-pass" and rng.random() < 0.6):
        removed.append(cosine_drifts(n_volumes, t_r, rng.choice([100, rng.uniform(80, 200)])))
    if pipeline.filter == "low-pass":
        removed.append(fast_cosines(n_volumes, t_r, max(rng.uniform(7, 12.5), 2.5 * t_r)))
    cosines = np.hstack(removed)
    cosines /= np.linalg.norm(cosines, axis=0)
    return (np.eye(n_volumes) - cosines @ cosines.T).astype(np.float32)


def _resampled(values: np.ndarray, mask: Mask, rng: np.random.Generator) -> tuple[np.ndarray, Mask]:
    """Tilt and enlarge (voxels, images) onto an isotropic grid, as a registration does."""
    voxel_mm, growth = rng.choice([3.0, 3.0, 4.0]), rng.uniform(1.0, 1.14)
    turn = Rotation.from_euler("xyz", rng.normal(0, [8, 3, 3]), degrees=True).as_matrix()
    shape = tuple(int(mm / voxel_mm) for mm in _TEMPLATE_FIELD_MM)
    offsets = (np.moveaxis(np.indices(shape), 0, -1) - np.array(shape) / 2) * voxel_mm / growth
    indices = offsets @ turn / mask.grid.voxel_mm + np.argwhere(mask.volume).mean(axis=0)
    indices = np.moveaxis(indices, -1, 0)
    directions = mask.grid.affine[:3, :3] / mask.grid.voxel_mm * voxel_mm
    grid = Grid(shape, np.block([[directions, np.zeros((3, 1))], [0, 0, 0, 1]]))
    moved = Mask(grid, ndimage.map_coordinates(np.float32(mask.volume), indices, order=1) > 0.5)

    points = np.stack([moved.pick(axis) for axis in indices])
    columns = np.pad(mask.place(np.arange(1, len(mask) + 1)), 1)  # 0 is outside the mask
    corners = np.floor(points).astype(int) + np.array(list(np.ndindex(2, 2, 2)))[..., None]
    sources = columns[tuple(corners.swapaxes(0, 1) + 1)]
    weights = (1 - np.abs(points - corners)).prod(axis=1) * (sources > 0)
    entries = weights.T.ravel().astype(np.float32), np.maximum(sources - 1, 0).T.ravel()
    trilinear = sparse.csr_array((*entries, 8 * np.arange(len(moved) + 1)), (len(moved), len(mask)))
    return trilinear @ values, moved


def _smoothed(values: np.ndarray, mask: Mask, fwhm: float) -> np.ndarray:
    """Of (voxels, images). Matrix products are several times as fast as scipy's filter."""
    voxels = mask.voxel_indices().T
    voxels -= voxels.min(axis=1, keepdims=True)
    shape = voxels.max(axis=1) + 1
    box = np.zeros((*shape, values.shape[1]), np.float32)
    box[tuple(voxels)] = values
    for axis, size in enumerate(shape):
        sigma = fwhm / _FWHM_PER_SD / mask.grid.voxel_mm[axis]
        kernel = ndimage.gaussian_filter1d(np.eye(size, dtype="f4"), sigma, mode="constant")
        box = (kernel @ box.reshape(shape[:axis].prod(), size, -1)).reshape(box.shape)
    return box[tuple(voxels)]


def vary_space(
    pipeline: Pipeline, images: np.ndarray, mask: Mask, rng: np.random.Generator
) -> tuple[np.ndarray, Mask]:
    """Shade, resample, smooth and re-mask (images, voxels), whose first image is the mean."""
    values = np.ascontiguousarray(images.T, np.float32)
    is_tight = rng.random() < 0.35
    if pipeline.resampled:
        values, mask = _resampled(values, mask, rng)
    inside = mask.volume
    if is_tight:
        bright = mask.place(values[:, 0] > rng.uniform(0.3, 0.55) * tissue_level(values[:, 0]))
        inside = ndimage.binary_opening(ndimage.binary_fill_holes(bright)) & inside
    if rng.random() < 0.35:
        values *= _bias_field(mask, rng)[:, None]
    if pipeline.fwhm:
        values = _smoothed(values, mask, pipeline.fwhm)
    return np.ascontiguousarray(values[mask.pick(inside)].T), Mask(mask.grid, inside)


def _bias_field(mask: Mask, rng: np.random.Generator) -> np.ndarray:
    """An array of small coils: bright near the scalp, and brighter on some sides."""
    voxels = mask.voxel_indices()
    squared_radius = (((voxels - voxels.mean(axis=0)) * mask.grid.voxel_mm / 75) ** 2).sum(axis=1)
    uneven = mask.pick(random_field(rng, mask.grid, 40))
    return np.exp(rng.uniform(0, 0.8) * squared_radius + rng.uniform(0.1, 0.3) * uneven, dtype="f4")
