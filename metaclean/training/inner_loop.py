"""MAML's inner loop: the gradient steps that fit a classifier to a few labels.

Stage B differentiates through them, learning their sizes too, and ``adapt`` takes them.
"""

import torch
from torch import Tensor

from metaclean.classify.network import Network, branch_logits, joint_logit

FEWEST_LABELS, MOST_LABELS = 4, 24  # in the episodes that stage B trains on
_DAMPING = 10  # labels; fewer than this take smaller steps


def adapted_head(
    network: Network, head: Tensor, features: Tensor, say: Tensor, targets: Tensor
) -> Tensor:
    """``features`` (components, branches, width) are a domain's, with or without ``targets``.

    Steps are taken about the domain's own centre, which its unlabelled components help to find.
    A branch has a rate for each feature, for the strength of its vote, and for its bias.
    """
    centre, weights = features.mean(0), head[:, :-1]
    centred = features - centre
    votes = (centred * weights).sum(-1)
    rates = network.log_rates.exp()
    feature_rates = rates[:, :-2] / (centred.square().mean(0).sum(-1, keepdim=True) + 1)
    vote_rates = rates[:, -2] / (votes.square().mean(0) + 1)
    shares = (targets >= 0) / ((targets >= 0).sum() + _DAMPING)
    for _ in range(int(network.inner_steps)):
        errors = shares * (joint_logit(branch_logits(features, head), say).sigmoid() - targets)
        step = feature_rates * torch.einsum("n,nbw->bw", errors, centred)
        step = step + (vote_rates * (errors @ votes))[:, None] * weights
        bias_step = rates[:, -1] * errors.sum() - (step * centre).sum(-1)
        head = head - torch.cat([step, bias_step[:, None]], 1)
    return head
