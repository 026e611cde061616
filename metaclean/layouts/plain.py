"""The outputs of a run, or of a visit's runs, in a folder of the user's choice."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from metaclean.core.errors import InputError, StrPath
from metaclean.core.options.declare import flag
from metaclean.io.images import IN_MEMORY, image_path
from metaclean.io.names import RunFiles, entities, image_stem, run_name, sidecar_path, visit_name
from metaclean.io.tables import is_path
from metaclean.layouts.plan import Layout, Target


def run_files(bold: Any, folder: StrPath) -> RunFiles:
    path = image_path(bold)
    return RunFiles(Path(folder), "run" if path.name == IN_MEMORY else run_name(path))


def run_layout(bold: Any, files: RunFiles, report: bool, mask: Any = None, **inputs: Any) -> Layout:
    inputs |= {"ica_dir": files.ica_dir, "report_file": files.report_file if report else None}
    return _with_tables("run", Target(bold, files.out_file, mask), **inputs)


def files_by_run(bolds: Sequence[Any], folder: StrPath) -> list[RunFiles]:
    """Runs whose files have one name are told apart by the folders that they lie in."""
    if len(bolds) == 1:
        return [run_files(bolds[0], folder)]
    paths = [Path(os.path.normpath(image_path(own).absolute())) for own in bolds]
    titles = [
        f"run-{number}" if path.name == IN_MEMORY else run_name(path)
        for number, path in enumerate(paths, start=1)
    ]
    if len({own.casefold() for own in titles}) < len(titles):
        shared = set.intersection(*({*enumerate(path.parent.parts)} for path in paths))
        own_folders = (
            [p for p in enumerate(path.parent.parts) if p not in shared] for path in paths
        )
        titles = [
            "_".join([*(name for _, name in parts), title])
            for parts, title in zip(own_folders, titles, strict=True)
        ]
    seen: dict[str, int] = {}
    for number, title in enumerate(titles):
        if (other := seen.setdefault(title.casefold(), number)) != number:
            cause = f"its results would have the same names as those of {image_path(bolds[other])}"
            raise InputError(image_path(bolds[number]), cause, "Give each run once, or rename one")
    return [RunFiles(Path(folder), title, visit_name(titles)) for title in titles]


def inputs_by_run(n_runs: int, events: Any, **given: Any) -> list[dict[str, Any]]:
    """Share ``RunInputs`` among the runs. A mask and a single events file may serve them all."""
    values = {name: as_runs(own) for name, own in given.items()}
    values["events"] = _events_by_run(n_runs, events)
    for name, own in values.items():
        if len(own) == 1 and (name in ("mask", "events") or own[0] is None):
            own *= n_runs
        if len(own) != n_runs:
            cause = f"got {len(own)} for {n_runs} run{'s' * (n_runs > 1)}"
            raise InputError(flag(name), cause, "Give it once for each run, in the runs' order")
    return [{name: own[number] for name, own in values.items()} for number in range(n_runs)]


def as_runs(given: Any) -> list[Any]:
    """A list of files, images or tables as it is; anything else, rows of numbers too, as one."""
    is_list = isinstance(given, list | tuple) and all(
        own is None or is_path(own) or len(getattr(own, "shape", ())) > 1 for own in given
    )
    return list(given) if is_list else [given]


def _events_by_run(n_runs: int, events: Any) -> list[Any]:
    """Each run has as many files as the others, unless they come as a list for each run."""
    if n_runs == 1 or hasattr(events, "shape") or not len(events):
        return [events]
    size = 1 if len(events) % n_runs else len(events) // n_runs
    groups = (events[start : start + size] for start in range(0, len(events), size))
    return [[own for item in group for own in as_runs(item) if own is not None] for group in groups]


def clean_layout(bold: Any, out: StrPath, mask: Any = None, **inputs: Any) -> Layout:
    return _with_tables("clean", Target(bold, Path(out), mask), **inputs)


def _with_tables(pipeline: str, target: Target, **inputs: Any) -> Layout:
    """Each cleaned image has tables of its own, named after it."""
    out, stem = target.out_file, image_stem(target.out_file)
    is_bids = stem.endswith("_bold") and "desc" in entities(stem)
    tables = stem.removesuffix("_bold") if is_bids else f"{sidecar_path(out).stem}_desc-metaclean"
    methods_file = out.with_name(f"{tables}_methods.md")
    return Layout(pipeline, [target], tables=tables, methods_file=methods_file, **inputs)
