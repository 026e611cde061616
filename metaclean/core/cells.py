"""How the names and cells of a table are understood."""

import math
import re
from collections.abc import Sequence
from functools import lru_cache

MISSING = frozenset({"", "n/a", "na", "nan", "#n/a"})
_COMMA_NUMBER = re.compile(r"-?\d+,\d+(e[-+]?\d+)?", re.IGNORECASE)
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}[,.]\d{3}")


@lru_cache(8192)
def column_key(name: str) -> str:
    """The spelling under which columns are compared: ``Trans X`` is ``trans_x``."""
    return re.sub(r"[\s_-]+", "_", name.strip().lower())


def parse_number(cell: str) -> float:
    """A cell's value, with either decimal mark; NaN if missing. Raises ``ValueError``."""
    try:
        return float(cell)
    except ValueError:
        if cell.lower() in MISSING:
            return math.nan
        return float(re.sub(r",(?=\d)", ".", cell).replace("\N{MINUS SIGN}", "-"))


def is_number(cell: str) -> bool:
    """Whether the cell holds a number or is marked as missing."""
    try:
        parse_number(cell)
    except ValueError:
        return False
    return True


def doubtful_number(cells: Sequence[str]) -> str | None:
    """A cell such as ``1,234``, unless the others show that its mark is the decimal one."""
    with_comma = [cell for cell in cells if "," in cell]
    if all(map(_MAYBE_THOUSANDS.fullmatch, with_comma)):
        return next(iter(with_comma), None)
    return next((cell for cell in cells if "." in cell and _MAYBE_THOUSANDS.fullmatch(cell)), None)


def is_one_column(lines: Sequence[str]) -> bool | None:
    """Whether the commas in lines such as ``0,5`` are decimal marks; None if nothing shows it."""
    pairs = [line for line in lines if "," in line]
    if not pairs or not all(map(_COMMA_NUMBER.fullmatch, pairs)):
        return False
    # No program writes a whole number as -0, as 05 or with an exponent.
    if len(pairs) < len(lines) or any(re.search(r"(?i)^-0,|,0\d|e", line) for line in pairs):
        return True
    return False if {*pairs} <= {"0,0", "0,1", "1,0", "1,1"} else None
