"""The values that pass from one step to the next."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

GRID_TOLERANCE_MM = 0.01


@dataclass(frozen=True, eq=False)
class Grid:
    """A voxel grid. ``affine`` maps voxel indices to RAS millimetres."""

    shape: tuple[int, ...]
    affine: np.ndarray

    @property
    def voxel_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def matches(self, other: "Grid") -> bool:
        """Whether both put every voxel in the same place, to within ``GRID_TOLERANCE_MM``."""
        corners = np.array([[*corner, 1] for corner in np.ndindex(2, 2, 2)]) * [*self.shape, 1]
        gap = np.abs(corners @ (self.affine - other.affine).T).max()
        return self.shape == other.shape and bool(gap <= GRID_TOLERANCE_MM)

    def everywhere(self) -> "Mask":
        return Mask(self, np.ones(self.shape, bool))

    def __str__(self) -> str:
        return f"{'x'.join(map(str, self.shape))}, affine {self.affine[:3].round(2).tolist()}"


@dataclass(frozen=True, eq=False)
class Mask:
    """Some voxels of a grid. Masked arrays list them in file order: x fastest."""

    grid: Grid
    volume: np.ndarray

    @cached_property
    def index(self) -> np.ndarray:
        return np.flatnonzero(self.volume.ravel(order="F"))

    def __len__(self) -> int:
        return len(self.index)

    def voxel_indices(self) -> np.ndarray:
        """(voxels, 3): each voxel's i, j and k."""
        return np.column_stack(np.unravel_index(self.index, self.grid.shape, order="F"))

    def pick(self, volume: np.ndarray) -> np.ndarray:
        """(x, y, z) -> (voxels,)"""
        return volume.ravel(order="F")[self.index]

    def place(self, values: np.ndarray) -> np.ndarray:
        """(..., voxels) -> (..., x, y, z), zero outside the mask."""
        flat = np.zeros((*values.shape[:-1], self.volume.size), values.dtype)
        for row in np.ndindex(values.shape[:-1]):  # twice as fast as one indexing of all the rows
            flat[row][self.index] = values[row]
        return flat.reshape(*values.shape[:-1], *self.grid.shape[::-1]).swapaxes(-1, -3)

    def subset(self, keep: np.ndarray) -> "Mask":
        return Mask(self.grid, self.place(keep))


@dataclass(frozen=True)
class SampleMask:
    """The volumes that no analysis should use: leading dummy scans, and censored ones (from 0)."""

    n_volumes: int
    dummy_scans: int = 0
    censored: tuple[int, ...] = ()

    @property
    def steady(self) -> np.ndarray:
        return np.arange(self.n_volumes) >= self.dummy_scans

    @property
    def kept(self) -> np.ndarray:
        return self.steady & ~np.isin(np.arange(self.n_volumes), self.censored)


@dataclass(frozen=True)
class OddVolumes:
    """``causes`` has each odd volume, from 0. A step is given by the first volume after it."""

    dummy_scans: int = 0
    causes: dict[int, str] = field(default_factory=dict)
    steps: tuple[int, ...] = ()

    def to_json(self) -> dict[str, Any]:
        """Empty for an ordinary run."""
        volumes = {str(number): cause for number, cause in self.causes.items()}
        return {"volumes": volumes, "steps": [*self.steps]} if volumes or self.steps else {}

    @classmethod
    def from_json(cls, dummy_scans: int, stored: Mapping[str, Any]) -> "OddVolumes":
        causes = {int(number): why for number, why in stored.get("volumes", {}).items()}
        return cls(dummy_scans, causes, tuple(stored.get("steps", ())))


