"""``metaclean clean``"""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import numpy as np

from metaclean import __version__
from metaclean.clean.regression import Block, NoiseModel, Regression, build_noise_model
from metaclean.clean.regressors import cosine_drifts, expand_motion
from metaclean.core.errors import InputError, StrPath, refuse_negative
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import Mask, count_dummy_scans
from metaclean.io.atomic import refuse_overwrite
from metaclean.io.bold import LoadedRun, open_bold, read_brain_mask
from metaclean.io.images import ImageFile, check_image_name, write_image
from metaclean.io.labels import read_labels
from metaclean.io.melodic import find_ica_dir, read_mixing
from metaclean.io.motion import read_motion
from metaclean.io.timing import find_tr, require_tr
from metaclean.workflows.labelling import label_warnings

_MAX_HELD_VALUES = 2**27  # up to 0.5 GB, holding a masked run beats decompressing it twice


@dataclass(frozen=True)
class CleanResult:
    """``variance_removed`` is a share, from 0 to 1; ``dof_lost`` is counted by cause."""

    out_file: Path
    variance_removed: float
    dof_lost: dict[str, int]
    dof_left: int


def clean_run(
    bold: StrPath,
    ica: StrPath,
    labels: StrPath,
    out: StrPath,
    *,
    mask: StrPath | None = None,
    mode: str = "soft",
    motion: StrPath | None = None,
    highpass: float | None = None,
    tr: float | None = None,
    dummy_scans: int | None = None,
    count_from: int | None = None,
    nthreads: int | None = None,
) -> CleanResult:
    """Regress the noise components of ``ica`` out of ``bold``, which may be in any space.

    ``ica`` is a MELODIC or FEAT folder, or a text file of time courses. Without a ``mask``
    every voxel is cleaned; with one, the rest are 0.
    """
    check_image_name(out)
    source = Path(ica) if Path(ica).is_file() else find_ica_dir(ica)
    refuse_overwrite(out, [bold, mask, *source.glob("*.nii*")])
    image, mixing = open_bold(bold), read_mixing(source)
    marked = read_labels(labels, mixing, count_from)
    mixing, dummy_scans = align_mixing(mixing, image, dummy_scans, source)
    t_r = find_tr(image, tr) if highpass is None else require_tr(image, tr)
    confounds = usual_confounds(image.n_volumes, t_r, dummy_scans, motion, highpass)
    voxels = read_brain_mask(mask, image) if mask else None
    with limit_threads(nthreads):
        fitted = np.arange(image.n_volumes) >= dummy_scans
        model = build_noise_model(mixing, marked.noise, mode, confounds, fitted)
        for warning in label_warnings(marked):
            log.warning("%s: %s", labels, warning)
        blocks: Callable[[], Iterable[Block]] = partial(image.blocks, voxels)
        if voxels and len(voxels) * image.n_volumes <= _MAX_HELD_VALUES:
            blocks = cache(lambda: list(image.blocks(voxels)))
        return write_cleaned(Path(out), model, image, blocks, voxels, t_r)


def align_mixing(
    mixing: np.ndarray, bold: ImageFile, dummy_scans: int | None, source: Path
) -> tuple[np.ndarray, int]:
    """Give ``mixing`` one row per volume, and count the leading volumes to keep out of the fit."""
    refuse_negative("--dummy-scans", dummy_scans)
    missing = bold.n_volumes - len(mixing)
    if missing and missing != dummy_scans:
        cause = f"has {len(mixing)} time points, but {bold.path} has {bold.n_volumes} volumes"
        remedy = "Give this run's own ICA"
        if missing > 0:
            remedy += f", or --dummy-scans {missing} if the ICA left the first volumes out"
        raise InputError(source, cause, remedy)
    padded = np.pad(mixing, ((missing, 0), (0, 0)))
    return padded, max(dummy_scans or 0, count_dummy_scans(padded))


def usual_confounds(
    n_volumes: int,
    t_r: float | None,
    dummy_scans: int,
    motion: StrPath | None,
    highpass: float | None,
) -> dict[str, np.ndarray]:
    confounds = {}
    if highpass is not None:
        assert t_r is not None
        drifts = cosine_drifts(n_volumes - dummy_scans, t_r, highpass)
        confounds["high-pass"] = np.pad(drifts, ((dummy_scans, 0), (0, 0)))
    if motion:
        confounds["motion"] = expand_motion(read_motion(motion, n_volumes))
    return confounds


def write_cleaned(
    out: Path,
    model: NoiseModel,
    like: ImageFile,
    blocks: Callable[[], Iterable[Block]],
    mask: Mask | None,
    t_r: float | None,
    measured: np.ndarray | slice = slice(None),
) -> CleanResult:
    """Clean ``blocks()``, which is called twice, and report the variance lost in ``measured``."""
    log.info("Removing %d noise components", model.lost["noise components"])
    regression = Regression(model, blocks())
    if regression.non_finite_voxels:
        log.info("Writing 0 in %d voxels with non-finite values", regression.non_finite_voxels)
    description = f"metaclean {__version__}, {model.mode} cleaning"
    write_image(out, like, regression.clean(blocks()), like.n_volumes, mask, t_r, description)
    removed = regression.variance_removed(measured)
    return CleanResult(out, removed, model.lost, model.degrees_of_freedom)


def write_cleaned_run(out: Path, model: NoiseModel, loaded: LoadedRun) -> CleanResult:
    """Clean a loaded run. A mask of our own making limits the ICA, never the output."""
    file, run = loaded.file, loaded.run
    if loaded.is_complete:
        in_memory = [(slice(0, file.n_volumes), run.series)]
        return write_cleaned(out, model, file, lambda: in_memory, run.mask, run.t_r)
    return write_cleaned(out, model, file, file.blocks, None, run.t_r, run.mask.index)
