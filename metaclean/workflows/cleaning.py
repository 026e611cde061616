"""Applying a fit to the run in one space."""

import json
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from metaclean import __version__
from metaclean.clean.regression import Block, Regression
from metaclean.clean.temporal import running_line_highpass
from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.io.atomic import atomic_file
from metaclean.io.bold import LoadedRun
from metaclean.io.images import as_image, write_image
from metaclean.io.record import sample_mask_fields
from metaclean.io.surfaces import SurfaceRun, as_surface
from metaclean.io.timing import find_tr
from metaclean.workflows.fitting import Fit, load_for_cleaning, open_run


class CleanedRun:
    """The cleaned volumes, made as they are written. A mask of our own never limits them."""

    def __init__(self, fit: Fit, loaded: LoadedRun | SurfaceRun) -> None:
        self.fit, self.loaded = fit, loaded
        self.series = series = (
            loaded.series if isinstance(loaded, SurfaceRun) else loaded.run.series
        )
        self._blocks: Callable[[], Iterable[Block]] = lambda: [(slice(0, len(series)), series)]
        self._mask, self._measured = None, slice(None)
        if isinstance(loaded, LoadedRun) and loaded.is_complete:
            self._mask = loaded.run.mask
        elif isinstance(loaded, LoadedRun):
            self._blocks, self._measured = loaded.file.blocks, loaded.run.mask.index  # type: ignore[assignment]
        log.info("Removing %d noise components", fit.model.lost["noise components"])
        self._regression = Regression(fit.model, self._blocks())
        zeroed = loaded.non_finite_voxels if self._mask else 0  # type: ignore[union-attr]
        if broken := self._regression.non_finite_voxels + zeroed:
            log.info("Writing 0 in %d voxels with non-finite values", broken)

    @classmethod
    def of(cls, fit: Fit, source: Any, mask: Any, highpass: float | None = None) -> "CleanedRun":
        """The run in another space. ``highpass`` filters a surface as FEAT did the volume."""
        file, volumes = open_run(source), fit.confounds.volumes
        if file.n_volumes != volumes.n_volumes:
            cause = f"has {file.n_volumes} volumes, but the decomposed run has {volumes.n_volumes}"
            raise InputError(file.path, cause, "Give the same run in every space")
        find_tr(file, fit.t_r)  # warns if this file states another
        loaded = load_for_cleaning(file, mask, fit.t_r, volumes.dummy_scans)
        if isinstance(loaded, SurfaceRun) and highpass is not None and fit.t_r:
            series = loaded.series
            series[:] = running_line_highpass(series, fit.t_r, highpass) + series.mean(axis=0)
        return cls(fit, loaded)

    @property
    def variance_removed(self) -> float:
        """The share of the brain's variance; known once the run has been written."""
        return self._regression.variance_removed(self._measured)

    def image(self) -> Any:
        values = np.empty((len(self.fit.mixing), self._regression.n_voxels), np.float32)
        for row, volume in zip(
            values, (own for block in self._cleaned() for own in block), strict=True
        ):
            row[:] = volume
        if isinstance(self.loaded, SurfaceRun):
            return as_surface(self.loaded, values, self.fit.t_r)
        return as_image(self.loaded.file, values, self._mask, self.fit.t_r, *self._notes())

    def write(self, path: Path) -> None:
        if isinstance(self.loaded, SurfaceRun):
            with atomic_file(path) as partial:
                self.image().to_filename(partial)
            return
        file, blocks = self.loaded.file, self._cleaned()
        write_image(path, file, blocks, file.n_volumes, self._mask, self.fit.t_r, *self._notes())

    def _cleaned(self) -> Iterator[np.ndarray]:
        return self._regression.clean(self._blocks())

    def _notes(self) -> tuple[str, str | None]:
        """For the header: a description, and the sample mask, in case the record is left behind."""
        volumes = self.fit.confounds.volumes
        comment = None if volumes.kept.all() else json.dumps(sample_mask_fields(volumes))
        return f"metaclean {__version__}, {self.fit.settings.mode} cleaning", comment
