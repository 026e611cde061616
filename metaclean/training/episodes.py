"""Domains for stages B and C, as the frozen convolutions read them, and their episodes."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from metaclean.classify.network import Network
from metaclean.classify.predict import batches
from metaclean.training.cache import CachedRun
from metaclean.training.entries import UNLABELLED
from metaclean.training.inner_loop import FEWEST_LABELS, MOST_LABELS

_SERIES_PER_MAP = 10  # they cost a tenth as much to read


@dataclass(frozen=True, eq=False)
class Components:
    """``pooled`` (components, branches, width) is what the branches' last layers read, and
    ``heads`` the index of each component's own classifier."""

    pooled: Tensor
    say: Tensor
    targets: Tensor
    heads: Tensor

    def __len__(self) -> int:
        return len(self.targets)

    def __getitem__(self, rows: np.ndarray | Tensor) -> "Components":
        return Components(*(part[rows] for part in vars(self).values()))

    def sample(self, count: int, rng: np.random.Generator) -> "Components":
        return self[rng.choice(len(self), min(count, len(self)), replace=False)]


def joined(parts: Sequence[Components]) -> Components:
    return Components(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


@torch.no_grad()
def read_domains(
    network: Network,
    runs: Sequence[CachedRun],
    head_names: list[str],
    n_maps: int,
    rng: np.random.Generator,
) -> dict[tuple[str, str], Components]:
    """By dataset and pipeline. Whole runs are read until a dataset has ``n_maps`` labels."""
    device = network.heads.device
    found: dict[tuple[str, str], list[Components]] = {}
    counts: Counter[tuple[str, bool]] = Counter()
    for index in np.lexsort((rng.random(len(runs)), np.array([run.is_derived for run in runs]))):
        run, n_labels = runs[index], int((runs[index].targets >= 0).sum())
        dataset = run.origin.dataset
        if counts[dataset, n_labels > 0] >= n_maps * (1 if run.maps_file else _SERIES_PER_MAP):
            continue
        counts[dataset, n_labels > 0] += n_labels or len(run.targets)
        read = [
            (torch.stack(network.extractor.pooled(batch), 1), batch.present)
            for batch in batches(run.inputs(), device)
        ]
        pooled, present = map(torch.cat, zip(*read, strict=True))
        targets = torch.tensor(run.targets, dtype=pooled.dtype, device=device)
        heads = torch.full_like(targets, head_names.index(dataset), dtype=torch.long)
        found.setdefault((dataset, run.pipeline), []).append(
            Components(pooled, network.say(present), targets, heads)
        )
    return {name: joined(parts) for name, parts in found.items()}


def estranged(domain: Components, rng: np.random.Generator) -> Components:
    """As a far-off scanner would look: some branches are biased, and some tell little.

    Stage A has already fitted the real domains, so they would leave the inner loop nothing to do.
    """
    branches = []
    for own in domain.pooled.unbind(1):
        first, second = rng.integers(len(own), size=2)
        bias = rng.choice([0, rng.uniform(0, 1.5)]) * (own[first] - own[second])
        blur = rng.choice([0, rng.uniform(0.3, 1)], p=(0.65, 0.35))
        stranger = own.mean(0).lerp(own[rng.permutation(len(own))], rng.uniform(0.3, 1))
        branches.append(own.lerp(stranger, float(blur)) + bias)
    return replace(domain, pooled=torch.stack(branches, 1))


def split_labels(targets: Tensor, rng: np.random.Generator) -> tuple[Tensor, Tensor]:
    """The support's targets, which a person would give, and the query's, which are the rest."""
    labelled = rng.permutation(np.flatnonzero(targets.cpu().numpy() >= 0))
    count = min(int(rng.integers(FEWEST_LABELS, MOST_LABELS + 1)), len(labelled) // 2)
    support, query = targets.clone(), targets.clone()
    support[labelled[count:]], query[labelled[:count]] = UNLABELLED, UNLABELLED
    return support, query
