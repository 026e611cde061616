"""A new classifier for a site, on a trained model's features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from metaclean.classify.model import Model
from metaclean.classify.novelty import extend_familiar
from metaclean.classify.predict import Prediction
from metaclean.core.errors import InputError
from metaclean.core.options.training import AdaptOptions
from metaclean.learning.loop import seed_everything
from metaclean.training.entries import SIGNAL, UNLABELLED
from metaclean.training.site_head import Examples, fit_change, held_out_logits, stratified_folds

_MAX_RUN_FOLDS = 10


@dataclass(frozen=True)
class HeldOut:
    """The labelled components' log-odds ``before`` adapting, and ``after`` it without them."""

    is_signal: np.ndarray
    before: np.ndarray
    after: np.ndarray
    validation: str


def add_site_head(
    start: Model,
    predictions: Sequence[Prediction],
    targets: Sequence[np.ndarray],
    options: AdaptOptions,
) -> tuple[Model, HeldOut]:
    """``predictions`` are of the runs that have ``targets``, and then of the unlabelled ones."""
    given, rng = np.concatenate(targets), seed_everything(options.seed)
    features = np.concatenate([p.features.reshape(len(p.logits), -1) for p in predictions])
    centre, scale = features.mean(axis=0), np.sqrt(features.var(axis=0).sum()) + 1e-12
    design = np.column_stack([(features - centre) / scale, np.ones(len(features))])
    padded = np.pad(given, (0, len(design) - len(given)), constant_values=UNLABELLED)
    every = Examples(design, np.concatenate([p.logits for p in predictions]), padded == SIGNAL)
    known, unknown = every[padded >= 0], every[np.arange(len(every)) >= len(given)]

    folds = np.repeat(np.arange(len(targets)), list(map(len, targets)))[given >= 0]
    validation = "leaving out whole runs"
    if len(np.unique(folds)) == 1:
        folds, validation = stratified_folds(known.is_signal, rng), "5-fold, within the one run"
    after = held_out_logits(known, unknown, folds % _MAX_RUN_FOLDS, rng)
    change = fit_change(known, unknown, rng)

    weights = change[:-1] / scale
    adapted = _with_head(start, options.head, options.name, weights, change[-1] - weights @ centre)
    familiar = start.familiar and extend_familiar(start.familiar, [p.features for p in predictions])
    held_out = HeldOut(known.is_signal, known.logits, after, validation)
    return replace(adapted, familiar=familiar), held_out


def check_labels(folders: list[Path], checksums: list[str], targets: np.ndarray) -> None:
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
