"""``metaclean bids ... group`` and ``--reports-only``: work on what has been cleaned."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import log, progress
from metaclean.io import names
from metaclean.io.applied_labels import personal_labels
from metaclean.io.names import SPACE_ENTITIES
from metaclean.io.record import record_at
from metaclean.io.stamps import file_stamp
from metaclean.layouts.bids.dataset import METHODS_FILE, read_failures
from metaclean.layouts.bids.discovery import find_root, func_folders
from metaclean.layouts.bids.job import PIPELINE
from metaclean.layouts.bids.selection import Selection
from metaclean.report.methods import write_methods

if TYPE_CHECKING:
    from metaclean.workflows.group_report import GroupResult


def summarise_dataset(
    out: StrPath, selection: Selection | None = None, source: StrPath | None = None
) -> "GroupResult":
    """Write the quality table and page, and the methods paragraph, over the runs in ``out``.

    Runs that failed are listed. So are those in fMRIPrep's folder ``source`` that have no result.
    """
    from metaclean.workflows.group_report import report_group

    out, selection = Path(out), selection or Selection()
    records = _read_records(out, selection)
    failures = {}
    if source:
        cleaned = {record["job"]["run"] for record in records.values()}
        found = (run.name for run in selection.runs(find_root(source)))
        failures = {name: "not cleaned yet." for name in found if name not in cleaned}
    subjects = set(selection.subjects(out)) if selection.participants else None
    for name, message in read_failures(out).items():
        is_chosen = subjects is None or name.split("_")[0] in subjects
        if is_chosen and selection.admits(name, ignoring=SPACE_ENTITIES):
            failures[name] = message
    for files, record in records.items():
        applied = record["signature"]["inputs"][names.CORRECTIONS]
        if applied != file_stamp(personal_labels(files.ica_dir)):
            log.warning("%s: its corrections are not applied yet: run participant", files.name)
    write_methods(out / METHODS_FILE, records.values(), with_results=True)
    return report_group([files.record_file for files in records], out, failures=failures)


def rebuild_reports(out: StrPath, selection: Selection | None = None) -> dict[str, str]:
    """Write each cleaned run's page again. Returns the runs for which that failed, and why."""
    from metaclean.workflows.reporting import write_report

    failures = {}
    records = _read_records(Path(out), selection or Selection())
    for files in progress(records, "Reports"):
        try:
            write_report(files.ica_dir)
        except (InputError, OSError) as error:
            failures[records[files]["job"]["run"]] = str(error)
    return failures


def _read_records(out: Path, selection: Selection) -> dict[names.RunFiles, dict[str, Any]]:
    """One record for each decomposition."""
    subjects = selection.subjects(out)
    found = [
        names.RunFiles(folder, ica_dir.stem)
        for subject in subjects
        for folder in func_folders(out, subject)
        for ica_dir in sorted(folder.glob("sub-*.ica"))
        if selection.admits(ica_dir.stem, ignoring=SPACE_ENTITIES)
    ]
    records = {files: own.content for files in found if (own := record_at(files.record_file))}
    records = {files: own for files, own in records.items() if own.get("pipeline") == PIPELINE}
    if not records:
        raise InputError(out, "holds no cleaned run", "Run the participant level first")
    return records
