"""Text, its lines and cells, and JSON, as editors and other programs save them."""

import csv
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from charset_normalizer import from_bytes

from metaclean.core.errors import InputError, StrPath

MAX_TEXT_BYTES = 512 * 2**20
MAX_LINE_LENGTH = 2**20
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # the first that fits is taken
# A spreadsheet's error value also starts with #, but stands for a damaged cell.
_COMMENT = r"\s*#(?!N/A|DIV/0!|NAME\?|NULL!|NUM!|REF!|VALUE!)"

Row = tuple[int, list[str]]  # line number, cells


def read_text(path: StrPath) -> str:
    try:
        if Path(path).stat().st_size > MAX_TEXT_BYTES:
            raise InputError(path, "over the 512 MB limit for text files", "Check the path")
        raw = Path(path).read_bytes()
    except OSError as error:
        raise InputError(path, f"cannot be read ({error.strerror})", "Check the path") from error
    # The library's test for mess is made for prose, and would turn tables down.
    fits = from_bytes(raw, steps=1, chunk_size=8, threshold=1e9, cp_isolation=_ENCODINGS)
    text = str(min(fits, key=lambda fit: _ENCODINGS.index(fit.encoding), default="\0"))
    if "\0" in text:
        raise InputError(path, "not UTF-8, UTF-16 or Windows-1252 text", "Save it as UTF-8")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_lines(path: StrPath, max_lines: int) -> list[str]:
    lines = read_text(path).rstrip("\n").split("\n", max_lines)
    if len(lines) > max_lines or max(map(len, lines)) > MAX_LINE_LENGTH:
        cause = f"over the limit of {max_lines:,} lines of {MAX_LINE_LENGTH:,} characters"
        raise InputError(path, cause, "Check that this is the right file")
    return lines


def read_json(path: StrPath) -> dict[str, Any]:
    text = read_text(path)
    try:
        content = json.loads(text)
    except ValueError as error:
        raise InputError(path, f"not valid JSON ({error})", "Correct that line") from error
    except RecursionError as error:
        raise InputError(path, "its JSON is nested too deeply", "Check the file") from error
    if not isinstance(content, dict):
        raise InputError(path, "not a JSON object", "Check that this is the right file")
    return content


def is_comment(line: str) -> bool:
    return bool(re.match(_COMMENT, line))


def names_like(pattern: str, lines: Sequence[str]) -> list[str]:
    """The whole cells that match, in the line near the top that has the most of them."""
    cell = re.compile(rf'(?<![^\s,;|"])(?:{pattern})(?![^\s,;|"])', re.IGNORECASE)
    top = (line for line in lines[:50] if not is_comment(line.lstrip('"')))
    return max(([match[0] for match in cell.finditer(line)] for line in top), key=len, default=[])


def split_rows(
    path: StrPath, lines: Sequence[str], separator: str, comment: str = _COMMENT
) -> list[Row]:
    """Rows that hold something, without comments and empty trailing cells."""
    spaced = (" ".join(line.split()) if separator == " " else line for line in lines)
    reader = csv.reader((f"{own}\n" for own in spaced), delimiter=separator, skipinitialspace=True)
    rows = []
    try:
        for raw in reader:
            cells = [cell.strip() for cell in raw]
            while cells and not cells[-1]:
                cells.pop()
            if cells and not re.match(comment, cells[0]):
                rows.append((reader.line_num, cells))
    except csv.Error as error:
        cause = f"line {reader.line_num} cannot be read as a table row ({error})"
        raise InputError(path, cause, "Check its quotes and separators") from error
    return rows
