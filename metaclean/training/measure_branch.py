"""Fitting the branch that reads the measures. They fit in memory, so it takes seconds."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from metaclean.classify.measures import N_TEMPORAL
from metaclean.classify.network import MeasureBranch, Network, branch_logits
from metaclean.learning.loop import seed_everything, set_cosine_rate
from metaclean.training.sampling import Item, stacked_measures
from metaclean.training.site_head import Examples, most_probable_change

_BATCH, _RATE, _WEIGHT_DECAY = 128, 3e-3, 0.1
_JITTER = 0.4  # SDs
_SMOOTHING = 0.01
_MIN_SCALE = 1e-3
_BIAS_PRIOR_SD = 10.0  # the weights' is 1


def fit_measure_branch(network: Network, items: Sequence[Item], steps: int, seed: int) -> None:
    """Train the perceptron on every label, then regress on what it misses where there is a map."""
    seed_everything(seed)
    branch, device = network.extractor.measures, network.heads.device
    measures = torch.tensor(stacked_measures(items), device=device)
    targets = torch.tensor([float(item.target) for item in items], device=device)
    has_map = torch.tensor([item.run.anatomy is not None for item in items], device=device)
    _set_scales(branch, measures, has_map)
    z = branch.standardised(measures)

    head = network.heads[0, -1].detach().clone().requires_grad_()
    optimizer = torch.optim.AdamW(
        [*branch.perceptron.parameters(), head], weight_decay=_WEIGHT_DECAY, fused=True
    )

    def vote(values: Tensor) -> Tensor:
        return branch_logits(branch.perceptron(values[:, :N_TEMPORAL]), head[1:])

    groups = [rows.nonzero()[:, 0] for rows in (has_map, ~has_map) if rows.any()]
    for step in range(steps):
        set_cosine_rate(optimizer, _RATE, step, steps)
        rows = torch.cat([group[torch.randint(len(group), (_BATCH,))] for group in groups])
        logits = vote(z[rows] + _JITTER * torch.randn_like(z[rows]))
        smoothed = targets[rows].clamp(_SMOOTHING, 1 - _SMOOTHING)
        F.binary_cross_entropy_with_logits(logits, smoothed).backward()
        optimizer.step()
        optimizer.zero_grad()

    with torch.no_grad():
        head[0] = 1
        network.heads[0, -1] = head
        _regress(branch, z[has_map], vote(z[has_map]), targets[has_map])


def _set_scales(branch: MeasureBranch, measures: Tensor, has_map: Tensor) -> None:
    """From the components with maps, if there are any: the others lack most measures."""
    reference = measures[has_map] if has_map.any() else measures
    scale, centre = torch.std_mean(reference, 0, correction=0)
    branch.centre.copy_(centre)
    branch.scale.copy_(scale.clamp_min(_MIN_SCALE))


def _regress(branch: MeasureBranch, z: Tensor, votes: Tensor, targets: Tensor) -> None:
    """To convergence: gradient steps miss the contrasts between measures that are much alike."""
    design = np.pad(z.cpu().double().numpy(), ((0, 0), (0, 1)), constant_values=_BIAS_PRIOR_SD)
    examples = Examples(design, votes.cpu().numpy(), targets.cpu().numpy() == 1)
    weights = torch.tensor(most_probable_change([(examples, 1.0)], prior_sd=1.0))
    branch.regression.weight.copy_(weights[:-1])
    branch.regression.bias.copy_(weights[-1] * _BIAS_PRIOR_SD)
