"""What FIX leaves beside the cleaned run, for HCP's scripts and others to read."""

from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np

from metaclean.clean.regression import build_noise_model, remove_noise
from metaclean.clean.regressors import expand_motion, standardise
from metaclean.clean.temporal import running_line_highpass
from metaclean.io.images import write_image
from metaclean.io.motion import open_motion
from metaclean.io.surfaces import as_surface, read_surface_run
from metaclean.layouts import feat
from metaclean.workflows.fitting import Fit


def write_residual_sd(staging: Path, fit: Fit, loaded: Any) -> None:
    mask = loaded.run.mask if loaded.is_complete else loaded.file.grid.everywhere()
    series = loaded.run.series if loaded.is_complete else loaded.file.read(mask)
    spread = _residual_sd(fit, series)
    write_image(staging / feat.RESIDUAL_SD, loaded.file, [spread[None]], None, mask)


def write_cifti_files(staging: Path, fit: Fit, source: Path, highpass: float) -> None:
    """The filtered run before cleaning, and its residual SD."""
    run = read_surface_run(source)
    series = np.nan_to_num(run.series, copy=False, posinf=0, neginf=0)
    if highpass >= 0 and fit.t_r:
        series[:] = running_line_highpass(series, fit.t_r, highpass) + series.mean(axis=0)
    if highpass > 0:
        as_surface(run, series, fit.t_r).to_filename(staging / feat.FILTERED_CIFTI)
    axes = nib.cifti2.ScalarAxis(["residual SD"]), run.image.header.get_axis(1)
    image = nib.Cifti2Image(_residual_sd(fit, series)[None], axes, dtype=np.float32)
    image.nifti_header.set_intent("ConnDenseScalar", name="ConnDenseScalar")
    image.to_filename(staging / feat.RESIDUAL_SD_CIFTI)


def _residual_sd(fit: Fit, series: np.ndarray) -> np.ndarray:
    """What is left once the signal components are regressed out of the cleaned run too."""
    steady, is_soft = fit.model.fitted, fit.settings.mode == "soft"
    # Only its soft cleaning takes the confounds out of the time courses.
    confounds = fit.confounds.groups if is_soft else None
    signal = build_noise_model(
        fit.mixing, ~fit.verdict.labels.noise, "aggressive", confounds, steady
    )
    parts = np.array_split(series, -(-series.size // 2**24), axis=1)  # no second copy of the run
    residuals = (remove_noise(signal, remove_noise(fit.model, part)) for part in parts)
    return np.hstack([residual[steady].std(0, ddof=1) for residual in residuals])


def motion_images(
    folder: feat.FeatFolder, fit: Fit, highpass: float, is_removed: bool
) -> dict[str, np.ndarray]:
    """FIX's 24 regressors by file name: plain, filtered and, unless they were removed, cleaned."""
    images, used = {}, folder.stored_motion(highpass, len(fit.mixing))
    if used is not None:
        used = _unit_sd(used)
    elif folder.motion_file.is_file() and fit.t_r:
        plain = _unit_sd(expand_motion(open_motion(folder.motion_file, len(fit.mixing)).columns))
        used = running_line_highpass(plain, fit.t_r, highpass)
        if highpass > 0:
            images, used = {feat.PLAIN_MOTION: plain, feat.FILTERED_MOTION: used}, _unit_sd(used)
    if used is not None and not is_removed:
        images[feat.CLEANED_MOTION] = remove_noise(fit.model, used)
    return images


def _unit_sd(columns: np.ndarray) -> np.ndarray:
    return standardise(columns) * np.sqrt(1 - 1 / len(columns))


def write_regressors(path: Path, columns: np.ndarray, t_r: float | None) -> None:
    """As an image of columns by 1 by 1 by volumes."""
    image = nib.Nifti1Image(columns.T[:, None, None].astype(np.float32), np.eye(4))
    image.header.set_zooms((1, 1, 1, t_r or 0))
    image.header.set_xyzt_units("mm", "sec")
    path.parent.mkdir(exist_ok=True)
    image.to_filename(path)
