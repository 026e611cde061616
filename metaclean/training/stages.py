"""The three stages: pretraining (A), meta-learning (B) and decoupled classifiers (C)."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call, grad

from metaclean.classify.model import SHARED_HEAD
from metaclean.classify.network import BRANCHES, WIDTH, Network, branch_logits, joint_logit
from metaclean.core.options.training import StageSettings
from metaclean.learning.loop import Checkpoint, set_cosine_rate, training_steps
from metaclean.training.cache import CachedRun
from metaclean.training.losses import alignment_loss, classification_loss, with_pseudo_labels
from metaclean.training.measure_branch import fit_measure_branch
from metaclean.training.sampling import Item, Pool, TrainingBatch, assemble, draw_across

Weights = dict[str, Tensor]


class Corpus:
    """Training runs, grouped by dataset. ``target`` is the dataset that stage B adapts to."""

    def __init__(self, runs: Sequence[CachedRun], target: str | None, device: torch.device) -> None:
        datasets = sorted({run.origin.dataset for run in runs})
        groups = {name: [run for run in runs if run.origin.dataset == name] for name in datasets}
        self.head_names, self.target, self.device = [SHARED_HEAD, *datasets], target, device
        self.labelled = {name: Pool(group) for name, group in groups.items()}
        self.unlabelled = {name: Pool(group, labelled=False) for name, group in groups.items()}

    def datasets(self, has_maps: bool) -> list[str]:
        return [name for name, pool in self.labelled.items() if pool and pool.has_maps == has_maps]

    def batch(self, items: Sequence[Item], rng: np.random.Generator) -> TrainingBatch:
        return assemble(items, self.head_names, rng, self.device)

    def mixed_batch(self, settings: StageSettings, rng: np.random.Generator) -> TrainingBatch:
        items = []
        for has_maps, count in ((True, settings.batch_maps), (False, settings.batch_series)):
            pools = [self.labelled[name] for name in self.datasets(has_maps)]
            items += draw_across(pools, count, rng)
        return self.batch(items, rng)


def pretrain(
    network: Network,
    corpus: Corpus,
    settings: StageSettings,
    seed: int,
    checkpoint: Checkpoint | None,
) -> None:
    """Stage A: one classifier on every label. It then starts every dataset's classifier.

    The convolutions learn without the measures, so that neither leans on the other.
    """
    kernels = [weights for weights in network.extractor.parameters() if weights.ndim > 1]
    rest = [network.heads, *(w for w in network.extractor.parameters() if w.ndim == 1)]
    groups: list[dict[str, Any]] = [{"params": kernels}, {"params": rest, "weight_decay": 0}]
    optimizer = torch.optim.AdamW(groups, weight_decay=settings.weight_decay, fused=True)
    network.train()
    for step, rng in training_steps(
        "Stage A", settings.steps, seed, network, optimizer, checkpoint
    ):
        set_cosine_rate(optimizer, settings.rate, step, settings.steps)
        batch = corpus.mixed_batch(settings, rng)
        features, present = network.extractor.convolve(batch.inputs), batch.inputs.present[:, :-1]
        head = network.heads[0, :-1]
        _descend(optimizer, classification_loss(features, present, head, batch.targets))
    items = [item for pool in corpus.labelled.values() for item in pool.items]
    fit_measure_branch(network, items, settings.steps, seed)
    _share_head(network)
    network.eval()


class MetaLearner(nn.Module):
    """The network, and the projection that the alignment loss is taken on.

    It stays in evaluation mode: normalisation statistics are fixed once stage A ends.
    """

    def __init__(self, network: Network, settings: StageSettings, decoupled: bool) -> None:
        super().__init__()
        self.network, self.settings, self.decoupled = network, settings, decoupled
        self.projection = nn.Linear(len(BRANCHES) * WIDTH, WIDTH).to(network.heads)
        self.eval()

    def task_loss(self, weights: Weights, batch: TrainingBatch) -> Tensor:
        features = functional_call(self.network.extractor, weights, batch.inputs)
        present, all_heads = batch.inputs.present, self.network.heads
        heads = all_heads.detach()[batch.heads] if self.decoupled else all_heads[0]
        logits = joint_logit(branch_logits(features, heads), present)
        embeddings = self.projection(features.flatten(1))
        alignment = alignment_loss(embeddings, with_pseudo_labels(logits, batch.targets))
        classification = classification_loss(features, present, heads, batch.targets)
        return classification + self.settings.alignment * alignment

    def meta_loss(self, support: TrainingBatch, query: TrainingBatch) -> Tensor:
        """The query loss after adapting to ``support``; its gradient is of second order."""
        weights: Weights = dict(self.network.extractor.named_parameters())
        for _ in range(self.settings.inner_steps):
            slopes = grad(partial(self.task_loss, batch=support))(weights)
            weights = {
                name: w - self.settings.inner_rate * slopes[name] for name, w in weights.items()
            }
        return self.task_loss(weights, query)

    def classifier_loss(self, batch: TrainingBatch) -> Tensor:
        """Stage C: each dataset's classifier on its own labels, and the shared one on them all."""
        with torch.no_grad():
            features = self.network.extractor(batch.inputs)
        loss = partial(classification_loss, features, batch.inputs.present, targets=batch.targets)
        return loss(self.network.heads[batch.heads]) + loss(self.network.heads[0])


