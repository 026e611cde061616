"""The page of ``metaclean dynamic``."""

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

PAGE_NAME = "dynamic.html"
_TERMS = {
    "Frame": "The Pearson connectome of one sliding window.",
    "dIdiff": "100 times the difference between two mean correlations: that of one person's test "
    "and retest frames (dIself), and that of different people's (dIothers). Chance is 0.",
    "Best frames": "The frames of a person's two runs that are most alike. Choosing them inflates "
    "their scores, because any two runs hold some frames that are alike.",
    "Mismatched people": "The baseline for best frames: the same choice, made between the runs of "
    "two different people. Only the excess over it is individual.",
}
_FIGURES = {
    "dynamic_identifiability.png": (
        "Every frame against every other",
        "For the first few people. A bright block on the diagonal is a person who resembles "
        "themselves throughout. All panels share one colour scale.",
    ),
    "frame_ranking.png": (
        "Do a few frames carry the fingerprint?",
        "The scores from everyone's best frame, best two frames, and so on. Read dIdiff as its "
        "excess over the dotted line of the same colour.",
    ),
    "network_timescales.png": (
        "Each network's time scale",
        "How reliably a network's regions tell people apart, on average, at each window length. "
        "Its peak is the network's time scale.",
    ),
    "edgewise_icc.png": (
        "Which edges tell people apart",
        "Above: each edge's reliability in people's best frames. Below: how much it varies.",
    ),
    "topics.png": (
        "What those regions are known for",
        "The Neurosynth topics of the most reliable quarter of the regions, from fast to slow.",
    ),
}


def write_page(folder: Path, summary: dict[str, Any]) -> None:
    rows, chance = summary["by_window"], percent(1 / summary["n_participants"])
    best = max(rows, key=lambda row: row["didiff"])
    window, shown = f"{best['window']:g} s", _row(best)
    cautions = exclusions(summary)
    if len(rows) > 1 and best is rows[-1]:
        cautions.append(f"{window} is the longest window tried, so longer ones may do better.")
    pairs = ", ".join(f"{test} against {retest}" for test, retest in summary["run_pairs"])
    signal = "changes in the deconvolved signal" if summary["signal"] == "transients" else "series"
    Page(
        title=f"Dynamic fingerprints of {summary['n_participants']} people",
        finding=f"{'People are most distinct in' if len(rows) > 1 else 'In'} windows of {window}: "
        f"dIdiff is {shown['dIdiff']} and {shown['Identified']} are identified, against 0 and "
        f"{chance} by chance.",
        context=f"From the {signal} of {summary['n_regions']} regions, in runs {pairs}, with a "
        f"window every {summary['step']:g} s.",
        cautions=cautions,
        scores=[
            Score("dIdiff", shown["dIdiff"], f"all {window} frames; chance is 0"),
            Score("Identified", shown["Identified"], f"chance is {chance}"),
            Score("dIdiff of the best frames", shown["Best frames"], "inflated by their choice"),
            Score("Baseline for the best frames", shown["Mismatched"], "from mismatched people"),
        ],
        sections=[
            Section(
                "Identifiability by window length",
                "Blue uses every frame of a run. Orange uses each person's best pair of frames, "
                "and counts only as far as it lies above grey.",
                folder / "identifiability_by_window.png",
                [_row(row) for row in rows],
            ),
            *(
                Section(*texts, folder / name)
                for name, texts in _FIGURES.items()
                if (folder / name).is_file()
            ),
        ],
        terms=_TERMS | shared_terms("Identification rate", "ICC", "Connectome", "Edge"),
        inputs={"Runs": summary["source"]},
    ).write(folder / PAGE_NAME)


def _row(row: dict[str, Any]) -> dict[str, str]:
    return {
        "Window": f"{row['window']:g} s",
        "Frames in a run": str(row["frames"]),
        "Identified": percent(row["identification_rate"]),
        "dIdiff": number(row["didiff"], ".1f"),
        "Best frames": number(row["best_frame_didiff"], ".1f"),
        "Mismatched": number(row["mismatched_best_frame_didiff"], ".1f"),
        "Mean ICC": number(row["mean_icc"]),
        "Mismatched ICC": number(row["mismatched_mean_icc"]),
    }
