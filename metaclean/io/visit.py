"""The runs of a visit, read as one image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from metaclean.clean.visit import Stretch, level
from metaclean.core.errors import InputError
from metaclean.core.structures import Mask, OddVolumes
from metaclean.io.bold import open_bold, require_memory
from metaclean.io.images import Block, ImageFile
from metaclean.io.record import Record
from metaclean.io.surfaces import SurfaceRun, read_surface_run

MAX_RUNS, MAX_VISIT_VOLUMES = 100, 20_000


@dataclass(frozen=True, eq=False)
class JoinedRuns(ImageFile):
    """It has the first run's header. ``read`` gives all runs one scale and one mean image."""

    files: Sequence[ImageFile]
    stretches: Sequence[Stretch]

    @classmethod
    def of(cls, sources: Sequence[Any], stretches: Sequence[Stretch]) -> "JoinedRuns":
        first, *_ = files = [open_bold(own) for own in sources]
        require_one_grid(files)
        for file, stretch in zip(files, stretches, strict=True):
            _require_length(file, stretch)
        return cls(first.path, first.image, first.grid, stretches[-1].rows.stop, files, stretches)

    def blocks(self, mask: Mask | None = None) -> Iterator[Block]:
        """As they are stored."""
        for file, stretch in zip(self.files, self.stretches, strict=True):
            for volumes, block in file.blocks(mask):
                start = stretch.rows.start + volumes.start
                yield slice(start, start + len(block)), block

    def levelled_blocks(self) -> Iterator[Block]:
        """The whole grid on one scale, and near enough to one mean to be summed in float32."""
        for file, stretch in zip(self.files, self.stretches, strict=True):
            origin, is_ordinary = None, stretch.is_ordinary
            for volumes, block in file.blocks():
                finite = np.nan_to_num(block, posinf=0, neginf=0) / np.float32(stretch.scale)
                if origin is None and is_ordinary[volumes].any():
                    origin = finite[is_ordinary[volumes].argmax()].copy()
                finite -= finite if origin is None else origin
                finite[~is_ordinary[volumes]] = 0
                start = stretch.rows.start + volumes.start
                yield slice(start, start + len(block)), finite

    def read(self, mask: Mask) -> np.ndarray:
        level(joined := super().read(mask), self.stretches)
        return joined

    def read_brain(self, mask: Mask) -> np.ndarray:
        require_memory(self, mask)
        return self.read(mask)


def require_one_grid(files: Sequence[ImageFile]) -> None:
    for file in files[1:]:
        if not file.grid.matches(files[0].grid):
            cause = f"its grid ({file.grid}) is not that of {files[0].path} ({files[0].grid})"
            raise InputError(file.path, cause, "Align the runs to one grid, or clean them apart")


def _require_length(file: ImageFile | SurfaceRun, stretch: Stretch) -> None:
    if file.n_volumes != stretch.n_volumes:
        cause = f"has {file.n_volumes} volumes, but the decomposed run has {stretch.n_volumes}"
        raise InputError(file.path, cause, "Give the same run in every space")


def join_surfaces(sources: Sequence[Any], stretches: Sequence[Stretch]) -> SurfaceRun:
    first = read_surface_run(sources[0])
    joined = np.empty((stretches[-1].rows.stop, first.series.shape[1]), np.float32)
    for source, stretch in zip(sources, stretches, strict=True):
        run = first if source is sources[0] else read_surface_run(source)
        _require_length(run, stretch)
        if run.series.shape[1] != joined.shape[1]:
            cause = f"its vertices are not those of {first.path}"
            raise InputError(run.path, cause, "Put the runs on one surface, or clean them apart")
        joined[stretch.rows] = run.series
    level(joined, stretches)
    return SurfaceRun(first.path, first.image, joined)


def describe_stretch(stretch: Stretch) -> dict[str, Any]:
    return {
        "first_volume": stretch.rows.start,
        "volumes": stretch.n_volumes,
        "scale": stretch.scale,
        "dummy_scans": stretch.odd.dummy_scans,
        "odd_volumes": stretch.odd.to_json(),
    }


def recorded_images(visit: Record) -> tuple[JoinedRuns | None, JoinedRuns | None]:
    """A visit's runs before and after cleaning; None where one is gone or is no longer the same."""
    listed = visit.content["runs"]
    stretches = [
        Stretch(
            slice(own["first_volume"], own["first_volume"] + own["volumes"]),
            OddVolumes.from_json(own["dummy_scans"], own["odd_volumes"]),
            own["scale"],
        )
        for own in listed
    ]

    def joined(paths: Sequence[Any]) -> JoinedRuns | None:
        try:
            return JoinedRuns.of(paths, stretches) if all(paths) else None
        except InputError:
            return None

    cleaned = [visit.path.with_name(own["cleaned"]) for own in listed]
    return joined([own.find("source") for own in visit.each_run()]), joined(cleaned)
