"""The CIFTI files that a connectome starts from."""

from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from metaclean.core.errors import InputError
from metaclean.core.structures import GRID_TOLERANCE_MM
from metaclean.io.images import image_path

_UNREADABLE = (OSError, ValueError, ExpatError, ImageFileError, HeaderDataError, WrapStructError)


def read_dlabel(source: Any) -> tuple[np.ndarray, Any, Any]:
    """An atlas's values, its axis of label tables, and its grayordinates."""
    try:
        image = source if hasattr(source, "header") else nib.Cifti2Image.from_filename(source)
        maps, grayordinates = (image.header.get_axis(index) for index in range(image.ndim))
        if not (hasattr(maps, "label") and hasattr(grayordinates, "vertex")):
            raise ValueError("it is of another kind")
        return np.asanyarray(image.dataobj), maps, grayordinates
    except _UNREADABLE as error:
        cause = f"not a readable CIFTI atlas ({error})"
        raise InputError(image_path(source), cause, "Give a dlabel file") from error


def match_grayordinates(run: Any, atlas: Any, indices: np.ndarray, path: Path) -> np.ndarray:
    """The region of each of the run's grayordinates, given that of each of the atlas's, or -1."""
    remedy = "Give an atlas on the run's own mesh and grid"
    for structure in run.nvertices.keys() & atlas.nvertices.keys():
        if run.nvertices[structure] != atlas.nvertices[structure]:
            sizes = f"{atlas.nvertices[structure]} vertices, not {run.nvertices[structure]}"
            raise InputError(path, f"it is in another space: its surface has {sizes}", remedy)
    if run.volume_mask.any() and atlas.volume_mask.any():
        is_aligned = np.allclose(run.affine, atlas.affine, atol=GRID_TOLERANCE_MM)
        if run.volume_shape != atlas.volume_shape or not is_aligned:
            raise InputError(path, "it is in another space: its voxels are on another grid", remedy)
    regions = dict(zip(_places(atlas), indices.tolist(), strict=True))
    return np.array([regions.get(place, -1) for place in _places(run)])


def _places(axis: Any) -> list[tuple]:
    """A vertex is known by its structure and number, a voxel by its indices."""
    surfaces = np.where(axis.surface_mask, axis.name, "").tolist()
    return list(zip(surfaces, axis.vertex.tolist(), *axis.voxel.T.tolist(), strict=True))
