"""The three stages: pretraining (A), meta-learning (B) and decoupled classifiers (C)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from metaclean.classify.model import SHARED_HEAD
from metaclean.classify.network import BRANCHES, WIDTH, Network, branch_logits, joint_logit
from metaclean.core.options.training import StageSettings
from metaclean.learning.loop import Checkpoint, seed_everything, set_cosine_rate, training_steps
from metaclean.training.cache import CachedRun
from metaclean.training.episodes import Components, estranged, joined, read_domains, split_labels
from metaclean.training.inner_loop import adapted_head
from metaclean.training.losses import (
    alignment_loss,
    classification_loss,
    costly_errors,
    with_pseudo_labels,
)
from metaclean.training.measure_branch import fit_measure_branch
from metaclean.training.sampling import Pool, TrainingBatch, assemble, draw_across

_MAPS_PER_CYCLE = 2  # of each dataset, that stages B and C read
_EPISODE_SIZE, _HEAD_BATCH = 64, 256
_RATE_OF_RATES = 0.03


class Corpus:
    """Training runs, grouped by dataset. ``target`` is the dataset that stage B adapts to."""

    def __init__(self, runs: Sequence[CachedRun], target: str | None, device: torch.device) -> None:
        datasets = sorted({run.origin.dataset for run in runs})
        self.head_names, self.target, self.device = [SHARED_HEAD, *datasets], target, device
        self.runs = runs
        self.labelled = {
            n: Pool([run for run in runs if run.origin.dataset == n]) for n in datasets
        }

    def datasets(self, has_maps: bool) -> list[str]:
        return [name for name, pool in self.labelled.items() if pool and pool.has_maps == has_maps]

    def mixed_batch(self, settings: StageSettings, rng: np.random.Generator) -> TrainingBatch:
        items = []
        for has_maps, count in ((True, settings.batch_maps), (False, settings.batch_series)):
            pools = [self.labelled[name] for name in self.datasets(has_maps)]
            items += draw_across(pools, count, rng)
        return assemble(items, rng, self.device)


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
        features, present = network.extractor(batch.inputs)[:, :-1], batch.inputs.present[:, :-1]
        head = network.heads[0, :-1]
        _descend(optimizer, classification_loss(features, present, head, batch.targets))
    items = [item for pool in corpus.labelled.values() for item in pool.items]
    fit_measure_branch(network, items, settings.steps, seed)
    network.heads.data[1:] = network.heads.data[0]
    network.eval()


class MetaLearner(nn.Module):
    """The network, and the projection that the alignment loss is taken on."""

    def __init__(self, network: Network, settings: StageSettings) -> None:
        super().__init__()
        self.network, self.alignment = network, settings.alignment
        self.projection = nn.Linear(len(BRANCHES) * WIDTH, WIDTH).to(network.heads)

    def features(self, components: Components) -> Tensor:
        return self.network.extractor.summarise(components.pooled.unbind(1), components.say > 0)

    def meta_loss(self, domain: Components, support: Tensor, query: Tensor) -> Tensor:
        """The loss on ``query`` after adapting to ``support``; its gradient is of second order."""
        features, say = self.features(domain), domain.say
        head = adapted_head(self.network, self.network.heads[0].detach(), features, say, support)
        logits = joint_logit(branch_logits(features, head), say)
        return (costly_errors(logits, query) * (query >= 0)).sum() / (query >= 0).sum().clamp_min(1)

    def paired_loss(self, pair: Components) -> Tensor:
        """A source and a target: both are classified unadapted, and their classes align."""
        features, head = self.features(pair), self.network.heads[0].detach()
        logits = joint_logit(branch_logits(features, head), pair.say)
        embeddings = self.projection(features.flatten(1))
        alignment = alignment_loss(embeddings, with_pseudo_labels(logits, pair.targets))
        classification = classification_loss(features, pair.say, head, pair.targets)
        return classification + self.alignment * alignment

    def classifier_loss(self, components: Components) -> Tensor:
        """Stage C: each dataset's classifier on its own labels."""
        with torch.no_grad():
            features = self.features(components)
        heads = self.network.heads[components.heads]
        return classification_loss(features, components.say, heads, components.targets)


def meta_train(
    network: Network,
    corpus: Corpus,
    settings: StageSettings,
    seed: int,
    checkpoint: Checkpoint | None,
    decoupled: bool = True,
) -> None:
    """Alternate stages B and C. Unless ``decoupled``, every dataset keeps the shared classifier."""
    n_maps, rng = _MAPS_PER_CYCLE * settings.cycles, seed_everything(seed)
    domains = read_domains(network.eval(), corpus.runs, corpus.head_names, n_maps, rng)
    sources = [domain for domain in domains.values() if (domain.targets >= 0).any()]
    targets = [domain for name, domain in domains.items() if corpus.target in (None, name[0])]
    pooled = joined(sources)
    labelled = pooled[pooled.targets >= 0]

    network.inner_steps.fill_(settings.inner_steps)
    network.log_rates.data.fill_(np.log(max(settings.inner_rate, 1e-12)))
    learner = MetaLearner(network, settings)
    last_layers = [w for layer in network.extractor.summaries for w in layer.parameters()]
    groups = [last_layers, [*learner.projection.parameters(), network.heads], [network.log_rates]]
    optimizer = torch.optim.Adam([{"params": group} for group in groups])
    rates = (settings.meta_rate, settings.head_rate, _RATE_OF_RATES)
    title = "Stages B and C" if decoupled else "Stage B"
    for step, rng in training_steps(title, settings.cycles, seed, learner, optimizer, checkpoint):
        set_cosine_rate(optimizer, 1.0, step, settings.cycles, warm_up=0.1)
        for group, rate in zip(optimizer.param_groups, rates, strict=True):
            group["lr"] *= rate
        for _ in range(settings.pairs):
            source, target = (
                among[rng.integers(len(among))].sample(_EPISODE_SIZE, rng)
                for among in (sources, targets)
            )
            loss = learner.paired_loss(joined([source, target]))
            loss += learner.meta_loss(estranged(source, rng), *split_labels(source.targets, rng))
            (loss / settings.pairs).backward()
        _descend(optimizer)
        for _ in range(settings.head_steps if decoupled else 0):
            _descend(optimizer, learner.classifier_loss(labelled.sample(_HEAD_BATCH, rng)))
    for index in range(len(corpus.head_names)):
        if not decoupled or index not in labelled.heads:
            network.heads.data[index] = network.heads.data[0]


def _descend(optimizer: torch.optim.Optimizer, loss: Tensor | None = None) -> None:
    """One step for the parameters that have a gradient; the others do not move."""
    if loss is not None:
        loss.backward()
    nn.utils.clip_grad_norm_([w for group in optimizer.param_groups for w in group["params"]], 2.0)
    optimizer.step()
    optimizer.zero_grad()
