"""The components' maps, laid out for the page's slice viewer."""

import math
from typing import Any

import numpy as np
from nibabel.orientations import apply_orientation, inv_ornt_aff, io_orientation

from metaclean.classify.gradcam import GradCam
from metaclean.core.masking import has_anatomy
from metaclean.core.structures import Decomposition, Mask
from metaclean.report.packing import pack, pack_scaled

LOWEST_Z = 2.0  # weaker values are left out, which keeps the file small
MAX_FILE_VOXELS, MAX_SERVED_VOXELS = 400_000, 3_000_000  # a larger mask is thinned
_Z_STEP = 0.25
_GRADCAM_MM = 6.0


class View:
    """The box around a mask, with axes that run right, forwards and up.

    ``slots`` holds each voxel's place in a masked array, or -1 outside the mask.
    """

    def __init__(self, mask: Mask, most_voxels: int = MAX_FILE_VOXELS) -> None:
        orientation = io_orientation(mask.grid.affine)
        slots = apply_orientation(mask.place(np.arange(len(mask)) + 1), orientation) - 1
        stride = math.ceil((len(mask) / most_voxels) ** (1 / 3))
        box = tuple(slice(at.min(), at.max() + 1, stride) for at in np.nonzero(slots >= 0))
        to_canonical = np.diag([stride, stride, stride, 1])
        to_canonical[:3, 3] = [side.start for side in box]
        to_run = inv_ornt_aff(orientation, mask.grid.shape) @ to_canonical
        self.slots = slots[box]
        self.inside = self.slots >= 0
        self.affine = mask.grid.affine @ to_run
        self._to_run = to_run.round().astype(int)

    @property
    def voxel_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    def run_voxels(self, places: np.ndarray) -> np.ndarray:
        """(3, n) places in the view -> (3, n) indices in the run's grid."""
        return self._to_run[:3, :3] @ places + self._to_run[:3, 3:]


def anatomy_data(view: View, mean: np.ndarray) -> dict[str, Any]:
    """The mean image, which is above zero exactly where the maps have values."""
    shades = mean / np.percentile(mean, 99) if has_anatomy(mean) else np.full_like(mean, 0.5)
    volume = np.clip(np.nan_to_num(shades), 1 / 127, 1)[view.slots] * view.inside
    return {
        "mean": pack(volume, 1 / 127),
        "voxelMm": view.voxel_mm.tolist(),
        "affine": view.affine[:3].tolist(),
        "lowestZ": LOWEST_Z,
    }


def map_data(view: View, maps: np.ndarray) -> list[dict[str, Any]]:
    slots, places = view.slots[view.inside], np.argwhere(view.inside)
    found = []
    for z in maps:
        values = z[slots]
        size = np.abs(values)
        peak = size.argmax()
        strong = size[size >= LOWEST_Z]
        found.append({
            "map": pack(values * (size >= LOWEST_Z), max(_Z_STEP, size[peak] / 127)),
            "peak": places[peak].tolist(),
            "topZ": round(max(6.0, float(np.percentile(strong, 99)) if len(strong) else 0), 1),
        })  # fmt: skip
    return found


def gradcam_volumes(
    view: View, decomposition: Decomposition, gradcam: GradCam
) -> list[dict[str, Any]]:
    """Each explained component's Grad-CAM, on every few voxels of the view: it is that smooth."""
    strides = np.maximum(np.rint(_GRADCAM_MM / view.voxel_mm), 1).astype(int)
    places = np.indices(view.slots.shape)[:, :: strides[0], :: strides[1], :: strides[2]]
    values = gradcam.at_voxels(decomposition, view.run_voxels(places.reshape(3, -1)))
    volumes = values.reshape(-1, *places.shape[1:])
    return [{**pack_scaled(volume, 24), "strides": strides.tolist()} for volume in volumes]
