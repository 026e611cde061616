"""Surface runs: CIFTI dense series and GIFTI."""

import copy
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.parsers.expat import ExpatError

import nibabel as nib
import numpy as np
from nibabel.filebasedimages import ImageFileError
from nibabel.spatialimages import HeaderDataError

from metaclean.core.errors import InputError
from metaclean.io.images import image_path

CIFTI_EXTENSION = ".dtseries.nii"
_READ_ERRORS = (OSError, ValueError, ExpatError, ImageFileError, HeaderDataError, zlib.error)


@dataclass(frozen=True, eq=False)
class SurfaceRun:
    """``series`` is (volumes, vertices or grayordinates), in float32."""

    path: Path
    image: Any
    series: np.ndarray

    @property
    def n_volumes(self) -> int:
        return len(self.series)

    @property
    def t_r(self) -> float | None:
        """GIFTI's TimeStep is in seconds or milliseconds as each tool likes, so it is not used."""
        return (
            self.image.header.get_axis(0).step if isinstance(self.image, nib.Cifti2Image) else None
        )


def is_surface(source: Any) -> bool:
    is_named = image_path(source).name.endswith((CIFTI_EXTENSION, ".ptseries.nii", ".gii"))
    return is_named or isinstance(source, nib.Cifti2Image | nib.GiftiImage)


def surface_extension(source: Any) -> str:
    """How a file of this kind must end."""
    name = image_path(source).name
    if isinstance(source, nib.GiftiImage) or name.endswith(".gii"):
        return ".gii"
    return ".ptseries.nii" if name.endswith(".ptseries.nii") else CIFTI_EXTENSION


def read_surface_run(source: Any) -> SurfaceRun:
    path = image_path(source)
    try:
        image: Any = source if hasattr(source, "header") else nib.load(path)
        if isinstance(image, nib.Cifti2Image):
            if image.header.get_index_map(0).indices_map_to_data_type != "CIFTI_INDEX_TYPE_SERIES":
                raise ValueError("its rows are not time points")
            return SurfaceRun(path, image, np.asarray(image.dataobj).astype(np.float32, order="C"))
        if not getattr(image, "darrays", None):
            raise ValueError("it holds no surface data")
        # Most tools write one array per volume, and a few write one of (vertices, volumes).
        series = np.vstack([array.data.T for array in image.darrays], dtype=np.float32)
    except _READ_ERRORS as error:
        cause = f"not a readable surface run ({' '.join(str(error).split())})"
        raise InputError(path, cause, "Copy or make it again") from error
    for array in image.darrays if image is not source else ():
        array.data = None  # so that the run is held once
    return SurfaceRun(path, image, series)


def as_surface(like: SurfaceRun, series: np.ndarray, t_r: float | None) -> Any:
    """``series`` on the mesh of ``like``, with its metadata."""
    if isinstance(like.image, nib.GiftiImage):
        return _as_gifti(like.image, series)
    time, header = copy.copy(like.image.header.get_index_map(0)), nib.Cifti2Header()
    if t_r is not None:
        time.series_step = t_r / 10**time.series_exponent
    header.matrix.extend([time, like.image.header.get_index_map(1)])
    header.matrix.metadata = like.image.header.matrix.metadata
    return nib.Cifti2Image(series, header, like.image.nifti_header, dtype=np.float32)


def as_surface_map(like: SurfaceRun, values: np.ndarray, name: str) -> Any:
    """One value for each vertex or grayordinate of ``like``."""
    if isinstance(like.image, nib.GiftiImage):
        return nib.GiftiImage(
            meta=like.image.meta, darrays=[nib.gifti.GiftiDataArray(values, meta={"Name": name})]
        )
    places = like.image.header.get_axis(1)
    image = nib.Cifti2Image(values[None], (nib.cifti2.ScalarAxis([name]), places))
    is_dense = isinstance(places, nib.cifti2.BrainModelAxis)
    image.nifti_header.set_intent("ConnDenseScalar" if is_dense else "ConnParcelScalr")
    return image


def _as_gifti(like: Any, series: np.ndarray) -> Any:
    pieces = [series.T] if len(like.darrays) == 1 else series
    arrays = [
        # Compression saves little on floats, and would take most of the run's time.
        nib.gifti.GiftiDataArray(values, source.intent, encoding="B64BIN", meta=source.meta)
        for values, source in zip(pieces, like.darrays, strict=True)
    ]
    return nib.GiftiImage(meta=like.meta, darrays=arrays)
