"""From a BOLD file to a masked run."""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.clean.cautions import odd_volume_warnings
from metaclean.clean.odd_volumes import find_odd_volumes, mend
from metaclean.core.errors import InputError
from metaclean.core.masking import brain_mask, covers_air, has_anatomy, is_demeaned
from metaclean.core.runtime import log, memory_limit_bytes
from metaclean.core.structures import Mask, OddVolumes, Run
from metaclean.ica.pica import DEFAULT_MAX_COMPONENTS
from metaclean.io.confounds import count_non_steady, find_confounds, read_confounds
from metaclean.io.images import ImageFile, image_path, open_image, read_mask
from metaclean.io.timing import require_tr

MIN_VOLUMES = 10
MIN_VOXELS = 100
_MASKING_VOLUMES = 10
_MIN_BRAIN_BRIGHTNESS = 0.5
_MAX_STRAY_SHARE = 0.02
_LIBRARIES_GB = 0.53


@dataclass(frozen=True, eq=False)
class LoadedRun:
    """``is_complete`` says that ``run`` holds every voxel that the cleaned file should have."""

    file: ImageFile
    run: Run
    is_complete: bool
    non_finite_voxels: int
    odd: OddVolumes

    @property
    def series(self) -> np.ndarray:
        return self.run.series


def open_bold(source: Any) -> ImageFile:
    bold = source if isinstance(source, ImageFile) else open_image(source)
    if bold.n_volumes == 1:
        raise InputError(bold.path, "a 3D image, not a run", "Give the 4D BOLD series")
    return bold


def marked_dummy_scans(bold: Path, n_volumes: int, table: Any = None) -> int:
    """The non-steady-state volumes in a confounds table; by default the one beside the run."""
    table = find_confounds(bold) if table is None else table
    if table is None:
        return 0
    confounds = read_confounds(table)
    if len(confounds) != n_volumes:
        cause = f"has {len(confounds)} rows, but {bold} has {n_volumes} volumes"
        remedy = "Say how many dummy scans are left with --dummy-scans"
        raise InputError(confounds.path, cause, remedy)
    return count_non_steady(confounds)


def load_run(
    source: Any,
    mask: Any = None,
    t_r: float | None = None,
    dummy_scans: int | None = None,
    *,
    table: Any = None,
    find_odd: bool = True,
) -> LoadedRun:
    """Read a run for ICA: the voxels of the given mask, or of one made from the run.

    Unless they are given, the dummy scans are those in the confounds ``table`` or in the data.
    """
    bold = open_bold(source)
    t_r, may_add = require_tr(bold, t_r), dummy_scans is None
    marked = (
        marked_dummy_scans(bold.path, bold.n_volumes, table) if dummy_scans is None else dummy_scans
    )
    _require_volumes(bold, OddVolumes(marked))

    def find(series: np.ndarray) -> OddVolumes:
        return find_odd_volumes(series, marked, may_add) if find_odd else OddVolumes(marked)

    loaded = load_voxels(bold, mask, t_r, marked, find)
    _require_volumes(bold, odd := loaded.odd)
    if odd.dummy_scans > marked and not loaded.is_complete:  # they went into the automatic mask
        loaded = load_voxels(bold, mask, t_r, odd.dummy_scans, lambda _: odd)
    for warning in odd_volume_warnings(odd, marked):
        log.warning("%s: %s", bold.path, warning)
    run, n_broken = loaded.run, loaded.non_finite_voxels
    is_cut_blindly = not loaded.is_complete and is_demeaned(run.steady)
    if mask is None and (is_cut_blindly or covers_air(run.mask)):
        cause = "its intensities do not show the brain, as after scaling or demeaning each voxel"
        raise InputError(bold.path, cause, "Give a brain mask with --mask")
    n_varying = np.count_nonzero(np.ptp(run.steady, axis=0))
    if n_varying < MIN_VOXELS:
        cause = f"only {n_varying} voxels in the mask vary over time; ICA needs {MIN_VOXELS}"
        subject = bold.path if mask is None else image_path(mask)
        raise InputError(subject, cause, "Give a BOLD run, and a --mask over its brain")
    if n_varying < len(run.mask) or n_broken:
        counts = (max(0, len(run.mask) - n_varying - n_broken), n_broken)
        log.info("Leaving %d constant and %d non-finite voxels out of the ICA", *counts)
    return loaded


def _require_volumes(bold: ImageFile, odd: OddVolumes) -> None:
    if bold.n_volumes - odd.dummy_scans - len(odd.causes) < MIN_VOLUMES:
        cause = f"only {bold.n_volumes} volumes, of which {odd.dummy_scans} are dummy scans"
        cause += f" and {len(odd.causes)} are blank or otherwise odd" * bool(odd.causes)
        raise InputError(bold.path, cause, f"ICA needs at least {MIN_VOLUMES} steady volumes")


