"""``metaclean report``, and the page that ``run`` and ``bids`` write as they go."""

from pathlib import Path
from typing import Any

from metaclean.classify.labelling import Labelled
from metaclean.clean.quality import compare, quality_figures, sample_tissue
from metaclean.clean.regression import remove_noise
from metaclean.core.errors import InputError
from metaclean.core.options.declare import with_options
from metaclean.core.options.review import ReportOptions
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import Run
from metaclean.io.atomic import write_text
from metaclean.io.names import RunFiles
from metaclean.report.content import Cleaning, RunReport
from metaclean.report.run_page import render_run
from metaclean.workflows.fitting import Fit
from metaclean.workflows.ica_folder import IcaFolder

FOLDER_REPORT = "metaclean_report.html"


def run_report(name: str, fit: Fit, run: Run, record: dict[str, Any]) -> RunReport:
    """The page's content, for a run that is still in memory."""
    labelled, fd, steady = fit.verdict, fit.confounds.fd, fit.model.fitted
    assert isinstance(labelled, Labelled)
    voxels = sample_tissue(labelled.decomposition)
    before = run.series.compress(run.mask.pick(voxels.volume), axis=1)
    comparison = compare(voxels, before, remove_noise(fit.model, before), steady, fd)
    cleaning = Cleaning.from_record({"variance_removed": comparison.variance_removed, **record})
    quality, ica_dir = quality_figures(comparison, fd, steady), fit.ica or Path(f"{name}.ica")
    return RunReport(name, ica_dir.absolute(), labelled, cleaning, comparison, fd, quality, record)


def write_run_report(path: Path, fit: Fit, run: Run, record: dict[str, Any]) -> dict[str, Any]:
    """Returns the figures of quality, for the record."""
    log.info("Writing the report")
    assert fit.ica is not None
    report = run_report(RunFiles.of_ica(fit.ica).name, fit, run, record)
    write_text(path, render_run(report))
    return dict(report.quality)


@with_options(ReportOptions)
def write_report(options: ReportOptions) -> Path:
    """Write the page of any MELODIC or FEAT folder, and return its path.

    ``bold`` and ``motion`` are for the figures, where the folder does not lead to them.
    """
    out = options.out
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(out, "not the name of a page", "End it in .html")
    folder = IcaFolder(options)
    with limit_threads(options.nthreads):
        report = folder.report()
        page = render_run(report)
    # The run's own page is never replaced by one of other labels, or one without the images.
    is_own = report.comparison and options.labels is None and not folder.is_relabelled
    is_own = is_own and report.record.get("pipeline") in ("run", "bids")
    path = Path(out or (folder.files.report_file if is_own else folder.path / FOLDER_REPORT))
    write_text(path, page)
    return path
