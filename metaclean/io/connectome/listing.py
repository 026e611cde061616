"""Which runs a table or a ``bids`` output folder holds, and where they are."""

import filecmp
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from metaclean.connectome.pairing import some
from metaclean.connectome.regions import one_spelling
from metaclean.core.cells import MISSING, column_key
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import log
from metaclean.io import names
from metaclean.io.connectome.names import COMPONENTS_LABEL, SERIES_SUFFIX
from metaclean.io.tables import Table, read_json, read_table, read_text

RUNS_TABLE = "runs.tsv"
MAX_RUNS = 50_000
MAX_TR = 30.0
_RUN_COLUMNS = ("participant_id", "run", "path")
_VARIANT_ENTITIES = ("space", "res", "den", "atlas", "seg", "desc", "stat")


@dataclass(frozen=True)
class Listing:
    participant_ids: tuple[str, ...]
    runs: tuple[str, ...]
    paths: tuple[Path, ...]
    trs: np.ndarray
    columns: dict[str, tuple[str, ...]]


def list_runs(source: StrPath, atlas: str | None = None) -> Listing:
    """``source`` is a table, a folder with a ``runs.tsv``, or a folder of BIDS-named series."""
    path = Path(source)
    if (path / RUNS_TABLE).is_file():
        return list_table(path / RUNS_TABLE)
    return _list_folder(path, atlas) if path.is_dir() else list_table(path)


def listed_files(source: StrPath) -> list[Path]:
    """Every file that reading ``source`` as a cohort may depend on, whichever atlas is chosen."""
    path = Path(source, RUNS_TABLE) if Path(source, RUNS_TABLE).is_file() else Path(source)
    series = _series_in(path) if path.is_dir() else list_table(path).paths
    sidecars = (own.with_suffix(".json") for own in series)
    return [path, path / "participants.tsv", *series, *sidecars]


def list_table(path: StrPath, needs_tr: bool = True) -> Listing:
    """Read participant_id, run, path and tr; paths are relative to the table."""
    required = (*_RUN_COLUMNS, "tr") if needs_tr else _RUN_COLUMNS
    table = read_table(path, required)
    if not 0 < len(table) <= MAX_RUNS:
        raise InputError(path, f"lists {len(table)} runs", f"List 1 to {MAX_RUNS:,}")
    people, runs, files = (_filled(table, name) for name in _RUN_COLUMNS)
    people, runs = one_spelling(people), one_spelling([_run_label(run) for run in runs])
    paths = [table.path.parent / Path(name.replace("\\", "/")).expanduser() for name in files]
    trs = table.numbers("tr") if needs_tr else np.full(len(table), np.nan)
    seen: dict[object, int] = {}
    for line, person, run, file, tr in zip(table.lines, people, runs, paths, trs, strict=True):
        if needs_tr and not 0 < tr <= MAX_TR:
            raise InputError(path, f"line {line} has tr {tr:g}", "Give it in seconds")
        if not file.is_file():
            remedy = "Give paths relative to the table"
            raise InputError(path, f"line {line} names {file}, which is not a file", remedy)
        for what, key in (("participant and run", (person, run)), ("file", file.resolve())):
            if seen.setdefault(key, line) != line:
                cause = f"lines {seen[key]} and {line} name the same {what}"
                raise InputError(path, cause, "List each run once, under a name of its own")
    for whole in _concatenations(paths):
        cause = f"line {table.lines[paths.index(whole)]} names a concatenation of other lines' runs"
        raise InputError(path, cause, "List either it or its parts")
    return Listing(tuple(people), tuple(runs), tuple(paths), trs, _other_columns(table, required))


def _filled(table: Table, name: str) -> list[str]:
    cells = table.text(name)
    for line, cell in zip(table.lines, cells, strict=True):
        if cell.lower() in MISSING:
            raise InputError(table.path, f"line {line} has no {name}", "Fill it in")
    return cells


def _run_label(run: str) -> str:
    """Spreadsheets turn 1 into 1.0."""
    whole, _, fraction = run.replace(",", ".").partition(".")
    return whole if whole.isdigit() and not fraction.strip("0") else run


