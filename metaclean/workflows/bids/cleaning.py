"""Cleaning one fMRIPrep run in every space, with one decomposition and one model."""

import math
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.clean.regression import NoiseModel, remove_noise
from metaclean.core.errors import InputError
from metaclean.core.runtime import limit_threads, log
from metaclean.io import names
from metaclean.io.atomic import STAGING_PREFIX, staged_files, write_json
from metaclean.io.bold import load_run, open_bold, read_brain_mask
from metaclean.io.images import ImageFile
from metaclean.io.noise_tables import write_tables
from metaclean.io.predictions import protect_edited_labels
from metaclean.io.surfaces import read_surface_run, write_surface_run
from metaclean.io.tables import read_json
from metaclean.io.timing import checked_tr, require_tr
from metaclean.layouts.bids.discovery import Image, entities
from metaclean.workflows.bids.design import Design, build_design
from metaclean.workflows.bids.job import PIPELINE, Job, stamps_of
from metaclean.workflows.cleaning import write_cleaned, write_cleaned_run
from metaclean.workflows.decomposing import ica_recipe, reuse_or_fit
from metaclean.workflows.full_run import run_record
from metaclean.workflows.labelling import label_run, loading_classifier

SOURCE_DATASET = "preprocessed"


def clean_every_space(job: Job, nthreads: int | None) -> None:
    """Write all of a run's files, or none. Hold the run's lock while calling this."""
    settings, files, source = job.settings, job.files, job.decomposed
    signature = job.signature()  # first, so that an input that changes meanwhile makes it stale
    bold = _open_volumes(job)
    t_r = _find_tr(job, bold)
    design = build_design(job.run, bold, t_r, settings)
    protect_edited_labels(files.ica_dir)

    with (
        limit_threads(nthreads),
        loading_classifier(settings.model, settings.head) as classifier,
        staged_files(job.folder) as staging,
    ):
        staged = names.RunFiles(staging, files.name)
        staged.ica_dir.mkdir()  # tells `recover` whose folder this is
        loaded = load_run(source.path, source.mask, t_r, design.dummy_scans)
        recipe = ica_recipe(loaded, settings.dim, settings.seed, settings.engine)
        decomposition, ica = reuse_or_fit(
            loaded, recipe, files.ica_dir, staged.ica_dir, source.mask
        )
        labelled = label_run(
            decomposition,
            classifier(),
            settings.head,
            settings.threshold,
            files.ica_dir,
            staged.ica_dir,
            explain=job.report,
        )
        mixing, labels = decomposition.mixing, labelled.labels
        model = design.with_components(mixing, labels.noise, settings.mode)
        cleaned = write_cleaned_run(staged.out_file, model, loaded)
        for image in job.images[1:]:
            path = job.cleaned_file(image, staging)
            _clean_image(image, path, model, t_r)
            sidecar = path.with_name(f"{image.name}_desc-metaclean_bold.json")
            write_json(sidecar, _sidecar(job, image, t_r, design))
        write_tables(staging, job.run.name, mixing, labels, labelled.predicted, design)
        outputs = stamps_of(staging, [path for path in staging.rglob("*") if path.is_file()])

        applied = {**settings.to_json(), **recipe, "mask": source.mask, "motion": job.run.confounds}
        record = _sidecar(job, source, t_r, design)
        record |= run_record(PIPELINE, source.path, applied, ica, labelled, cleaned)
        record |= {"job": job.to_json(), "signature": signature, "outputs": outputs}
        if job.report:
            from metaclean.workflows.reporting import write_run_report

            record = write_run_report(
                staged.report_file, files, loaded.run, labelled, model, record
            )
        write_json(staged.record_file, record)
        _discard_derived(job)
    for warning in labelled.warnings:
        log.warning("%s", warning)


