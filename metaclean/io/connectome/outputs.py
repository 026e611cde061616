"""What the connectome commands' output folders share."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from metaclean import __version__
from metaclean.core.errors import InputError, StrPath
from metaclean.io.atomic import refuse_overwrite, staged_files, write_json
from metaclean.io.tables import write_table

FORMAT_VERSION = 1
SUMMARY_NAME = "summary.json"


@contextmanager
def output_folder(out: StrPath, inputs: Iterable[StrPath | None]) -> Iterator[Path]:
    """Yield a folder whose files all move to ``out``, unless one would replace an input."""
    if Path(out).exists() and not Path(out).is_dir():
        raise InputError(out, "this is a file", "Give -o the name of a folder")
    sources = list(inputs)
    with staged_files(out) as staging:
        yield staging
        for file in staging.rglob("*"):
            target = Path(out) / file.relative_to(staging)
            if target.is_file():
                refuse_overwrite(target, sources)


def write_record(path: Path, content: dict[str, Any]) -> dict[str, Any]:
    record = {"format_version": FORMAT_VERSION, "metaclean_version": __version__, **content}
    write_json(path, record)
    return record


def write_summary(folder: Path, content: dict[str, Any]) -> dict[str, Any]:
    """Write ``summary.json``, which names the files that belong to it."""
    files = sorted(path.name for path in folder.iterdir())
    return write_record(folder / SUMMARY_NAME, {**content, "files": files})


def write_matrix(path: Path, corner: str, names: Sequence[str], matrix: np.ndarray) -> None:
    """A square table with ``names`` along both sides."""
    rows = ([name, *row] for name, row in zip(names, matrix.tolist(), strict=True))
    write_table(path, [corner, *names], rows)


def write_rows(path: Path, rows: Sequence[dict[str, Any]]) -> None:
    write_table(path, list(rows[0]), (row.values() for row in rows))


def write_columns(path: Path, columns: dict[str, Iterable[Any]]) -> None:
    write_table(path, list(columns), zip(*columns.values(), strict=True))
