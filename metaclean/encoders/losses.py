"""The two self-supervised objectives."""

import torch
from torch import Tensor
from torch.nn import functional


def simclr_loss(first: Tensor, second: Tensor, temperature: float) -> Tensor:
    """SimCLR's loss on two views (subjects x features) of the same subjects, row for row.

    Each of the 2N views must pick its partner from the other 2N - 1 by cosine similarity.
    """
    views = functional.normalize(torch.cat([first, second]))
    logits = (views @ views.T / temperature).fill_diagonal_(-torch.inf)
    partners = torch.arange(len(views), device=views.device).roll(len(first))
    return functional.cross_entropy(logits, partners)


def hfmca_loss(low: Tensor, high: Tensor, ridge: float = 1e-3) -> Tensor:
    """``logdet J - logdet R_H - logdet R_L``, which is at most 0, from uncentred moments.

    ``low`` is views x graphs x features and ``high`` is graphs x features. J is the joint moment
    matrix ``[[R_H, P], [P', R_L]]``, and every matrix has ``ridge`` added to its diagonal.
    """
    # The moments can be rank-deficient, and float32 rounding then rivals the ridge.
    low, high = low.double(), high.double()
    views = low.flatten(0, 1)
    high_moment = high.T @ high / len(high)
    low_moment = views.T @ views / len(views)
    cross = high.T @ low.mean(0) / len(high)
    joint = torch.cat([torch.cat([high_moment, cross], 1), torch.cat([cross.T, low_moment], 1)])

    def logdet(moment: Tensor) -> Tensor:
        identity = torch.eye(len(moment), dtype=moment.dtype, device=moment.device)
        return torch.logdet(moment + ridge * identity)

    return (logdet(joint) - logdet(high_moment) - logdet(low_moment)).float()
