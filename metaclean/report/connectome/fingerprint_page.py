"""The page of ``metaclean fingerprint``."""

from pathlib import Path
from typing import Any

from metaclean.report.connectome.page import (
    Page,
    Score,
    Section,
    exclusions,
    number,
    percent,
    shared_terms,
)

PAGE_NAME = "fingerprint.html"
_MATCHES = {
    "correlation": "A run goes to the person with whose edges its own correlate best.",
    "geodesic": "A run goes to the person whose matrix is nearest to its own, by a distance that "
    "is suited to correlation matrices.",
    "ridge": "A run goes to the person chosen by a linear classifier of the edges, which is "
    "trained on everyone's other run.",
}


def write_page(folder: Path, summary: dict[str, Any], by_pair: list[dict[str, Any]]) -> None:
    rate, chance, kind, match = (
        summary[key] for key in ("identification_rate", "chance_rate", "kind", "match")
    )
    baseline, window = summary["pearson_rate"], summary["window_seconds"]
    is_baseline = (kind, match) == ("pearson", "correlation")
    features = "the model's features" if kind == "model" else f"{kind} connectomes"
    scores = [
        Score("Identified", percent(rate), f"{features}, {match} matching"),
        Score("Baseline", percent(baseline), "plain Pearson connectomes, by correlation"),
        Score("Chance", percent(chance), "guessing among the people compared"),
        Score(
            "Idiff",
            number(summary["idiff"], ".1f"),
            f"Iself {number(summary['iself'])}, Iothers {number(summary['iothers'])}; chance is 0",
        ),
    ]
    cautions = exclusions(summary)
    if seen := summary["n_runs_seen_in_training"]:
        cautions.append(f"The model was trained on the people of {seen} runs, which inflates this.")
    Page(
        title=f"Fingerprints of {summary['n_participants']} people",
        finding=f"People were identified in {percent(rate)} of attempts, against {percent(chance)} "
        f"by chance{'' if is_baseline else f' and {percent(baseline)} with plain correlations'}.",
        context=f"From {f'the first {window:g} s of ' if window else ''}{summary['n_runs']} runs "
        f"of {summary['n_participants']} people, with {summary['n_regions']} regions.",
        cautions=cautions,
        tone="warn" if seen else "plain",
        scores=[own for own in scores if not (is_baseline and own.label == "Baseline")],
        sections=_sections(folder, summary, by_pair),
        terms={
            "Attempt": "One run is matched against another run of everyone. Each pair of runs is "
            "tried in both directions.",
            f"{match.capitalize()} matching": _MATCHES[match],
            **shared_terms("Identification rate", "Idiff", "Connectome", "Edge"),
            **shared_terms("Pearson", kind.capitalize()),
        },
        inputs={"Runs": ", ".join(summary["sources"]), "Model": summary["model"]},
    ).write(folder / PAGE_NAME)


def _sections(
    folder: Path, summary: dict[str, Any], by_pair: list[dict[str, Any]]
) -> list[Section]:
    rows = [
        {
            "Runs": f"{row['first_run']} and {row['second_run']}",
            "People": str(row["n"]),
            "Identified": percent(row["identification_rate"]),
            "Chance": percent(1 / row["n"]),
            "Iself": number(row["iself"]),
            "Iothers": number(row["iothers"]),
            "Idiff": number(row["idiff"], ".1f"),
        }
        for row in by_pair
    ]
    sections = [
        Section(
            "Who was identified",
            "Left: each dot is one attempt. It succeeds if it lies above the line, where the run's "
            "own person scores better than every other. Right: all the scores of one typical pair "
            "of runs, in one direction. A cross marks the wrong person who was chosen.",
            folder / "identifiability.png",
        ),
        Section("Each pair of runs", "The result is their mean, weighted by people.", rows=rows),
    ]
    if draws := summary.get("draws"):
        caption = (
            f"Each of {draws['count']} draws holds out one random run of everyone. Draws reuse the "
            "same runs, so their spread is not a confidence interval."
        )
        sections.append(
            Section("How many runs and regions it takes", caption, folder / "draws.png")
        )
    return sections
