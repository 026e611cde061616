"""A brain mask from a mean EPI image."""

import numpy as np

from metaclean.core.structures import Grid, Mask

_OPENING_MM = 6.0
_MARGIN_MM = 4.0
_MAX_STRIPPED_RATIO = 1.6
_MAX_BRAIN_ML = 2400  # any more is a head whose background the scanner set to 0
_MAX_HEAD_SECTION_MM2 = 32_000


def tissue_level(intensities: np.ndarray) -> float:
    """The typical intensity of tissue, however much dark background comes with it."""
    ordered = np.sort(np.clip(intensities, 0, None), axis=None)
    mass = np.cumsum(ordered, dtype=float)
    return float(ordered[np.searchsorted(mass, mass[-1] / 2)])


def has_anatomy(mean: np.ndarray) -> bool:
    """False for the mean image of demeaned data."""
    return bool(-mean.min() < 0.5 * mean.max() and mean.sum() > 0.5 * np.abs(mean).sum())


def is_demeaned(series: np.ndarray) -> bool:
    """For (volumes, voxels). With drift, a few such volumes can pass for an image of a brain."""
    sample = series[:, :: max(1, series.shape[1] // 1000)]
    return bool(np.abs(sample.mean(axis=0)).sum() < 0.5 * sample.std(axis=0).sum())


def covers_air(mask: Mask) -> bool:
    """Whether the mask fills most of the field of view, and is wider than any head."""
    volume, voxel_mm = mask.volume, mask.grid.voxel_mm
    slices = (volume.sum(axis=tuple({0, 1, 2} - {axis})).max() for axis in range(3))
    widest = (np.fromiter(slices, float) * voxel_mm.prod() / voxel_mm).max()
    return bool(volume.mean() > 0.5 and widest > _MAX_HEAD_SECTION_MM2)


def brain_mask(mean: np.ndarray, grid: Grid) -> Mask:
    """Bright, connected tissue plus a margin, since the brain's edge is where motion shows.

    An image that is already skull-stripped or demeaned keeps all of its non-zero voxels.
    """
    mask = _from_intensity(mean, grid)
    if not covers_air(mask):
        return mask
    # With an offset, the darkest quarter of the image is still a flat background.
    darkest, air, dark, brightest = np.percentile(mean[mean != 0], [2, 10, 25, 98])
    if dark - darkest < 0.1 * (brightest - darkest):
        return _from_intensity(np.where(mean != 0, mean - air, 0), grid)
    return mask


def _from_intensity(mean: np.ndarray, grid: Grid) -> Mask:
    present = mean != 0
    if not has_anatomy(mean):
        return Mask(grid, present)
    bright = mean > 0.35 * tissue_level(mean[present])
    largest_brain = _MAX_BRAIN_ML * 1000 / grid.voxel_mm.prod()
    if present.sum() < min(_MAX_STRIPPED_RATIO * bright.sum(), largest_brain, 0.6 * mean.size):
        return Mask(grid, present)
    return Mask(grid, _main_body(bright, grid) & present)


def _main_body(bright: np.ndarray, grid: Grid) -> np.ndarray:
    from scipy import ndimage  # slow to import, and not needed for stripped images

    def steps(mm: float) -> int:
        return max(1, round(mm / float(grid.voxel_mm.mean())))

    # Eroding first cuts the thin bridges to the scalp and eyes.
    core = ndimage.binary_erosion(bright, iterations=steps(_OPENING_MM), border_value=1)
    pieces, n_pieces = ndimage.label(core)
    if n_pieces == 0:
        return np.ones_like(bright)
    largest = pieces == np.bincount(pieces[core]).argmax()
    grown = ndimage.binary_dilation(
        largest, ndimage.generate_binary_structure(3, 2), steps(_OPENING_MM + _MARGIN_MM)
    )
    return ndimage.binary_fill_holes(grown)
