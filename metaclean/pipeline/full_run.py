"""``metaclean run``: decompose, label and clean."""

import platform
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from metaclean import __version__
from metaclean.clean.regression import build_noise_model
from metaclean.errors import StrPath
from metaclean.io.atomic import refuse_overwrite, staged_files, write_json
from metaclean.io.bold import load_run, open_bold
from metaclean.io.names import RunFiles, run_name
from metaclean.io.predictions import protect_edited_labels, with_corrections, write_predictions
from metaclean.pipeline.cleaning import usual_confounds, write_cleaned_run
from metaclean.pipeline.decomposing import ica_recipe, reuse_or_fit
from metaclean.pipeline.labelling import check_threshold, classify, load_classifier
from metaclean.runtime import limit_threads, log
from metaclean.structures import Labels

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
    classifier = load_classifier(model, head)

    with limit_threads(nthreads), staged_files(files.folder) as staging:
        staged = RunFiles(staging, files.name)
        loaded = load_run(bold, mask, tr, dummy_scans)
        n_volumes, t_r, dummy_scans = len(loaded.run.series), loaded.run.t_r, loaded.run.dummy_scans
        confounds = usual_confounds(n_volumes, t_r, dummy_scans, motion, highpass)
        recipe = ica_recipe(loaded, dim, seed, engine)
        decomposition, ica = reuse_or_fit(loaded, recipe, files.ica_dir, staged.ica_dir, mask)

        predicted, details = classify(decomposition, classifier, head, threshold)
        write_predictions(staged.ica_dir, Path(), decomposition.checksum, predicted, details)
        labels = with_corrections(files.ica_dir, decomposition, predicted)

        fitted = np.arange(n_volumes) >= dummy_scans
        noise_model = build_noise_model(decomposition.mixing, labels.noise, mode, confounds, fitted)
        cleaned = write_cleaned_run(staged.out_file, noise_model, loaded)

        settings = {"mask": mask, "mode": mode, "motion": motion, "highpass": highpass}
        record = {
            "format_version": RECORD_VERSION,
            "RepetitionTime": t_r,
            "source": Path(bold).resolve(),
            "settings": {**recipe, **settings, "threshold": details["threshold"]},
            "versions": software_versions(),
            "model": details["model"],
            "ica": {
                key: ica[key] for key in ica if key not in ("format_version", "recipe", "source")
            },
            "noise_components": labels.noise_numbers,
            "corrected_components": (np.flatnonzero(labels.noise != predicted.noise) + 1).tolist(),
            "variance_removed": cleaned.variance_removed,
            "degrees_of_freedom_lost": sum(cleaned.dof_lost.values()),
            "degrees_of_freedom": {"lost": cleaned.dof_lost, "left": cleaned.dof_left},
            "warnings": details["warnings"],
        }
        write_json(staged.record_file, record)
    for warning in details["warnings"]:
        log.warning("%s: %s", bold, warning)
    return RunResult(files, labels, record)


def software_versions() -> dict[str, str]:
    libraries = {name: version(name) for name in ("numpy", "nibabel", "torch")}
    return {"metaclean": __version__, "python": platform.python_version(), **libraries}
