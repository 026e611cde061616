"""One run's page."""

import os
import shlex
from collections.abc import Mapping
from typing import Any

import numpy as np

from metaclean.classify.labelling import doubt
from metaclean.clean.quality import variance_shares
from metaclean.core.structures import Labels, count_dummy_scans
from metaclean.io import names
from metaclean.report.carpets import carpet_data
from metaclean.report.content import RunReport
from metaclean.report.courses import FASTEST_SIGNAL_HZ, course_data, wavelet_data
from metaclean.report.packing import listed
from metaclean.report.pages import render
from metaclean.report.volumes import View, anatomy_data, gradcam_volumes, map_data

_SCRIPTS = ("data", "charts", "slices", "plots", "labels", "saving", "run")


def label_words(labels: Labels) -> list[str]:
    return np.select([labels.noise, labels.unknown], ["noise", "unknown"], "signal").tolist()


def render_run(report: RunReport, server: Mapping[str, Any] | None = None) -> str:
    """``server`` is what a served page needs to save and re-apply."""
    labelled, cleaning = report.labelled, report.cleaning
    noise = cleaning.noise_numbers if cleaning else labelled.labels.noise_numbers
    return render(
        "run",
        _SCRIPTS,
        report=report,
        n_components=len(labelled.labels),
        n_noise=len(noise),
        n_doubtful=int(labelled.is_doubtful.sum()),
        n_corrected=int(labelled.is_corrected.sum()),
        facts=_facts(report),
        commands=_commands(report),
        server=server,
        data={**_data(report), "server": server},
    )


def _data(report: RunReport) -> dict[str, Any]:
    labelled, comparison, cleaning = report.labelled, report.comparison, report.cleaning
    decomposition, gradcam = labelled.decomposition, labelled.gradcam
    view, (hz, wavelets) = View(decomposition.mask), wavelet_data(labelled)
    # Without a motion file, DVARS is the best sign of when the head moved.
    jolts = comparison.before.dvars if comparison and report.fd is None else report.fd

    parts = map_data(view, decomposition.maps), course_data(labelled, jolts), wavelets
    components = [a | b | c | d for a, b, c, d in zip(_opinions(report), *parts, strict=True)]
    if gradcam:
        volumes = gradcam_volumes(view, decomposition, gradcam)
        for row, volume in zip(gradcam.rows, volumes, strict=True):
            components[row]["mapCam"] = volume
    return {
        "checksum": decomposition.checksum,
        "correctionsName": names.CORRECTIONS,
        "tr": decomposition.t_r,
        "volumes": len(decomposition.mixing),
        "dummyScans": count_dummy_scans(decomposition.mixing),
        "threshold": labelled.details["threshold"] / 100,
        "fastHz": FASTEST_SIGNAL_HZ,
        "waveletHz": hz,
        "anatomy": anatomy_data(view, decomposition.mean),
        "components": components,
        "applied": cleaning.noise_numbers if cleaning and not cleaning.is_preview else None,
        "fd": None if report.fd is None else listed(report.fd),
        "dvars": comparison and [listed(q.dvars) for q in (comparison.before, comparison.after)],
        "carpets": comparison and carpet_data(decomposition, comparison),
    }


def _opinions(report: RunReport) -> list[dict[str, Any]]:
    labelled, shares = report.labelled, [None] * len(report.labelled.labels)
    if report.comparison:
        fitted, (before, _) = report.comparison.fitted, report.comparison.series
        shares = variance_shares(labelled.decomposition.mixing[fitted], before[fitted]).tolist()
    columns: dict[str, Any] = {
        "number": range(1, len(shares) + 1),
        "label": label_words(labelled.labels),
        "predicted": label_words(labelled.predicted),
        "p": labelled.p_signal.tolist(),
        "doubt": doubt(labelled.p_signal).tolist(),
        "isDoubtful": labelled.is_doubtful.tolist(),
        "votes": [listed(votes) for votes in labelled.votes],
        "variance": shares,
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _facts(report: RunReport) -> dict[str, str]:
    labelled, record = report.labelled, report.record
    decomposition, details = labelled.decomposition, labelled.details
    grid, model = decomposition.mask.grid, record.get("model") or details["model"]
    voxel = " × ".join(f"{mm:.3g}" for mm in grid.voxel_mm)
    dummy_scans = count_dummy_scans(decomposition.mixing)
    settings = {k: v for k, v in record.get("settings", {}).items() if v not in (None, [])}
    if named := settings.get("confounds"):
        settings["confounds"] = " ".join(own if isinstance(own, str) else "given" for own in named)
    facts = {
        "Source": record.get("source"),
        "ICA folder": report.ica_dir,
        "Timing": f"{len(decomposition.mixing)} volumes, TR {decomposition.t_r:g} s"
        + (f", {dummy_scans} dummy scans left as they were" if dummy_scans else ""),
        "Voxels": f"{len(decomposition.mask):,} of {voxel} mm",
        "Decomposition": decomposition.checksum
        + (" (stopped before converging)" * (record.get("ica", {}).get("converged") is False)),
        "Model": f"{model['name']} ({model['checksum'][:12]}), classifier {model['head']}, "
        f"removing below {details['threshold']:g}% signal",
        "Corrected": ", ".join(map(str, record.get("corrected_components", []))),
        "Settings": ", ".join(f"{k} {v}" for k, v in settings.items() if k != "data"),
        "Software": ", ".join(f"{k} {v}" for k, v in record.get("versions", {}).items()),
    }
    return {name: str(value) for name, value in facts.items() if value}


def _commands(report: RunReport) -> dict[str, str]:
    folder = shlex.quote(os.fspath(report.ica_dir))
    apply = f"metaclean review {folder} --apply --labels {names.CORRECTIONS}"
    clean = f"metaclean clean BOLD --ica {folder} --labels {names.CORRECTIONS} -o OUT.nii.gz"
    return {"apply": apply if report.record else clean, "review": f"metaclean review {folder}"}
