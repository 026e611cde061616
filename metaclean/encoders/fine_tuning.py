"""Supervised training of an encoder's network under a linear head."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from sklearn.model_selection import StratifiedGroupKFold
from torch import Tensor, nn
from torch.nn import functional

from metaclean.connectome.cohort import Cohort
from metaclean.core.errors import InputError
from metaclean.core.options.encoders import EncoderSettings
from metaclean.encoders.linear import fit_linear
from metaclean.encoders.splits import check_class_sizes
from metaclean.learning.loop import load_arrays, set_cosine_rate, state_arrays, training_steps

Labels = Sequence[object] | np.ndarray

VALIDATION_FOLDS = 7  # one of them, about 15% of the people, chooses the step to keep
_N_VALIDATIONS = 10


class LinearHead(nn.Linear):
    def __init__(self, n_features: int, classes: Sequence[object]) -> None:
        super().__init__(n_features, len(classes))
        self.classes = list(classes)

    def probabilities(self, features: np.ndarray) -> np.ndarray:
        with torch.no_grad():
            logits = self(torch.as_tensor(features, device=self.weight.device))
        return logits.double().softmax(1).cpu().numpy()


def fine_tune(
    network: nn.Module,
    embed: Callable[[Sequence[int]], Tensor],
    frozen: np.ndarray,
    cohort: Cohort,
    labels: Labels,
    settings: EncoderSettings,
    seed: int,
) -> LinearHead:
    """Train ``network`` in place, and keep the step with the least loss on held-back people.

    ``embed`` maps row numbers to features, which are ``frozen`` before any step.
    """
    if len(labels) != len(cohort):
        raise InputError("y", f"has {len(labels)} values for {len(cohort)} runs", "Give one each")
    people = np.array(cohort.participant_ids)
    check_class_sizes(np.asarray(labels), people, VALIDATION_FOLDS, cohort.source)
    classes, codes = np.unique(np.asarray(labels), return_inverse=True)
    splitter = StratifiedGroupKFold(VALIDATION_FOLDS, shuffle=True, random_state=seed)
    train, validation = next(splitter.split(codes, codes, people))

    # Starting from the frozen probe keeps a random head's gradients from undoing the pretraining.
    probe = fit_linear(frozen[train], codes[train], people[train], seed=seed)
    device = next(network.parameters()).device
    head = LinearHead(frozen.shape[1], classes.tolist())
    load_arrays(head, {"weight": probe.weights, "bias": probe.biases})
    both = nn.ModuleList([network, head.to(device)]).eval()  # batch statistics stay as pretrained
    targets = torch.as_tensor(codes, device=device)

    def loss_of(rows: np.ndarray) -> Tensor:
        return functional.cross_entropy(head(embed(rows.tolist())), targets[rows], reduction="sum")

    @torch.no_grad()
    def validation_loss() -> float:
        parts = np.array_split(validation, -(-len(validation) // settings.batch_size))
        return sum(loss_of(rows).item() for rows in parts)

    least, best = validation_loss(), state_arrays(both)
    n_steps, optimizer = settings.tuning_steps, torch.optim.Adam(both.parameters())
    for step, rng in training_steps("fine-tuning", n_steps, seed, both, optimizer):
        set_cosine_rate(optimizer, settings.tuning_rate, step, n_steps)
        optimizer.zero_grad()
        loss_of(rng.permutation(train)[: settings.batch_size]).backward()
        optimizer.step()
        if (n_steps - step - 1) % max(1, n_steps // _N_VALIDATIONS) == 0:
            loss = validation_loss()
            if loss < least:
                least, best = loss, state_arrays(both)
    load_arrays(both, best)
    return head
