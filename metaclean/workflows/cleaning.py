"""Applying a fit to the run in one space."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from metaclean import __version__
from metaclean.clean.regression import Block
from metaclean.clean.temporal import running_line_highpass
from metaclean.clean.visit import SharedWeights
from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.core.structures import Mask
from metaclean.io.atomic import atomic_file
from metaclean.io.bold import LoadedRun
from metaclean.io.images import as_image, write_image
from metaclean.io.record import sample_mask_fields
from metaclean.io.surfaces import SurfaceRun, as_surface, as_surface_map
from metaclean.io.timing import find_tr
from metaclean.workflows.fitting import Fit, load_for_cleaning, open_run


class CleanedRun:
    """The cleaned volumes, made as they are written. A mask of our own never limits them."""

    def __init__(self, fit: Fit, loaded: LoadedRun | SurfaceRun) -> None:
        self.fit, self.loaded = fit, loaded
        volume = loaded if isinstance(loaded, LoadedRun) else None
        self.series = loaded.series
        self.brain = volume.run.mask if volume else None
        self._is_streamed = bool(volume and not volume.is_complete)
        self._written = None if self._is_streamed else self.brain
        self._in_brain: Any = self.brain.index if self._is_streamed else slice(None)  # type: ignore[union-attr]
        log.info("Removing %d noise components", fit.verdict.labels.noise.sum())
        whole = self._blocks() if self._is_streamed else None
        self._regression, self._lost = fit.cleaner.fit(self.series, self.brain, whole)
        zeroed = volume.non_finite_voxels if volume and volume.is_complete else 0
        if broken := self._regression.non_finite_voxels + zeroed:
            log.info("Writing 0 in %d voxels with non-finite values", broken)

    def _blocks(self) -> Iterator[Block]:
        """The brain as it is held, with its mended volumes, amid the rest of the file."""
        if not (self._is_streamed and isinstance(self.loaded, LoadedRun)):
            yield slice(0, len(self.series)), self.series
            return
        is_mended, previous = ~self.loaded.run.is_ordinary, None
        for volumes, block in self.loaded.file.blocks():
            if is_mended[volumes].any():
                block = np.where(is_mended[volumes, None] & ~np.isfinite(block), 0, block)
            block = np.require(block, requirements=["W", "O"])
            for number, row in enumerate(block, start=volumes.start):
                if number in self.loaded.odd.causes and previous is not None:
                    row[:] = previous  # or a blank volume would lower each voxel's mean
                previous = row
            block[:, self._in_brain] = self.series[volumes]
            yield volumes, block

    @classmethod
    def of(cls, fit: Fit, source: Any, mask: Any, highpass: float | None = None) -> "CleanedRun":
        """The run in another space. ``highpass`` filters a surface as FEAT did the volume."""
        file, volumes = open_run(source), fit.confounds.volumes
        if file.n_volumes != volumes.n_volumes:
            cause = f"has {file.n_volumes} volumes, but the decomposed run has {volumes.n_volumes}"
            raise InputError(file.path, cause, "Give the same run in every space")
        find_tr(file, fit.t_r)  # warns if this file states another
        loaded, _ = load_for_cleaning(
            file, mask, fit.t_r, volumes.dummy_scans, lambda _: fit.confounds.odd
        )
        if isinstance(loaded, SurfaceRun) and highpass is not None and fit.t_r:
            series = loaded.series
            series[:] = running_line_highpass(series, fit.t_r, highpass) + series.mean(axis=0)
        return cls(fit, loaded)

    @property
    def variance_removed(self) -> float:
        """The share of the brain's variance; known once the run has been written."""
        return self._regression.variance_removed(self._in_brain)

    @property
    def dof_lost(self) -> dict[str, int]:
        """By cause. In local mode, the components' is the mean over the brain."""
        varies = self.series[-1] != self.series[len(self.series) // 2]
        mean = float(self._lost[varies].mean()) if varies.any() else 0
        return self.fit.model.lost | (
            {"noise components": round(mean)} if self.fit.cleaner.local else {}
        )

    @property
    def weights(self) -> SharedWeights:
        """The fit of a visit's joined runs, without their volumes."""
        return SharedWeights(self.brain, self._regression.noise_weights, self._lost)

    def at(self, voxels: Mask) -> tuple[np.ndarray, np.ndarray]:
        """Some voxels of the brain, before and after cleaning."""
        assert self.brain is not None
        columns = np.flatnonzero(self.brain.pick(voxels.volume))
        before = self.series.take(columns, axis=1)
        return before, self._regression.cleaned_at(
            before, voxels.index if self._is_streamed else columns
        )

    def write_dof_map(self, path: Path) -> None:
        """Outside an automatic mask the cleaning is soft, and costs every voxel the same."""
        outside = self.fit.shares.sum() * getattr(self.fit.cleaner, "portion", 1)
        lost = np.full(self._regression.n_voxels, outside, np.float32)
        lost[self._in_brain] = self._lost
        lost += self.fit.model.n_confounds
        if isinstance(self.loaded, SurfaceRun):
            with atomic_file(path) as partial:
                as_surface_map(self.loaded, lost, "degrees of freedom lost").to_filename(partial)
        else:
            write_image(path, self.loaded.file, [lost[None]], None, self._written)

    def image(self) -> Any:
        values = np.empty((len(self.fit.mixing), self._regression.n_voxels), np.float32)
        for row, volume in zip(
            values, (own for block in self._cleaned() for own in block), strict=True
        ):
            row[:] = volume
        if isinstance(self.loaded, SurfaceRun):
            return as_surface(self.loaded, values, self.fit.t_r)
        return as_image(self.loaded.file, values, self._written, self.fit.t_r, *self._notes())

    def write(self, path: Path) -> None:
        if isinstance(self.loaded, SurfaceRun):
            with atomic_file(path) as partial:
                self.image().to_filename(partial)
            return
        file, blocks = self.loaded.file, self._cleaned()
        write_image(path, file, blocks, file.n_volumes, self._written, self.fit.t_r, *self._notes())

    def _cleaned(self) -> Iterator[np.ndarray]:
        return self._regression.clean(self._blocks())

    def _notes(self) -> tuple[str, str | None]:
        """For the header: a description, and the sample mask, in case the record is left behind."""
        volumes = self.fit.confounds.volumes
        comment = None if volumes.kept.all() else json.dumps(sample_mask_fields(volumes))
        return f"metaclean {__version__}, {self.fit.settings.mode} cleaning", comment
