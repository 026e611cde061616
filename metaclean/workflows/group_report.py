"""The table and page over all of a study's runs."""

import os
import shlex
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote

from metaclean.core.errors import InputError, StrPath
from metaclean.io.atomic import staged_files, write_text
from metaclean.io.names import RunFiles, run_name
from metaclean.io.tables import read_json, write_table
from metaclean.layouts.study import name_places
from metaclean.report import group
from metaclean.report.pages import render
from metaclean.workflows.run_states import StudyRun, read_places, with_unfinished

GROUP_STEM = "group_desc-metaclean_qc"


@dataclass(frozen=True)
class GroupResult:
    """``outliers`` are runs' names, and ``worth_labelling`` their .ica folders, best first."""

    table_file: Path
    page_file: Path
    outliers: list[str]
    worth_labelling: list[Path]


def report_group(
    records: Iterable[StrPath], out: StrPath, failures: Mapping[str, str] | None = None
) -> GroupResult:
    """Write a quality table and page that compare cleaned runs.

    Parameters
    ----------
    records : list of path
        The JSON records of cleaned runs.
    out : path
        The folder for the table and the page.
    failures : dict, optional
        The names of runs that could not be cleaned, each with the cause.

    Returns
    -------
    GroupResult
        ``table_file``, ``page_file``, the names of the ``outliers``, and in ``worth_labelling`` the
        .ica folders whose labels would help ``adapt`` most.

    Examples
    --------
    >>> example = metaclean.example_run("example")
    >>> files = metaclean.run(example.bold, "out", report=False).files
    >>> metaclean.report_group([files.record_file], "group").outliers
    []
    """
    paths = dict(_with_components(Path(own).absolute()) for own in records)
    places = [place.with_record(paths[place.ica_dir]) for place in name_places(list(paths))]
    runs = with_unfinished(read_places(places), failures or {})
    return write_group(runs, Path(out) / f"{GROUP_STEM}.html")


def _with_components(record: Path) -> tuple[Path, Path]:
    """The .ica folder, and the record that goes with it: for a run of a visit, the visit's."""
    visit = None
    with suppress(InputError):  # its row will say what is wrong
        visit = read_json(record).get("visit", {}).get("name")
    files = RunFiles(record.parent, run_name(record.stem), visit)
    return files.ica_dir, files.visit_file if visit else record


def write_group(runs: Sequence[StudyRun], page_file: Path) -> GroupResult:
    """The table goes beside the page, under the same name."""
    out, table_file = page_file.parent, page_file.with_suffix(".tsv")
    if not runs:
        raise InputError(out, "there are no cleaned runs to compare", "Clean some runs first")
    if table_file.is_file() and not table_file.read_bytes().startswith(b"run\tcomponents\t"):
        raise InputError(table_file, "it exists, and is not a table of runs", "Move it away")
    runs = [own for run in runs for own in run.each_run()]
    summaries = [run.summary for run in runs]
    outliers, chosen = group.find_outliers(summaries), group.worth_labelling(summaries)
    with staged_files(out) as staging:
        write_table(staging / table_file.name, *group.table_of(summaries))
        write_text(staging / page_file.name, render_group(runs, out, table_name=table_file.name))
    names = [run.name for run, outlying in zip(summaries, outliers, strict=True) if outlying]
    return GroupResult(table_file, page_file, names, [runs[index].ica_dir for index in chosen])


def render_group(
    runs: Sequence[StudyRun], root: Path, is_served: bool = False, table_name: str | None = None
) -> str:
    """A page in the folder ``root``, or one that is served and can act on the runs."""
    summaries = [run.summary for run in runs]
    rows: list[dict[str, Any]] = group.page_rows(summaries)
    for row, run in zip(rows, runs, strict=True):
        row |= {"key": (key := run.key), "isUnapplied": run.is_unapplied and run.can_be_cleaned}
        row["link"] = (f"run?run={key}" if run.marks else None) if is_served else _link(run, root)
    folders = [own.ica_dir for own in runs if own.place]
    reviewed = list(dict.fromkeys(own.ica_dir for own in runs if any(own.marks)))
    commands = {}
    if folders and not is_served:
        commands["review"] = _command("review", os.path.commonpath(folders))
        commands["adapt"] = reviewed and _command("adapt", "-o", "site.safetensors", *reviewed)  # type: ignore[assignment]
    return render(
        "group",
        ["group"],
        title=root.absolute().name,
        columns=group.COLUMNS,
        rules={"z": group.OUTLIER_Z, "least_runs": group.MIN_RUNS_FOR_OUTLIERS},
        is_served=is_served,
        table_name=table_name,
        commands=commands,
        data={"key": StudyRun.key_of(root.absolute()), "rows": rows, "isServed": is_served},
    )


def _command(*words: StrPath) -> str:
    return shlex.join(["metaclean", *map(str, words)])


def _link(run: StudyRun, start: Path) -> str | None:
    if not run.place or not run.place.report_file.is_file():
        return None
    return quote(os.fsencode(Path(os.path.relpath(run.place.report_file, start)).as_posix()))
