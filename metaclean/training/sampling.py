"""Drawing augmented batches from cached runs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from metaclean.classify.inputs import GRID_SHAPE, SERIES_LENGTH, window
from metaclean.classify.network import Batch
from metaclean.training.augment import augment_series, augment_volumes
from metaclean.training.cache import ANATOMY_STEPS, MAP_STEPS, CachedRun
from metaclean.training.entries import SIGNAL, UNLABELLED

_ORIGINAL_SHARE = 0.25  # of a dataset's draws; its variants hold only the clearer components
_HIDE_SERIES = 0.3  # so that the map's branch learns to stand alone
_MIN_CROP_SECONDS = 120
_HELD_SHARE, _RARE_EMPHASIS = 0.3, 3.0


@dataclass(frozen=True)
class Item:
    run: CachedRun
    component: int
    target: int


def _emphasis(item: Item) -> float:
    """Variants count alike, however few components a low-pass has left them. Sources outside the
    cortex are rare, and count for more."""
    run = item.run
    if not run.is_derived or run.planted is None or run.carried is None:
        return 1.0
    regions = run.planted[run.carried[:, item.component] > _HELD_SHARE, 0]
    is_rare = item.target == SIGNAL and not set(regions) <= {"cortex", "network"}
    return (_RARE_EMPHASIS if is_rare else 1.0) / len(run.targets)


class Pool:
    """The labelled components of some runs."""

    def __init__(self, runs: Sequence[CachedRun]) -> None:
        self.items = [
            Item(run, component, int(target))
            for run in runs
            for component, target in enumerate(run.targets)
            if target != UNLABELLED
        ]
        derived = np.array([item.run.is_derived for item in self.items], int)
        weights = np.array([_emphasis(item) for item in self.items])
        shares = np.where(derived, 1 - _ORIGINAL_SHARE, _ORIGINAL_SHARE)
        self._cumulative = np.cumsum(shares * weights / np.bincount(derived, weights, 2)[derived])
        self.has_maps = any(run.maps_file for run in runs)

    def __len__(self) -> int:
        return len(self.items)

    def draw(self, count: int, rng: np.random.Generator) -> list[Item]:
        if not self.items:
            return []
        points = rng.uniform(0, self._cumulative[-1], count)
        return [self.items[index] for index in np.searchsorted(self._cumulative, points)]


def draw_across(pools: Sequence[Pool], count: int, rng: np.random.Generator) -> list[Item]:
    """Larger datasets get more draws, but far less than in proportion."""
    if not pools:
        return []
    weights = np.array([len(pool) for pool in pools]) ** 0.3
    counts = rng.multinomial(count, weights / weights.sum())
    return [item for pool, n in zip(pools, counts, strict=True) for item in pool.draw(n, rng)]


@dataclass(frozen=True)
class TrainingBatch:
    inputs: Batch
    targets: Tensor


def stacked_measures(items: Sequence[Item]) -> np.ndarray:
    return np.array([item.run.measures[item.component] for item in items])


def assemble(
    items: Sequence[Item], rng: np.random.Generator, device: torch.device
) -> TrainingBatch:
    items = sorted(items, key=lambda item: (item.run.anatomy is None, rng.random()))
    n_maps = sum(item.run.anatomy is not None for item in items)
    stored = np.empty((n_maps, 4, *GRID_SHAPE), np.int8)
    series = np.empty((len(items), 2, SERIES_LENGTH), np.float16)
    for row, item in enumerate(items):
        if item.run.anatomy is not None:
            stored[row, :2] = item.run.stored_maps(item.component, 1)[0]
            stored[row, 2:] = item.run.anatomy
        series[row] = item.run.series[item.component].take(_random_window(item, rng), axis=1)
    measures = stacked_measures(items)
    has_series = (np.arange(len(items)) >= n_maps) | (rng.random(len(items)) >= _HIDE_SERIES)
    targets = np.array([item.target for item in items], np.float32)

    # Every copy comes first: one in the middle would wait for the GPU to finish its queue.
    steps = np.array([MAP_STEPS] * 2 + [ANATOMY_STEPS] * 2, np.float32).reshape(4, 1, 1, 1)
    volumes, scale, courses, measured, present, labels = (
        torch.as_tensor(values).to(device)
        for values in (stored, steps, series, measures, has_series, targets)
    )
    volumes = augment_volumes(volumes, scale) if n_maps else volumes.float()
    inputs = Batch(volumes, augment_series(courses.float(), n_maps), measured, present)
    return TrainingBatch(inputs, labels)


def _random_window(item: Item, rng: np.random.Generator) -> np.ndarray:
    available = length = item.run.series.shape[-1]
    if available > _MIN_CROP_SECONDS and rng.random() < 0.4:
        length = int(rng.integers(_MIN_CROP_SECONDS, available))
    return window(length, int(rng.integers(2 * length))) + rng.integers(available - length + 1)