@dataclass(frozen=True, eq=False)
class Run:
    """A masked run. ``series`` is (volumes, voxels), float32 and finite."""

    series: np.ndarray
    mask: Mask
    t_r: float
    dummy_scans: int = 0
    odd: tuple[int, ...] = ()
    steps: tuple[int, ...] = ()

    @property
    def steady(self) -> np.ndarray:
        return self.series[self.dummy_scans :]

    @cached_property
    def mean(self) -> np.ndarray:
        return self.steady.mean(axis=0, dtype=float).astype(np.float32)

    @property
    def is_ordinary(self) -> np.ndarray:
        return SampleMask(len(self.series), self.dummy_scans, self.odd).kept

    def ordinary(self) -> np.ndarray:
        """What ICA sees: no odd volumes, and the same mean image on both sides of each step."""
        if not (self.odd or self.steps):
            return self.steady
        series = self.series[self.is_ordinary]
        starts = np.searchsorted(np.flatnonzero(self.is_ordinary), self.steps)
        for part in np.split(series, starts) if self.steps else ():
            part += self.mean - part.mean(axis=0, dtype=float).astype(np.float32)
        return series

    def with_all_volumes(self, mixing: np.ndarray) -> np.ndarray:
        """Time courses of the ordinary volumes, with rows of zeros for the others."""
        padded = np.zeros((len(self.series), mixing.shape[1]), np.float32)
        padded[self.is_ordinary] = mixing
        return padded


def count_dummy_scans(mixing: np.ndarray) -> int:
    """Volumes that were left out of a decomposition are its leading rows of zeros."""
    return int(mixing.any(axis=1).argmax())


def mixing_checksum(mixing: np.ndarray) -> str:
    """Identifies a decomposition, so that labels can be tied to it."""
    return hashlib.sha256(np.ascontiguousarray(mixing, "<f4").tobytes()).hexdigest()[:16]


@dataclass(frozen=True, eq=False)
class Decomposition:
    """``maps`` is (components, voxels) in z units, ``mixing`` (volumes, components), ``mean``
    (voxels,)."""

    maps: np.ndarray
    mixing: np.ndarray
    mean: np.ndarray
    mask: Mask
    t_r: float

    def __len__(self) -> int:
        return self.mixing.shape[1]

    @property
    def steady_mixing(self) -> np.ndarray:
        return self.mixing[count_dummy_scans(self.mixing) :]

    @property
    def checksum(self) -> str:
        return mixing_checksum(self.mixing)


@dataclass(frozen=True, eq=False)
class Labels:
    """One flag per component. ``unknown`` components are kept, but not learned from or scored.

    In a person's labels, ``unseen`` marks the components that they did not look at, whose labels
    are only the model's. None, as in every other program's file, means that they saw them all.
    """

    noise: np.ndarray
    unknown: np.ndarray
    p_signal: np.ndarray | None = None
    unseen: np.ndarray | None = None

    @property
    def seen(self) -> np.ndarray:
        """Of a person's labels, those that they gave or confirmed."""
        return np.ones(len(self), bool) if self.unseen is None else ~self.unseen

    @property
    def marks(self) -> list[str | None]:
        """Of a person's labels, the word for each component that they saw, and else None."""
        return [word if seen else None for word, seen in zip(self.words, self.seen, strict=True)]

    @property
    def words(self) -> list[str]:
        return np.select([self.noise, self.unknown], ["noise", "unknown"], "signal").tolist()

    @classmethod
    def from_probabilities(cls, p_signal: np.ndarray, threshold: float) -> "Labels":
        """FIX's rule: noise below ``threshold`` percent, else signal above a half, else unknown."""
        noise = p_signal < threshold / 100
        return cls(noise, ~noise & (p_signal <= 0.5), p_signal)

    def __len__(self) -> int:
        return len(self.noise)

    def __str__(self) -> str:
        n_noise, n_unsure = int(self.noise.sum()), int(self.unknown.sum())
        kept = f"{len(self) - n_noise} signal" + f" ({n_unsure} of them unsure)" * bool(n_unsure)
        return f"{len(self)} components: {kept}, {n_noise} noise"

    @property
    def noise_numbers(self) -> list[int]:
        """The noise components, counted from 1."""
        return [int(index) + 1 for index in np.flatnonzero(self.noise)]
