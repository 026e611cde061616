"""``metaclean bids ... group`` and ``--reports-only``: work on what has been cleaned."""

import hashlib
import re
from pathlib import Path
from typing import TYPE_CHECKING

from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import log, progress
from metaclean.io.names import SPACE_ENTITIES
from metaclean.layouts.bids.dataset import METHODS_FILE, read_failures
from metaclean.layouts.bids.discovery import find_root
from metaclean.layouts.bids.job import PIPELINE
from metaclean.layouts.bids.selection import Selection
from metaclean.layouts.study import find_places
from metaclean.report.group import State
from metaclean.report.methods import write_methods
from metaclean.workflows.run_states import StudyRun, read_places, with_unfinished

if TYPE_CHECKING:
    from metaclean.workflows.group_report import GroupResult

_MAX_LABEL_LENGTH = 40


def summarise_dataset(
    out: StrPath, selection: Selection | None = None, source: StrPath | None = None
) -> "GroupResult":
    """Write the quality table and page, and the methods paragraph, over the runs in ``out``.

    Parameters
    ----------
    out : path
        The output of ``clean_dataset``.
    selection : Selection, optional
        Only these runs. They get files of their own, and the study's are left alone.
    source : path, optional
        fMRIPrep's folder. Its runs that have no result are listed, as those that failed always are.

    Returns
    -------
    GroupResult
        ``table_file``, ``page_file``, the names of the ``outliers``, and in ``worth_labelling`` the
        .ica folders whose labels would help ``adapt`` most.

    Examples
    --------
    >>> _ = metaclean.example_run("fmriprep")
    >>> result = metaclean.clean_dataset("fmriprep", "out", report=False)
    >>> metaclean.summarise_dataset("out").page_file.name
    'group_desc-metaclean_qc.html'
    """
    from metaclean.workflows.group_report import GROUP_STEM, write_group

    out, selection = Path(out), selection or Selection()
    every, all_failures = _read_runs(out), read_failures(out)
    runs = [run for run in every if _is_chosen(run.summary.name, selection, out)]
    failures = {name: why for name, why in all_failures.items() if _is_chosen(name, selection, out)}
    is_whole = len(runs) + len(failures) == len(every) + len(all_failures)
    is_bids = not runs or any(_is_of_bids(run) for run in runs)
    if not runs and not failures:
        raise InputError(out, "holds no cleaned run", "Run the participant level first")
    expected = None
    if source and is_bids:
        expected = {run.name for run in selection.runs(find_root(source))}
    runs = sorted(with_unfinished(runs, failures, expected), key=lambda run: run.summary.name)

    for run in runs:
        if run.summary.state == State.STALE:
            log.warning("%s: %s", run.summary.name, run.summary.cause)
        elif run.record and run.is_unapplied:
            log.warning(
                "%s: its corrections are not applied yet: run the participant level again",
                run.summary.name,
            )
    records = [
        own.content
        for run in runs
        if run.record and run.summary.is_current
        for own in run.record.run_records()
    ]
    if records and is_whole:
        write_methods(out / METHODS_FILE, records, with_results=True)
    stem = GROUP_STEM if is_whole else GROUP_STEM.replace("_", f"_{_label(selection)}_", 1)
    return write_group(runs, out / f"{stem}.html")


def rebuild_reports(out: StrPath, selection: Selection | None = None) -> dict[str, str]:
    """Write each cleaned run's page again. Returns the runs for which that failed, and why."""
    from metaclean.workflows.reporting import write_report

    out, selection = Path(out), selection or Selection()
    runs = [run for run in _read_runs(out) if _is_chosen(run.summary.name, selection, out)]
    failures = {run.bids_name: run.summary.cause for run in runs if not run.marks}
    runs = [run for run in runs if run.marks and run.record]
    if not runs and not failures:
        raise InputError(out, "holds no cleaned run", "Run the participant level first")
    for run in progress(runs, "Reports"):
        try:
            write_report(run.ica_dir)
        except (InputError, OSError) as error:
            failures[run.bids_name] = str(error)
    return failures


def _read_runs(out: Path) -> list[StudyRun]:
    return read_places(find_places([out])) if out.is_dir() else []


def _is_of_bids(run: StudyRun) -> bool:
    return run.record is not None and run.record.content["pipeline"] == PIPELINE


def _is_chosen(name: str, selection: Selection, out: Path) -> bool:
    if selection.participants and {*re.split("[_/]", name)}.isdisjoint(selection.subjects(out)):
        return False
    return selection.admits(name.replace("/", "_"), ignoring=SPACE_ENTITIES)


def _label(selection: Selection) -> str:
    """Such as ``sub-01+02_task-rest``."""
    people = [own.removeprefix("sub-") for own in selection.participants]
    rules = [("sub", people), *selection.rules] if people else selection.rules
    text = "_".join(f"{key}-{'+'.join(map(str, values))}" for key, values in rules)
    if len(text) <= _MAX_LABEL_LENGTH and re.fullmatch(r"[\w+-]+", text):
        return text
    return f"selection-{hashlib.sha256(text.encode()).hexdigest()[:8]}"