def _episodes(
    corpus: Corpus, settings: StageSettings, rng: np.random.Generator
) -> list[tuple[TrainingBatch, TrainingBatch]]:
    """Pair sources with the target. With no target named, the datasets take turns as it."""
    target = corpus.target or str(rng.choice(corpus.datasets(True) or corpus.datasets(False)))
    has_maps = corpus.unlabelled[target].has_maps
    alike = [name for name in corpus.datasets(has_maps) if name != target]
    sources = alike or corpus.datasets(not has_maps) or [target]
    count = max(1, (settings.batch_maps if has_maps else settings.batch_series) // 2)
    episodes = []
    for source in rng.permutation(sources)[: settings.pairs]:
        drawn = corpus.labelled[source].draw(2 * count, rng)
        support = drawn[:count] + corpus.unlabelled[target].draw(count, rng)
        query = drawn[count:] + corpus.labelled[target].draw(count, rng)
        episodes.append((corpus.batch(support, rng), corpus.batch(query, rng)))
    return episodes


def meta_train(
    network: Network,
    corpus: Corpus,
    settings: StageSettings,
    seed: int,
    checkpoint: Checkpoint | None,
    decoupled: bool = True,
) -> None:
    """Alternate stages B and C. Unless ``decoupled``, B alone trains one classifier as well."""
    learner = MetaLearner(network, settings, decoupled)
    groups = [network.extractor.parameters(), learner.projection.parameters(), [network.heads]]
    optimizer = torch.optim.Adam([{"params": group} for group in groups])
    rates = (settings.meta_rate, settings.head_rate, settings.head_rate)
    title = "Stages B and C" if decoupled else "Stage B"
    for step, rng in training_steps(title, settings.cycles, seed, learner, optimizer, checkpoint):
        set_cosine_rate(optimizer, 1.0, step, settings.cycles, warm_up=0.1)
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] *= rate
        episodes = _episodes(corpus, settings, rng)
        for support, query in episodes:
            (learner.meta_loss(support, query) / len(episodes)).backward()
        _descend(optimizer)
        for _ in range(settings.head_steps if decoupled else 0):
            _descend(optimizer, learner.classifier_loss(corpus.mixed_batch(settings, rng)))
    if not decoupled:
        _share_head(network)


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor | None = None) -> None:
    """One step for the parameters that have a gradient; the others do not move."""
    if loss is not None:
        loss.backward()
    nn.utils.clip_grad_norm_([w for group in optimizer.param_groups for w in group["params"]], 2.0)
    optimizer.step()
    optimizer.zero_grad()


@torch.no_grad()
def _share_head(network: Network) -> None:
    network.heads[1:] = network.heads[0]
