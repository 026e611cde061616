"""Fitting the branch that reads the measures. They fit in memory, so it takes seconds."""

from collections.abc import Sequence

import torch
from torch import Tensor

from metaclean.classify.network import MeasureBranch, Network, branch_logits
from metaclean.learning.loop import seed_everything, set_cosine_rate
from metaclean.training.losses import costly_errors
from metaclean.training.sampling import Item, stacked_measures

_BATCH, _RATE, _WEIGHT_DECAY = 128, 3e-3, 0.1
_JITTER = 0.8  # SDs
_MIN_SCALE = 1e-3


def fit_measure_branch(network: Network, items: Sequence[Item], steps: int, seed: int) -> None:
    seed_everything(seed)
    branch, device = network.extractor.measures, network.heads.device
    measures = torch.tensor(stacked_measures(items), device=device)
    targets = torch.tensor([float(item.target) for item in items], device=device)
    has_map = torch.tensor([item.run.anatomy is not None for item in items], device=device)
    _set_scales(branch, measures, has_map)
    z = branch.standardised(measures)

    head = network.heads[0, -1].detach().clone().requires_grad_()
    weights = [*branch.parameters(), head]
    optimizer = torch.optim.AdamW(weights, weight_decay=_WEIGHT_DECAY, fused=True)
    groups = [rows.nonzero()[:, 0] for rows in (has_map, ~has_map) if rows.any()]
    for step in range(steps):
        set_cosine_rate(optimizer, _RATE, step, steps)
        rows = torch.cat([group[torch.randint(len(group), (_BATCH,))] for group in groups])
        hidden = branch(z[rows] + _JITTER * torch.randn_like(z[rows]), has_map[rows, None])
        costly_errors(branch_logits(branch.summary(hidden), head), targets[rows]).mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    network.heads.data[0, -1] = head.data


def _set_scales(branch: MeasureBranch, measures: Tensor, has_map: Tensor) -> None:
    """From the components with maps, if there are any: the others lack most measures."""
    reference = measures[has_map] if has_map.any() else measures
    scale, centre = torch.std_mean(reference, 0, correction=0)
    branch.centre.copy_(centre)
    branch.scale.copy_(scale.clamp_min(_MIN_SCALE))
