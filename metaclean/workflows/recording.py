"""What the record says of a cleaning: enough to judge the run among others, and to repeat it."""

import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from metaclean import __version__
from metaclean.classify.labelling import Labelled, doubt
from metaclean.clean.cautions import result_warnings
from metaclean.clean.head_motion import residual_motion_mm
from metaclean.clean.outcomes import compare_cleanings
from metaclean.clean.quality import (
    Comparison,
    brain_tissue,
    compare,
    quality_figures,
    sample_tissue,
    variance_shares,
)
from metaclean.clean.task import effects_left
from metaclean.clean.visit import SharedCleaner
from metaclean.core.runtime import log
from metaclean.io.bold import LoadedRun
from metaclean.io.confounds import find_confounds
from metaclean.io.images import image_path
from metaclean.io.motion import open_motion
from metaclean.io.record import RECORD_VERSION, earlier_cleaning, sample_mask_fields
from metaclean.io.references import refer_to
from metaclean.io.tables import is_path
from metaclean.io.visit import describe_stretch
from metaclean.layouts.plan import Layout, Target
from metaclean.workflows.cleaning import CleanedRun
from metaclean.workflows.fitting import Fit
from metaclean.workflows.visit import Visit

_OF_WHOLE_VISIT = ("comparison", "component_variance")


def describe_fit(fit: Fit, pipeline: str) -> dict[str, Any]:
    """The fields that are the same in every space, and name no file."""
    verdict, mode, volumes = fit.verdict, fit.settings.mode, fit.confounds.volumes
    settings = fit.settings.keywords() | {
        "tr": fit.t_r,
        "dummy_scans": volumes.dummy_scans,
        "threshold": verdict.details.get("threshold"),
        "confounds": fit.confounds.given,
    }
    del settings["model"]
    libraries = {name: version(name) for name in ("numpy", "nibabel", "torch")}
    return {
        "format_version": RECORD_VERSION,
        "pipeline": pipeline,
        "Description": f"Denoised by metaclean, in {mode} mode.",
        "DenoisingMode": mode,
        "RepetitionTime": fit.t_r,
        **sample_mask_fields(volumes),
        "OddVolumes": fit.confounds.odd.to_json(),
        "settings": settings,
        "versions": {"metaclean": __version__, "python": platform.python_version(), **libraries},
        "model": verdict.details.get("model"),
        "ica": fit.components.summary,
        "decomposition": fit.components.checksum,
        "components": len(verdict.labels),
        "noise_components": verdict.labels.noise_numbers,
        "removed_shares": fit.shares.round(4).tolist(),
        "reviewed": bool(verdict.corrected and verdict.corrected.seen.any()),
        "reviewed_labels": verdict.corrected and verdict.corrected.marks,
        "corrected_components": (np.flatnonzero(verdict.is_corrected) + 1).tolist(),
        "doubtful_components": (np.flatnonzero(verdict.is_doubtful) + 1).tolist(),
        "mean_doubt": float(np.nan_to_num(doubt(verdict.p_signal)).mean()),
        "unfamiliar": verdict.details.get("unfamiliar", False),
        "quality": quality_figures(None, fit.confounds.fd, volumes.steady),
    }


def describe_cleaning(cleaned: CleanedRun) -> dict[str, Any]:
    """The fields of one image, once it has been cleaned."""
    lost, image = cleaned.dof_lost, cleaned.loaded
    file = image.file if isinstance(image, LoadedRun) else image
    if (earlier := earlier_cleaning(file.image, file.path)) is not None:
        log.warning(
            "%s: metaclean has cleaned it already, and a second cleaning costs signal", file.path
        )
        lost = {"earlier cleaning": earlier, **lost}
    return _describe_cost(cleaned.fit, cleaned.variance_removed, lost)


def _describe_cost(fit: Fit, variance_removed: float, lost: dict[str, int]) -> dict[str, Any]:
    left = int(fit.model.fitted.sum()) - sum(lost.values())
    return {
        "variance_removed": variance_removed,
        "degrees_of_freedom_lost": sum(lost.values()),
        "degrees_of_freedom": {"lost": lost, "left": left},
    }


def describe_member(visit: Visit, number: int, joint: dict[str, Any]) -> dict[str, Any]:
    """A run's place in its visit, and the figures that only the whole visit has."""
    ica_dir = visit.ica.ica_dir
    assert ica_dir is not None
    place = {"name": ica_dir.stem, "run": number + 1, "runs": len(visit.members)}
    shared = {name: own for name, own in joint.items() if name in _OF_WHOLE_VISIT}
    return {"visit": place | describe_stretch(visit.stretches[number]), **shared}


