"""All that is learned about a run before it is cleaned: components, labels and confounds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.classify.labelling import Verdict, classify
from metaclean.clean.cautions import odd_volume_warnings
from metaclean.clean.cleaner import Cleaner, build_cleaner
from metaclean.clean.odd_volumes import mend, non_finite_volumes
from metaclean.clean.regression import NoiseModel
from metaclean.clean.task import Task, judge_components
from metaclean.core.errors import InputError
from metaclean.core.options.denoising import Settings
from metaclean.core.runtime import log
from metaclean.core.structures import Decomposition, OddVolumes, count_dummy_scans, mixing_checksum
from metaclean.ica.match import is_of_another_run
from metaclean.io import melodic
from metaclean.io.applied_labels import find_labels, personal_labels, saved_predictions
from metaclean.io.bold import LoadedRun, load_run, load_voxels, marked_dummy_scans, open_bold
from metaclean.io.confounds import read_regressors
from metaclean.io.events import read_task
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
class Components:
    """``ica`` is where the time courses are on disk, and ``checksum`` identifies them."""

    mixing: np.ndarray
    checksum: str
    ica: Path | None
    summary: dict[str, Any]


@dataclass(frozen=True, eq=False)
class Fit:
    """``shares`` is how much of each component goes, and ``followers`` follow the task."""

    settings: Settings
    t_r: float | None
    confounds: Confounds
    components: Components
    verdict: Verdict
    shares: np.ndarray
    cleaner: Cleaner
    task: Task | None
    followers: list[dict[str, Any]]

    @property
    def mixing(self) -> np.ndarray:
        return self.components.mixing

    @property
    def model(self) -> NoiseModel:
        return self.cleaner.model

    def refusal(self, bold: Path) -> InputError | None:
        """Why the run must not be cleaned: removing every component leaves no brain signal."""
        if not self.verdict.labels.noise.all() or self.verdict.is_personal.all():
            return None
        cause = (
            f"the model would keep none of its {len(self.shares)} components, so it is not cleaned"
        )
        remedy = (
            "Check that it is a motion-corrected brain, or label its signal with metaclean review"
        )
        return InputError(bold, cause, f"{remedy} and run this again")


def open_run(source: Any) -> ImageFile | SurfaceRun:
    return read_surface_run(source) if is_surface(source) else open_bold(source)


def fit_components(layout: Layout, settings: Settings) -> tuple[Fit, Decomposer]:
    """Decompose and label the first target. Nothing is written."""
    target, ica_dir = layout.targets[0], layout.ica_dir
    if ica_dir:
        protect_edited_labels(ica_dir)
    with loading_classifier(settings) as classifier:
        loaded, confounds, task = read_run(layout, settings)
        ica = Decomposer(target.source, target.mask, loaded, settings, ica_dir)
        components, verdict = label_components(layout, ica, settings, classifier)
    t_r = loaded.run.t_r
    followers = _followers(components.mixing, task, confounds, t_r, ica.decomposition)
    return complete_fit(settings, t_r, confounds, components, verdict, task, followers), ica


def read_run(layout: Layout, settings: Settings) -> tuple[LoadedRun, Confounds, Task | None]:
    target, t_r = layout.targets[0], layout.t_r or settings.tr
    finding: Any = {"table": layout.confounds_file, "find_odd": settings.find_odd_volumes}
    loaded = load_run(target.source, target.mask, t_r, settings.dummy_scans, **finding)
    run, n_volumes = loaded.run, loaded.file.n_volumes
    confounds = gather_confounds(layout, settings, n_volumes, loaded.odd, run.t_r, run.series)
    return loaded, confounds, _read_task(layout, n_volumes, run.t_r)


def label_components(
    layout: Layout, ica: Decomposer, settings: Settings, classifier: Callable[[], Any]
) -> tuple[Components, Verdict]:
    found, gradcam = ica.decomposition, "doubtful" if layout.report_file else None
    verdict = classify(found, classifier(), settings.head, settings.threshold, gradcam)
    ica.warn()
    personal = personal_labels(ica.ica_dir) if ica.ica_dir else layout.labels
    if personal is not None:
        verdict = replace(verdict, corrected=read_labels(personal, found.mixing))
    return Components(found.mixing, found.checksum, ica.ica_dir, ica.summary), verdict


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
    summary = melodic.ica_summary(ica_dir) if ica_dir else {}
    if "runs" in summary:
        cause = f"its components are of {summary['runs']} runs, which are cleaned together"
        raise InputError(str(ica_dir), cause, "Clean them again with `metaclean review --apply`")
    verdict = _read_verdict(layout, ica_dir, stored)
    mixing, dummy_scans = _align(stored, file, settings.dummy_scans, source)
    is_foreign = layout.pipeline == "clean" and not summary
    if is_foreign and not (dummy_scans or settings.dummy_scans == 0):
        dummy_scans = marked_dummy_scans(file.path, file.n_volumes, layout.confounds_file)

    def find_odd(series: np.ndarray) -> OddVolumes:
        """Those that our ICA left out. Another program's has a component for any but NaN."""
        odd = OddVolumes.from_json(dummy_scans, summary.get("odd_volumes", {}))
        broken = non_finite_volumes(series) if is_foreign else []
        causes = dict.fromkeys(broken, "non-finite") | odd.causes
        odd = replace(odd, causes={own: why for own, why in causes.items() if own >= dummy_scans})
        for warning in odd_volume_warnings(odd, dummy_scans):
            log.warning("%s: %s", file.path, warning)
        return odd

    t_r = find_tr(file, settings.tr, melodic.stated_trs(ica_dir) if ica_dir else None)
    if t_r is None and (settings.highpass or settings.lowpass or len(layout.events)):
        t_r = require_tr(file)
    loaded, odd = load_for_cleaning(file, target.mask, t_r, dummy_scans, find_odd)
    series = loaded.series
    confounds = gather_confounds(layout, settings, file.n_volumes, odd, t_r, series)
    if ica_dir and not odd.steps and is_of_another_run(mixing[dummy_scans:], series[dummy_scans:]):
        cause = f"its time courses do not come from {file.path}"
        raise InputError(ica_dir, cause, "Give this run's own ICA, or decompose it again")
    task, found = _read_task(layout, file.n_volumes, t_r or 0), None
    if task and ica_dir and melodic.find_image(ica_dir, "melodic_IC"):
        found = melodic.read_decomposition(ica_dir, t_r)
    components = Components(mixing, mixing_checksum(stored), ica_dir or source, summary)
    followers = _followers(mixing, task, confounds, t_r, found)
    return complete_fit(settings, t_r, confounds, components, verdict, task, followers), loaded


