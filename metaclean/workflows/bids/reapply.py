"""Cleaning one run of a derivative again, after its labels were corrected."""

from pathlib import Path

from metaclean.core.errors import InputError
from metaclean.io import names
from metaclean.io.stamps import model_stamp
from metaclean.io.tables import read_json
from metaclean.layouts.bids.dataset import note_failure
from metaclean.layouts.bids.discovery import runs_in
from metaclean.workflows.bids.job import Job
from metaclean.workflows.bids.settings import Settings
from metaclean.workflows.bids.worker import bring_up_to_date


def reapply_run(record_file: Path, nthreads: int | None = None) -> None:
    """Bring every space, table and connectome of a run up to date, with its recorded settings."""
    recorded = read_json(record_file)["job"]
    root, folder = Path(recorded["root"]), Path(recorded["folder"])
    runs = runs_in(root, root / folder) if (root / folder).is_dir() else []
    run = next((run for run in runs if run.name == recorded["run"]), None)
    if run is None:
        remedy = "Run `metaclean bids` again where fMRIPrep's output is, to apply the corrections"
        raise InputError(root / folder, f"holds no run {recorded['run']}", remedy)
    settings = Settings(**recorded["settings"])
    files = names.RunFiles(record_file.parent, names.run_name(record_file.stem))
    job = Job(
        run,
        record_file.absolute().parents[len(folder.parts)],
        settings,
        model_stamp(settings.model),
        recorded["spaces"],
        files.report_file.is_file(),
        recorded["atlases"],
        recorded["kind"],
    )
    bring_up_to_date(job, nthreads)
    note_failure(job.out, run.name, None)
