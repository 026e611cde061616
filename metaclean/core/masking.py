"""A brain mask from a mean EPI image."""

import numpy as np

from metaclean.core.structures import Grid, Mask

_OPENING_MM = 6.0
_MARGIN_MM = 4.0
_MAX_STRIPPED_RATIO = 1.6
_MAX_BRAIN_ML = 2400  # any more is a head whose background the scanner set to 0


def tissue_level(intensities: np.ndarray) -> float:
    """The typical intensity of tissue, however much dark background comes with it."""
    ordered = np.sort(np.clip(intensities, 0, None), axis=None)
    mass = np.cumsum(ordered, dtype=float)
    return float(ordered[np.searchsorted(mass, mass[-1] / 2)])


def has_anatomy(mean: np.ndarray) -> bool:
    """False for the mean image of demeaned data."""
    return bool(-mean.min() < 0.5 * mean.max())


def brain_mask(mean: np.ndarray, grid: Grid) -> Mask:
    """Bright, connected tissue plus a margin, since the brain's edge is where motion shows.

    An image that is already skull-stripped or demeaned keeps all of its non-zero voxels.
    """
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
