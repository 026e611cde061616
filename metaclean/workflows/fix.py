"""``metaclean fix``: FIX's files in and out, with our classifier."""

import os
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.classify.labelling import classify
from metaclean.clean.temporal import running_line_highpass
from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_options
from metaclean.core.options.denoising import DecomposeOptions, Settings
from metaclean.core.options.fix import FixApplyOptions, FixClassifyOptions, FixCleaning, FixOptions
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import Labels, OddVolumes, count_dummy_scans
from metaclean.ica.match import is_of_another_run
from metaclean.io import melodic, names
from metaclean.io.applied_labels import personal_labels
from metaclean.io.atomic import staged_files, write_text
from metaclean.io.bold import load_voxels, open_bold
from metaclean.io.labels import format_labels, read_labels
from metaclean.io.references import has_changed
from metaclean.io.tables import is_path, read_text
from metaclean.layouts import feat as feat_files
from metaclean.layouts.feat import FeatFolder, are_ours, record_files
from metaclean.layouts.fix_models import FIX_ENDINGS
from metaclean.layouts.plan import Layout
from metaclean.workflows import fix_files
from metaclean.workflows.confounds import gather_confounds
from metaclean.workflows.decomposing import write_ica
from metaclean.workflows.denoise import Result, denoise
from metaclean.workflows.fitting import Fit
from metaclean.workflows.labelling import load_classifier

_MOTION_IMAGES = [feat_files.PLAIN_MOTION, feat_files.FILTERED_MOTION, feat_files.CLEANED_MOTION]


@dataclass(frozen=True, eq=False)
class FixLabels:
    labels: Labels
    labels_file: Path


@with_options(FixOptions)
def fix(options: FixOptions) -> tuple[FixLabels, Result]:
    """Label and clean a FEAT folder, with FIX's regression and file names.

    Returns
    -------
    labelled : FixLabels
        As from ``fix_classify``.
    cleaned : Result
        As from ``fix_apply``.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> import os, shutil
    >>> os.mkdir("run.feat")
    >>> _ = shutil.copy(example.bold, "run.feat/filtered_func_data.nii.gz")
    >>> labelled, cleaned = metaclean.fix("run.feat")
    >>> cleaned.out_file.name
    'filtered_func_data_clean.nii.gz'
    """
    folder = FeatFolder.at(options.feat)
    # What the cleaning would refuse is refused before any label is written.
    layout, settings = _plan(folder, folder.output_folder(options.out), options)
    gather_confounds(layout, settings, open_bold(folder.bold).n_volumes, OddVolumes(), settings.tr)
    labelled = fix_classify(**options.keywords(FixClassifyOptions))
    return labelled, fix_apply(labelled.labels_file, **options.keywords(FixApplyOptions))


@with_options(FixClassifyOptions)
def fix_classify(options: FixClassifyOptions) -> FixLabels:
    """``fix -c``: write ``fix4melview_<model>_thr<threshold>.txt`` into ``feat``, or into ``out``.

    The folder's decomposition is used. One is made if it has none, or if ours is of other data.

    Returns
    -------
    FixLabels
        The ``labels``, and their ``labels_file``.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> import os, shutil
    >>> os.mkdir("run.feat")
    >>> _ = shutil.copy(example.bold, "run.feat/filtered_func_data.nii.gz")
    >>> metaclean.fix_classify("run.feat", threshold=20).labels_file.name
    'fix4melview_metaclean_thr20.txt'
    """
    model = options.model
    if model and Path(model).suffix.lower() in FIX_ENDINGS:
        remedy = "Leave it out, or give the folders that it was trained on to `metaclean adapt`"
        raise InputError(model, "this is FIX's model, not a metaclean model", remedy)
    folder = FeatFolder.at(options.feat)
    out, classifier = folder.output_folder(options.out), load_classifier(model, options.head)
    ica_dir = _current_ica(folder, out, options)
    decomposition = melodic.read_decomposition(ica_dir, options.tr)
    with limit_threads(options.nthreads):
        labelled = classify(decomposition, classifier, options.head, options.threshold)
    if personal := personal_labels(ica_dir):
        labelled = replace(labelled, corrected=read_labels(personal, decomposition.mixing))

    model_name = options.model_name or (Path(model).name.split(".")[0] if model else "metaclean")
    path = out / f"fix4melview_{model_name}_thr{labelled.details['threshold']:g}.txt"
    # FIX's tools take the plain name as the first line, and expect no further labels.
    text = format_labels(labelled.labels, os.path.relpath(ica_dir, out))
    if not path.is_file() or read_text(path) != text:
        if not all(are_ours(out, [path.name]).values()):
            remedy = f"Apply it with `fix -a`, or move it to {ica_dir / names.CORRECTIONS}"
            raise InputError(path, "it has been edited, and would be overwritten", remedy)
        with staged_files(out, check=lambda: folder.output_folder(out, is_locked=True)) as staging:
            write_text(staging / path.name, text)
            record_files(staging, out, folder, labelling=labelled.details)
    for warning in labelled.warnings:
        log.warning("%s: %s", ica_dir, warning)
    return FixLabels(labelled.labels, path)


