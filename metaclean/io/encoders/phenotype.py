"""A table's column as classes."""

import numpy as np

from metaclean.connectome.cohort import Cohort, natural_key
from metaclean.core.cells import MISSING, parse_number
from metaclean.core.errors import InputError
from metaclean.core.runtime import log

MAX_CLASSES = 20
_CONTROL_NAMES = frozenset(
    {"control", "controls", "ctrl", "con", "healthy", "hc", "nc", "cn", "td", "tdc", "tc"}
)


def _key(cell: str) -> str:
    """``ASD`` and ``asd`` are one class, and so are ``1`` and ``1.0``."""
    try:
        return repr(parse_number(cell))
    except ValueError:
        return cell.casefold()


def categories(cohort: Cohort, column: str) -> np.ndarray:
    """Each run's value, in the first spelling met; empty where it is missing."""
    spelling: dict[str, str] = {}
    cells = cohort.column(column)
    return np.array(
        ["" if cell.lower() in MISSING else spelling.setdefault(_key(cell), cell) for cell in cells]
    )


def labelled_runs(cohort: Cohort, column: str) -> tuple[Cohort, np.ndarray]:
    """The runs that have a value in ``column``, and those values."""
    labels = categories(cohort, column)
    known = np.flatnonzero(labels != "")
    n_classes = len(set(labels[known]))
    if not 2 <= n_classes <= MAX_CLASSES:
        cause = f"the column {column!r} has {n_classes} distinct values"
        raise InputError(cohort.source, cause, f"Give a column of 2 to {MAX_CLASSES} classes")
    if len(known) < len(cohort):
        log.warning("%d runs have no %s, and are not classified", len(cohort) - len(known), column)
    return cohort.select(known), labels[known]


def positive_class(classes: list[str], chosen: str | None) -> str:
    """The class chosen, or else the last in order that is not named like a control group."""
    if chosen is None:
        return max(classes, key=lambda c: (_key(c) not in _CONTROL_NAMES, natural_key(c.lower())))
    for name in classes:
        if _key(name) == _key(chosen):
            return name
    raise InputError("--positive", f"got {chosen!r}", f"Choose from {', '.join(classes)}")


def run_sites(cohort: Cohort, column: str | None, labels: np.ndarray) -> np.ndarray | None:
    """Each run's site, if there are several and they are not the very thing to predict."""
    if column is None and "site" not in cohort.columns:
        return None
    sites = categories(cohort, column or "site")
    return sites if len(set(sites) - {""}) > 1 and not np.array_equal(sites, labels) else None
