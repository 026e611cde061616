"""What the record says of a cleaning: enough to judge the run among others, and to repeat it."""

import platform
from importlib.metadata import version
from typing import Any

import numpy as np

from metaclean import __version__
from metaclean.classify.labelling import doubt
from metaclean.clean.quality import quality_figures
from metaclean.io.confounds import find_confounds
from metaclean.io.images import image_path
from metaclean.io.motion import open_motion
from metaclean.io.record import RECORD_VERSION, sample_mask_fields
from metaclean.io.references import refer_to
from metaclean.io.tables import is_path
from metaclean.layouts.plan import Layout, Target
from metaclean.workflows.fitting import Fit


def describe_fit(fit: Fit, pipeline: str) -> dict[str, Any]:
    """The fields that are the same in every space, and name no file."""
    verdict, model, volumes = fit.verdict, fit.model, fit.confounds.volumes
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
        "Description": f"Denoised by metaclean, with {model.mode} regression.",
        "DenoisingMode": model.mode,
        "RepetitionTime": fit.t_r,
        **sample_mask_fields(volumes),
        "settings": settings,
        "versions": {"metaclean": __version__, "python": platform.python_version(), **libraries},
        "model": verdict.details.get("model"),
        "ica": fit.ica_summary,
        "decomposition": fit.checksum,
        "components": len(verdict.labels),
        "noise_components": verdict.labels.noise_numbers,
        "reviewed": bool(verdict.corrected and verdict.corrected.seen.any()),
        "reviewed_labels": verdict.corrected and verdict.corrected.marks,
        "corrected_components": (np.flatnonzero(verdict.is_corrected) + 1).tolist(),
        "doubtful_components": (np.flatnonzero(verdict.is_doubtful) + 1).tolist(),
        "mean_doubt": float(np.nan_to_num(doubt(verdict.p_signal)).mean()),
        "unfamiliar": verdict.details.get("unfamiliar", False),
        "degrees_of_freedom_lost": sum(model.lost.values()),
        "degrees_of_freedom": {"lost": model.lost, "left": model.degrees_of_freedom},
        "quality": quality_figures(None, fit.confounds.fd, volumes.steady),
        "warnings": verdict.warnings,
    }


def describe_inputs(fit: Fit, layout: Layout, target: Target) -> dict[str, Any]:
    """The fields that point to the files behind one cleaned image."""
    table = layout.confounds_file
    files = {
        "ica": fit.ica,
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
    named = {"Decomposition": fit.ica.name} if fit.ica else {}
    return {"source": inputs["source"].get("absolute"), "inputs": inputs, **named}
