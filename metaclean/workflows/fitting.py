"""All that is learned about a run before it is cleaned: components, labels and confounds."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.classify.labelling import Verdict, classify
from metaclean.clean.regression import NoiseModel, build_noise_model
from metaclean.core.errors import InputError
from metaclean.core.options.denoising import Settings
from metaclean.core.runtime import log
from metaclean.core.structures import SampleMask, count_dummy_scans, mixing_checksum
from metaclean.ica.match import is_of_another_run
from metaclean.io import melodic
from metaclean.io.applied_labels import find_labels, personal_labels, saved_predictions
from metaclean.io.bold import LoadedRun, load_run, load_voxels, marked_dummy_scans, open_bold
from metaclean.io.confounds import read_regressors
from metaclean.io.images import ImageFile
from metaclean.io.labels import read_labels
from metaclean.io.predictions import protect_edited_labels, read_predictions
from metaclean.io.surfaces import SurfaceRun, is_surface, read_surface_run
from metaclean.io.tables import is_path
from metaclean.io.timing import find_tr, require_tr
from metaclean.layouts.plan import Layout
from metaclean.workflows.confounds import Confounds, gather_confounds
from metaclean.workflows.decomposing import Decomposer
from metaclean.workflows.labelling import loading_classifier


@dataclass(frozen=True, eq=False)
class Fit:
    """``ica`` is where the time courses are on disk, and ``checksum`` identifies them."""

    settings: Settings
    t_r: float | None
    confounds: Confounds
    mixing: np.ndarray
    checksum: str
    verdict: Verdict
    model: NoiseModel
    ica: Path | None
    ica_summary: dict[str, Any]


def open_run(source: Any) -> ImageFile | SurfaceRun:
    return read_surface_run(source) if is_surface(source) else open_bold(source)


def fit_components(layout: Layout, settings: Settings) -> tuple[Fit, Decomposer]:
    """Decompose and label the first target. Nothing is written."""
    target, ica_dir = layout.targets[0], layout.ica_dir
    bold, dummy_scans = open_bold(target.source), settings.dummy_scans
    if dummy_scans is None:
        dummy_scans = marked_dummy_scans(bold.path, bold.n_volumes, layout.confounds_file)
    if ica_dir:
        protect_edited_labels(ica_dir)
    with loading_classifier(settings) as classifier:
        loaded = load_run(target.source, target.mask, settings.tr, dummy_scans)
        run, steady = loaded.run, SampleMask(bold.n_volumes, dummy_scans)
        confounds = gather_confounds(layout, settings, steady, run.t_r, run.series)
        ica = Decomposer(target.source, target.mask, loaded, settings, ica_dir)
        mixing, gradcam = ica.decomposition.mixing, "doubtful" if layout.report_file else None
        verdict = classify(
            ica.decomposition, classifier(), settings.head, settings.threshold, gradcam
        )
    personal = personal_labels(ica_dir) if ica_dir else layout.labels
    if personal is not None:
        verdict = replace(verdict, corrected=read_labels(personal, mixing))
    model = _noise_model(mixing, verdict, settings, confounds)
    checksum = mixing_checksum(mixing)
    return Fit(
        settings, run.t_r, confounds, mixing, checksum, verdict, model, ica_dir, ica.summary
    ), ica


def fit_given_components(layout: Layout, settings: Settings) -> tuple[Fit, LoadedRun | SurfaceRun]:
    """Take the time courses in ``layout.ica``, and the labels that apply to them."""
    target, source = layout.targets[0], None
    file = open_run(target.source)
    if is_path(layout.ica):
        source = (
            Path(layout.ica) if Path(layout.ica).is_file() else melodic.find_ica_dir(layout.ica)
        )
        stored = melodic.read_mixing(source)
    else:
        stored = read_regressors(layout.ica, len(layout.ica), "ica")
    ica_dir = source.parent if source and source.name == "melodic_mix" else source
    ica_dir = ica_dir if ica_dir and ica_dir.is_dir() else None
    verdict = _read_verdict(layout, ica_dir, stored)
    mixing, dummy_scans = _align(stored, file, settings.dummy_scans, source)
    summary = melodic.ica_summary(ica_dir) if ica_dir else {}
    if layout.pipeline == "clean" and not (summary or dummy_scans or settings.dummy_scans == 0):
        dummy_scans = marked_dummy_scans(file.path, file.n_volumes, layout.confounds_file)

    t_r = find_tr(file, settings.tr, melodic.stated_trs(ica_dir) if ica_dir else None)
    if t_r is None and (settings.highpass or settings.lowpass):
        t_r = require_tr(file)
    loaded = load_for_cleaning(file, target.mask, t_r, dummy_scans)
    series = loaded.series if isinstance(loaded, SurfaceRun) else loaded.run.series
    if ica_dir and is_of_another_run(mixing[dummy_scans:], series[dummy_scans:]):
        cause = f"its time courses do not come from {file.path}"
        raise InputError(ica_dir, cause, "Give this run's own ICA, or decompose it again")
    steady = SampleMask(file.n_volumes, dummy_scans)
    confounds = gather_confounds(layout, settings, steady, t_r, series)
    model, checksum = _noise_model(mixing, verdict, settings, confounds), mixing_checksum(stored)
    fit = Fit(
        settings, t_r, confounds, mixing, checksum, verdict, model, ica_dir or source, summary
    )
    return fit, loaded


def load_for_cleaning(
    file: ImageFile | SurfaceRun, mask: Any, t_r: float | None, dummy_scans: int
) -> LoadedRun | SurfaceRun:
    if isinstance(file, ImageFile):
        return load_voxels(file, mask, t_r, dummy_scans)
    if mask is not None:
        raise InputError(file.path, "a surface run takes no mask", "Leave --mask out")
    file.series[:, ~np.isfinite(file.series).all(axis=0)] = 0
    return file


def _noise_model(
    mixing: np.ndarray, verdict: Verdict, settings: Settings, confounds: Confounds
) -> NoiseModel:
    noise, steady = verdict.labels.noise, confounds.volumes.steady
    return build_noise_model(mixing, noise, settings.mode, confounds.groups, steady)


def _read_verdict(layout: Layout, ica_dir: Path | None, mixing: np.ndarray) -> Verdict:
    """The labels that were given, or else the folder's, beside the model's saved opinion."""
    labels = find_labels(ica_dir) if layout.labels is None and ica_dir else layout.labels
    if labels is None:
        remedy = "Run metaclean label on it, or give --labels"
        raise InputError(ica_dir or "--ica", "it comes with no labels", remedy)
    if is_path(labels) and (prediction := read_predictions(Path(labels), mixing)):
        if ica_dir and (personal := personal_labels(ica_dir)):
            log.warning("Applying the model's labels, as asked, and not those in %s", personal)
        return Verdict(*prediction)
    saved = saved_predictions(ica_dir) if ica_dir else None
    predicted, details = (saved and read_predictions(saved, mixing)) or (None, {})
    return Verdict(predicted, details, read_labels(labels, mixing, layout.count_from))


def _align(
    mixing: np.ndarray, bold: ImageFile | SurfaceRun, dummy_scans: int | None, source: Path | None
) -> tuple[np.ndarray, int]:
    """Give ``mixing`` one row per volume, and count the leading volumes to keep out of the fit."""
    missing = bold.n_volumes - len(mixing)
    if missing and missing != dummy_scans:
        cause = f"has {len(mixing)} time points, but {bold.path} has {bold.n_volumes} volumes"
        remedy = "Give this run's own ICA"
        if missing > 0:
            remedy += f", or --dummy-scans {missing} if the ICA left the first volumes out"
        raise InputError(source or "ica", cause, remedy)
    padded = np.pad(mixing, ((missing, 0), (0, 0)))
    if source is None and dummy_scans is not None:  # in a design, zeros are ordinary values
        return padded, dummy_scans
    return padded, max(dummy_scans or 0, count_dummy_scans(padded))
