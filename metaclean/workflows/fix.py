"""``metaclean fix``: FIX's files in and out, with our classifier."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.clean.regression import NoiseModel, build_noise_model, remove_noise
from metaclean.clean.regressors import expand_motion
from metaclean.clean.temporal import running_line_highpass
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import Labels, Mask
from metaclean.io import names
from metaclean.io.atomic import staged_files, write_text
from metaclean.io.bold import open_bold
from metaclean.io.design import read_design
from metaclean.io.feat import FeatFolder, are_ours, record_files
from metaclean.io.images import ImageFile, write_image
from metaclean.io.labels import format_labels, read_labels
from metaclean.io.melodic import (
    find_folder_tr,
    find_ica_dir,
    read_decomposition,
    read_mixing,
    require_folder_tr,
)
from metaclean.io.motion import read_motion
from metaclean.io.predictions import with_corrections
from metaclean.io.surfaces import read_surface_run, write_surface_run
from metaclean.io.tables import read_text
from metaclean.workflows.cleaning import CleanResult, align_mixing, write_cleaned
from metaclean.workflows.decomposing import decompose
from metaclean.workflows.labelling import check_threshold, classify, label_warnings, load_classifier

CLEANED = "filtered_func_data_clean.nii.gz"
RESIDUAL_SD = "filtered_func_data_clean_vn.nii.gz"
CLEANED_CIFTI = "Atlas_clean.dtseries.nii"
_FIX_MODELS = (".rdata", ".pyfix_model")
_CONFOUND_OPTIONS = ("motion", "highpass", "confounds", "tr")


@dataclass(frozen=True, eq=False)
class FixLabels:
    labels: Labels
    labels_file: Path


def fix(
    feat: StrPath,
    out: StrPath | None = None,
    *,
    model: StrPath | None = None,
    head: str | None = None,
    threshold: float | None = None,
    seed: int = 0,
    **cleaning: Any,
) -> tuple[FixLabels, CleanResult]:
    """Label and clean a FEAT folder. ``cleaning`` takes the keywords of ``fix_apply``."""
    folder = FeatFolder.at(feat)
    # What the cleaning would refuse is refused before any label is written.
    _check_output(folder.output_folder(out), cleaning.get("overwrite", False))
    given = {name: cleaning[name] for name in _CONFOUND_OPTIONS if name in cleaning}
    _filtered_confounds(folder, folder.ica_dir, **given)
    shared = {name: cleaning.get(name) for name in ("tr", "nthreads")}
    labelled = fix_classify(
        feat, out, model=model, head=head, threshold=threshold, seed=seed, **shared
    )
    return labelled, fix_apply(labelled.labels_file, feat, out, **cleaning)


def fix_classify(
    feat: StrPath,
    out: StrPath | None = None,
    *,
    model: StrPath | None = None,
    head: str | None = None,
    threshold: float | None = None,
    tr: float | None = None,
    seed: int = 0,
    nthreads: int | None = None,
) -> FixLabels:
    """``fix -c``: write ``fix4melview_<model>_thr<threshold>.txt`` into ``feat``, or into ``out``.

    The folder's decomposition is used; one is made only if it has none.
    """
    check_threshold(threshold)
    if model and Path(model).suffix.lower() in _FIX_MODELS:
        remedy = (
            "Leave it out, or turn the folders it was trained on into one with `metaclean adapt`"
        )
        raise InputError(model, "this is FIX's model, not a metaclean model", remedy)
    folder = FeatFolder.at(feat)
    out, classifier = folder.output_folder(out), load_classifier(model, head)
    ica_dir = folder.ica_dir if folder.ica_dir.exists() else out / folder.ica_dir.name
    if not folder.ica_dir.exists():
        t_r = find_folder_tr(folder.ica_dir, tr)
        decompose(folder.bold, ica_dir, mask=folder.mask, tr=t_r, seed=seed, nthreads=nthreads)
    decomposition = read_decomposition(ica_dir, tr)
    with limit_threads(nthreads):
        labelled = classify(decomposition, classifier, head, threshold)
    labels = with_corrections(ica_dir, decomposition, labelled.labels)

    model_name = Path(model).name.split(".")[0] if model else "metaclean"
    path = out / f"fix4melview_{model_name}_thr{labelled.details['threshold']:g}.txt"
    # FIX's tools take the plain name as the first line, and expect no further labels.
    text = format_labels(labels, ica_dir.name if ica_dir.parent == out else os.fspath(ica_dir))
    if not path.is_file() or read_text(path) != text:
        if not all(are_ours(out, [path.name]).values()):
            remedy = f"Apply it with -a, or move it to {ica_dir / names.CORRECTIONS}"
            raise InputError(path, "it has been edited, and would be overwritten", remedy)
        with staged_files(out) as staging:
            write_text(staging / path.name, text)
            record_files(staging, out, feat=folder.path, labelling=labelled.details)
    for warning in labelled.details["warnings"]:
        log.warning("%s: %s", ica_dir, warning)
    return FixLabels(labels, path)


def fix_apply(
    labels: StrPath,
    feat: StrPath | None = None,
    out: StrPath | None = None,
    *,
    motion: bool = False,
    highpass: float | None = None,
    aggressive: bool = False,
    confounds: Sequence[StrPath] = (),
    tr: float | None = None,
    overwrite: bool = False,
    nthreads: int | None = None,
) -> CleanResult:
    """``fix -a``: write ``filtered_func_data_clean`` into the FEAT folder, or into ``out``.

    FEAT has filtered the volume already, so ``highpass`` (by default design.fsf's) filters what
    has not been: the motion regressors, the ``confounds`` and a CIFTI run.
    """
    folder = FeatFolder.at(feat) if feat else FeatFolder.of_labels(labels)
    out = folder.output_folder(out)
    _check_output(out, overwrite)
    bold = open_bold(folder.bold)
    ica_dir = find_ica_dir(folder.path if folder.ica_dir.exists() else out)
    mixing = read_mixing(ica_dir)
    marked = read_labels(labels, mixing)
    mixing, dummy_scans = align_mixing(mixing, bold, None, ica_dir)
    groups, t_r, highpass = _filtered_confounds(folder, ica_dir, motion, highpass, confounds, tr)

    fitted, mode = np.arange(len(mixing)) >= dummy_scans, "aggressive" if aggressive else "soft"
    with limit_threads(nthreads), staged_files(out) as staging:
        model = build_noise_model(mixing, marked.noise, mode, groups, fitted)
        voxels = _nonzero_voxels(bold)
        series = bold.read(voxels)
        whole = [(slice(0, len(series)), series)]
        result = write_cleaned(staging / CLEANED, model, bold, lambda: whole, voxels, t_r)
        everything = np.ones(len(marked), bool)
        residual = build_noise_model(mixing, everything, "aggressive", groups, fitted)
        write_image(staging / RESIDUAL_SD, bold, [_residual_sd(residual, series)], None, voxels)
        if folder.cifti_file.is_file():
            _clean_cifti(folder.cifti_file, staging / CLEANED_CIFTI, model, t_r, highpass)
        cleaning = {
            "labels": Path(labels).absolute(),
            "mode": mode,
            "highpass": highpass,
            "noise_components": marked.noise_numbers,
            "variance_removed": result.variance_removed,
            "degrees_of_freedom": {"lost": result.dof_lost, "left": result.dof_left},
        }
        record_files(staging, out, feat=folder.path, cleaning=cleaning)
    for warning in label_warnings(marked):
        log.warning("%s: %s", labels, warning)
    return CleanResult(out / CLEANED, result.variance_removed, result.dof_lost, result.dof_left)


def _check_output(out: Path, overwrite: bool) -> None:
    """FIX's own results have the names that ours would take."""
    for name, is_ours in are_ours(out, [CLEANED, RESIDUAL_SD, CLEANED_CIFTI]).items():
        if not (is_ours or overwrite):
            remedy = "Write elsewhere with -o, or replace it with --overwrite"
            raise InputError(out / name, "exists, and metaclean did not write it", remedy)


def _filtered_confounds(
    folder: FeatFolder,
    ica_dir: Path,
    motion: bool = False,
    highpass: float | None = None,
    confounds: Sequence[StrPath] = (),
    tr: float | None = None,
) -> tuple[dict[str, np.ndarray], float, float]:
    """The confounds by group, filtered as the data was; the TR; and that filter's cutoff."""
    bold, t_r, groups = open_bold(folder.bold), require_folder_tr(ica_dir, tr), {}
    if motion:
        groups["motion"] = expand_motion(read_motion(folder.motion_file, bold.n_volumes))
    if confounds:
        groups["confounds"] = np.hstack([read_design(path, bold.n_volumes) for path in confounds])
    if not groups and not folder.cifti_file.is_file():
        if highpass is not None and highpass >= 0:
            raise InputError("-h", "as in FIX, it filters the motion regressors only", "Add -m")
        return groups, t_r, -1
    cutoff = folder.highpass() if highpass is None else highpass
    return (
        {name: running_line_highpass(own, t_r, cutoff) for name, own in groups.items()},
        t_r,
        cutoff,
    )


def _nonzero_voxels(bold: ImageFile) -> Mask:
    """FIX cleans every voxel, whatever the masks say; this keeps only the zeros out of memory."""
    used = np.zeros(np.prod(bold.grid.shape), bool)
    for _, block in bold.blocks():
        used |= block.any(axis=0)
    if not used.any():
        raise InputError(bold.path, "it holds only zeros", "Run FEAT's preprocessing again")
    return Mask(bold.grid, used.reshape(bold.grid.shape, order="F"))


def _residual_sd(model: NoiseModel, series: np.ndarray) -> np.ndarray:
    parts = np.array_split(series, -(-series.size // 2**24), axis=1)  # no second copy of the run
    return np.hstack([remove_noise(model, part)[model.fitted].std(0, ddof=1) for part in parts])[
        None
    ]


def _clean_cifti(path: Path, out: Path, model: NoiseModel, t_r: float, highpass: float) -> None:
    surface = read_surface_run(path, len(model.fitted))
    filtered = running_line_highpass(surface.series, t_r, highpass) + surface.series.mean(axis=0)
    write_surface_run(out, surface, remove_noise(model, filtered), t_r)
