"""The page that each analysis writes: its finding, then figures, tables and terms."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple

from metaclean.connectome.pairing import some
from metaclean.io.atomic import write_text
from metaclean.io.connectome.outputs import SUMMARY_NAME
from metaclean.report.connectome.figures import DPI
from metaclean.report.pages import figure, render

_CSS_DPI = 100
_PNG_WIDTH = slice(16, 20)

_SHARED_TERMS = {
    "Connectome": "A matrix of how strongly every two regions' time series go together.",
    "Edge": "One entry of a connectome: the connection between two regions.",
    "Identification rate": "The share of attempts in which a run is more like its own person's "
    "other run than like anyone else's. A tie is a miss. It falls as more people compete.",
    "Idiff": "100 times the difference between two mean correlations: that of one person's "
    "connectomes (Iself), and that of different people's (Iothers). Compare it only within one "
    "kind of connectome.",
    "Pearson": "The usual connectome: the plain correlation between two regions.",
    "Partial": "The correlation between two regions once all the others are regressed out.",
    "Tangent": "A connectome as its departure from a reference, usually the cohort's mean.",
    "ICC": "Intraclass correlation: the share of an edge's variance that lies between people "
    "rather than between one person's runs. Above 0.4 is usually called fair.",
}


class Score(NamedTuple):
    label: str
    value: str
    note: str = ""


class Section(NamedTuple):
    title: str
    caption: str
    picture: Path | bytes | None = None  # a PNG
    rows: Sequence[Mapping[str, str]] = ()


@dataclass(frozen=True)
class Page:
    """The first of ``scores`` is the result; the others are what to judge it by."""

    title: str
    finding: str
    context: str
    scores: Sequence[Score]
    sections: Sequence[Section]
    terms: Mapping[str, str]
    inputs: Mapping[str, object]
    cautions: Sequence[str] = ()
    tone: Literal["plain", "fine", "warn"] = "plain"

    def write(self, path: Path, later: Sequence[str] = (SUMMARY_NAME,)) -> None:
        """It links to the files that are in its folder by now, and to those written ``later``."""
        files = [*later, *sorted(own.name for own in path.parent.iterdir() if own.is_file())]
        pictures = [_embedded(section.picture) for section in self.sections]
        write_text(path, render("analysis", [], content=self, pictures=pictures, files=files))


def _embedded(picture: Path | bytes | None) -> dict[str, Any] | None:
    png = picture.read_bytes() if isinstance(picture, Path) else picture
    if not png:
        return None
    width = int.from_bytes(png[_PNG_WIDTH]) * _CSS_DPI // DPI
    return {"data": base64.b64encode(png).decode(), "width": width}


def shared_terms(*names: str) -> dict[str, str]:
    return {name: _SHARED_TERMS[name] for name in names if name in _SHARED_TERMS}


def number(value: float | None, spec: str = ".2f") -> str:
    return figure(value, f"z{spec}")


def percent(share: float | None) -> str:
    return number(share, ".1%")


def exclusions(summary: Mapping[str, Any]) -> list[str]:
    reasons = {
        "excluded_participants": "People left out, for lack of runs",
        "excluded_regions": "Regions left out, for lack of signal in some runs",
    }
    return [f"{reason}: {some(summary[key])}." for key, reason in reasons.items() if summary[key]]
