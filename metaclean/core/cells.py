"""How the names and cells of a table are understood."""

import math
import re

MISSING = frozenset({"", "n/a", "na", "nan", "#n/a"})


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
        return float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
