"""Several runs as one model: each has its own mean, scale and confounds, and all share the maps.

A visit may have more components than one of its runs has volumes. So their weights are fitted to
all runs at once, and each run then loses its own stretch of the time courses.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from metaclean.clean.cleaner import Cleaner
from metaclean.clean.odd_volumes import mend
from metaclean.clean.regression import Block, Regression, build_noise_model
from metaclean.clean.regressors import orthonormal_basis, standardise
from metaclean.core.parallel import for_voxels
from metaclean.core.structures import Mask, OddVolumes, SampleMask

_SAMPLED_VOXELS = 5000


@dataclass(frozen=True)
class Stretch:
    """A run's ``rows`` in the visit. It is divided by ``scale`` there."""

    rows: slice
    odd: OddVolumes
    scale: float = 1.0

    @property
    def n_volumes(self) -> int:
        return self.rows.stop - self.rows.start

    @property
    def is_ordinary(self) -> np.ndarray:
        return SampleMask(self.n_volumes, self.odd.dummy_scans, tuple(self.odd.causes)).kept

    @property
    def drift(self) -> np.ndarray:
        """A straight line and a parabola."""
        return np.vander(np.linspace(-1, 1, self.n_volumes), 3)[:, :2]

    def detrend(self, ordinary: np.ndarray) -> None:
        """Take the drift and any steps out of the ordinary volumes, in place. The mean stays."""
        steps = np.greater_equal.outer(np.arange(self.n_volumes), self.odd.steps)
        slow = standardise(np.hstack([self.drift, steps])[self.is_ordinary])
        basis = orthonormal_basis(slow).astype(np.float32)

        def subtract(voxels: slice) -> None:
            ordinary[:, voxels] -= basis @ (basis.T @ (ordinary[:, voxels] - ordinary[0, voxels]))

        for_voxels(subtract, ordinary.shape[1])

    def noise_level(self, series: np.ndarray) -> float:
        """The SD of a typical voxel, which a demeaned run has too."""
        varying = np.flatnonzero(np.ptp(series[self.odd.dummy_scans :], axis=0))
        sample = series[:, varying[:: max(1, len(varying) // _SAMPLED_VOXELS)]][self.is_ordinary]
        self.detrend(sample)
        return float(np.median(sample.std(axis=0)))


def level(joined: np.ndarray, stretches: Sequence[Stretch]) -> None:
    """Give the runs in ``joined`` one scale and one mean image, in place."""
    common = np.zeros(joined.shape[1], np.float32)
    for stretch in stretches:
        mend(series := joined[stretch.rows], stretch.odd)
        mean = series[stretch.odd.dummy_scans :].mean(axis=0, dtype=float).astype(np.float32)
        series -= mean
        series /= stretch.scale
        common += mean / (stretch.scale * len(stretches))
    joined += common


def for_ica(joined: np.ndarray, stretches: Sequence[Stretch]) -> np.ndarray:
    """The detrended ordinary volumes. They are moved up within ``joined``: a copy would not fit."""
    filled = 0
    for stretch in stretches:
        numbers = stretch.rows.start + np.flatnonzero(stretch.is_ordinary)
        for row, number in enumerate(numbers, start=filled):
            joined[row] = joined[number]
        stretch.detrend(joined[filled : filled + len(numbers)])
        filled += len(numbers)
    return joined[:filled]


def own_columns(
    stretches: Sequence[Stretch], groups: Sequence[Mapping[str, np.ndarray]]
) -> dict[str, np.ndarray]:
    """Each run's regressors by name, as columns of the visit that are 0 in the other runs."""
    columns: dict[str, list[np.ndarray]] = {}
    for stretch, named in zip(stretches, groups, strict=True):
        skip = stretch.odd.dummy_scans
        padding = (stretch.rows.start + skip, stretches[-1].rows.stop - stretch.rows.stop), (0, 0)
        for name, own in named.items():
            centred = own[skip:] - own[skip:].mean(axis=0)
            columns.setdefault(name, []).append(np.pad(centred * (np.ptp(centred, 0) > 0), padding))
    return {name: np.hstack(parts) for name, parts in columns.items()}


@dataclass(frozen=True, eq=False)
class SharedWeights:
    """The visit's fit in one space: ``weights`` and ``lost`` at the voxels of ``brain``.

    On a surface, ``brain`` is None. ``everywhere`` has soft weights for the whole grid, if some
    run is cleaned beyond its brain.
    """

    brain: Mask | None
    weights: np.ndarray
    lost: np.ndarray
    everywhere: np.ndarray | None = None


@dataclass(frozen=True, eq=False)
class SharedCleaner(Cleaner):
    """One run's part of a visit's cleaning. Only its confounds are fitted to it alone."""

    shared: SharedWeights
    scale: float
    portion: float

    def fit(
        self, series: np.ndarray, mask: Mask | None, whole: Iterable[Block] | None = None
    ) -> tuple[Regression, np.ndarray]:
        shared = self.shared
        regression = Regression(self.model, whole or [(slice(0, len(series)), series)])
        weights = regression.noise_weights
        varies = weights.any(axis=0)  # what is blank in this run stays so
        own = mask.index if mask else np.arange(series.shape[1])
        columns = np.searchsorted(shared.brain.index, own) if shared.brain else own
        if whole:
            weights[:] = shared.everywhere
        weights[:, own if whole else slice(None)] = shared.weights[:, columns]
        weights *= np.float32(self.scale) * varies
        return regression, shared.lost[columns] * np.float32(self.portion)


def share_cleaner(
    visit: Cleaner, shared: SharedWeights, stretch: Stretch, confounds: Mapping[str, np.ndarray]
) -> SharedCleaner:
    """A run loses the components' degrees of freedom in proportion to its length."""
    joint, rows = visit.model, stretch.rows
    no_components = np.empty((stretch.n_volumes, 0)), np.empty(0, bool)
    own = build_noise_model(*no_components, "aggressive", confounds, joint.fitted[rows])
    portion, count = float(own.fitted.sum() / joint.fitted.sum()), joint.n_confounds
    model = replace(
        own,
        regressors=np.hstack([own.regressors, joint.regressors[rows, count:]]),
        estimator=np.vstack([own.estimator, joint.estimator[count:, rows]]),
        lost=own.lost | {"noise components": round(joint.lost["noise components"] * portion)},
        mode=joint.mode,
    )
    return SharedCleaner(model, visit.local, shared, stretch.scale, portion)
