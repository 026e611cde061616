"""``metaclean adapt``"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from scipy.special import expit

from metaclean.classify import SHIPPED_MODEL
from metaclean.classify.inputs import network_inputs
from metaclean.classify.model import Model, load_model, save_model
from metaclean.classify.novelty import extend_familiar
from metaclean.classify.predict import predict
from metaclean.core.errors import InputError, StrPath
from metaclean.core.runtime import limit_threads, progress
from metaclean.core.structures import mixing_checksum
from metaclean.io.atomic import refuse_overwrite
from metaclean.io.melodic import read_decomposition
from metaclean.io.model_file import check_model_output
from metaclean.learning.loop import seed_everything
from metaclean.training.entries import SIGNAL, UNLABELLED, as_paths, labelled_folder
from metaclean.training.metrics import scores
from metaclean.training.site_head import Examples, fit_change, held_out_logits, stratified_folds

_MAX_RUN_FOLDS = 10


@dataclass(frozen=True)
class AdaptResult:
    """``before`` and ``after`` are scores (acc, sen...) on components that were not fitted."""

    model_file: Path
    n_components: int
    before: dict[str, float]
    after: dict[str, float]
    validation: str


def adapt(
    labelled: StrPath | Sequence[StrPath],
    out: StrPath,
    *,
    unlabelled: Sequence[StrPath] = (),
    model: StrPath | None = None,
    head: str | None = None,
    name: str = "site",
    tr: float | None = None,
    seed: int = 0,
    nthreads: int | None = None,
) -> AdaptResult:
    """Copy a model to ``out``, with a new default classifier fitted to a site's labelled runs."""
    refuse_overwrite(out, [model or SHIPPED_MODEL])
    check_model_output(out)
    folders, rng = as_paths(labelled), seed_everything(seed)
    entries = [labelled_folder(folder, tr) for folder in folders]
    checksums = [mixing_checksum(entry.mixing) for entry in entries]
    given = np.concatenate([entry.targets for entry in entries])
    _check_labels(folders, checksums, given)
    start = load_model(model)
    if name in start.head_names:
        raise InputError("--name", f"{start.name} has a classifier {name!r}", "Choose another")

    with limit_threads(nthreads):
        predictions = [
            predict(start, network_inputs(read_decomposition(folder, tr)), head)
            for folder in progress([*folders, *as_paths(unlabelled)], "Reading runs")
        ]
        features = np.concatenate([p.features.reshape(len(p.logits), -1) for p in predictions])
        centre, scale = features.mean(axis=0), np.sqrt(features.var(axis=0).sum()) + 1e-12
        design = np.column_stack([(features - centre) / scale, np.ones(len(features))])
        targets = np.pad(given, (0, len(design) - len(given)), constant_values=UNLABELLED)
        every = Examples(design, np.concatenate([p.logits for p in predictions]), targets == SIGNAL)
        known, unknown = every[targets >= 0], every[np.arange(len(every)) >= len(given)]

        folds = np.repeat(np.arange(len(entries)), [len(e.targets) for e in entries])[given >= 0]
        validation = "leaving out whole runs"
        if len(np.unique(folds)) == 1:
            folds, validation = stratified_folds(known.is_signal, rng), "5-fold, within the one run"
        after = held_out_logits(known, unknown, folds % _MAX_RUN_FOLDS, rng)
        change = fit_change(known, unknown, rng)

    weights = change[:-1] / scale
    adapted = _with_head(start, head, name, weights, change[-1] - weights @ centre)
    familiar = start.familiar and extend_familiar(start.familiar, [p.features for p in predictions])
    trained_on = [*start.details.get("trained_on", ()), *checksums]
    details = {**start.details, "adapted_from": start.checksum, "trained_on": trained_on}
    save_model(out, replace(adapted, familiar=familiar, details=details))
    figures = [scores(known.is_signal, expit(z), start.threshold) for z in (known.logits, after)]
    return AdaptResult(Path(out), len(known), figures[0], figures[1], validation)


def _check_labels(folders: list[Path], checksums: list[str], targets: np.ndarray) -> None:
    for index, checksum in enumerate(checksums):
        if checksum in checksums[:index]:
            raise InputError(folders[index], "this decomposition is given twice", "Give it once")
    n_noise, n_signal = np.bincount(targets[targets >= 0], minlength=2)
    if min(n_noise, n_signal) < 2:
        cause = f"the labels hold {n_signal} signal and {n_noise} noise components"
        raise InputError(", ".join(map(str, folders)), cause, "Label at least 2 of each")


def _with_head(
    model: Model, head: str | None, name: str, weights: np.ndarray, bias: float
) -> Model:
    """Add a classifier whose log-odds are those of ``head`` plus ``weights @ features + bias``."""
    index, n_branches = model.head_index(head), model.members[0].heads.shape[1]
    n_votes = len(model.members) * n_branches  # the log-odds are the mean of these
    changes = np.column_stack([weights.reshape(n_votes, -1) * n_votes, np.full(n_votes, bias)])
    parts = torch.tensor(changes * model.temperature, dtype=torch.float32).split(n_branches)
    for member, change in zip(model.members, parts, strict=True):
        member.heads.data = torch.cat(
            [member.heads.data, (member.heads.data[index] + change)[None]]
        )
    return replace(model, head_names=[*model.head_names, name], default_head=name)
