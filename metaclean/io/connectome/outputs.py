"""What the connectome commands' output folders share."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from metaclean import __version__
from metaclean.core.errors import InputError, StrPath
from metaclean.io.atomic import refuse_overwrite, staged_files, write_json
from metaclean.io.tables import read_json, write_table

FORMAT_VERSION = 1
SUMMARY_NAME = "summary.json"


@contextmanager
def output_folder(
    out: StrPath,
    inputs: Iterable[object],
    stale: Callable[[], Iterable[Path]] = tuple,
    check: Callable[[], object] = tuple,
) -> Iterator[Path]:
    """Yield a folder whose files all move to ``out``, unless one would replace an input.

    The ``stale`` files go, and so do those of an earlier summary of the same command.
    """
    out, sources = Path(out), list(inputs)
    if out.exists() and not out.is_dir():
        raise InputError(out, "this is a file", "Give -o the name of a folder")

    def replaced() -> list[Path]:
        new = _files_in(staging)
        old = [*stale(), *_summarised(out, new)]
        for path in filter(Path.is_file, [*old, *(out / name for name in new)]):
            refuse_overwrite(path, sources)
        return old

    with staged_files(out, replaced, check) as staging:
        yield staging


def _files_in(folder: Path) -> list[str]:
    return sorted(own.relative_to(folder).as_posix() for own in folder.rglob("*") if own.is_file())


def _summarised(out: Path, new: Sequence[str]) -> list[Path]:
    """The files of the summary that is replaced. Another command's share no name, and stay."""
    if SUMMARY_NAME not in new or not (out / SUMMARY_NAME).is_file():
        return []
    summary = read_json(out / SUMMARY_NAME)
    if "metaclean_version" not in summary:
        raise InputError(out / SUMMARY_NAME, "metaclean did not write it", "Choose another -o")
    names = summary.get("files", [])
    paths = [] if set(names).isdisjoint(new) else [out / name for name in names]
    return [own for own in paths if own.is_file() and out.resolve() in own.resolve().parents]


def write_record(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    record = {"format_version": FORMAT_VERSION, "metaclean_version": __version__, **content}
    write_json(path, record)
    return record


def write_summary(folder: Path, content: dict[str, Any]) -> dict[str, Any]:
    """Write ``summary.json``, which names the files that belong to it."""
    return write_record(folder / SUMMARY_NAME, {**content, "files": _files_in(folder)})


def write_matrix(path: Path, corner: str, names: Sequence[str], matrix: np.ndarray) -> None:
    """A square table with ``names`` along both sides."""
    rows = ([name, *row] for name, row in zip(names, matrix.tolist(), strict=True))
    write_table(path, [corner, *names], rows)


def write_rows(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    write_table(path, list(rows[0]), (row.values() for row in rows))


def write_columns(path: Path, columns: dict[str, Iterable[Any]]) -> None:
    write_table(path, list(columns), zip(*columns.values(), strict=True))
