"""A new classifier for a site, on a trained model's features."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from metaclean.classify.model import Model
from metaclean.classify.network import BRANCHES, branch_logits, joint_logit
from metaclean.classify.novelty import extend_familiar
from metaclean.classify.predict import Prediction
from metaclean.core.errors import InputError
from metaclean.core.options.training import AdaptOptions
from metaclean.learning.loop import seed_everything
from metaclean.training.entries import SIGNAL, UNLABELLED, find_personal_labels
from metaclean.training.inner_loop import MOST_LABELS, adapted_head
from metaclean.training.site_head import Examples, fit_change, stratified_folds

_MAX_RUN_FOLDS = 10


@dataclass(frozen=True)
class HeldOut:
    """The labelled components' log-odds ``before`` adapting, and ``after`` it without them."""

    is_signal: np.ndarray
    before: np.ndarray
    after: np.ndarray
    validation: str


@dataclass(frozen=True, eq=False)
class Site:
    """A site's ``features`` (components, members, branches, width) in ``model``.

    Classifiers are (members, branches, width + 1), and start from the one named ``head``.
    """

    model: Model
    head: str | None
    features: Tensor
    in_unlabelled_run: np.ndarray

    @property
    def heads(self) -> Tensor:
        index = self.model.head_index(self.head)
        return torch.stack([member.heads.data[index] for member in self.model.members])

    @property
    def say(self) -> Tensor:
        return self.model.members[0].say(torch.ones(len(BRANCHES)))

    def logits(self, heads: Tensor) -> np.ndarray:
        votes = branch_logits(self.features, heads).mean(1)
        return joint_logit(votes, self.say).numpy() / self.model.temperature

    def fit(self, targets: np.ndarray, rng: np.random.Generator) -> Tensor:
        """The inner loop's steps. A regression goes on from there if the labels outnumber those
        that the steps were trained for, or if the model learned no steps."""
        if not self.model.members[0].inner_steps:
            return self._regressed(self.heads, targets, rng)
        given = torch.tensor(targets).float()
        each = zip(self.model.members, self.heads, self.features.unbind(1), strict=True)
        heads = torch.stack([adapted_head(*member, self.say, given).detach() for member in each])
        return self._regressed(heads, targets, rng) if (targets >= 0).sum() > MOST_LABELS else heads

    def _regressed(self, heads: Tensor, targets: np.ndarray, rng: np.random.Generator) -> Tensor:
        features = self.features.flatten(1).numpy()
        centre, scale = features.mean(axis=0), np.sqrt(features.var(axis=0).sum()) + 1e-12
        design = np.column_stack([(features - centre) / scale, np.ones(len(features))])
        every = Examples(design, self.logits(heads), targets == SIGNAL)
        change = fit_change(every[targets >= 0], every[self.in_unlabelled_run], rng)
        weights = change[:-1] / scale
        bias = torch.full_like(heads[..., :1], change[-1] - weights @ centre)
        shares = (self.say / self.say.sum() / len(heads))[:, None]  # of each vote in the log-odds
        slopes = torch.tensor(weights).float().view(*heads.shape[:2], -1) / shares
        return heads + torch.cat([slopes, bias], -1) * self.model.temperature


def add_site_head(
    start: Model,
    predictions: Sequence[Prediction],
    targets: Sequence[np.ndarray],
    options: AdaptOptions,
) -> tuple[Model, HeldOut]:
    """``predictions`` are of the runs that have ``targets``, and then of the unlabelled ones."""
    given, rng = np.concatenate(targets), seed_everything(options.seed)
    features = torch.tensor(np.concatenate([p.features for p in predictions]))
    site = Site(start, options.head, features, np.arange(len(features)) >= len(given))
    padded = np.pad(given, (0, len(features) - len(given)), constant_values=UNLABELLED)
    known = np.flatnonzero(padded >= 0)

    folds = np.repeat(np.arange(len(targets)), list(map(len, targets)))[known] % _MAX_RUN_FOLDS
    validation = "leaving out whole runs"
    if len(np.unique(folds)) == 1:
        folds, validation = stratified_folds(padded[known], rng), "5-fold, within the one run"
    after = np.empty(len(known))
    for fold in np.unique(folds):
        hidden = padded.copy()
        hidden[known[folds == fold]] = UNLABELLED
        after[folds == fold] = site.logits(site.fit(hidden, rng))[known[folds == fold]]
    held_out = HeldOut(padded[known] == SIGNAL, site.logits(site.heads)[known], after, validation)

    members = deepcopy(start.members)
    for member, head in zip(members, site.fit(padded, rng), strict=True):
        member.heads.data = torch.cat([member.heads.data, head[None]])
    familiar = start.familiar and extend_familiar(start.familiar, [p.features for p in predictions])
    names = [*start.head_names, options.name]
    adapted = replace(start, members=members, head_names=names, default_head=options.name)
    return replace(adapted, familiar=familiar), held_out


def check_labels(folders: list[Path], checksums: list[str], targets: list[np.ndarray]) -> None:
    for index, checksum in enumerate(checksums):
        if checksum in checksums[:index]:
            raise InputError(folders[index], "this decomposition is given twice", "Give it once")
        if (targets[index] == SIGNAL).all():
            cause = f"it lists {len(targets[index])} signal and 0 noise components"
            remedy = "List the run's noise in it, or delete it if it is only a placeholder"
            raise InputError(find_personal_labels(folders[index]), cause, remedy)
    given = np.concatenate(targets)
    n_noise, n_signal = np.bincount(given[given >= 0], minlength=2)
    if min(n_noise, n_signal) < 2:
        cause = f"the labels hold {n_signal} signal and {n_noise} noise components"
        raise InputError(", ".join(map(str, folders)), cause, "Label at least 2 of each")