def recover(job: Job) -> None:
    """Deal with what a killed job left of this run. Hold the run's lock while calling this."""
    files = job.files
    own_names = (files.ica_dir.name, files.record_file.name)
    found = (path for name in own_names for path in job.folder.glob(f"{STAGING_PREFIX}*/{name}"))
    for leftover in {path.parent for path in found}:
        if (leftover / files.record_file.name).is_file():  # it died while moving finished files
            with staged_files(job.folder) as staging:
                leftover.replace(staging)
        else:
            shutil.rmtree(leftover, ignore_errors=True)


def _open_volumes(job: Job) -> ImageFile:
    """Check every volume's header before any work is done, and return the one to decompose."""
    for image in job.images:
        for path in (image.path, image.mask, image.sidecar):
            if path and not path.exists():
                remedy = "Fetch its content, for example with `datalad get`"
                raise InputError(path, "a link to a file that is not there", remedy)
    bold, *others = [open_bold(image.path) for image in job.images if image.is_volume]
    for other in others:
        if other.n_volumes != bold.n_volumes:
            cause = f"has {other.n_volumes} volumes, but {bold.path.name} has {bold.n_volumes}"
            raise InputError(other.path, cause, "Preprocess the run again")
    return bold


def _find_tr(job: Job, bold: ImageFile) -> float:
    """The flag, then the sidecar of any space, then the header."""
    sidecars = (image.sidecar for image in job.images if image.sidecar)
    stated = {path: read_json(path).get("RepetitionTime") for path in sidecars}
    found = {path: checked_tr(value, path) for path, value in stated.items() if value is not None}
    if job.settings.tr is not None or not found:
        return require_tr(bold, job.settings.tr)
    first, t_r = next(iter(found.items()))
    for path, other in found.items():
        if not math.isclose(other, t_r, rel_tol=1e-3):
            cause = f"its RepetitionTime is {other:g}, and that of {first.name} {t_r:g}"
            raise InputError(path, cause, "Correct one of them, or give --tr")
    return t_r


def _clean_image(image: Image, out: Path, model: NoiseModel, t_r: float) -> None:
    if image.is_volume:
        bold = open_bold(image.path)
        mask = read_brain_mask(image.mask, bold) if image.mask else None
        write_cleaned(out, model, bold, lambda: bold.blocks(mask), mask, t_r)
    else:
        surface = read_surface_run(image.path, len(model.fitted))
        write_surface_run(out, surface, remove_noise(model, surface.series), t_r)


def _sidecar(job: Job, image: Image, t_r: float, design: Design) -> dict[str, Any]:
    """fMRIPrep's fields, with those that the cleaning changed."""
    fields = read_json(image.sidecar) if image.sidecar else {}
    fields.pop("RawSources", None)
    if resolution := entities(image.name).get("res"):
        fields.setdefault("Resolution", f"The template's resolution {resolution}")
    if image.is_volume:
        fields["SkullStripped"] = bool(image.mask or fields.get("SkullStripped"))
    sources = [path.relative_to(job.run.root) for path in (image.path, image.mask) if path]
    return fields | {
        "Description": f"Denoised by metaclean, with {job.settings.mode} regression.",
        "Sources": [f"bids:{SOURCE_DATASET}:{path.as_posix()}" for path in sources],
        "RepetitionTime": t_r,
        "NonSteadyStateVolumes": design.dummy_scans,
        "CensoredVolumes": np.flatnonzero(design.censored).tolist(),
        "DenoisingMode": job.settings.mode,
        "Decomposition": job.files.ica_dir.name,
    }


def _discard_derived(job: Job) -> None:
    """Remove the report and connectomes of the earlier cleaning, which would now mislead."""
    earlier, remade = job.read_record(), {job.cleaned_file(image).name for image in job.images}
    for name in earlier.get("outputs", ()):
        if "_bold." in name and not name.endswith(".json") and name not in remade:
            log.warning("%s is from an earlier cleaning: its source is gone", name)
    for atlas, made in earlier.get("connectomes", {}).items():
        if atlas not in map(job.connectome_key, job.atlases):
            log.warning("removed the connectome %s, which is out of date: give --atlas", atlas)
        for name in made["outputs"]:
            (job.folder / Path(name).name).unlink(missing_ok=True)
    job.files.report_file.unlink(missing_ok=True)
