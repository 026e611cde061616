"""``metaclean bids ... participant``"""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.bids import OutputOptions
from metaclean.core.options.declare import add_parameters, in_reading_order
from metaclean.core.options.denoising import Settings
from metaclean.core.runtime import log
from metaclean.io.stamps import model_stamp
from metaclean.layouts.bids.dataset import (
    METHODS_FILE,
    check_folders,
    note_failure,
    write_dataset_files,
)
from metaclean.layouts.bids.discovery import find_root
from metaclean.layouts.bids.job import Job
from metaclean.layouts.bids.selection import Selection
from metaclean.layouts.bids.visits import group_visits
from metaclean.report.methods import write_methods
from metaclean.workflows.bids.fmriprep import Fmriprep
from metaclean.workflows.bids.resources import Resources
from metaclean.workflows.bids.worker import Outcome, attempt
from metaclean.workflows.labelling import load_classifier


@dataclass
class DatasetResult:
    """Runs by name. ``failed`` gives each one's message; ``not_tried`` follow an early stop."""

    cleaned: list[str] = field(default_factory=list)
    up_to_date: list[str] = field(default_factory=list)
    failed: dict[str, str] = field(default_factory=dict)
    not_tried: list[str] = field(default_factory=list)


class _StopEarly(Exception):
    pass


def clean_dataset(
    source: StrPath,
    out: StrPath,
    selection: Selection | None = None,
    settings: Settings | None = None,
    resources: Resources | None = None,
    *,
    fmriprep: Fmriprep | None = None,
    **outputs: Any,
) -> DatasetResult:
    """Clean the runs in fMRIPrep's folder ``source`` into the BIDS derivative ``out``.

    A run that fails is listed in the result, and does not stop the others. Runs that are up to date
    are left alone.

    Parameters
    ----------
    source : path
        fMRIPrep's output; with ``fmriprep``, raw BIDS data.
    out : path
        The BIDS derivative to write.
    selection : Selection, optional
        Which runs to take.
    settings : Settings, optional
        How to clean them.
    resources : Resources, optional
        The cores, memory and cluster to use.
    fmriprep : Fmriprep, optional
        Run fMRIPrep first.

    Returns
    -------
    DatasetResult
        The runs' names in ``cleaned``, ``up_to_date`` and ``not_tried``; ``failed`` maps names to
        messages.

    Examples
    --------
    >>> _ = metaclean.example_run("fmriprep")
    >>> result = metaclean.clean_dataset("fmriprep", "out", report=False)
    >>> result.cleaned, result.failed
    (['sub-01_task-motor'], {})
    """
    selection, settings, wanted = (
        selection or Selection(),
        settings or Settings(),
        OutputOptions(**outputs),
    )
    if settings.model:  # workers start in other folders
        settings = replace(settings, model=Path(settings.model).absolute())
    root, out, resources = find_root(source), Path(out).absolute(), resources or Resources()
    resources = replace(resources, work_dir=Path(resources.work_dir or out / "logs").absolute())
    layout: Any = check_folders(out, Path(source), root, wanted.layout)
    if settings.model or settings.head:
        load_classifier(settings.model, settings.head)
    wanted = replace(
        wanted,
        atlases=_checked_atlases(wanted.atlases),
        layout=layout,
        anat_derivatives=[find_root(own) for own in wanted.anat_derivatives],
        raw_dataset=_checked_raw(wanted.raw_dataset or (root if fmriprep else None)),
    )

    result = DatasetResult()
    if fmriprep:
        raw, root, ready = root, fmriprep.output_folder(out), []
        check_folders(out, root, root, layout)
        for subject in selection.subjects(raw):
            error = fmriprep.preprocess(raw, root, subject, selection)
            note_failure(out, subject, error)
            if not error:
                ready.append(subject)
                continue
            result.failed[subject] = error
            if resources.stop_on_first_crash:
                return result
        if not ready:
            return result
        selection = replace(selection, participants=ready)

    stamp = model_stamp(settings.model)
    runs = selection.runs(root)
    jobs = [
        Job(own[0], out, settings, stamp, wanted, tuple(own) if own[1:] else ())
        for own in (group_visits(runs) if wanted.multi_run else ([run] for run in runs))
    ]
    if not any(job.run.volumes for job in jobs):  # one message, where every run has the same
        jobs[0].run.require_volumes()
    write_dataset_files(out, root, layout)
    _do_pending(jobs, resources, result)
    if job := next((job for job in jobs if job.run.name in result.cleaned), None):
        write_methods(out / METHODS_FILE, [job.read_record()], with_results=False)
    return result


def _checked_raw(folder: StrPath | None) -> Path | None:
    if folder and not any(Path(folder).glob("sub-*")):
        raise InputError(folder, "holds no sub-* folder", "Give the raw BIDS dataset")
    return Path(folder).absolute() if folder else None


def _checked_atlases(atlases: Sequence[StrPath]) -> tuple[str, ...]:
    """Read or fetch each atlas once, here, so that a bad one does not fail run by run."""
    if atlases:
        from metaclean.io.connectome.atlas import load_atlas

        labels = [load_atlas(atlas).label for atlas in atlases]
        if len(set(labels)) < len(labels):
            cause = f"two atlases would share their outputs' names ({', '.join(labels)})"
            raise InputError("--atlas", cause, "Rename one, or give it an atlas-<label> of its own")
    return tuple(
        str(Path(own).absolute()) if Path(own).exists() else os.fspath(own) for own in atlases
    )


def _do_pending(jobs: list[Job], resources: Resources, result: DatasetResult) -> None:
    pending = {job.run.name: job for job in jobs if not job.is_done()}
    finished = [own for job in jobs if job.run.name not in pending for own in job.members]
    for job in finished:
        result.up_to_date.append(job.run.name)
        note_failure(job.out, job.run.name, None)
    to_do = list(pending.values())
    log.info(
        "Runs: %d to do, %d up to date",
        sum(len(job.members) for job in to_do),
        len(result.up_to_date),
    )

    def done(outcome: Outcome) -> None:
        job = pending.pop(outcome.run)
        runs = [own.run.name for own in job.members]
        for run in runs:
            note_failure(job.out, run, outcome.error, outcome.details)
        status = "failed" if outcome.error else "done"
        log.info("[%d/%d] %s: %s", len(to_do) - len(pending), len(to_do), ", ".join(runs), status)
        for warning in outcome.warnings:
            log.warning("%s: %s", outcome.run, warning)
        if outcome.error is None:
            result.cleaned += runs
            return
        result.failed |= dict.fromkeys(runs, outcome.error)
        if resources.stop_on_first_crash:
            raise _StopEarly

    with suppress(_StopEarly):
        if resources.is_serial(len(to_do)):
            for job in to_do:
                done(attempt(job, resources.threads_per_run(len(to_do)), resources.verbose))
        else:
            from metaclean.workflows.bids.scheduling import (
                schedule,  # Nipype takes a second to import
            )

            schedule(to_do, resources, done)
    result.cleaned.sort()
    result.not_tried = [own.run.name for job in pending.values() for own in job.members]


add_parameters(clean_dataset, in_reading_order(OutputOptions))
