"""Splitting maps into fine, middling and broad detail, which add up to the maps again.

Maps are (points, maps) here. Each broader scale lies on a coarser grid (a Laplacian pyramid), so
it costs little.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from metaclean.core.parallel import map_ordered
from metaclean.core.structures import Mask

_SPACINGS_MM = (6, 14)
_SD_PER_SPACING = 0.5
_NEIGHBOURHOOD_SD = 0.8  # in grid steps
_SMALLEST_ADULT_ML = 300  # a smaller brain gets grids that are as much finer
_MAPS_AT_ONCE = 16


@dataclass(frozen=True, eq=False)
class _Points:
    """Some points of a grid, whose ``axes`` are in mm. Each stands for a ``mass`` of brain."""

    axes: list[np.ndarray]
    index: np.ndarray
    mass: np.ndarray


class _Blur:
    """A Gaussian-weighted mean of the ``source`` points, at a grid's points."""

    def __init__(
        self, source: _Points, axes: list[np.ndarray], sd_mm: float, index: np.ndarray | None = None
    ) -> None:
        self.source = source
        distances = (
            np.subtract.outer(new, old) / sd_mm for new, old in zip(axes, source.axes, strict=True)
        )
        self.kernels = [
            np.where(abs(own) < 4, np.exp(-(own**2) / 2), 0).astype("f4") for own in distances
        ]
        mass = self._sums(source.mass[:, None])[:, 0]
        index = np.flatnonzero(mass > 0.02 * mass.max()) if index is None else index
        self.target = _Points(axes, index, np.maximum(mass[index], 1e-20))

    def _sums(self, values: np.ndarray) -> np.ndarray:
        first, second, third = self.kernels
        shape = [kernel.shape[1] for kernel in self.kernels]
        grid = np.zeros((np.prod(shape), values.shape[1]), np.float32)
        grid[self.source.index] = values
        grid = first @ grid.reshape(shape[0], -1)
        grid = second @ grid.reshape(len(first), shape[1], -1)
        return (third @ grid.reshape(-1, shape[2], values.shape[1])).reshape(-1, values.shape[1])

    def __call__(self, maps: np.ndarray) -> np.ndarray:
        blurred = np.empty((len(self.target.index), maps.shape[1]), np.float32)

        def blur(start: int) -> None:
            some = slice(start, start + _MAPS_AT_ONCE)
            sums = self._sums(maps[:, some] * self.source.mass[:, None])
            np.divide(
                sums.take(self.target.index, axis=0),
                self.target.mass[:, None],
                out=blurred[:, some],
            )

        list(map_ordered(blur, range(0, maps.shape[1], _MAPS_AT_ONCE)))
        return blurred


class Scales:
    """Without a mask, as on a surface, no point has neighbours and there is one scale."""

    def __init__(self, mask: Mask | None) -> None:
        self._down: list[_Blur] = []
        self._up: list[_Blur] = []
        self._steps: list[float] = []
        if mask is None:
            return
        # Masked arrays list voxels with x fastest, so the axes are z, y, x.
        volume, voxel_mm = mask.volume.T, mask.grid.voxel_mm[::-1]
        box = tuple(slice(own.min(), own.max() + 1) for own in np.nonzero(volume))
        axes = [np.arange(n) * mm for n, mm in zip(volume[box].shape, voxel_mm, strict=True)]
        points = _Points(axes, np.flatnonzero(volume[box]), np.ones(len(mask), np.float32))
        size = min(1, len(mask) * voxel_mm.prod() / 1000 / _SMALLEST_ADULT_ML) ** (1 / 3)
        for level, spacing in enumerate(_SPACINGS_MM, start=1):
            step = max(size * spacing, 1.25**level * voxel_mm.prod() ** (1 / 3))
            coarser = [_regrid(own, step) for own in points.axes]
            self._down.append(_Blur(points, coarser, _SD_PER_SPACING * step))
            finer, points = points, self._down[-1].target
            self._up.append(_Blur(points, finer.axes, _SD_PER_SPACING * step, finer.index))
            self._steps.append(step)

    def split(self, maps: np.ndarray) -> list[np.ndarray]:
        """From fine to broad. ``maps`` itself becomes the first."""
        scales = [maps]
        for down, up in zip(self._down, self._up, strict=True):
            scales.append(down(scales[-1]))
            scales[-2] -= up(scales[-1])
        return scales

    def join(self, scales: list[np.ndarray]) -> np.ndarray:
        maps = scales[-1]
        for detail, up in zip(scales[-2::-1], self._up[::-1], strict=True):
            maps = up(maps)
            maps += detail
        return maps

    def at_voxels(self, values: np.ndarray, scale: int) -> np.ndarray:
        for up in self._up[:scale][::-1]:
            values = up(values)
        return values

    def around(self, values: np.ndarray, scale: int) -> np.ndarray:
        """The mean over each point's neighbourhood."""
        if not self.has_neighbours:
            return values
        if scale:
            return self._within[scale - 1](values)
        values = self._down[0](values)  # frees the fine values before new ones are made
        return self._up[0](values)

    @property
    def has_neighbours(self) -> bool:
        return bool(self._down)

    @cached_property
    def _within(self) -> list[_Blur]:
        grids = zip((down.target for down in self._down), self._steps, strict=True)
        return [_Blur(own, own.axes, _NEIGHBOURHOOD_SD * step, own.index) for own, step in grids]


def _regrid(axis: np.ndarray, step: float) -> np.ndarray:
    """Points ``step`` apart that span the axis about its middle, so that a flip changes nothing."""
    count = int(np.ceil(np.ptp(axis) / step)) + 1
    is_finer = len(axis) <= count
    return (
        axis if is_finer else (axis[0] + axis[-1]) / 2 + step * (np.arange(count) - (count - 1) / 2)
    )
