"""``metaclean run``: decompose, label and clean."""

import platform
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from metaclean import __version__
from metaclean.clean.regression import build_noise_model
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import Labels
from metaclean.io.atomic import refuse_overwrite, staged_files, write_json
from metaclean.io.bold import load_run, open_bold
from metaclean.io.names import RunFiles, run_name
from metaclean.io.predictions import protect_edited_labels
from metaclean.io.tables import read_json
from metaclean.workflows.cleaning import CleanResult, usual_confounds, write_cleaned_run
from metaclean.workflows.decomposing import ica_recipe, reuse_or_fit
from metaclean.workflows.labelling import (
    Labelled,
    check_threshold,
    doubt,
    label_run,
    loading_classifier,
)

RECORD_VERSION = 1


@dataclass(frozen=True, eq=False)
class RunResult:
    """``labels`` are those that were applied; ``record`` is what the JSON file holds."""

    files: RunFiles
    labels: Labels
    record: dict[str, Any]


def run(
    bold: StrPath,
    out: StrPath,
    *,
    mask: StrPath | None = None,
    tr: float | None = None,
    dummy_scans: int | None = None,
    dim: int = 0,
    engine: str = "builtin",
    model: StrPath | None = None,
    head: str | None = None,
    threshold: float | None = None,
    mode: str = "soft",
    motion: StrPath | None = None,
    highpass: float | None = None,
    seed: int = 0,
    nthreads: int | None = None,
    report: bool = True,
) -> RunResult:
    """Clean ``bold`` into the folder ``out``.

    A decomposition of the same data and settings that is already there is kept, and so are
    the corrections made to it.
    """
    files = RunFiles(Path(out), run_name(bold))
    check_threshold(threshold)
    refuse_overwrite(files.out_file, [open_bold(bold).path, mask])
    protect_edited_labels(files.ica_dir)

    with (
        limit_threads(nthreads),
        loading_classifier(model, head) as classifier,
        staged_files(files.folder) as staging,
    ):
        staged = RunFiles(staging, files.name)
        loaded = load_run(bold, mask, tr, dummy_scans)
        n_volumes, t_r, dummy_scans = len(loaded.run.series), loaded.run.t_r, loaded.run.dummy_scans
        confounds = usual_confounds(n_volumes, t_r, dummy_scans, motion, highpass)
        recipe = ica_recipe(loaded, dim, seed, engine)
        decomposition, ica = reuse_or_fit(loaded, recipe, files.ica_dir, staged.ica_dir, mask)
        labelled = label_run(
            decomposition, classifier(), head, threshold, files.ica_dir, staged.ica_dir, report
        )

        fitted = np.arange(n_volumes) >= dummy_scans
        noise = labelled.labels.noise
        noise_model = build_noise_model(decomposition.mixing, noise, mode, confounds, fitted)
        cleaned = write_cleaned_run(staged.out_file, noise_model, loaded)

        paths = {"mask": mask, "model": model, "motion": motion}
        settings = {**recipe, "head": head, "mode": mode, "highpass": highpass}
        settings |= {name: path and Path(path).absolute() for name, path in paths.items()}
        record = run_record("run", bold, settings, ica, labelled, cleaned)
        if report:
            from metaclean.workflows.reporting import write_run_report

            record = write_run_report(
                staged.report_file, files, loaded.run, labelled, noise_model, record
            )
        else:
            files.report_file.unlink(missing_ok=True)  # it would describe an earlier cleaning
        write_json(staged.record_file, record)
    for warning in labelled.warnings:
        log.warning("%s: %s", bold, warning)
    return RunResult(files, labelled.labels, record)


def run_record(
    pipeline: str,
    bold: StrPath,
    settings: Mapping[str, Any],
    ica: Mapping[str, Any],
    labelled: Labelled,
    cleaned: CleanResult,
) -> dict[str, Any]:
    """What was done to a run: enough to judge it among others, and to do it again."""
    labels, details = labelled.labels, labelled.details
    changed = np.flatnonzero(labels.noise != labelled.predicted.noise) + 1
    return {
        "format_version": RECORD_VERSION,
        "pipeline": pipeline,
        "RepetitionTime": labelled.decomposition.t_r,
        "source": Path(bold).absolute(),  # not resolved: a DataLad link hides the file's name
        "settings": {**settings, "threshold": details["threshold"]},
        "versions": software_versions(),
        "model": details["model"],
        "ica": {key: ica[key] for key in ica if key not in ("format_version", "recipe", "source")},
        "decomposition": labelled.decomposition.checksum,
        "components": len(labels),
        "noise_components": labels.noise_numbers,
        "reviewed": labelled.corrected is not None,
        "corrected_components": changed.tolist(),
        "doubtful_components": (np.flatnonzero(labelled.is_doubtful) + 1).tolist(),
        "mean_doubt": float(doubt(labelled.p_signal).mean()),
        "unfamiliar": details["unfamiliar"],
        "variance_removed": cleaned.variance_removed,
        "degrees_of_freedom_lost": sum(cleaned.dof_lost.values()),
        "degrees_of_freedom": {"lost": cleaned.dof_lost, "left": cleaned.dof_left},
        "warnings": labelled.warnings,
    }


def read_run_record(path: Path) -> dict[str, Any]:
    record = read_json(path)
    if record.get("format_version") != RECORD_VERSION or "noise_components" not in record:
        cause = f"not a run's record in format {RECORD_VERSION}"
        raise InputError(path, cause, "Clean the run again with this version of metaclean")
    return record


def rerun(files: RunFiles, record: Mapping[str, Any], nthreads: int | None = None) -> RunResult:
    """Do again what ``run`` recorded, which takes up any corrections made since."""
    if run_name(record["source"]) != files.name:
        cause = f"it was made from {record['source']}, and has been renamed since"
        raise InputError(files.record_file, cause, "Give the outputs their first names back")
    settings = {name: value for name, value in record["settings"].items() if name != "data"}
    return run(record["source"], files.folder, **settings, nthreads=nthreads)


def software_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "nibabel", "torch")}
    return {"metaclean": __version__, "python": platform.python_version(), **libraries}
