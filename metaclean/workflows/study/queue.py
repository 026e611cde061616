"""The components of a study whose labels matter most, and are least sure."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from metaclean.classify.labelling import doubt
from metaclean.core.errors import InputError
from metaclean.core.structures import Labels
from metaclean.io import names
from metaclean.io.applied_labels import saved_predictions
from metaclean.io.tables import read_json, read_matrix, read_table
from metaclean.workflows.run_states import StudyRun

QUEUE_LENGTH = 200  # a quarter of an hour, at four or five seconds each
_LEAST_DOUBT = 0.02


def build_queue(runs: Sequence[StudyRun]) -> dict[str, Any]:
    """The unseen components with the most doubt times share of their run's variance.

    That product is twice the share that the model expects to have put on the wrong side.
    """
    items, left_out, total = [], [], 0.0
    for run in runs:
        if not run.marks or all(run.marks):
            continue
        try:
            predicted, details = _predictions(run)
        except (InputError, KeyError):
            left_out.append(run.summary.name)
            continue
        assert predicted.p_signal is not None
        shares, words, key = _variance_shares(run), predicted.words, run.key
        doubts = doubt(predicted.p_signal).tolist()
        protected = run.record.kept_for_task if run.record else []
        for index, p in enumerate(predicted.p_signal.tolist()):
            if run.marks[index] or doubts[index] < _LEAST_DOUBT:
                continue
            follows_task = index + 1 in protected
            share = None if shares is None else float(shares[index])
            weight = doubts[index] * (1 / len(words) if share is None else share)
            total += weight
            items.append({
                "run": key, "name": run.summary.name, "checksum": details["decomposition"],
                "threshold": details["threshold"] / 100, "number": index + 1, "p": p,
                "predicted": "signal" if follows_task else words[index],
                "followsTask": follows_task, "variance": share, "weight": weight,
            })  # fmt: skip
    items.sort(key=lambda item: -item["weight"])
    return {"items": items[:QUEUE_LENGTH], "totalWeight": total, "leftOut": left_out}


def _predictions(run: StudyRun) -> tuple[Labels, dict[str, Any]]:
    saved = saved_predictions(run.ica_dir) or run.ica_dir / names.LABELS
    details = read_json(saved.with_name(names.LABELS_RECORD))
    table = read_table(saved.with_name(names.COMPONENTS), ["p_signal"])
    if len(p_signal := table.numbers("p_signal")) != len(run.marks):
        raise InputError(table.path, "it is of another decomposition", "Label the run again")
    return Labels.from_probabilities(p_signal, details["threshold"]), details


def _variance_shares(run: StudyRun) -> np.ndarray | None:
    """From the record, or else MELODIC's percentages of the total variance."""
    shares = run.record.content.get("component_variance") if run.record else None
    if shares is None:
        with suppress(InputError, IndexError):
            shares = read_matrix(run.ica_dir / "melodic_ICstats")[0][:, 1] / 100
    is_whole = shares is not None and len(shares) == len(run.marks)
    return np.nan_to_num(np.array(shares, float)) if is_whole else None