def fix_decompose(options: FixClassifyOptions) -> Path:
    """``fix -f``. The network needs no features, so this only sees to the decomposition."""
    folder = FeatFolder.at(options.feat)
    ica_dir = _current_ica(folder, folder.output_folder(options.out), options)
    melodic.open_components(ica_dir)
    return ica_dir


def _current_ica(folder: FeatFolder, out: Path, options: FixClassifyOptions) -> Path:
    ica_dir = folder.ica_dir_for(out)
    record = melodic.read_ica_record(ica_dir)
    recipe = {"seed": options.seed}
    if ica_dir == folder.ica_dir and ica_dir.exists():
        if not record or not _is_outdated(ica_dir, folder.bold, record):
            return ica_dir  # cleaning refuses another program's if it is not of this run
        log.warning("%s has changed since its ICA: decomposing it again", folder.bold)
        recipe = {name: record["recipe"][name] for name in ("dim", "seed", "engine")}
    t_r, nthreads = melodic.find_folder_tr(folder.ica_dir, options.tr), options.nthreads
    settings: dict[str, Any] = {"mask": folder.mask, "tr": t_r, "nthreads": nthreads, **recipe}
    return write_ica(DecomposeOptions(folder.bold, ica_dir, **settings), may_replace=True)


def _is_outdated(ica_dir: Path, bold: Path, record: dict[str, Any]) -> bool:
    changed = has_changed(record["source"], bold, ica_dir)
    if changed is not None:
        return changed
    mixing = melodic.read_mixing(ica_dir)
    skip = count_dummy_scans(mixing)
    steady = load_voxels(open_bold(bold), None, None, 0).run.series[skip:]
    return len(steady) + skip != len(mixing) or is_of_another_run(mixing[skip:], steady)


@with_options(FixApplyOptions)
def fix_apply(options: FixApplyOptions) -> Result:
    """``fix -a``: write ``filtered_func_data_clean`` into the FEAT folder, or into ``out``.

    FEAT has filtered the volume already, so ``highpass`` (by default design.fsf's) filters what
    has not been: the motion regressors, the ``confounds`` and a CIFTI run.

    Returns
    -------
    Result
        As from ``clean_run``.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> import os, shutil
    >>> os.mkdir("run.feat")
    >>> _ = shutil.copy(example.bold, "run.feat/filtered_func_data.nii.gz")
    >>> labels_file = metaclean.fix_classify("run.feat").labels_file
    >>> metaclean.fix_apply(labels_file, aggressive=True).record["DenoisingMode"]
    'aggressive'
    """
    feat, labels = options.feat, options.labels
    folder = FeatFolder.at(feat) if feat else FeatFolder.of_labels(labels)
    out = folder.output_folder(options.out)
    layout, settings = _plan(folder, out, options)
    ica_dir = melodic.find_ica_dir(folder.ica_dir_for(out, labels))
    source = melodic.read_ica_record(ica_dir).get("source", {})
    if has_changed(source, folder.bold, ica_dir):
        raise InputError(
            folder.bold,
            "it has changed since its ICA",
            "Run fix on it again, to decompose and label it anew",
        )

    def write_fix_files(staging: Path, fit: Fit, loaded: Any) -> dict[str, Any]:
        _write_noise_list(staging, out, fit.verdict.labels, labels)
        fix_files.write_residual_sd(staging, fit, loaded)
        highpass = _cutoff(folder, options)
        if folder.cifti_file.is_file():
            fix_files.write_cifti_files(staging, fit, folder.cifti_file, highpass)
        _write_motion(staging, out, folder, fit, options)
        cleaning = {"mode": settings.mode, "highpass": layout.feat_highpass}
        cleaning |= {"noise_components": fit.verdict.labels.noise_numbers}  # type: ignore[dict-item]
        record_files(staging, out, folder, cleaning=cleaning)
        return {"feat_highpass": layout.feat_highpass, "reviewed": bool(personal_labels(ica_dir))}

    layout = replace(layout, ica=ica_dir, labels=labels)
    [result] = denoise(layout, settings, options.nthreads, write_fix_files)
    for name, is_ours in are_ours(out, _MOTION_IMAGES).items():
        if is_ours and name not in result.record["outputs"]:  # left by other flags
            (out / name).unlink()
    return result


