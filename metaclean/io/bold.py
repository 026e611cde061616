"""From a BOLD file to a masked run."""

import itertools
import os
from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from metaclean.core.errors import InputError, StrPath, refuse_negative
from metaclean.core.masking import brain_mask, has_anatomy
from metaclean.core.runtime import log
from metaclean.core.structures import Mask, Run
from metaclean.io.confounds import count_non_steady, find_confounds, read_confounds
from metaclean.io.images import ImageFile, open_image, read_mask
from metaclean.io.timing import require_tr

MIN_VOLUMES = 10
MIN_VOXELS = 100
_MASKING_VOLUMES = 10
_MIN_BRAIN_BRIGHTNESS = 0.5
_MAX_STRAY_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class LoadedRun:
    """``is_complete`` says that ``run`` holds every voxel that the cleaned file should have."""

    file: ImageFile
    run: Run
    is_complete: bool
    non_finite_voxels: int


def open_bold(path: StrPath) -> ImageFile:
    bold = open_image(path)
    if bold.n_volumes == 1:
        raise InputError(path, "a 3D image, not a run", "Give the 4D BOLD series")
    return bold


def find_dummy_scans(bold: ImageFile, dummy_scans: int | None) -> int:
    if dummy_scans is None:
        dummy_scans = _marked_dummy_scans(bold)
    refuse_negative("--dummy-scans", dummy_scans)
    if bold.n_volumes - dummy_scans < MIN_VOLUMES:
        cause = f"only {bold.n_volumes} volumes, of which {dummy_scans} are dummy scans"
        raise InputError(bold.path, cause, f"ICA needs at least {MIN_VOLUMES} steady volumes")
    return dummy_scans


def _marked_dummy_scans(bold: ImageFile) -> int:
    path = find_confounds(bold.path)
    if path is None:
        return 0
    table = read_confounds(path)
    if len(table) != bold.n_volumes:
        cause = f"has {len(table)} rows, but {bold.path} has {bold.n_volumes} volumes"
        raise InputError(path, cause, "Say how many dummy scans are left with --dummy-scans")
    return count_non_steady(table)


def load_run(
    path: StrPath,
    mask_path: StrPath | None = None,
    t_r: float | None = None,
    dummy_scans: int | None = None,
) -> LoadedRun:
    """Read the voxels of the given mask, or of one made from the run. Non-finite ones become 0."""
    bold = open_bold(path)
    t_r, dummy_scans = require_tr(bold, t_r), find_dummy_scans(bold, dummy_scans)
    if mask_path:
        mask = read_brain_mask(mask_path, bold)
        _require_memory(bold, mask)
        series, is_complete = bold.read(mask), True
    else:
        series, mask, is_complete = _read_unmasked(bold, dummy_scans)
    with np.errstate(invalid="ignore", over="ignore"):
        non_finite = ~np.isfinite(series.sum(axis=0))
    series[:, non_finite] = 0

    run = Run(series, mask, t_r, dummy_scans)
    n_varying = np.count_nonzero(np.ptp(run.steady, axis=0))
    if n_varying < MIN_VOXELS:
        cause = f"only {n_varying} voxels in the mask vary over time; ICA needs {MIN_VOXELS}"
        raise InputError(mask_path or path, cause, "Give a BOLD run, and a --mask over its brain")
    if n_varying < len(mask):
        counts = (len(mask) - n_varying - non_finite.sum(), non_finite.sum())
        log.info("Leaving %d constant and %d non-finite voxels out of the ICA", *counts)
    return LoadedRun(bold, run, is_complete, int(non_finite.sum()))


def _read_unmasked(bold: ImageFile, dummy_scans: int) -> tuple[np.ndarray, Mask, bool]:
    """The series in an automatic mask, that mask, and whether it holds all of the data.

    A stripped run often has a few dark voxels that are 0 at first. They join the mask, which
    saves reading the whole file twice more to clean them.
    """
    preview = _first_volumes_mean(bold, dummy_scans)
    mask = brain_mask(np.nan_to_num(preview, posinf=0, neginf=0), bold.grid)
    _require_memory(bold, mask)
    outside = (np.isfinite(preview) & ~mask.volume).ravel(order="F")
    series = np.empty((bold.n_volumes, len(mask)), np.float32)
    strays: dict[int, np.ndarray] = defaultdict(lambda: np.zeros(bold.n_volumes, np.float32))
    is_complete = True
    for volumes, block in bold.blocks():
        block.take(mask.index, axis=1, out=series[volumes], mode="clip")
        if is_complete:
            found = np.flatnonzero((block != 0).any(axis=0) & outside).tolist()
            is_complete = len({*strays, *found}) <= _MAX_STRAY_SHARE * len(mask)
            for voxel in found if is_complete else ():
                strays[voxel][volumes] = block[:, voxel]
    if is_complete and strays:
        voxels = sorted(strays)
        columns = np.column_stack([strays[voxel] for voxel in voxels])
        series = np.insert(series, np.searchsorted(mask.index, voxels), columns, axis=1)
        volume = mask.volume.copy()
        volume[np.unravel_index(voxels, volume.shape, order="F")] = True
        mask = Mask(bold.grid, volume)
    return series, mask, is_complete


def read_brain_mask(path: StrPath, bold: ImageFile) -> Mask:
    """Read a mask, and refuse one that shares the run's grid but lies beside the brain."""
    mask = read_mask(path, bold)
    preview = np.nan_to_num(_first_volumes_mean(bold, 0), posinf=0, neginf=0)
    is_magnitude = has_anatomy(preview)  # demeaned data has no bright brain
    if is_magnitude and preview[mask.volume].mean() < _MIN_BRAIN_BRIGHTNESS * preview.mean():
        cause = f"the mask lies on the background of {bold.path}, not on the brain"
        raise InputError(path, cause, "Give this run's own mask, or leave --mask out")
    return mask


def _first_volumes_mean(bold: ImageFile, skip: int) -> np.ndarray:
    volumes = itertools.chain.from_iterable(block for _, block in bold.blocks())
    with np.errstate(invalid="ignore", over="ignore"):
        mean = np.mean(list(itertools.islice(volumes, skip, skip + _MASKING_VOLUMES)), axis=0)
    return mean.reshape(bold.grid.shape, order="F")


def estimate_memory_gb(n_volumes: int, n_voxels: int) -> float:
    """A run's peak memory: the libraries, the masked series, the maps and the covariance."""
    return 0.7 + 4e-9 * (n_voxels * (n_volumes + 3 * min(n_volumes / 2, 200)) + 12 * n_volumes**2)


def _require_memory(bold: ImageFile, mask: Mask) -> None:
    needed = estimate_memory_gb(bold.n_volumes, len(mask))
    log.info("Reading %d volumes of %d voxels (about %.1f GB)", bold.n_volumes, len(mask), needed)
    if hasattr(os, "sysconf"):
        installed = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 1e9
        if needed > installed:
            cause = f"needs about {needed:.0f} GB of memory, and there are {installed:.0f} GB"
            raise InputError(bold.path, cause, "Use a larger machine or a tighter mask")
