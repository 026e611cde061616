"""One run's outputs in a folder of the user's choice."""

from pathlib import Path
from typing import Any

from metaclean.core.errors import StrPath
from metaclean.io.images import IN_MEMORY, image_path
from metaclean.io.names import RunFiles, entities, image_stem, run_name, sidecar_path
from metaclean.layouts.plan import Layout, Target


def run_files(bold: Any, folder: StrPath) -> RunFiles:
    path = image_path(bold)
    return RunFiles(Path(folder), "run" if path.name == IN_MEMORY else run_name(path))


def run_layout(bold: Any, files: RunFiles, report: bool, mask: Any = None, **inputs: Any) -> Layout:
    inputs |= {"ica_dir": files.ica_dir, "report_file": files.report_file if report else None}
    return _with_tables("run", Target(bold, files.out_file, mask), **inputs)


def clean_layout(bold: Any, out: StrPath, mask: Any = None, **inputs: Any) -> Layout:
    return _with_tables("clean", Target(bold, Path(out), mask), **inputs)


def _with_tables(pipeline: str, target: Target, **inputs: Any) -> Layout:
    """Each cleaned image has tables of its own, named after it."""
    out, stem = target.out_file, image_stem(target.out_file)
    is_bids = stem.endswith("_bold") and "desc" in entities(stem)
    tables = stem.removesuffix("_bold") if is_bids else f"{sidecar_path(out).stem}_desc-metaclean"
    methods_file = out.with_name(f"{tables}_methods.md")
    return Layout(pipeline, [target], tables=tables, methods_file=methods_file, **inputs)
