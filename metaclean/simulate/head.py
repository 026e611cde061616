"""A head's tissues and its mean EPI image."""

from dataclasses import dataclass
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import nibabel as nib
import numpy as np
from scipy import ndimage

from metaclean.core.structures import Grid, Mask

_TEMPLATE = "mni_icbm152_{}_tal_nlin_sym_09a_converted.nii.gz"
_FIELD_MM = ((-84, 84), (-118, 86), (-66, 90))


@dataclass(frozen=True, eq=False)
class Head:
    """Volumes on ``mask.grid``. ``depth`` is the distance in mm below the brain's surface, and
    ``position`` (3, x, y, z) each voxel's template coordinates."""

    mask: Mask
    grey: np.ndarray
    white: np.ndarray
    fluid: np.ndarray
    depth: np.ndarray
    position: np.ndarray
    mean: np.ndarray

    def smooth(self, volume: np.ndarray, sigma_mm: float) -> np.ndarray:
        return ndimage.gaussian_filter(volume, sigma_mm / self.mask.grid.voxel_mm)

    def random_field(self, rng: np.random.Generator, scale_mm: float) -> np.ndarray:
        return random_field(rng, self.mask.grid, scale_mm)


def random_field(rng: np.random.Generator, grid: Grid, scale_mm: float) -> np.ndarray:
    """Smooth noise of unit SD."""
    field = rng.standard_normal(grid.shape, np.float32)
    for axis, (size, voxel_mm) in enumerate(zip(grid.shape, grid.voxel_mm, strict=True)):
        gaps = np.subtract.outer(*[np.arange(size, dtype="f4")] * 2) * np.float32(
            voxel_mm / scale_mm
        )
        kernel = np.exp(-np.minimum(gaps**2 / 2, 20))
        field = np.moveaxis(np.tensordot(kernel, field, (1, axis)), 0, axis)
    return field / field.std()


@cache
def template_tissues() -> tuple[np.ndarray, np.ndarray]:
    """Grey, white and brain fractions at 2 mm, and their affine. nilearn is slow to import."""
    spec = find_spec("nilearn")
    assert spec and spec.origin
    folder = Path(spec.origin).parent / "datasets" / "data"
    files = [
        nib.Nifti1Image.from_filename(folder / _TEMPLATE.format(name))
        for name in ("gm", "wm", "t1")
    ]
    grey, white, t1 = (file.get_fdata(dtype=np.float32)[::2, ::2, ::2] for file in files)
    brain = ndimage.binary_fill_holes(t1 > 0).astype(np.float32)
    fractions = np.stack([grey / grey.max(), white / white.max(), brain])
    return fractions, files[0].affine @ np.diag([2, 2, 2, 1])


def tissues_at(position: np.ndarray) -> tuple[np.ndarray, ...]:
    """The fractions of grey matter, white matter, fluid and brain at (3, x, y, z) template mm."""
    fractions, template = template_tissues()
    indices = (position - template[:3, 3, None, None, None]) / 2
    grey, white, brain = (ndimage.map_coordinates(part, indices, order=1) for part in fractions)
    return grey, white, np.clip(brain - grey - white, 0, 1), brain


def simulate_head(rng: np.random.Generator, voxel_mm: float) -> Head:
    """The template, warped a little, with random contrast, shading and dropout."""
    axes = [np.arange(low, high, voxel_mm) for low, high in _FIELD_MM]
    affine = np.diag([voxel_mm, voxel_mm, voxel_mm, 1.0])
    affine[:3, 3] = [axis[0] for axis in axes]
    grid = Grid(tuple(map(len, axes)), affine)
    position = np.array(np.meshgrid(*axes, indexing="ij"), np.float32)
    position *= rng.uniform(0.98, 1.12, (3, 1, 1, 1)).astype(np.float32)
    position += 1.5 * np.stack([random_field(rng, grid, 14) for _ in range(3)])

    grey, white, fluid, brain = tissues_at(position)
    depth = ndimage.distance_transform_edt(brain > 0.5, sampling=voxel_mm).astype(np.float32)

    fluid_level = rng.uniform(0.9, 1.6) * np.where(depth > 6, 1, rng.uniform(0.5, 1))
    mean = grey + rng.uniform(0.7, 0.95) * white + fluid_level * fluid
    mean = ndimage.gaussian_filter(mean, rng.uniform(0.3, 0.7))
    mean *= np.exp(0.1 * random_field(rng, grid, 35) + 0.04 * random_field(rng, grid, 2))
    for centre in ((0, 28, -26), (-50, -18, -34), (50, -18, -34)):  # above the sinuses and ears
        distance = ((position - np.reshape(centre, (3, 1, 1, 1))) ** 2).sum(axis=0)
        mean *= 1 - rng.uniform(0.4, 0.9) * np.exp(-distance / (2 * 13**2))
    mask = Mask(grid, ndimage.binary_dilation(brain > 0.5, iterations=int(rng.integers(1, 3))))
    return Head(mask, grey, white, fluid, depth, position, (1000 * mean + 20).astype(np.float32))