def load_voxels(
    bold: ImageFile,
    given_mask: Any,
    t_r: Any,
    dummy_scans: int,
    find_odd: Callable[[np.ndarray], OddVolumes] | None = None,
) -> LoadedRun:
    """Read the brain's voxels, however few, and mend the volumes that ``find_odd`` names."""
    if given_mask is None:
        preview = _first_volumes_mean(bold, dummy_scans)
        series, mask, is_complete = _read_unmasked(bold, preview)
        n_outside = int((~np.isfinite(preview) & ~mask.volume).sum())
    else:
        mask = read_brain_mask(given_mask, bold)
        require_memory(bold, mask)
        series, is_complete, n_outside = bold.read(mask), True, 0
    odd = find_odd(series) if find_odd else OddVolumes(dummy_scans)
    n_broken = mend(series, odd) + n_outside
    run = Run(series, mask, t_r, odd.dummy_scans, tuple(odd.causes), odd.steps)
    return LoadedRun(bold, run, is_complete, n_broken, odd)


def _read_unmasked(bold: ImageFile, preview: np.ndarray) -> tuple[np.ndarray, Mask, bool]:
    """The series in an automatic mask, that mask, and whether it holds all of the data.

    A stripped run often has a few dark voxels that are 0 at first. They join the mask, which
    saves reading the whole file twice more to clean them.
    """
    mask, has_outside = _automatic_mask(bold, preview)
    require_memory(bold, mask, has_outside)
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
        series = _inserted(series, np.searchsorted(mask.index, voxels), columns)
        volume = mask.volume.copy()
        volume[np.unravel_index(voxels, volume.shape, order="F")] = True
        mask = Mask(bold.grid, volume)
    return series, mask, is_complete


def _inserted(series: np.ndarray, places: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """``np.insert`` without a second copy of the run: the rows spread out, from the last."""
    n_volumes, before = series.shape
    series.resize((n_volumes, before + len(places)), refcheck=False)
    for row in reversed(range(n_volumes)):
        series[row] = np.insert(
            series.ravel()[row * before : (row + 1) * before], places, columns[row]
        )
    return series


def read_brain_mask(source: Any, bold: ImageFile) -> Mask:
    """Read a mask, and refuse one that shares the run's grid but lies beside the brain."""
    mask = read_mask(source, bold)
    preview = np.nan_to_num(_first_volumes_mean(bold, 0), posinf=0, neginf=0)
    is_magnitude = has_anatomy(preview)  # demeaned data has no bright brain
    if is_magnitude and preview[mask.volume].mean() < _MIN_BRAIN_BRIGHTNESS * preview.mean():
        cause = f"the mask lies on the background of {bold.path}, not on the brain"
        raise InputError(image_path(source), cause, "Give this run's own mask, or leave --mask out")
    return mask


def _first_volumes_mean(bold: ImageFile, skip: int) -> np.ndarray:
    """Of each voxel's finite values: a few damaged volumes must not cut into the mask."""
    volumes = itertools.chain.from_iterable(block for _, block in bold.blocks())
    sums, counts = np.zeros((2, math.prod(bold.grid.shape)), np.float32)
    with np.errstate(invalid="ignore", over="ignore"):
        for volume in itertools.islice(volumes, skip, skip + _MASKING_VOLUMES):
            np.add(sums, volume, out=sums, where=(is_finite := np.isfinite(volume)))
            counts += is_finite
        return (sums / counts).reshape(bold.grid.shape, order="F")


def _automatic_mask(bold: ImageFile, preview: np.ndarray) -> tuple[Mask, bool]:
    """The brain, and whether there is more to clean outside it."""
    finite = np.nan_to_num(preview, posinf=0, neginf=0)
    mask = brain_mask(finite, bold.grid)
    return mask, int(np.count_nonzero(finite[~mask.volume])) > _MAX_STRAY_SHARE * len(mask)


def estimate_run_memory_gb(bold: Any, mask: Any = None) -> float:
    """Estimate the memory to ask a scheduler for, to decompose, label and clean a run.

    Parameters
    ----------
    bold : path or image
        The run. At most its first ten volumes are read.
    mask : path or image, optional
        The mask that it will be cleaned with.

    Returns
    -------
    float
        Gigabytes.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> metaclean.estimate_run_memory_gb(example.bold) < 2
    True
    """
    file = open_bold(bold)
    if mask is not None:
        return _memory_gb(file, read_mask(mask, file), False)
    return _memory_gb(file, *_automatic_mask(file, _first_volumes_mean(file, 0)))


def _memory_gb(bold: ImageFile, mask: Mask, has_outside: bool) -> float:
    """The libraries, the masked run, a few sets of maps, the covariance, and the grid's buffers."""
    n_volumes, n_grid = bold.n_volumes, math.prod(bold.grid.shape)
    n_components = min(n_volumes / 2, DEFAULT_MAX_COMPONENTS)
    values = len(mask) * (n_volumes + 3.5 * n_components + 100) + 12 * n_volumes**2 + 20 * n_grid
    values += has_outside * n_grid * (0.6 * n_components + 30)
    return float(_LIBRARIES_GB + 4e-9 * values)


def require_memory(bold: ImageFile, mask: Mask, has_outside: bool = False) -> None:
    needed = _memory_gb(bold, mask, has_outside)
    log.info("Reading %d volumes of %d voxels (about %.1f GB)", bold.n_volumes, len(mask), needed)
    if needed > (limit := memory_limit_bytes() / 1e9):
        cause = f"needs about {needed:.1f} GB of memory, and there are {limit:.1f} GB"
        raise InputError(bold.path, cause, "Ask for more memory, or use a tighter mask")
