"""The page of ``metaclean compare``."""

from pathlib import Path
from typing import Any, NamedTuple

from metaclean.report.connectome.page import Page, Score, Section, number, shared_terms

PAGE_NAME = "comparison.html"


class _Measure(NamedTuple):
    title: str
    spec: str
    aim: str


_MEASURES = {
    "qcfc_median_absolute": _Measure("Dependence on motion (QC-FC)", ".3f", "lower"),
    "tangent_identification_rate": _Measure("Identified, tangent", ".1%", "higher"),
    "pearson_identification_rate": _Measure("Identified, Pearson", ".1%", "higher"),
    "tangent_idiff": _Measure("Idiff, tangent", ".1f", "higher"),
    "pearson_idiff": _Measure("Idiff, Pearson", ".1f", "higher"),
    "qcfc_significant_share": _Measure("Edges related to motion", ".1%", "near chance"),
    "qcfc_distance_dependence": _Measure("QC-FC against distance", ".2f", "near chance"),
    "connectivity_distance_dependence": _Measure("Connectivity against distance", ".2f", "neither"),
}
_TERMS = {
    "QC-FC": "The correlation, across people, between an edge and mean head displacement. The "
    "table gives its median absolute value over edges, and the share of edges with p < 0.05.",
    "Against distance": "Spearman's correlation with the edges' length. Motion raises short "
    "connections most, which makes it negative. Even clean connectivity falls with distance.",
    "Verdict": "Better or worse where the 95% interval of the change, over people, excludes 0.",
}


def write_page(folder: Path, summary: dict[str, Any]) -> None:
    measures = {
        name: summary["measures"][name] for name in _MEASURES if name in summary["measures"]
    }
    verdicts = {own["verdict"] for own in measures.values()}
    rows = {
        name: _row(_MEASURES[name], own, summary["chance"].get(name))
        for name, own in measures.items()
    }
    figures = [
        Section(
            "Motion and distance",
            "How the edges are distributed, and their mean at each length. Without motion "
            "artefacts, QC-FC is centred on 0 at every length.",
            folder / "motion_and_distance.png",
        ),
        Section(
            "Each person's identifiability",
            "A grey line is one person, and the blue line their mean. At 0, a person is no more "
            "like themselves than like others.",
            folder / "identifiability_change.png",
        ),
    ]
    Page(
        title=f"Did cleaning help? {summary['n_participants']} people",
        finding=_finding(measures, rows),
        context=f"The same runs of {summary['n_participants']} people before and after cleaning, "
        f"with {summary['n_regions']} regions. Head motion is itself a stable trait, so removing "
        "it can make people harder to identify.",
        cautions=[
            f"Not measured: {part}. {remedy}." for part, remedy in summary["skipped"].items()
        ],
        tone="warn" if "worse" in verdicts else "fine" if "better" in verdicts else "plain",
        scores=[
            Score(row["Measure"], f"{row['Before']} → {row['After']}", f"chance: {row['Chance']}")
            for row in list(rows.values())[:4]
        ],
        sections=[
            Section(
                "Every measure", "The data before cleaning are the baseline.", rows=[*rows.values()]
            ),
            *(own for own in figures if isinstance(own.picture, Path) and own.picture.is_file()),
        ],
        terms=_TERMS
        | shared_terms("Identification rate", "Idiff", "Connectome", "Edge", "Pearson", "Tangent"),
        inputs={stage.capitalize(): source for stage, source in summary["sources"].items()},
    ).write(folder / PAGE_NAME)


def _row(measure: _Measure, own: dict[str, Any], chance: float | None) -> dict[str, str]:
    interval = " to ".join(number(own[end], measure.spec) for end in ("low", "high"))
    return {
        "Measure": measure.title,
        "Before": number(own["before"], measure.spec),
        "After": number(own["after"], measure.spec),
        "Chance": number(chance, measure.spec),
        "Better is": measure.aim,
        "Change, 95% interval": "" if own["low"] is None else interval,
        "Verdict": own["verdict"] or "",
    }


def _finding(measures: dict[str, Any], rows: dict[str, dict[str, str]]) -> str:
    def clause(subject: str, name: str, better: str, worse: str) -> str:
        verb = {"better": better, "worse": worse}.get(measures[name]["verdict"])
        before, after, chance = (rows[name][key] for key in ("Before", "After", "Chance"))
        return (
            f"{verb or 'did not clearly change'} {subject} ({before} to {after}; chance {chance})"
        )

    clauses = []
    if "qcfc_median_absolute" in measures:
        clauses += [clause("dependence on motion", "qcfc_median_absolute", "lowered", "raised")]
    # Rates often reach 100%, and Idiff can still move then.
    subjects = {
        "tangent_identification_rate": "the identification rate",
        "pearson_identification_rate": "the identification rate of Pearson connectomes",
        "tangent_idiff": "people's distinctness, or Idiff",
        "pearson_idiff": "people's distinctness, or Idiff, in Pearson connectomes",
    }
    if known := [name for name in subjects if name in measures]:
        order = ("worse", "better", "no clear change")
        name = min(known, key=lambda own: order.index(measures[own]["verdict"]))
        clauses += [clause(subjects[name], name, "raised", "lowered")]
    if not clauses:
        return "These inputs cannot tell whether cleaning helped: it takes motion or repeated runs."
    return f"Cleaning {', and '.join(clauses)}."
