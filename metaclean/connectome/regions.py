"""What is known of a connectome's nodes: names, networks and positions."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from metaclean.core.cells import MISSING, column_key
from metaclean.core.errors import InputError, StrPath

NO_NETWORK = "other"
_SCHAEFER_NAME = re.compile(r"(?:\d+Networks_)?[LR]H_([A-Za-z]+)_")


def one_spelling(names: Sequence[str]) -> list[str]:
    """``Sub-01`` and ``sub-01`` are one person, and ``Vis`` and ``vis`` one network."""
    first: dict[str, str] = {}
    return [first.setdefault(name.casefold(), name) for name in names]


@dataclass(frozen=True)
class Regions:
    names: list[str]
    networks: list[str]
    centres: np.ndarray  # regions x 3, in millimetres; NaN where unknown
    source: str = "the regions"

    @classmethod
    def named(
        cls,
        names: Sequence[str],
        networks: Sequence[str] | None = None,
        centres: np.ndarray | None = None,
        source: StrPath = "the regions",
    ) -> "Regions":
        """A network that is not given is read from the region's name, if that is Schaefer's."""
        found = []
        for name, given in zip(names, networks or [""] * len(names), strict=True):
            match = _SCHAEFER_NAME.match(name)
            found.append(
                given if given.lower() not in MISSING else match[1] if match else NO_NETWORK
            )
        centres = np.full((len(names), 3), np.nan) if centres is None else centres
        return cls(list(names), one_spelling(found), centres, str(source))

    def __len__(self) -> int:
        return len(self.names)

    def select(self, rows: Sequence[int]) -> "Regions":
        names, networks = ([own[row] for row in rows] for own in (self.names, self.networks))
        return Regions(names, networks, self.centres[list(rows)], self.source)

    def find(self, columns: Sequence[str], wanted: Sequence[str]) -> list[int]:
        """The rows for ``wanted``, some of a run's ``columns``; in order if those are numbers."""
        by_position = all(name.isdigit() for name in columns) and len(columns) == len(self)
        rows = {column_key(name): row for row, name in enumerate(self.names)}
        if by_position and not rows.keys() >= set(columns):
            rows = {name: row for row, name in enumerate(columns)}
        if unknown := [name for name in wanted if column_key(name) not in rows]:
            cause = f"has no region named {unknown[0]!r}"
            raise InputError(self.source, cause, "Give the atlas that made the time series")
        return [rows[column_key(name)] for name in wanted]
