"""Grad-CAM (Selvaraju et al., 2017): which parts of its three inputs moved the network's score.

With A_c a channel of a branch's stem and w_c the mean gradient of the log-odds over it, the map
is |Σ w_c (A_c - B_c)|. The baseline B is the stem's response to the anatomy alone, or else its mean
over time. The stem is the last layer fine enough to find a source: deeper cells are 32 mm wide.
One score decides both classes, so evidence either way counts.
"""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

from metaclean.classify.inputs import GRID_SHAPE, SERIES_LENGTH, Inputs, resampler_for
from metaclean.classify.model import Model
from metaclean.classify.network import CONVOLVED, Batch, Network, branch_logits, joint_logit
from metaclean.classify.predict import Prediction, predict, series_window
from metaclean.core.structures import Decomposition


@dataclass(frozen=True, eq=False)
class GradCam:
    """The maps of the components ``rows``, on the stems' coarse cells.

    ``maps`` is (rows, x, y, z), ``series`` (rows, time) and ``wavelet`` (rows, filters, time).
    """

    rows: np.ndarray
    maps: np.ndarray
    series: np.ndarray
    wavelet: np.ndarray
    architecture: int

    def at_voxels(self, decomposition: Decomposition, voxels: np.ndarray) -> np.ndarray:
        """(rows, n): the maps at the run's ``voxels`` (3, n), and 0 beyond the network's view."""
        resampler = resampler_for(decomposition, self.architecture)
        ramps = np.indices(GRID_SHAPE, np.float32) + 1  # from 1, so that 0 means out of view
        positions = np.stack([resampler.to_run(ramp)[tuple(voxels)] - 1 for ramp in ramps])
        return _sample(self.maps, positions, GRID_SHAPE) * (positions > -0.5).all(axis=0)

    def over_time(self, n_seconds: int) -> np.ndarray:
        """(rows, seconds), and 0 where a long run lies outside the network's window."""
        return _unfold(self.series, n_seconds)

    def over_wavelets(self, n_filters: int, n_seconds: int) -> np.ndarray:
        """(rows, filters, seconds)"""
        to_filters = _interpolation(np.arange(n_filters), n_filters, self.wavelet.shape[1])
        return to_filters @ _unfold(self.wavelet, n_seconds)


def explain(
    model: Model, inputs: Inputs, head: str | None = None, rows: np.ndarray | None = None
) -> tuple[Prediction, GradCam]:
    """Predict ``rows`` (by default all) and explain them, in one pass through the network."""
    if rows is not None:
        inputs = inputs[rows]
    with ExitStack() as stack:
        watched = [stack.enter_context(_watch(m, model.head_index(head))) for m in model.members]
        prediction = predict(model, inputs, head)
    # The ensemble's score is a mean, so its members' maps add up before losing their signs.
    maps, series, wavelet = [
        torch.stack([torch.cat(member[name]) for member in watched]).mean(0).abs().numpy()
        for name in CONVOLVED
    ]
    rows = np.arange(len(inputs)) if rows is None else rows
    return prediction, GradCam(rows, maps, series, wavelet, model.architecture)


@contextmanager
def _watch(network: Network, head: int) -> Iterator[dict[str, list[Tensor]]]:
    """Collect each batch's signed maps while ``predict`` runs, leaving its result as it is."""
    cams: dict[str, list[Tensor]] = {name: [] for name in CONVOLVED}
    stems: list[Tensor] = []
    contrasts: list[Tensor] = []

    def start_graph(stem: Any, inputs: tuple[Tensor], activation: Tensor) -> Tensor:
        torch.set_grad_enabled(False)
        contrasts.append(activation - _baseline(stem, inputs[0], activation))
        torch.set_grad_enabled(True)
        stems.append(activation.detach().requires_grad_())
        return stems[-1]

    def finish_graph(_module: Any, inputs: tuple[Batch], features: Tensor) -> Tensor:
        votes = branch_logits(features, network.heads[head])
        score = joint_logit(votes, network.say(inputs[0].present))
        gradients = torch.autograd.grad(score.sum(), stems)
        torch.set_grad_enabled(False)
        for name, contrast, gradient in zip(CONVOLVED, contrasts, gradients, strict=True):
            weights = gradient.mean(tuple(range(2, gradient.ndim)), keepdim=True)
            cams[name].append((weights * contrast).sum(1))
        stems.clear()
        contrasts.clear()
        return features.detach()

    branches: list[Any] = list(network.extractor.branches.values())
    with ExitStack() as hooks:
        for branch in branches:
            hooks.enter_context(branch.stem.register_forward_hook(start_graph))
        hooks.enter_context(network.extractor.register_forward_hook(finish_graph))
        yield cams


def _baseline(stem: Any, inputs: Tensor, activation: Tensor) -> Tensor:
    if inputs.shape[2:] != GRID_SHAPE:
        return activation.mean(tuple(range(2, activation.ndim)), keepdim=True)
    anatomy_alone = inputs[:1].clone()
    anatomy_alone[:, :2] = 0  # the map and its peaks
    return stem.forward(anatomy_alone)


def _interpolation(positions: np.ndarray, n_inputs: int, n_cells: int) -> np.ndarray:
    """(positions, cells): linear weights. A strided convolution centres cell i on i * stride."""
    in_cells = np.clip(positions * n_cells / n_inputs, 0, n_cells - 1)
    return np.maximum(1 - np.abs(in_cells[:, None] - np.arange(n_cells)), 0).astype(np.float32)


def _sample(cams: np.ndarray, positions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    cells = np.array(cams.shape[1:])
    grid = torch.tensor(2 * positions.T * cells / shape / (cells - 1) - 1, dtype=torch.float32)
    sampled = torch.nn.functional.grid_sample(
        torch.tensor(cams)[None], grid.flip(-1)[None, None, None], "bilinear", "border", True
    )
    return sampled[0, :, 0, 0].numpy()


def _unfold(cams: np.ndarray, n_seconds: int) -> np.ndarray:
    """From cells of the window, which repeats a short run, to the mean at each second."""
    seconds = series_window(n_seconds)
    weights = np.zeros((n_seconds, cams.shape[-1]), np.float32)
    in_window = _interpolation(np.arange(SERIES_LENGTH), SERIES_LENGTH, cams.shape[-1])
    np.add.at(weights, seconds, in_window)
    return cams @ (weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)).T