def describe_visit(
    visit: Visit, joint: dict[str, Any], lost: dict[str, int], records: list[dict[str, Any]]
) -> dict[str, Any]:
    """The record of the visit as one long run, with all that it takes to clean it again."""
    fit, first = visit.fit, records[0]
    runs = [
        {
            "cleaned": member.layout.targets[0].out_file.name,
            "bids_run": own.get("job", {}).get("run"),
            **describe_stretch(member.stretch),
            "inputs": own["inputs"],
        }
        for member, own in zip(visit.members, records, strict=True)
    ]
    lengths = [own.n_volumes for own in visit.stretches]
    removed = float(np.average([own["variance_removed"] for own in records], weights=lengths))
    return {
        **{name: first[name] for name in ("source", "inputs", "job") if name in first},
        **joint,
        **_describe_cost(fit, removed, lost),
        "settings": joint["settings"] | {"dummy_scans": fit.settings.dummy_scans},
        "runs": runs,
        "framewise_displacement": None if (fd := fit.confounds.fd) is None else fd.tolist(),
    }


def assess(cleaned: CleanedRun) -> tuple[Comparison | None, dict[str, Any]]:
    """The brain before and after, and the fields that say whether cleaning helped."""
    fit, loaded = cleaned.fit, cleaned.loaded
    confounds, kept = fit.confounds, fit.confounds.volumes.kept
    fields: dict[str, Any] = {}
    if fit.task:
        is_kept = fit.shares == 0
        followers = [{**own, "kept": bool(is_kept[own["component"] - 1])} for own in fit.followers]
        fields["task_effects"] = {"conditions": fit.task.conditions, "components": followers}
    if not isinstance(loaded, LoadedRun):
        return None, fields
    run, steady = loaded.run, fit.model.fitted
    brain = fit.verdict.decomposition if isinstance(fit.verdict, Labelled) else run
    if not len(voxels := sample_tissue(brain)):
        return None, fields
    if fit.t_r and not isinstance(fit.cleaner, SharedCleaner):  # first, while memory is free
        fields["comparison"] = compare_cleanings(
            run, brain_tissue(brain), kept, fit.cleaner, confounds.motion
        )
    before, after = cleaned.at(voxels)
    comparison = compare(voxels, before, after, steady, confounds.fd)
    fields["quality"] = quality_figures(comparison, confounds.fd, steady)
    if not run.steps:
        fields["quality"]["residual_motion_mm"] = residual_motion_mm(run.steady, run.mask)
    fields["component_variance"] = (
        variance_shares(fit.mixing[steady], before[steady]).round(5).tolist()
    )
    if fit.t_r and fit.task:
        fields["task_effects"]["effect_left"] = effects_left(before, after, fit.task, kept, fit.t_r)
    return comparison, fields


def finish_warnings(fit: Fit, record: dict[str, Any], bold: Path, held: list[str]) -> list[str]:
    """Warn of what the results show. Returns every warning, those ``held`` on the way too."""
    for warning in (*fit.verdict.warnings, *result_warnings(record)):
        log.warning("%s: %s", bold, warning)
    return list(dict.fromkeys(own.removeprefix(f"{bold}: ").rstrip(".") for own in held))


def describe_inputs(fit: Fit, layout: Layout, target: Target) -> dict[str, Any]:
    """The fields that point to the files behind one cleaned image."""
    table = layout.confounds_file
    files = {
        "ica": fit.components.ica,
        "model": fit.settings.model,
        "motion": layout.motion,
        "confounds_file": find_confounds(image_path(layout.targets[0].source))
        if table is None
        else table,
    }
    inputs = {name: refer_to(own, layout.folder) for name, own in files.items() if is_path(own)}
    for name, image in (("source", target.source), ("mask", target.mask)):
        inputs |= {} if image is None else {name: refer_to(image, layout.folder)}
    if table is not None and not is_path(table):
        inputs["confounds_file"] = {"checksum": None}
    if layout.motion is not None and not is_path(layout.motion):
        inputs["motion"] = {"values": open_motion(layout.motion, len(fit.mixing)).columns.tolist()}
    events = [layout.events] if hasattr(layout.events, "shape") else layout.events
    for number, own in enumerate(events, start=1):
        inputs[f"events {number}"] = (
            refer_to(own, layout.folder) if is_path(own) else {"checksum": None}
        )
    named = {"Decomposition": fit.components.ica.name} if fit.components.ica else {}
    return {"source": inputs["source"].get("absolute"), "inputs": inputs, **named}
