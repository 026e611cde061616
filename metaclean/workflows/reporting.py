"""``metaclean report``, and the page that ``run`` and ``bids`` write as they go."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from metaclean.classify.labelling import Labelled
from metaclean.clean.quality import Comparison
from metaclean.core.errors import InputError
from metaclean.core.options.declare import flag, with_options
from metaclean.core.options.review import ReportOptions
from metaclean.core.runtime import limit_threads, log
from metaclean.io.atomic import write_json, write_text
from metaclean.io.names import FOLDER_REPORT, RunFiles
from metaclean.io.tables import read_json
from metaclean.layouts.study import is_one_run
from metaclean.report.content import Cleaning, RunReport
from metaclean.report.run_page import render_run
from metaclean.workflows.fitting import Fit
from metaclean.workflows.group_report import GROUP_STEM, write_group
from metaclean.workflows.ica_folder import IcaFolder
from metaclean.workflows.run_states import read_study


def run_report(
    name: str, fit: Fit, comparison: Comparison | None, record: dict[str, Any]
) -> RunReport:
    """The page's content, for a run that is still in memory."""
    labelled, ica_dir = fit.verdict, (fit.components.ica or Path(f"{name}.ica")).absolute()
    assert isinstance(labelled, Labelled)
    fd, quality = fit.confounds.fd, record["quality"]
    if "variance_removed" not in record:  # it was not cleaned
        return RunReport(
            name, ica_dir, labelled, None, comparison, fd, quality, {}, record["warnings"]
        )
    return RunReport(
        name, ica_dir, labelled, Cleaning.from_record(record), comparison, fd, quality, record
    )


def write_run_report(
    path: Path, fit: Fit, comparison: Comparison | None, record: dict[str, Any]
) -> None:
    log.info("Writing the report")
    assert fit.components.ica is not None
    name = RunFiles.of_ica(fit.components.ica).name
    write_text(path, render_run(run_report(name, fit, comparison, record)))


@with_options(ReportOptions)
def write_report(options: ReportOptions) -> Path:
    """Write the page of any MELODIC or FEAT folder, or of a study.

    ``bold`` and ``motion`` are for the figures, where the folder does not lead to them.

    Returns
    -------
    pathlib.Path
        The page.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> ica = metaclean.decompose(example.bold, "run.ica", dim=8)
    >>> metaclean.write_report(ica, "components.html").name
    'components.html'
    """
    out = options.out
    if out is not None and Path(out).suffix.lower() not in (".html", ".htm"):
        raise InputError(out, "not the name of a page", "End it in .html")
    if not is_one_run(options.ica) and Path(options.ica).is_dir():
        return _write_study_page(options)
    folder = IcaFolder(options)
    with limit_threads(options.nthreads):
        report = folder.report()
        page = render_run(report)
    # The run's own page is never replaced by one of other labels, or one without the images.
    is_own = report.comparison and options.labels is None and not options.is_relabelled
    is_own = is_own and report.record.get("pipeline") in ("run", "bids")
    path = Path(out or (folder.files.report_file if is_own else folder.path / FOLDER_REPORT))
    write_text(path, page)
    if is_own and folder.record and options.bold is None and options.motion is None:
        _complete_quality(folder.record.path, report.quality)
    return path


def _complete_quality(record_file: Path, quality: Mapping[str, Any]) -> None:
    """Version 1 records of runs without a report lack these figures, and the group needs them."""
    stored = read_json(record_file)
    if set(quality) - set(stored.get("quality", {})):
        write_json(record_file, stored | {"quality": dict(quality)})


def _write_study_page(options: ReportOptions) -> Path:
    if not (runs := read_study([options.ica])):
        remedy = "Give a MELODIC or FEAT folder, or the output of metaclean run or bids"
        raise InputError(options.ica, "holds no melodic_mix", remedy)
    for name in ("labels", "bold", "motion", "model", "head", "threshold"):
        if getattr(options, name) is not None:
            raise InputError(flag(name), "it is for one run", "Give that run's .ica folder")
    return write_group(runs, Path(options.out or Path(options.ica, f"{GROUP_STEM}.html"))).page_file
