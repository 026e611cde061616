"""One voxel's series before and after cleaning, from the images themselves."""

from typing import Any

import numpy as np

from metaclean.core.errors import InputError
from metaclean.core.structures import Mask
from metaclean.io.bold import open_bold
from metaclean.report.volumes import MAX_SERVED_VOXELS, View

_VALUES_IN_MEMORY = 2**24  # of each image


class VoxelReader:
    """Keeps the slab around the last voxel, since a zipped image can only be read whole."""

    def __init__(self, mask: Mask, before: Any, after: Any) -> None:
        if before is None:
            raise InputError("the run", "its BOLD image was not found", "Give it with --bold")
        self._mask, self._slots = mask, View(mask, MAX_SERVED_VOXELS).slots
        self._images = [open_bold(own) for own in (before, after) if own is not None]
        for image in self._images:
            if not image.grid.matches(mask.grid):
                raise InputError(image.path, "its grid is not that of the maps", "Give --bold")
        self._slab_size = max(1, _VALUES_IN_MEMORY // self._images[0].n_volumes)
        self._slab: tuple[int, list[np.ndarray]] = -1, []

    def series_at(self, place: Any) -> dict[str, Any]:
        """``place`` is a voxel of the page's view. There are no series outside the mask."""
        try:
            slot = int(self._slots.flat[np.ravel_multi_index(tuple(place), self._slots.shape)])
        except (TypeError, ValueError):
            slot = -1
        if slot < 0:
            return {"series": []}
        slab, column = divmod(slot, self._slab_size)
        if slab != self._slab[0]:
            voxels = self._mask.subset(np.arange(len(self._mask)) // self._slab_size == slab)
            self._slab = slab, [image.read(voxels) for image in self._images]
        columns = (np.nan_to_num(own[:, column], posinf=0, neginf=0) for own in self._slab[1])
        return {"series": [own.tolist() for own in columns]}
