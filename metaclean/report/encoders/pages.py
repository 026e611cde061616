"""The pages of ``metaclean embed evaluate`` and ``embed probe``."""

from pathlib import Path
from typing import Any

from metaclean.report.connectome.page import Page, Score, Section, number, percent, shared_terms

EVALUATION_PAGE, PROBE_PAGE = "evaluation.html", "probe.html"
_ENCODERS = {
    "varconet": "VarCoNet: a network that learns a connectome by matching segments of one person.",
    "hfmca": "HFMCA: a graph network that learns a short list of features from a connectome.",
}
_PROBE_TERMS = {
    "AUC": "The chance that a run of the class is ranked above one that is not. 0.5 is guessing "
    "and 1 is perfect. With over two classes, it is the mean of each against the rest.",
    "Accuracy": "The share of runs whose likeliest class is right. Its chance level is that of "
    "always naming the commonest class.",
    "k-fold": "People are dealt into folds, and each fold is tested on a classifier that was "
    "fitted to the others.",
    "leave-site-out": "Each site is tested on a classifier that was fitted to the other sites.",
    "site-centred": "Each site's mean in the training people is subtracted first.",
    "pearson-framewise": "Pearson's r after each time point is standardised across regions.",
    "untrained": "The encoder with its random starting weights.",
    "fine-tuned": "The encoder trained further on the labels.",
    "supervised": "The encoder trained on the labels alone.",
}


def _people(summary: dict[str, Any]) -> str:
    return "{n_runs} runs of {n_participants} people, with {n_regions} regions".format(**summary)


def _inputs(summary: dict[str, Any]) -> dict[str, object]:
    return {"Runs": summary["source"], "Model": summary["model"] or "trained anew in each split"}


def write_evaluation_page(folder: Path, summary: dict[str, Any]) -> None:
    method, chance = summary["method"], percent(summary["chance_rate"])
    by_durations: dict[str, dict[str, str]] = {}
    for line in summary["identification"]:
        durations = f"{line['seconds']:g} s against {line['other_seconds']:g} s"
        row = by_durations.setdefault(durations, {"Windows": durations})
        row[line["features"]] = percent(line["identification_rate"])
    rows = [row | {"chance": chance} for row in by_durations.values()]
    rates, seconds = rows[0], f"{summary['identification'][0]['seconds']:g} s"
    Page(
        title=f"Identification by {method}",
        finding=f"From {seconds} of data, {method} identifies {rates[method]} of people, against "
        f"{rates['tangent']} for tangent space, {rates['pearson']} for Pearson and {chance} by "
        "chance.",
        context=f"From {_people(summary)}. The model was trained on none of these people.",
        scores=[
            *(
                Score(
                    name if name == method else f"Baseline: {name}",
                    rates[name],
                    f"from {seconds}; mean ICC {number(own['icc'])}",
                )
                for name, own in summary["variation"].items()
            ),
            Score("Chance", chance, "guessing among the people compared"),
        ],
        sections=[
            Section(
                "Identification by duration",
                "A window of one run is matched against a window of another run of everyone. "
                "Bars are the SD over the windows' positions, which is not a confidence interval.",
                folder / "identification.png",
                rows,
            ),
            Section(
                "Variation within and between people",
                f"Each dot is one feature, in windows of {seconds}. A good feature varies much "
                "between people and little within one, which gives it a high ICC. "
                "Each kind of feature has its own units, so compare kinds by ICC.",
                folder / "variation.png",
            ),
        ],
        terms={
            method: _ENCODERS[method],
            "Feature": "One number of what is matched: an edge, or one of the encoder's outputs.",
            **shared_terms(
                "Identification rate", "ICC", "Connectome", "Edge", "Pearson", "Tangent"
            ),
        },
        inputs=_inputs(summary),
    ).write(folder / EVALUATION_PAGE)


def _spread(line: dict[str, Any], metric: str, spec: str) -> str:
    mean, sd = (number(line[key], spec) for key in (metric, f"{metric}_sd"))
    return mean if line[f"{metric}_sd"] is None else f"{mean} ± {sd}"


def write_probe_page(folder: Path, summary: dict[str, Any]) -> None:
    method, label, lines = summary["method"], summary["label"], summary["scores"]
    scheme = lines[0]["scheme"]
    first = {
        own["features"]: own for own in lines if own["scheme"] == scheme and not own["site_centred"]
    }
    # A split that tests one class has no AUC.
    metric, name, spec = (
        ("auc", "AUC", ".2f")
        if first[method]["auc"] is not None
        else ("accuracy", "accuracy", ".1%")
    )
    chance = number(0.5 if metric == "auc" else summary["chance_accuracy"], spec)
    baselines = [own for own in first if not own.startswith(method)]
    rival = max(baselines, key=lambda own: first[own][metric])
    rows = [
        {
            "Features": own["features"] + ", site-centred" * own["site_centred"],
            "Held out by": own["scheme"],
            "Splits": str(own["n_splits"]),
            "AUC": _spread(own, "auc", ".2f"),
            "Accuracy": _spread(own, "accuracy", ".1%"),
            "F1": _spread(own, "f1", ".2f"),
        }
        for own in lines
    ]
    used = {word for row in rows for cell in row.values() for word in cell.replace(",", "").split()}
    Page(
        title=f"Predicting {label} with {method}",
        finding=f"{method} predicts {label} with an {name} of {number(first[method][metric], spec)}"
        f", against {number(first[rival][metric], spec)} for the best baseline ({rival}) and "
        f"{chance} by chance.",
        context=f"From {_people(summary)}, in the classes {', '.join(summary['classes'])}. Scores "
        f"are the mean ± SD of {first[method]['n_splits']} {scheme} splits, in people held out of "
        "every fit. Splits share their training people, so the SD is not a confidence interval.",
        scores=[
            *(
                Score(
                    own,
                    _spread(first[own], metric, spec),
                    name + " of a baseline" * (own != method),
                )
                for own in (method, *baselines)
            ),
            Score("Chance", chance, name),
        ],
        sections=[
            Section(
                "Scores in held-out people",
                "A small dot is one split. A difference that is smaller than the bars may not "
                "repeat in other people.",
                folder / "scores.png",
                rows,
            ),
            Section(
                "The connections that weigh most",
                "The classifier's largest weights, averaged over splits. A weight shows what the "
                "classifier used; it is no test of a difference between the classes.",
                folder / "connections.png",
            ),
        ],
        terms={
            method: _ENCODERS[method],
            "F1": f"The harmonic mean of precision and recall for {summary['positive']}; with over "
            "two classes, the mean of all.",
            **{term: text for term, text in _PROBE_TERMS.items() if term in used | {*rows[0]}},
            **shared_terms("Connectome", "Edge", "Pearson", "Tangent"),
        },
        inputs=_inputs(summary),
    ).write(folder / PROBE_PAGE)
