"""Text, JSON and tables, as editors and spreadsheets save them."""

import csv
import io
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.cells import MISSING as MISSING
from metaclean.core.cells import column_key, parse_number
from metaclean.core.errors import InputError, StrPath
from metaclean.io.atomic import write_text

MAX_TEXT_BYTES = 512 * 2**20
MAX_TITLE_ROWS = 20
_SEPARATORS = "\t;,| "

Row = tuple[int, list[str]]  # line number, cells


def read_text(path: StrPath) -> str:
    try:
        if Path(path).stat().st_size > MAX_TEXT_BYTES:
            raise InputError(path, "over the 512 MB limit for text files", "Check the path")
        text = Path(path).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(path, "not UTF-8 text", "Save it as UTF-8") from error
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path") from error
    if "\0" in text:
        raise InputError(path, "not UTF-8 text", "Save it as UTF-8")
    return text


def read_json(path: StrPath) -> dict[str, Any]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(path, f"not valid JSON ({error})", "Correct that line") from error
    if not isinstance(content, dict):
        raise InputError(path, "not a JSON object", "Check that this is the right file")
    return content


def is_comment(line: str) -> bool:
    """A spreadsheet's error value also starts with #, but stands for a damaged cell."""
    return bool(re.match(r"\s*#(?!N/A|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)", line))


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
        cells = zip(self.lines, self.text(name), strict=True)
        return np.array([_numbers(self.path, line, [cell])[0] for line, cell in cells])


def read_table(path: StrPath, required: Sequence[str], *alternatives: Sequence[str]) -> Table:
    """Read a table whose header names every ``required`` column, or all of one alternative."""
    text = read_text(path)
    wanted = [set(map(column_key, names)) for names in (required, *alternatives)]
    head = "\n".join([line for line in text.split("\n") if line.strip()][:MAX_TITLE_ROWS])
    candidates = [
        ((separator == " ", line, -len(cells)), separator, cells)
        for separator in _SEPARATORS
        for line, cells in _split(path, head, separator)
        if any(names <= set(map(column_key, cells)) for names in wanted)
    ]
    if not candidates:
        cause = f"no header row names the columns {', '.join(required)}"
        raise InputError(path, cause, "Add one, with tabs or commas between the names")
    # Spaces come last, since a title or a cell of free text may hold a column's name as a word.
    _, separator, names = min(candidates, key=lambda candidate: candidate[0])
    rows = _split(path, text, separator)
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


def read_matrix(path: StrPath) -> tuple[np.ndarray, list[str] | None]:
    """Read rows of numbers, always 2-D and NaN where missing, and their header if they have one."""
    text = read_text(path)
    filled = [line for line in text.split("\n") if line.strip("\t;,| ") and not is_comment(line)]
    if not filled:
        raise InputError(path, "the file is empty", "Check that this is the right file")
    rows = _split(path, text, _numeric_separator(filled[len(filled) // 2 :][0], filled[-1]))
    start = next((i for i, (_, cells) in enumerate(rows) if _is_numeric(cells)), None)
    if start is None:
        raise InputError(path, "no row holds only numbers", "Remove any column of text")
    width = len(rows[start][1])
    for line, cells in rows[:start]:
        # A damaged first row must not pass for a header: that would drop a volume.
        if len(cells) == width and sum(_is_numeric([cell]) for cell in cells) > width / 2:
            _numbers(path, line, cells)
    for line, cells in rows[start:]:
        if len(cells) != width:
            cause = f"line {line} has {len(cells)} values where the first row has {width}"
            raise InputError(path, cause, "Complete or remove that line")
    header = rows[start - 1][1] if start and len(rows[start - 1][1]) == width else None
    values = np.array([_numbers(path, line, cells) for line, cells in rows[start:]])
    if (
        header and not header[0] and (np.diff(values[:, 0]) == 1).all()
    ):  # pandas' or R's row numbers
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
    is_formula = text.startswith(("=", "@", "+", "-")) and not _is_numeric([text])
    return f"'{text}" if is_formula else text


def _split(path: StrPath, text: str, separator: str) -> list[Row]:
    """Rows that hold something, without comments and empty trailing cells."""
    if separator == " ":
        text = re.sub(r"[^\S\n]+", " ", text)
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not is_comment(cells[0]):
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        cause = f"line {reader.line_num} cannot be read as a table row ({error})"
        raise InputError(path, cause, "Check its quotes and separators") from error
    return rows


def _numeric_separator(*lines: str) -> str:
    sample = " ".join(line.strip(" ") for line in lines)
    if "\t" in sample:
        mixed = any(re.search(r"[^\s,;] +\S", line) for line in lines)
        return " " if mixed else "\t"
    for separator in ";|":
        if separator in sample:
            return separator
    # "0,5 1,5" has decimal commas; "0,5,1,5" and "0.5, 1.5" do not.
    return "," if "," in sample and not re.search(r"\d +[-+]?\d", lines[0]) else " "


def _is_numeric(cells: list[str]) -> bool:
    try:
        [parse_number(cell) for cell in cells]
    except ValueError:
        return False
    return True


def _numbers(path: StrPath, line: int, cells: list[str]) -> list[float]:
    try:
        return list(map(parse_number, cells))
    except ValueError as error:
        cell = next(cell for cell in cells if not _is_numeric([cell]))
        cause = f"line {line} has {cell[:40]!r} where a number belongs"
        raise InputError(path, cause, "Correct that value") from error
