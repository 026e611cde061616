"""The feature extractor: residual CNNs on the map, the time course and its wavelet image,
joined by fusion gates (Lim et al., 2024), and a fourth branch on the component's measures.
Each dataset has a linear classifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from metaclean.classify import ARCHITECTURE, FIRST_ARCHITECTURE
from metaclean.classify.measures import N_MEASURES, N_TEMPORAL, N_WITHOUT_PEAKS
from metaclean.classify.wavelets import MorletBank

CONVOLVED = ("map", "series", "wavelet")
BRANCHES = (*CONVOLVED, "measures")
WIDTH = 32
_MAX_Z = 5
_CONV: dict[int, Any] = {1: nn.Conv1d, 2: nn.Conv2d, 3: nn.Conv3d}
_NORM: dict[int, Any] = {1: nn.BatchNorm1d, 2: nn.BatchNorm2d, 3: nn.BatchNorm3d}


@dataclass(frozen=True)
class Batch:
    """``volumes`` (n, 4, x, y, z) belong to the first n components. ``series``
    (components, 2, time) and ``measures`` are ignored where ``has_series`` is false."""

    volumes: Tensor
    series: Tensor
    measures: Tensor
    has_series: Tensor

    @property
    def present(self) -> Tensor:
        """(components, branches): 1 where the branch has an input."""
        has_map = torch.arange(len(self.series), device=self.series.device) < len(self.volumes)
        return torch.stack([has_map, *[self.has_series] * 3], 1).to(self.series.dtype)


def _convolution(dims: int, n_in: int, n_out: int, size: int, stride: int = 1) -> nn.Sequential:
    return nn.Sequential(
        _CONV[dims](n_in, n_out, size, stride, size // 2, bias=False), _NORM[dims](n_out)
    )


def _pooled(features: Tensor) -> Tensor:
    flat = features.flatten(2)
    return torch.cat([flat.mean(2), flat.amax(2)], 1)


def _reweighted(features: Tensor, logits: Tensor) -> Tensor:
    return features * 2 * logits.sigmoid().reshape(*logits.shape, *[1] * (features.ndim - 2))


def _gate(n_in: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(n_in, WIDTH), nn.ReLU(), nn.Linear(WIDTH, n_out))


class Residual(nn.Module):
    def __init__(self, dims: int, stride: int) -> None:
        super().__init__()
        size = 5 if dims == 1 else 3
        self.stride = stride
        self.first = _convolution(dims, WIDTH, WIDTH, size, stride)
        self.second = _convolution(dims, WIDTH, WIDTH, size)

    def forward(self, features: Tensor) -> Tensor:
        skip = features[
            (slice(None),) * 2 + (slice(None, None, self.stride),) * (features.ndim - 2)
        ]
        return (skip + self.second(self.first(features).relu())).relu()


class SpatialAttention(nn.Module):
    def __init__(self, dims: int) -> None:
        super().__init__()
        self.weigh = _CONV[dims](2, 1, 3, padding=1)

    def forward(self, features: Tensor) -> Tensor:
        summary = torch.stack([features.mean(1), features.amax(1)], 1)
        return features * 2 * self.weigh(summary).sigmoid()


class Branch(nn.Module):
    def __init__(self, dims: int, n_channels: int, strides: Sequence[int]) -> None:
        super().__init__()
        size = 7 if dims == 1 else 3
        self.stem = nn.Sequential(
            _convolution(dims, n_channels, WIDTH // 2, size, 2),
            nn.ReLU(),
            _convolution(dims, WIDTH // 2, WIDTH, size, 2),
            nn.ReLU(),
        )
        self.blocks = nn.ModuleList(Residual(dims, stride) for stride in strides)
        self.channel_gate = _gate(2 * WIDTH, WIDTH)
        self.attention = nn.ModuleList(SpatialAttention(dims) for _ in strides[1:])
        self.summary = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, inputs: Tensor) -> Tensor:
        """The stem and the first two blocks, which need no other branch."""
        features = self.blocks[1](self.blocks[0](self.stem(inputs)))
        return self.attention[0](_reweighted(features, self.channel_gate(_pooled(features))))


class _OnMeasures(nn.Module):
    centre: Tensor
    scale: Tensor

    def __init__(self, n_measures: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(n_measures))
        self.register_buffer("scale", torch.ones(n_measures))

    def standardised(self, measures: Tensor) -> Tensor:
        return ((measures[:, : len(self.scale)] - self.centre) / self.scale).clamp(-_MAX_Z, _MAX_Z)


def _perceptron(n_in: int, n_hidden: int, n_out: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Linear(n_in, n_hidden), nn.GELU(), nn.Linear(n_hidden, n_out), nn.GELU()
    )


class MeasureBranch(_OnMeasures):
    """A perceptron on the temporal measures and, where there is a map, one on them all."""

    def __init__(self) -> None:
        super().__init__(N_MEASURES)
        self.temporal = _perceptron(N_TEMPORAL, 3 * WIDTH, WIDTH)
        self.whole = _perceptron(N_MEASURES, 8 * WIDTH, WIDTH)
        self.summary = nn.Linear(2 * WIDTH, WIDTH)

    def forward(self, z: Tensor, has_map: Tensor) -> Tensor:
        """``z`` is standardised."""
        return torch.cat([self.temporal(z[:, :N_TEMPORAL]), self.whole(z) * has_map], 1)


class FirstMeasureBranch(_OnMeasures):
    """Of the first architecture, where the map's measures make a single, linear feature."""

    def __init__(self) -> None:
        super().__init__(N_WITHOUT_PEAKS)
        self.perceptron = _perceptron(N_TEMPORAL, 3 * WIDTH, WIDTH - 1)
        self.regression = nn.Linear(N_WITHOUT_PEAKS, 1)
        self.summary = nn.Identity()

    def forward(self, z: Tensor, has_map: Tensor) -> Tensor:
        return torch.cat([self.regression(z) * has_map, self.perceptron(z[:, :N_TEMPORAL])], 1)