def _write_noise_list(staging: Path, out: Path, applied: Labels, source: Any) -> None:
    """HCP's later pipelines take the noise components from ``.fix``."""
    path = out / feat_files.NOISE_LIST
    if is_path(source) and path.is_file() and path.samefile(source):
        shutil.copyfile(path, staging / path.name)
    else:
        write_text(staging / path.name, " ".join(map(str, applied.noise_numbers)) + "\n")


def _write_motion(
    staging: Path, out: Path, folder: FeatFolder, fit: Fit, options: FixCleaning
) -> None:
    try:
        images = fix_files.motion_images(folder, fit, _cutoff(folder, options), options.motion)
    except InputError as error:  # without -m, the cleaning does not depend on them
        log.warning("No cleaned motion regressors from %s", error)
        return
    replaceable = are_ours(out, _MOTION_IMAGES) | {feat_files.CLEANED_MOTION: True}
    for name, columns in images.items():
        if replaceable.get(name, True):
            fix_files.write_regressors(staging / name, columns, fit.t_r)


def _cutoff(folder: FeatFolder, options: FixCleaning) -> float:
    """As in FIX: ``-h``, or design.fsf's, or no filter."""
    return next(own for own in (options.highpass, folder.highpass(), -1) if own is not None)


def _plan(folder: FeatFolder, out: Path, options: FixCleaning) -> tuple[Layout, Settings]:
    given = [options.confounds] if hasattr(options.confounds, "shape") else options.confounds
    confounds = [Path(own) if isinstance(own, str) else own for own in given]
    t_r, highpass = melodic.require_folder_tr(folder.ica_dir, options.tr), _cutoff(folder, options)
    n_volumes, has_cifti = open_bold(folder.bold).n_volumes, folder.cifti_file.is_file()
    stored = folder.stored_motion(highpass, n_volumes) if options.motion else None
    from_par = options.motion and stored is None
    # Unfiltered regressors would put drift back into a filtered run.
    is_needed = from_par or confounds or (has_cifti and folder.design_file.is_file())
    if is_needed and options.highpass is None and folder.highpass() is None:
        cause = "it does not say how the data was high-pass filtered"
        cause = cause if folder.design_file.is_file() else "no such file"
        remedy = "Give that cutoff in seconds with -h, or -h -1 if there was no filter"
        raise InputError(folder.design_file, cause, remedy)
    running_line_highpass(np.zeros((2, 1)), t_r, highpass)  # refuses a cutoff that is too short
    if stored is not None:
        if highpass >= 0 and (confounds or has_cifti):
            cause = "the folder has only motion regressors that are filtered already"
            raise InputError("-h", cause, f"Give -h -1, or put {feat_files.MOTION_FILE} there")
        confounds, highpass = [stored, *confounds], -1
    is_used = from_par or confounds or has_cifti or options.highpass is not None
    layout = folder.layout(out, from_par, highpass if is_used else None, options.overwrite)
    mode = "aggressive" if options.aggressive else "soft"
    return layout, Settings(tr=t_r, mode=mode, confounds=confounds)  # type: ignore[arg-type]
