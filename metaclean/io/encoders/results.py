"""The tables and summaries of ``metaclean embed``."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.connectome.cohort import Cohort
from metaclean.core.errors import StrPath
from metaclean.encoders.base import Encoder
from metaclean.encoders.evaluation import Evaluation
from metaclean.encoders.probe import ProbeResult
from metaclean.io.connectome.outputs import write_columns, write_rows


def describe_job(encoder: Encoder, model: StrPath | None, cohort: Cohort) -> dict[str, Any]:
    """What every summary says of its encoder and runs."""
    return {
        "method": encoder.method,
        "settings": encoder.settings(),
        "seed": encoder.seed,
        "model": model and str(model),
        "source": cohort.source,
        "n_participants": len(cohort.participants),
        "n_runs": len(cohort),
        "n_regions": len(cohort.regions),
    }


def write_features(folder: Path, features: np.ndarray, encoder: Encoder, cohort: Cohort) -> None:
    np.save(folder / "embeddings.npy", features)
    runs: dict[str, Any] = {
        "participant_id": cohort.participant_ids,
        "run": cohort.runs,
        "flat_regions": cohort.flat.sum(axis=1),
        "seen_in_training": encoder.provenance_.has_seen(cohort),
    }
    if encoder.head_ is not None:
        by_class = zip(encoder.head_.classes, encoder.predict_proba(cohort).T, strict=True)
        runs |= {f"p_{name}": probabilities for name, probabilities in by_class}
    write_columns(folder / "runs.tsv", runs)
    if encoder.gives_connectome:
        write_columns(folder / "edges.tsv", edge_names(encoder.provenance_.regions))


def edge_names(regions: Sequence[str]) -> dict[str, Any]:
    first, second = np.array(regions)[np.array(np.triu_indices(len(regions), 1))]
    return {"region": first, "other_region": second}


def write_evaluation(
    folder: Path, results: Mapping[str, Evaluation], regions: Sequence[str], connectome: bool
) -> dict[str, Any]:
    """``results`` begins with the encoder's, whose features are edges if ``connectome``."""
    rates = [
        {
            "features": name,
            "seconds": short,
            "other_seconds": long,
            "identification_rate": float(own.mean()),
            "sd_over_windows": float(own.std(ddof=1)) if len(own) > 1 else None,
        }
        for name, result in results.items()
        for (short, long), own in result.rates.items()
    ]
    write_rows(folder / "identification.tsv", rates)
    variation = {
        name: {part: getattr(result.variation, part) for part in ("within", "between", "icc")}
        for name, result in results.items()
    }
    by_edge = {
        f"{name}_{part}": values
        for name in list(results)[0 if connectome else 1 :]
        for part, values in variation[name].items()
    }
    write_columns(folder / "variation.tsv", {**edge_names(regions), **by_edge})
    return {
        "identification": rates,
        "objective": {name: result.objective for name, result in results.items()},
        "variation": {
            name: {part: float(values.mean()) for part, values in parts.items()}
            for name, parts in variation.items()
        },
    }


def write_probe(folder: Path, result: ProbeResult, cohort: Cohort, labels: np.ndarray) -> None:
    write_rows(folder / "scores.tsv", result.table())
    splits, predictions = [], []
    for row, outcomes in result.outcomes.items():
        for outcome in outcomes:
            heading = {**row._asdict(), "split": outcome.split.name}
            splits.append({**heading, "n_runs": len(outcome.split.test), **outcome.scores})
            predictions += [
                {
                    **heading,
                    "participant_id": cohort.participant_ids[run],
                    "run": cohort.runs[run],
                    "label": labels[run],
                    **{f"p_{name}": p for name, p in zip(result.classes, own, strict=True)},
                }
                for run, own in zip(outcome.split.test, outcome.probabilities, strict=True)
            ]
    write_rows(folder / "splits.tsv", splits)
    write_rows(folder / "predictions.tsv", predictions)
    regions = cohort.regions
    connections = [
        {"features": name, "region": regions[a], "other_region": regions[b], "weight": weight}
        for name in result.importance
        for (a, b), weight in zip(*result.strongest(name, len(regions)), strict=True)
    ]
    write_rows(folder / "connections.tsv", connections)
