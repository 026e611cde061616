"""Tables and matrices, as programs write them and as spreadsheets save them."""

import csv
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import compress, filterfalse
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.cells import column_key, doubtful_number, is_number, is_one_column, parse_number
from metaclean.core.errors import InputError, StrPath
from metaclean.io.atomic import write_text
from metaclean.io.text import is_comment, read_lines, split_rows
from metaclean.io.text import read_json as read_json
from metaclean.io.text import read_text as read_text

MAX_TABLE_LINES = 1_000_000
MAX_MATRIX_LINES = 100_000
MAX_TITLE_ROWS = 20
_SEPARATORS = "\t;| ,"


@dataclass(frozen=True)
class Table:
    """Cells as text. ``names`` are as written; look-ups ignore case and spacing."""

    path: Path
    names: list[str]
    rows: list[list[str]]
    lines: list[int]

    def __len__(self) -> int:
        return len(self.rows)

    def __contains__(self, name: str) -> bool:
        return column_key(name) in map(column_key, self.names)

    def text(self, name: str) -> list[str]:
        found = [i for i, own in enumerate(self.names) if column_key(own) == column_key(name)]
        if len(found) != 1:
            cause = f"{len(found) or 'no'} columns are named {name!r}"
            raise InputError(self.path, cause, "Give it exactly one")
        return [row[found[0]] for row in self.rows]

    def numbers(self, name: str) -> np.ndarray:
        """One column as floats, NaN where a value is missing."""
        return _numbers(self.path, self.lines, [[cell] for cell in self.text(name)]).ravel()


def read_table(path: StrPath, required: Sequence[str], *alternatives: Sequence[str]) -> Table:
    """Read a table whose header names every ``required`` column, or all of one alternative."""
    lines = read_lines(path, MAX_TABLE_LINES)
    wanted = [set(map(column_key, names)) for names in (required, *alternatives)]
    candidates = [
        (separator == " ", line, -len(cells), separator, cells)
        for separator in _SEPARATORS
        for line, cells in split_rows(path, [*filter(str.strip, lines)][:MAX_TITLE_ROWS], separator)
        if any(names <= set(map(column_key, cells)) for names in wanted)
    ]
    if not candidates:
        cause = f"no header row names the columns {', '.join(required)}"
        raise InputError(path, cause, "Add one, with tabs or commas between the names")
    # Spaces come last, since a title or a cell of free text may hold a column's name as a word.
    *_, separator, names = min(candidates)
    rows = split_rows(path, lines, separator)
    body = rows[[cells for _, cells in rows].index(names) + 1 :]
    body = [(line, cells) for line, cells in body if cells != names]
    for line, cells in body:
        if len(cells) > len(names):
            cause = f"line {line} has {len(cells)} values for {len(names)} columns"
            raise InputError(path, cause, "Quote any value that holds the separator")
    padded = [cells + [""] * (len(names) - len(cells)) for _, cells in body]
    return Table(Path(path), names, padded, [line for line, _ in body])


def is_path(source: object) -> bool:
    return isinstance(source, str | PathLike)


def frame_as_table(frame: Any, what: str) -> Table:
    """A data frame, so that it passes the same checks as a file. ``what`` names it in messages."""
    rows = [list(map(str, row)) for row in frame.itertuples(index=False)]
    return Table(Path(what), list(map(str, frame.columns)), rows, list(range(1, len(rows) + 1)))


def read_matrix(path: StrPath, skip_text: bool = False) -> tuple[np.ndarray, list[str] | None]:
    """Read rows of numbers, always 2-D and NaN where missing, and their header if they have one.

    ``skip_text`` leaves out named columns of words, such as notes, which are otherwise an error.
    """
    lines = read_lines(path, MAX_MATRIX_LINES)
    filled = [line for line in lines if line.strip(_SEPARATORS) and not is_comment(line)]
    if not filled:
        raise InputError(path, "the file is empty", "Check that this is the right file")
    try:
        values, header = np.loadtxt(lines, comments=None, ndmin=2), None
    except ValueError:
        values, header = _edited_matrix(path, lines, _separator(path, filled), skip_text)
    codes = values[0, int(np.isnan(values[0, 0])) :]  # a header of 1, 2, 3..., or pandas' from 0
    counts = len(codes) > 1 and codes[0] in (0, 1) and codes[-1] > 1 and (np.diff(codes) == 1).all()
    if not header and counts and np.nansum(np.modf(values)[0] != 0) > len(values):
        values, header = values[1:], ["" if np.isnan(n) else f"{n:.0f}" for n in values[0]]
    if header and not header[0] and (np.diff(values[:, 0]) == 1).all():  # pandas' or R's row names
        return values[:, 1:], header[1:]
    return values, header


