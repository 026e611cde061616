"""Doing one job, in such a way that its failure harms no other."""

import logging
import shutil
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock

from metaclean.core.errors import InputError, naming_flags
from metaclean.core.options.bids import OutputOptions
from metaclean.core.options.denoising import Settings
from metaclean.core.runtime import log
from metaclean.io.atomic import STAGING_PREFIX, finish_publishing, write_json
from metaclean.io.links import link_file
from metaclean.io.names import VISIT_RECORD_ENDING, RunFiles, run_name
from metaclean.io.record import Record
from metaclean.io.references import locate
from metaclean.io.stamps import model_stamp
from metaclean.layouts.bids.dataset import note_failure, require_apart
from metaclean.layouts.bids.discovery import runs_in
from metaclean.layouts.bids.job import Job
from metaclean.workflows.denoise import Extras, denoise
from metaclean.workflows.fitting import Fit


@dataclass(frozen=True)
class Outcome:
    """``details`` is the traceback of an error that was not foreseen."""

    run: str
    error: str | None = None
    details: str = ""
    warnings: list[str] = field(default_factory=list)


def bring_up_to_date(job: Job, nthreads: int | None) -> None:
    """Do what is missing or stale. A second job for the same run waits, then finds it done."""
    missing = {path: own for run in job.members for path, own in run.missing_companions().items()}
    for root in (job.run.root, *job.outputs.anat_derivatives):
        require_apart(
            {job.folder, *(own.parent for own in missing)}, Path(root), job.run.folder.parts[0]
        )
    locks = job.out / "logs" / ".locks"
    for folder in (locks, job.folder):
        folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as held:
        for name in sorted(own.run.name for own in job.members):
            held.enter_context(FileLock(locks / f"{name}.lock"))
        finish_publishing(job.folder)
        for unfinished in job.folder.glob(f"{STAGING_PREFIX}*/{job.files.ica_dir.name}"):
            shutil.rmtree(unfinished.parent, ignore_errors=True)  # its job was killed
        if not all(own.is_cleaned() for own in job.members):
            _clean(job, nthreads)
        for target, companion in missing.items():
            if isinstance(companion, Path):
                link_file(companion, target)
            else:
                write_json(target, companion)
        for own in job.members:
            for atlas in own.missing_connectomes():
                from metaclean.workflows.bids.connectomes import add_connectome

                add_connectome(own, atlas, nthreads)


def _clean(job: Job, nthreads: int | None) -> None:
    records = [own.read_record() for own in job.members]
    extras = [_extras_of(own) for own in job.members]
    denoise(job.layout(), job.settings, nthreads, *extras)
    for own, earlier in zip(job.members, records, strict=True):
        remade = {own.cleaned_file(image).name for image in own.images}
        for name in earlier.get("outputs", ()):
            if "_bold." in name and not name.endswith(".json") and name not in remade:
                log.warning("%s is from an earlier cleaning: its source is gone", name)
        asked = map(own.connectome_key, own.outputs.atlases)
        for atlas in {*earlier.get("connectomes", ())} - {*asked}:
            log.warning("removed the connectome %s, which is out of date: give --atlas", atlas)


def _extras_of(job: Job) -> Extras:
    # The signature comes first, so that an input that changes meanwhile makes the run stale.
    fields: dict[str, Any] = {"job": job.to_json(), "signature": job.signature()}

    def extras(staging: Path, fit: Fit, _loaded: object) -> dict[str, Any]:
        if job.events:
            fields["events"] = {"file": job.events[0].name, "used": fit.task is not None}
        if fit.task:
            shutil.copyfile(job.events[0], staging / job.events_copy.name)
        if not job.as_fmriprep:
            return fields
        from metaclean.workflows.bids.confounds_table import write_confounds_table

        # Readers would take the noise regressors for confounds, and they are already removed.
        for path in staging.glob("*_desc-metaclean_timeseries.*"):
            path.unlink()
        assert fit.t_r is not None
        dropped = write_confounds_table(job, staging, fit.confounds.volumes, fit.t_r)
        return {**fields, "dropped_confounds": dropped}

    return extras


def reapply_run(record: Record, nthreads: int | None = None) -> None:
    """Bring every space, table and connectome of a run up to date, with its recorded settings."""
    recorded, source, here = record.content["job"], record.find("source"), record.path.parent
    depth = len(Path(recorded["folder"]).parts)
    runs = runs_in(source.parents[depth], source.parent) if source else []
    run = next((run for run in runs if source in [own.path for own in run.images]), None)
    if run is None:
        remedy = "Run `metaclean bids` again where fMRIPrep's output is, to apply the corrections"
        raise InputError(record.path, f"the preprocessed run {recorded['run']} is gone", remedy)
    visit = tuple(own for own in runs if own.name in recorded.get("visit", ()))
    if gone := sorted({*recorded.get("visit", ())} - {own.name for own in visit}):
        raise InputError(record.path, f"the preprocessed run {gone[0]} is gone", "Restore it")
    files = RunFiles(here, record.path.name.removesuffix(VISIT_RECORD_ENDING))
    files = files if visit else RunFiles(here, run_name(record.path.stem))
    settings = Settings(**recorded["settings"] | {"model": record.require("model")})
    outputs = OutputOptions(
        output_spaces=recorded["spaces"],
        report=files.report_file.is_file(),
        atlases=[
            own if isinstance(own, str) else locate(own, here) or own["absolute"]
            for own in recorded["atlases"]
        ],
        find_events=recorded.get("find_events", False),
        raw_dataset=locate(recorded.get("raw"), here),
        kind=recorded["kind"],
        layout=recorded.get("layout"),
        anat_derivatives=[
            locate(own, here) or own["absolute"] for own in recorded.get("anatomy", ())
        ],
    )
    out = record.path.absolute().parents[depth]
    job = Job(run, out, settings, model_stamp(settings.model), outputs, visit)
    bring_up_to_date(job, nthreads)
    for own in job.members:
        note_failure(out, own.run.name, None)


def attempt(job: Job, nthreads: int, verbose: bool = False) -> Outcome:
    """Run ``job`` and say how it went, whatever goes wrong."""
    with _held_warnings(verbose) as warnings:
        try:
            bring_up_to_date(job, nthreads)
        except (InputError, OSError) as error:
            with naming_flags():  # the message is stored, and shown on the study's page
                return Outcome(job.run.name, str(error))
        except MemoryError:
            return Outcome(job.run.name, "out of memory. Ask for more, or lower --nprocs.")
        except Exception as error:
            message = f"an unexpected {type(error).__name__} ({error}). Please report it."
            return Outcome(job.run.name, message, traceback.format_exc())
    return Outcome(job.run.name, warnings=warnings)


@contextmanager
def _held_warnings(verbose: bool) -> Iterator[list[str]]:
    """Collect warnings for the main process to show, which may be on another machine."""
    warnings: list[str] = []

    def hold(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return verbose
        if record.getMessage() not in warnings:
            warnings.append(record.getMessage())
        return False

    log.addFilter(hold)
    try:
        yield warnings
    finally:
        log.removeFilter(hold)
