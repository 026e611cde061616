"""Fitting the model to what has been reviewed, and seeing what that would change."""

import math
import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from metaclean.classify.labelling import classify
from metaclean.core.errors import InputError
from metaclean.core.options.denoising import ThresholdChoice
from metaclean.core.runtime import limit_threads
from metaclean.core.structures import mixing_checksum
from metaclean.io.atomic import staged_files, write_json
from metaclean.io.classifier import load_model
from metaclean.io.melodic import read_decomposition, read_mixing
from metaclean.io.references import locate, refer_to
from metaclean.io.tables import read_json
from metaclean.workflows.run_states import StudyRun
from metaclean.workflows.study.jobs import Job
from metaclean.workflows.training import adapt

_PREFIX, _NOTE_VERSION = "metaclean_study-", 1


@dataclass(frozen=True)
class Proposal:
    """An adapted model, held in memory until it is accepted. ``runs`` would be cleaned again."""

    model: bytes
    start: ThresholdChoice
    runs: list[StudyRun]
    findings: dict[str, Any]

    def save(self, root: Path) -> Path:
        """Into the study's folder, with a note of what it started from and how it scored."""
        folder = root / "code" if (root / "dataset_description.json").is_file() else root
        path = folder / f"{_PREFIX}{self.findings['checksum'][:12]}.safetensors"
        start = {"model": self.start.model and refer_to(self.start.model, folder)}
        scores = {key: self.findings[key] for key in ("before", "after", "validation")}
        note = {"format_version": _NOTE_VERSION, **start, "head": self.start.head, **scores}
        with staged_files(folder) as staging:
            (staging / path.name).write_bytes(self.model)
            write_json(staging / path.with_suffix(".json").name, note)
        return path


def propose(
    job: Job,
    runs: Sequence[StudyRun],
    given: ThresholdChoice,
    t_r: float | None,
    nthreads: int | None,
) -> Proposal:
    """Nothing in the study changes yet."""
    # A copy of a run must not be learned from while the original is held out.
    seen = sorted(
        (run for run in runs if any(run.marks)), key=lambda run: sum(map(bool, run.marks))
    )
    reviewed = list({mixing_checksum(read_mixing(run.ica_dir)): run for run in seen}.values())
    reviewed.sort(key=lambda run: run.summary.name)
    if not reviewed:
        remedy = "Label some in the queue or in a run, and save them"
        raise InputError("the study", "no component has been reviewed", remedy)
    start = given if given.model or given.head else _starting_model(runs)
    taken = load_model(start.model).head_names
    name = next(own for n in range(1, len(taken) + 2) if (own := f"study{n}") not in taken)
    job.announce(f"Learning from {len(reviewed)} reviewed run{'s' * (len(reviewed) > 1)}")
    with tempfile.TemporaryDirectory() as folder:
        path, labelled = Path(folder, "adapted.safetensors"), [run.ica_dir for run in reviewed]
        choice = {"model": start.model, "head": start.head, "name": name}
        try:
            result = adapt(labelled, path, **choice, tr=t_r, nthreads=nthreads)
        except InputError as error:
            if error.subject != ", ".join(map(str, labelled)):
                raise
            raise InputError("the reviewed runs", error.cause, error.remedy) from error
        model, content = load_model(path), path.read_bytes()

    others, changes = [], []
    undecided = [run for run in runs if run.can_be_cleaned and not all(run.marks)]
    with limit_threads(nthreads):
        for run in job.over(undecided, "Labelling"):
            with job.attempt(run):
                changes += _changes(run, model, given.threshold)
                others.append(run)
    findings = {
        "checksum": model.checksum,
        "nComponents": result.n_components,
        "nReviewed": len(reviewed),
        "validation": result.validation,
        "before": _finite(result.before),
        "after": _finite(result.after),
        "nRuns": len(others),
        "changes": sorted(changes, key=lambda change: change["to"] != "noise"),
    }
    return Proposal(content, start, others, findings)


def _finite(scores: dict[str, float]) -> dict[str, float | None]:
    return {name: float(own) if math.isfinite(own) else None for name, own in scores.items()}


def _starting_model(runs: Sequence[StudyRun]) -> ThresholdChoice:
    """The model that cleaned most runs, as it was before any adapting on this page.

    A model that has already learned these labels could not be scored on them.
    """
    records = [run.record for run in runs if run.record]
    used = [(own.content.get("model") or {}).get("checksum") for own in records]
    if not records:
        return ThresholdChoice()
    record = records[used.index(Counter(used).most_common(1)[0][0])]
    model, head = record.require("model"), record.content["settings"].get("head")
    if model and model.name.startswith(_PREFIX):
        note = read_json(model.with_suffix(".json"))
        start = locate(note["model"], model.parent)
        if note["model"] and not start:
            raise InputError(
                model, "the model that it started from is gone", "Give it with --model"
            )
        model, head = start, note["head"]
    return ThresholdChoice(model=model, head=head)


def _changes(run: StudyRun, model: Any, threshold: float | None) -> list[dict[str, Any]]:
    """The unseen components that would go from kept to removed, or back."""
    assert run.record is not None
    content = run.record.content
    threshold = content["settings"].get("threshold") if threshold is None else threshold
    labels = classify(
        read_decomposition(run.ica_dir, run.record.t_r), model, None, threshold
    ).labels
    assert labels.p_signal is not None
    return [
        {"run": run.key, "name": run.summary.name, "number": number, "to": word, "p": p}
        for number, (word, p, mark) in enumerate(
            zip(labels.words, labels.p_signal.tolist(), run.marks, strict=True), start=1
        )
        if not mark
        and number not in run.record.kept_for_task
        and (word == "noise") != (number in content["noise_components"])
    ]