def _other_columns(table: Table, known: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    others = [name for name in table.names if name and column_key(name) not in known]
    return {column_key(name): tuple(table.text(name)) for name in others}


def _label(entities: dict[str, str], variant: bool) -> str:
    """The entities that name the processing (``variant``), or else those that name the run."""
    keys = [key for key in entities if key != "sub" and (key in _VARIANT_ENTITIES) == variant]
    return "_".join(f"{key}-{entities[key]}" for key in keys if key != "stat")


def _series_in(folder: Path) -> list[Path]:
    levels = ("", "sub-*/func/", "sub-*/ses-*/func/")
    return sorted(path for own in levels for path in folder.glob(f"{own}sub-*{SERIES_SUFFIX}"))


def _list_folder(folder: Path, atlas: str | None) -> Listing:
    found = _series_in(folder)
    if not found:
        remedy = "Run `metaclean bids --atlas`, or give a table of runs"
        raise InputError(folder, f"holds no sub-*/func/*{SERIES_SUFFIX}", remedy)
    paths = _one_variant(folder, found, atlas)
    if wholes := _concatenations(paths):
        log.warning("left out, as concatenations of other runs: %s", some(p.name for p in wholes))
        paths = sorted(set(paths) - set(wholes))
    entities = [names.entities(path) for path in paths]
    people = tuple(f"sub-{own['sub']}" for own in entities)
    # Entities that all runs share, such as the task, would only lengthen their names.
    shared = {
        key for key, value in entities[0].items() if all(e.get(key) == value for e in entities)
    }
    distinct = [{key: own[key] for key in own if key not in shared} for own in entities]
    runs = tuple(_label(own, variant=False) or "1" for own in distinct)
    trs, motion = zip(*map(_read_sidecar, paths), strict=True)
    columns = {"mean_fd": motion} if set(motion) != {"n/a"} else {}
    columns = _participant_columns(folder, people) | columns
    return Listing(people, runs, tuple(paths), np.array(trs), columns)


def _concatenations(paths: Sequence[Path]) -> list[Path]:
    """XCP-D joins runs under their name without ``run`` or ``dir``, beside the runs themselves."""
    parts: dict[Path, list[Path]] = {}
    for path in (own for own in paths if own.name.endswith(SERIES_SUFFIX)):
        shorter = {names.without(path.name, *keys) for keys in (["run"], ["dir"], ["run", "dir"])}
        for name in shorter - {path.name}:
            parts.setdefault(path.with_name(name), []).append(path)

    def n_rows(path: Path) -> int:
        return read_text(path).strip().count("\n")

    def holds(whole: Path, own: list[Path]) -> bool:
        if len(own) == 1:  # a first run is often left unnumbered
            return n_rows(whole) >= 2 * n_rows(own[0]) or filecmp.cmp(whole, own[0], shallow=False)
        return n_rows(whole) >= sum(map(n_rows, own))

    wholes = [path for path in paths if path in parts]
    runs = set(paths) - set(wholes)
    return [path for path in wholes if holds(path, [own for own in parts[path] if own in runs])]


def _one_variant(folder: Path, paths: list[Path], atlas: str | None) -> list[Path]:
    """The files of one atlas in one space."""
    variants = {path: _label(names.entities(path), variant=True) for path in paths}
    spellings = {f"{key}-{atlas}".lower() for key in ("atlas", "seg")}
    wanted = [
        path
        for path, variant in variants.items()
        if not atlas or atlas == variant or spellings & set(variant.lower().split("_"))
    ]
    if len({variants[path] for path in wanted}) != 1:
        cause = "holds several parcellations" if wanted else f"holds no atlas named {atlas!r}"
        choices = ", ".join(sorted(set(variants.values())))
        raise InputError(folder, cause, f"Give --atlas one of: {choices}")
    if names.entities(wanted[0]).get("atlas") == COMPONENTS_LABEL:
        cause = "its nodes are each run's own components, which differ between runs"
        raise InputError(folder, cause, "Make the connectomes again with an atlas")
    return wanted


def _read_sidecar(path: Path) -> tuple[float, str]:
    """The run's TR, and its mean framewise displacement as a table would give it."""
    sidecar = path.with_suffix(".json")
    record = read_json(sidecar)
    tr, motion = record.get("RepetitionTime"), record.get("MeanFramewiseDisplacement")
    if not isinstance(tr, int | float) or not 0 < tr <= MAX_TR:
        raise InputError(sidecar, f"RepetitionTime is {tr!r}", "Give it in seconds")
    return float(tr), "n/a" if motion is None else str(motion)


def _participant_columns(folder: Path, people: tuple[str, ...]) -> dict[str, tuple[str, ...]]:
    if not (folder / "participants.tsv").is_file():
        return {}
    table = read_table(folder / "participants.tsv", ["participant_id"])
    ids = (f"sub-{person.removeprefix('sub-')}" for person in table.text("participant_id"))
    rows = {person: row for row, person in enumerate(ids)}
    return {
        name: tuple(cells[rows[person]] if person in rows else "n/a" for person in people)
        for name, cells in _other_columns(table, ("participant_id",)).items()
    }
