"""The classification and alignment losses. A target of -1 marks an unlabelled component."""

import torch
from torch import Tensor
from torch.nn import functional as F

from metaclean.classify.network import branch_logits, joint_logit
from metaclean.training.metrics import SIGNAL_COST

_SMOOTHING = 0.01
_BRANCH_WEIGHT = 0.5
_CONFIDENT = 0.9
_TEMPERATURE = 0.1


def costly_errors(logits: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy, in which losing a network costs more than keeping an artefact."""
    smoothed = targets.clamp(_SMOOTHING, 1 - _SMOOTHING).expand_as(logits)
    costs = torch.where(targets == 1, SIGNAL_COST, 1.0)
    return costs * F.binary_cross_entropy_with_logits(logits, smoothed, reduction="none")


def classification_loss(features: Tensor, say: Tensor, heads: Tensor, targets: Tensor) -> Tensor:
    """Cross-entropy of the joint vote, plus that of each branch so that its vote means something.

    Components with and without maps weigh the same in total, however many there are of each.
    """
    votes = branch_logits(features, heads)
    logits = torch.cat([joint_logit(votes, say)[:, None], votes], 1)
    losses = costly_errors(logits, targets[:, None])
    each = losses[:, 0] + _BRANCH_WEIGHT * (losses[:, 1:] * say).sum(1) / say.sum(1)
    groups = torch.stack([say[:, 0], 1 - say[:, 0]]) * (targets >= 0)
    return ((groups * each).sum(1) / groups.sum(1).clamp_min(1)).sum()


def with_pseudo_labels(logits: Tensor, targets: Tensor) -> Tensor:
    """Give unlabelled components the model's own label, where it is confident."""
    p_signal = logits.detach().sigmoid()
    is_confident = (targets < 0) & (torch.maximum(p_signal, 1 - p_signal) >= _CONFIDENT)
    return torch.where(is_confident, p_signal.round(), targets)


def alignment_loss(embeddings: Tensor, targets: Tensor) -> Tensor:
    """The supervised contrastive loss (Khosla et al., 2020), which draws each class together."""
    labelled = targets >= 0
    others = ~torch.eye(len(targets), dtype=torch.bool, device=targets.device) & labelled
    positives = others & (targets[:, None] == targets)
    unit = F.normalize(embeddings, dim=1)
    log_shares = (unit @ unit.T / _TEMPERATURE).masked_fill(~others, -1e4).log_softmax(1)
    each = -(log_shares * positives).sum(1) / positives.sum(1).clamp_min(1)
    return each.sum() / positives.any(1).sum().clamp_min(1)
