"""Manifests: TOML files that say which labelled runs there are. See data_manifests/README.md."""

import re
import tomllib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.errors import InputError, StrPath
from metaclean.io.tables import read_text
from metaclean.io.timing import checked_tr
from metaclean.training.entries import (
    NOISE,
    SIGNAL,
    Entry,
    Origin,
    as_paths,
    find_personal_labels,
    find_subject,
    folder_entry,
    labelled_folder,
    read_time_courses,
)

FORMAT_VERSION = 1
SIMULATED = "simulated"
_KEYS: dict[str, Any] = {
    **dict.fromkeys(("name", "source", "subject", "runs", "time_courses", "bold"), str),
    **dict.fromkeys(("where", "terms", "labelled_by"), str),
    **dict.fromkeys(("n_runs", "variants", "simulated"), int),
    "labels": str | bool,
    "tr": int | float,
}


@dataclass
class Manifest:
    """``variants`` is how often to decompose each run of a dataset again."""

    entries: list[Entry] = field(default_factory=list)
    variants: dict[str, int] = field(default_factory=dict)
    simulated: int = 0
    credits: dict[str, dict[str, str]] = field(default_factory=dict)

    def originals(self) -> "Manifest":
        return Manifest(self.entries, credits=self.credits)


@contextmanager
def _collecting(faults: list[str]) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        faults.append(str(error))


def read_manifests(paths: StrPath | Sequence[StrPath], data: StrPath | None = None) -> Manifest:
    """Check every file that the manifests name, and report all faults at once.

    Paths are relative to ``data``, or else to the manifest. A folder in ``paths`` is one
    labelled run.
    """
    manifest = Manifest()
    faults: list[str] = []
    for path in as_paths(paths):
        with _collecting(faults):
            if path.is_dir():
                manifest.entries.append(labelled_folder(path))
                continue
            for table in _dataset_tables(path):
                with _collecting(faults):
                    _add_dataset(manifest, path, Path(data or path.parent), table, faults)

    for dataset in dict.fromkeys(entry.origin.dataset for entry in manifest.entries):
        targets = np.concatenate(
            [e.targets for e in manifest.entries if e.origin.dataset == dataset]
        )
        if (SIGNAL in targets) != (NOISE in targets):
            only = "signal" if SIGNAL in targets else "noise"
            faults.append(f"dataset {dataset}: every label is {only}. Label both classes.")
    is_labelled = manifest.simulated or any((e.targets >= 0).any() for e in manifest.entries)
    if not faults and not is_labelled:
        faults.append("no component is labelled.")
    if faults:
        listing = "".join(f"\n  - {fault}" for fault in faults).removesuffix(".")
        cause = f"{len(faults)} fault{'s' * (len(faults) > 1)}:{listing}"
        raise InputError(
            ", ".join(map(str, as_paths(paths))), cause, "Correct all of these and try again"
        )
    return manifest


def _dataset_tables(path: Path) -> list[dict[str, Any]]:
    try:
        content = tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise InputError(path, f"not valid TOML ({error})", "Correct that line") from error
    if content.get("version") != FORMAT_VERSION:
        cause = f"its version is {content.get('version', 'missing')}"
        raise InputError(path, cause, f"This metaclean reads version = {FORMAT_VERSION}")
    tables = content.get("dataset")
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise InputError(path, "it lists no dataset", "Add a [[dataset]] table")
    return tables


def _check_keys(where: str, table: dict[str, Any]) -> None:
    for key, value in table.items():
        if key not in _KEYS:
            raise InputError(where, f"unknown key {key!r}", f"Use {', '.join(_KEYS)}")
        if not isinstance(value, _KEYS[key]):
            raise InputError(where, f"{key} = {value!r} has the wrong type", "Check its quotes")
    if "name" not in table or sum(key in table for key in ("runs", "time_courses", SIMULATED)) != 1:
        raise InputError(where, "incomplete", "Give name, and one of runs, time_courses, simulated")
    if "time_courses" in table and not ("tr" in table and isinstance(table.get("labels"), str)):
        raise InputError(where, "incomplete", "Give tr and labels with time_courses")
    if table["name"] == "shared":
        raise InputError(where, "that name belongs to the common classifier", "Choose another")
    try:
        re.compile(table.get("subject", ""))
    except re.error as error:
        raise InputError(
            where, f"subject is not a regular expression ({error})", "Fix it"
        ) from error


def _add_dataset(
    manifest: Manifest, path: Path, root: Path, table: dict[str, Any], faults: list[str]
) -> None:
    where = f"{path}, dataset {table.get('name', 'with no name')}"
    _check_keys(where, table)
    name, t_r = table["name"], checked_tr(table["tr"], where) if "tr" in table else None
    if name in manifest.credits:
        raise InputError(where, "the name is used twice", "Rename one")
    manifest.credits[name] = {k: table[k] for k in ("where", "terms", "labelled_by") if k in table}
    if SIMULATED in table:
        manifest.simulated += table[SIMULATED]
        return

    def origin(run: str) -> Origin:
        subject = re.search(table.get("subject", ""), run)
        if subject is None:
            raise InputError(where, f"subject matches nothing in {run}", "Correct the expression")
        return Origin(name, table.get("source", name), subject[0] or find_subject(run), run)

    if "time_courses" in table:
        assert t_r is not None
        runs = read_time_courses(root / table["time_courses"], root / table["labels"])
        manifest.entries += [Entry(origin(run), mix, t_r, y) for run, (mix, y) in runs.items()]
        n_runs = len(runs)
    else:
        pattern = root.resolve() / table["runs"]
        folders = sorted(Path(pattern.anchor).glob(str(pattern.relative_to(pattern.anchor))))
        n_runs, manifest.variants[name] = len(folders), table.get("variants", 0)
        if not folders:
            raise InputError(where, f"nothing matches {pattern}", "Check runs, and --data")
        for folder in folders:
            with _collecting(faults):
                labels = table.get("labels", True)
                found = (
                    find_personal_labels(folder) if labels is True else labels and folder / labels
                )
                bold = (folder / table["bold"]).resolve() if "bold" in table else None
                run = folder.as_posix().removeprefix(f"{root.resolve().as_posix()}/")
                manifest.entries.append(folder_entry(origin(run), folder, found or None, t_r, bold))
    if table.get("n_runs", n_runs) != n_runs:
        cause = f"found {n_runs} runs, not the {table['n_runs']} of n_runs"
        raise InputError(where, cause, "Fetch the rest, or correct n_runs")
