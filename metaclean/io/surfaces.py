"""Surface runs: CIFTI dense series and GIFTI."""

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
from metaclean.io.atomic import atomic_file

CIFTI_EXTENSION = ".dtseries.nii"
GIFTI_EXTENSION = ".func.gii"
_READ_ERRORS = (OSError, ValueError, ExpatError, ImageFileError, HeaderDataError, zlib.error)


@dataclass(frozen=True, eq=False)
class SurfaceRun:
    """``series`` is (volumes, vertices or grayordinates), in float32."""

    image: Any
    series: np.ndarray


def read_surface_run(path: Path, n_volumes: int) -> SurfaceRun:
    try:
        surface = _read_gifti(path) if path.suffix == ".gii" else _read_cifti(path)
    except _READ_ERRORS as error:
        cause = f"not a readable surface run ({' '.join(str(error).split())})"
        raise InputError(path, cause, "Copy or make it again") from error
    if len(surface.series) != n_volumes:
        cause = f"has {len(surface.series)} volumes, but the decomposed run has {n_volumes}"
        raise InputError(path, cause, "Give the same run in every space")
    return surface


def _read_cifti(path: Path) -> SurfaceRun:
    image = nib.Cifti2Image.from_filename(path, mmap=False)
    if image.header.get_index_map(0).indices_map_to_data_type != "CIFTI_INDEX_TYPE_SERIES":
        raise ValueError("its rows are not time points")
    return SurfaceRun(image, np.ascontiguousarray(image.dataobj, np.float32))


def _read_gifti(path: Path) -> SurfaceRun:
    image = nib.GiftiImage.from_filename(path)
    if image is None or not image.darrays:
        raise ValueError("it holds no data")
    # Most tools write one array per volume, and a few write one of (vertices, volumes).
    series = np.vstack([array.data.T for array in image.darrays], dtype=np.float32)
    for array in image.darrays:
        array.data = None
    return SurfaceRun(image, series)


def write_surface_run(path: Path, like: SurfaceRun, series: np.ndarray, t_r: float) -> None:
    """Write ``series`` on the mesh of ``like``, with its metadata."""
    build = _as_gifti if isinstance(like.image, nib.GiftiImage) else _as_cifti
    with atomic_file(path) as partial:
        build(like.image, series, t_r).to_filename(partial)


def _as_cifti(like: Any, series: np.ndarray, t_r: float) -> Any:
    image = nib.Cifti2Image(series, like.header, like.nifti_header, dtype=np.float32)
    time = image.header.get_index_map(0)
    time.series_step = t_r / 10**time.series_exponent
    return image


def _as_gifti(like: Any, series: np.ndarray, t_r: float) -> Any:
    pieces = [series.T] if len(like.darrays) == 1 else series
    arrays = [
        # Compression saves little on floats, and would take most of the run's time.
        nib.gifti.GiftiDataArray(values, source.intent, encoding="B64BIN", meta=source.meta)
        for values, source in zip(pieces, like.darrays, strict=True)
    ]
    return nib.GiftiImage(meta=like.meta, darrays=arrays)