def as_matrix(source: Any, what: str) -> np.ndarray:
    """A file's numbers, or a copy of an array, nested lists or a data frame, always 2-D."""
    if is_path(source):
        return read_matrix(source)[0]
    try:
        return np.array(source, float).reshape(len(source), -1)
    except (TypeError, ValueError) as error:
        raise InputError(what, "not a table of numbers", "Give one row per volume") from error


def write_table(path: StrPath, names: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write a TSV as BIDS spells it, with ``n/a`` for None and NaN."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    if len(names):
        writer.writerow(map(_cell, names))
    writer.writerows(map(_cell, row) for row in rows)
    write_text(path, text.getvalue())


def _cell(value: object) -> str:
    if isinstance(value, float | np.floating):
        return "n/a" if np.isnan(value) else f"{value:.8g}"
    text = "n/a" if value is None else str(value)
    # Spreadsheets would run these as formulas.
    is_formula = text.startswith(("=", "@", "+", "-")) and not is_number(text)
    return f"'{text}" if is_formula else text


def _separator(path: StrPath, lines: list[str]) -> str:
    """The one that cuts the last lines into the most numbers."""

    def count(separator: str) -> int:
        rows = split_rows(path, lines[-3:], separator)
        return sum(is_number(cell) for _, cells in rows for cell in cells if cell)

    if (best := max(_SEPARATORS, key=count)) != ",":
        return best
    cells = [line.strip().rstrip(",") for line in lines]
    start = next((i for i, cell in enumerate(cells) if is_number(cell.split(",")[0])), 0)
    is_one = is_one_column(cells[start:])
    if is_one is None and not start:
        cause = f"{cells[0]!r} may be two numbers, or one with a decimal comma"
        raise InputError(path, cause, "Add a header row, or write decimal points")
    return "\t" if is_one or (is_one is None and "," not in cells[start - 1]) else ","


def _edited_matrix(
    path: StrPath, lines: list[str], separator: str, skip_text: bool
) -> tuple[np.ndarray, Any]:
    rows = split_rows(path, lines, separator)
    width = max((len(cells) for _, cells in rows[-3:]), default=0)
    # Last columns may be empty in most rows.
    room = lines[rows[-1][0] - 1].count(separator) + 1 if rows and separator != " " else width
    # A row that is mostly numbers is data: taken for a header, a damaged one would drop a volume.
    is_data = (
        all(map(is_number, row))
        or (width <= len(row) <= max(width, room) and sum(map(is_number, row)) > len(row) / 2)
        for _, row in rows
    )
    body = rows[next((i for i, found in enumerate(is_data) if found), len(rows)) :]
    if not body:
        raise InputError(path, "no row holds only numbers", "Remove any column of text")
    # A name may start with #, and a row of units, which repeat, may follow the names.
    above = split_rows(path, lines[: body[0][0] - 1], separator, comment=r"#(\s|$|[-\d.]+$)")
    named = (row for _, row in above[-2:] if not any(map(is_number, row[1:])))
    width = max([width, *(len(row) for row in named if len(row) <= room)])
    for line, cells in body:
        ends_empty = separator != " " and lines[line - 1].endswith(separator)
        if len(cells) > width or (len(cells) < width and not ends_empty):
            cause = f"line {line} has {len(cells)} values where the last rows have {width}"
            raise InputError(path, cause, "Complete or remove that line")
    padded = [cells + [""] * (width - len(cells)) for _, cells in body]
    headers = [cells for _, cells in above[:-3:-1] if len(cells) == width]
    header = max(headers, key=lambda names: len(set(names)) == width, default=None)
    if skip_text and header:
        kept = [not _are_words(column) for column in zip(*padded, strict=True)]
        header, *padded = (list(compress(row, kept)) for row in (header, *padded))
    return _numbers(path, [line for line, _ in body], padded), header


def _are_words(cells: Sequence[str]) -> bool:
    filled = [cell for cell in cells if cell]
    return bool(filled) and all(cell[0].isalpha() and not is_number(cell) for cell in filled)


def _numbers(path: StrPath, lines: Sequence[int], rows: list[list[str]]) -> np.ndarray:
    with suppress(ValueError):
        return np.array(rows, float)
    cells = [cell for row in rows for cell in row]
    if wrong := next(filterfalse(is_number, cells), None) or doubtful_number(cells):
        line = next(line for line, row in zip(lines, rows, strict=True) if wrong in row)
        doubt = ", which may be in thousands" if is_number(wrong) else " where a number belongs"
        cause = f"line {line} has {wrong[:40]!r}{doubt}"
        raise InputError(path, cause, "Write plain numbers, with decimal points")
    return np.reshape([*map(parse_number, cells)], (len(rows), -1))
