"""``metaclean report``, and the page that ``run`` and ``bids`` write as they go."""

from pathlib import Path
from typing import Any

from metaclean.clean.quality import compare, quality_figures, sample_tissue
from metaclean.clean.regression import NoiseModel, remove_noise
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import limit_threads, log
from metaclean.core.structures import Run
from metaclean.io.atomic import write_text
from metaclean.io.names import RunFiles
from metaclean.report.content import Cleaning, RunReport
from metaclean.report.run_page import render_run
from metaclean.workflows.ica_folder import IcaFolder, find_displacement
from metaclean.workflows.labelling import Labelled

FOLDER_REPORT = "metaclean_report.html"


def write_run_report(
    path: Path,
    files: RunFiles,
    run: Run,
    labelled: Labelled,
    noise_model: NoiseModel,
    record: dict[str, Any],
) -> dict[str, Any]:
    """Write the page of a run that is still in memory. Returns ``record`` with its quality."""
    log.info("Writing the report")
    fd = find_displacement(record["settings"].get("motion"), record["source"], len(run.series))
    voxels = sample_tissue(labelled.decomposition)
    before = run.series.compress(run.mask.pick(voxels.volume), axis=1)
    comparison = compare(voxels, before, remove_noise(noise_model, before), noise_model.fitted, fd)
    quality, cleaning = quality_figures(comparison, fd), Cleaning.from_record(record)
    report = RunReport(
        files.name, files.ica_dir.absolute(), labelled, cleaning, comparison, fd, quality, record
    )
    write_text(path, render_run(report))
    return {**record, "quality": quality}


def write_report(
    ica: StrPath,
    out: StrPath | None = None,
    *,
    labels: StrPath | None = None,
    bold: StrPath | None = None,
    motion: StrPath | None = None,
    tr: float | None = None,
    model: StrPath | None = None,
    head: str | None = None,
    threshold: float | None = None,
    gradcam: str = "doubtful",
    nthreads: int | None = None,
) -> Path:
    """Write the page of any MELODIC or FEAT folder, and return its path.

    ``bold`` and ``motion`` are for the figures, where the folder does not lead to them.
    """
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(out, "not the name of a page", "End it in .html")
    folder = IcaFolder(ica, labels, bold, motion, tr, model, head, threshold, gradcam)
    with limit_threads(nthreads):
        report = folder.report()
        page = render_run(report)
    # The run's own page is never replaced by one of other labels, or one without the images.
    is_own = report.record and report.comparison and (labels, model, head, threshold) == (None,) * 4
    path = Path(out or (folder.files.report_file if is_own else folder.path / FOLDER_REPORT))
    write_text(path, page)
    return path