def load_for_cleaning(
    file: ImageFile | SurfaceRun,
    mask: Any,
    t_r: float | None,
    dummy_scans: int,
    find_odd: Callable[[np.ndarray], OddVolumes],
) -> tuple[LoadedRun | SurfaceRun, OddVolumes]:
    if isinstance(file, ImageFile):
        loaded = load_voxels(file, mask, t_r, dummy_scans, find_odd)
        return loaded, loaded.odd
    if mask is not None:
        raise InputError(file.path, "a surface run takes no mask", "Leave --mask out")
    mend(file.series, odd := find_odd(file.series))
    return file, odd


def _read_task(layout: Layout, n_volumes: int, t_r: float) -> Task | None:
    try:
        if layout.events_were_found and len(layout.events) > 1:
            cause = f"{layout.events[1].name} applies to the run just as well"
            raise InputError(layout.events[0], cause, "Keep one of them")
        task = read_task(layout.events, n_volumes, t_r)
    except (InputError, OSError) as error:
        if not layout.events_were_found:
            raise
        log.warning("cleaning without the run's events, which cannot be used: %s", error)
        return None
    if task is None and len(layout.events) and not layout.events_were_found:
        log.warning("--events holds no event within the run, so it is cleaned as one at rest")
    return task


def _followers(
    mixing: np.ndarray,
    task: Task | None,
    confounds: Confounds,
    t_r: float | None,
    found: Decomposition | None,
) -> list[dict[str, Any]]:
    if not (task and t_r):
        return []
    return judge_components(mixing, task, confounds.volumes.kept, t_r, confounds.motion, found)


def complete_fit(
    settings: Settings,
    t_r: float | None,
    confounds: Confounds,
    components: Components,
    verdict: Verdict,
    task: Task | None,
    followers: list[dict[str, Any]],
    steady: np.ndarray | None = None,
) -> Fit:
    """Keep what follows the task, and build the cleaning. Only a visit gives ``steady``."""
    mixing, steady = components.mixing, confounds.volumes.steady if steady is None else steady
    if task and t_r:
        numbers = [own["component"] for own in followers if not own["motion"]]
        verdict = replace(verdict, follows_task=np.isin(np.arange(mixing.shape[1]) + 1, numbers))
    shares, design = verdict.removed_shares(settings.mode), task.regressors if task else None
    cleaner = build_cleaner(mixing, shares, settings.mode, confounds.groups, steady, t_r, design)
    return Fit(settings, t_r, confounds, components, verdict, shares, cleaner, task, followers)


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
