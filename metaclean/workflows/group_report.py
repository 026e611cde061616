"""The table and page over all of a study's runs."""

import os
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from metaclean.core.errors import InputError, StrPath
from metaclean.io.atomic import staged_files, write_text
from metaclean.io.names import RunFiles, run_name
from metaclean.io.record import read_record
from metaclean.io.tables import write_table
from metaclean.report import group
from metaclean.report.pages import render

TABLE_NAME, PAGE_NAME = "group_desc-metaclean_qc.tsv", "group_desc-metaclean_qc.html"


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
    """Compare the runs whose JSON ``records`` are given. ``failures`` maps names to causes."""
    out, failures = Path(out), dict(failures or {})
    files, runs = [], []
    for path in sorted(map(Path, records)):
        name = run_name(path.stem)
        try:
            runs.append(group.summarise_run(name, read_record(path).content))
            files.append(RunFiles(path.parent, name))
        except InputError as error:
            failures[name] = str(error)
    if not runs and not failures:
        raise InputError(out, "there are no cleaned runs to compare", "Clean some runs first")

    outliers, chosen = group.find_outliers(runs), group.worth_labelling(runs)
    priority = {index: rank for rank, index in enumerate(chosen, start=1)}
    folders = [files[index].ica_dir for index in chosen]
    header = ["run", *(column.name for column in group.COLUMNS), "outlier_in", "label_priority"]
    rows = [
        [
            run.name,
            *run.values.values(),
            ", ".join(outlying) or None,
            priority.get(index),
            "; ".join(run.warnings) or None,
        ]
        for index, (run, outlying) in enumerate(zip(runs, outliers, strict=True))
    ]
    rows += [
        [name, *[None] * (len(header) - 1), f"failed: {why}"] for name, why in failures.items()
    ]
    page = render(
        "group",
        ["group"],
        columns=group.COLUMNS,
        runs=runs,
        outliers=outliers,
        links=[_link(run_files.report_file, out) for run_files in files],
        failures=failures,
        chosen=chosen,
        folders=[shlex.quote(os.fspath(folder.absolute())) for folder in folders],
        rules={"z": group.OUTLIER_Z, "least_runs": group.MIN_RUNS_FOR_OUTLIERS},
        table_name=TABLE_NAME,
    )
    with staged_files(out) as staging:
        write_table(staging / TABLE_NAME, [*header, "warnings"], rows)
        write_text(staging / PAGE_NAME, page)
    names = [run.name for run, outlying in zip(runs, outliers, strict=True) if outlying]
    return GroupResult(out / TABLE_NAME, out / PAGE_NAME, names, folders)


def _link(page: Path, start: Path) -> str | None:
    relative = Path(os.path.relpath(page, start)).as_posix()
    return quote(os.fsencode(relative)) if page.is_file() else None