class Extractor(nn.Module):
    """Components -> (components, branches, WIDTH) features, zero for a missing input."""

    def __init__(self, architecture: int) -> None:
        super().__init__()
        self.wavelets = MorletBank()
        shapes = ((3, 4, (2, 1, 1, 1)), (1, 2, (2, 2, 2, 1)), (2, 1, (2, 2, 1, 1)))
        self.branches = nn.ModuleDict(
            {name: Branch(*shape) for name, shape in zip(CONVOLVED, shapes, strict=True)}
        )
        self.fusion = nn.ModuleList(_gate(6 * WIDTH, 3 * WIDTH) for _ in range(2))
        is_first = architecture == FIRST_ARCHITECTURE
        self.measures: Any = FirstMeasureBranch() if is_first else MeasureBranch()

    def forward(self, batch: Batch) -> Tensor:
        return self.summarise(self.pooled(batch), batch.present)

    @property
    def summaries(self) -> list[Any]:
        """Each branch's last layer."""
        return [branch.summary for branch in (*self.branches.values(), self.measures)]

    def summarise(self, pooled: Sequence[Tensor], present: Tensor) -> Tensor:
        features = [layer(values) for layer, values in zip(self.summaries, pooled, strict=True)]
        return torch.stack(features, 1) * present[..., None]

    def pooled(self, batch: Batch) -> list[Tensor]:
        """What each branch's last layer reads."""
        inputs = (batch.volumes, batch.series.asinh(), self.wavelets(batch.series[:, 0]))
        branches: list[Any] = list(self.branches.values())
        present = batch.present[:, :-1, None]
        maps = {i: branches[i](values) for i, values in enumerate(inputs) if len(values)}

        def gathered() -> Tensor:
            rows = {i: _pooled(m) for i, m in maps.items()}
            filled = [rows.get(index, rows[1][:0]) for index in range(len(CONVOLVED))]
            padded = [nn.functional.pad(r, (0, 0, 0, len(present) - len(r))) for r in filled]
            return torch.stack(padded, 1) * present

        for stage, fusion in enumerate(self.fusion, start=1):
            maps = {i: branches[i].blocks[stage + 1](m) for i, m in maps.items()}
            gates = fusion(gathered().flatten(1)).unflatten(1, (len(CONVOLVED), WIDTH))
            maps = {
                i: branches[i].attention[stage](_reweighted(m, gates[: len(m), i]))
                for i, m in maps.items()
            }
        measured = self.measures(self.measures.standardised(batch.measures), present[:, 0])
        return [*gathered().unbind(1), measured]


class Network(nn.Module):
    """An extractor with its classifiers. ``heads`` is (classifiers, branches, WIDTH + 1).

    Stage B sets how adaptation goes: ``inner_steps`` steps at the learned ``log_rates``.
    """

    inner_steps: Tensor

    def __init__(self, n_heads: int = 1, architecture: int = ARCHITECTURE) -> None:
        super().__init__()
        self.architecture, self.extractor = architecture, Extractor(architecture)
        self.heads = nn.Parameter(0.1 * torch.randn(len(BRANCHES), WIDTH + 1).repeat(n_heads, 1, 1))
        self.register_buffer("inner_steps", torch.tensor(0), architecture != FIRST_ARCHITECTURE)
        if architecture != FIRST_ARCHITECTURE:
            self.log_rates = nn.Parameter(torch.zeros(len(BRANCHES), WIDTH + 2))

    def say(self, present: Tensor) -> Tensor:
        """Each branch's weight in the joint vote. The convolutions err together, as their gates
        join them, so the measures count twice."""
        weight = 1 if self.architecture == FIRST_ARCHITECTURE else 2
        return torch.cat([present[..., :-1], weight * present[..., -1:]], -1)


def branch_logits(features: Tensor, head: Tensor) -> Tensor:
    """Each branch's log-odds of signal. ``head`` is one classifier, or one per component."""
    return (features * head[..., :-1]).sum(-1) + head[..., -1]


def joint_logit(votes: Tensor, say: Tensor) -> Tensor:
    """The weighted mean of the branches' log-odds: linear in all the features."""
    return (votes * say).sum(-1) / say.sum(-1)
