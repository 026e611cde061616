"""From a run's network inputs to probabilities of signal."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from metaclean.classify.inputs import GRID_SHAPE, SERIES_LENGTH, Inputs, window
from metaclean.classify.model import Model
from metaclean.classify.network import Batch, Network, branch_logits, joint_logit

_BATCH_WITH_MAPS, _BATCH_WITHOUT = 16, 256


@dataclass(frozen=True, eq=False)
class Prediction:
    """``votes`` is each branch's own probability, as (components, branches)."""

    p_signal: np.ndarray
    logits: np.ndarray
    votes: np.ndarray
    features: np.ndarray


def series_window(n_seconds: int) -> np.ndarray:
    """The samples that the network reads: the middle of a run that is longer than its window."""
    return window(n_seconds, max(0, (n_seconds - SERIES_LENGTH) // 2))


def make_batch(inputs: Inputs, device: torch.device) -> Batch:
    volumes = torch.empty(0, 4, *GRID_SHAPE)
    if inputs.maps is not None:
        volumes = torch.empty(len(inputs), 4, *GRID_SHAPE, memory_format=torch.channels_last_3d)
        volumes[:, :2], volumes[:, 2:] = (
            torch.tensor(inputs.maps),
            torch.tensor(inputs.anatomy),
        )
    series = inputs.series.take(series_window(inputs.series.shape[-1]), axis=-1)
    parts = (volumes, series, inputs.measures, np.ones(len(inputs), bool))
    return Batch(*(torch.as_tensor(part, device=device) for part in parts))


def batches(inputs: Inputs, device: torch.device) -> Iterator[Batch]:
    size = _BATCH_WITHOUT if inputs.maps is None else _BATCH_WITH_MAPS
    for start in range(0, len(inputs), size):
        yield make_batch(inputs[start : start + size], device)


@torch.no_grad()
def extract_features(members: Sequence[Network], inputs: Inputs) -> tuple[Tensor, Tensor]:
    """Features as (components, members, branches, width), and which branches had an input."""
    features, present = [], []
    for batch in batches(inputs, members[0].heads.device):
        features.append(torch.stack([member.eval().extractor(batch) for member in members], 1))
        present.append(batch.present)
    return torch.cat(features), torch.cat(present)


@torch.no_grad()
def predict(model: Model, inputs: Inputs, head: str | None = None) -> Prediction:
    heads = torch.stack([member.heads[model.head_index(head)] for member in model.members])
    features, present = extract_features(model.members, inputs)
    votes = branch_logits(features, heads).mean(1) / model.temperature
    logits = joint_logit(votes, model.members[0].say(present))
    values = (logits.sigmoid(), logits, votes.sigmoid(), features)
    return Prediction(*(value.cpu().numpy() for value in values))
