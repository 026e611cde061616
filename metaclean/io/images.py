"""Volume images, streamed a few volumes at a time so that none is held unmasked."""

import io
import itertools
import math
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import igzip, isal_zlib
from nibabel.arrayproxy import ArrayProxy
from nibabel.filebasedimages import FileBasedImage, ImageFileError
from nibabel.spatialimages import HeaderDataError, ImageDataError

from metaclean.core.errors import InputError, StrPath
from metaclean.core.parallel import read_ahead
from metaclean.core.structures import Grid, Mask
from metaclean.io.atomic import atomic_file
from metaclean.io.parallel_gzip import write_gzip

IN_MEMORY = "<image>"
MAX_VOXELS = 400**3
MAX_VOXELS_IN_SERIES = 25_000_000  # HCP's 0.7 mm template has 21 million
MAX_VOLUMES = 20_000
BLOCK_VALUES = 2**21
SECONDS_PER_UNIT = {"sec": 1.0, "msec": 1e-3, "usec": 1e-6}
_MM_PER_UNIT = {"meter": 1e3, "micron": 1e-3}
_AFNI_MILLISECONDS = 77001
_BEST_GZIP_RATIO = 1100  # deflate cannot shrink anything further
_WIDE_VOXELS, _BLANK_GZIP_RATIO = 10_000_000, 400
_DAMAGE: tuple[Any, ...] = (
    *(ImageFileError, HeaderDataError, ImageDataError, zlib.error, isal_zlib.error),
    *(OSError, KeyError, OverflowError, ValueError),
)

Block = tuple[slice, np.ndarray]  # which volumes, and their values as (volumes, voxels)


@dataclass(frozen=True, eq=False)
class ImageFile:
    """An image whose header has been checked and whose values have not been read."""

    path: Path
    image: Any
    grid: Grid
    n_volumes: int

    @property
    def units(self) -> tuple[str, str]:
        return _units(self.image.header)

    def blocks(self, mask: Mask | None = None) -> Iterator[Block]:
        """Yield the volumes in float32: the voxels of ``mask``, or all of them in file order.

        A block may be read-only.
        """
        return read_ahead(self._decoded(mask))

    def _decoded(self, mask: Mask | None) -> Iterator[Block]:
        data = self.image.dataobj
        slope, inter = (data.slope, data.inter) if stored_path(self.image) else (1, 0)
        for volumes, stored in (
            self._from_file() if stored_path(self.image) else self._from_memory()
        ):
            chosen = stored if mask is None else stored.take(mask.index, axis=1)
            values = chosen.astype(np.float32, order="C", copy=False)
            if (slope, inter) != (1, 0):
                values = values * np.float32(slope) + np.float32(inter)
            if (factors := getattr(data, "scaling", None)) is not None:  # AFNI's, one per volume
                values = values * factors[volumes, None].astype(np.float32)
            yield volumes, values

    def _from_file(self) -> Iterator[Block]:
        proxy, n_voxels = self.image.dataobj, math.prod(self.grid.shape)
        with reading(self.path), open_bytes(Path(proxy.file_like)) as file:
            file.seek(proxy.offset)
            for volumes in block_slices(self.n_volumes, n_voxels):
                size = (volumes.stop - volumes.start) * n_voxels * proxy.dtype.itemsize
                raw = file.read(size)
                if len(raw) < size:
                    raise EOFError
                yield volumes, np.frombuffer(raw, proxy.dtype).reshape(-1, n_voxels)
            file.read(1)  # gzip verifies its checksum only at the end

    def _from_memory(self) -> Iterator[Block]:
        values = np.asanyarray(self.image.dataobj).reshape(*self.grid.shape, -1).T
        for volumes in block_slices(self.n_volumes, math.prod(self.grid.shape)):
            yield volumes, values[volumes].reshape(volumes.stop - volumes.start, -1)

    def read(self, mask: Mask) -> np.ndarray:
        """The masked values as (volumes, voxels)."""
        values = np.empty((self.n_volumes, len(mask)), np.float32)
        for volumes, block in self.blocks(mask):
            values[volumes] = block
        return values

    def read_volume(self) -> np.ndarray:
        """The only volume, as (x, y, z)."""
        if self.n_volumes != 1:
            raise InputError(self.path, f"holds {self.n_volumes} volumes", "Give a 3D image")
        [(_, values)] = self.blocks()
        return values.copy().reshape(self.grid.shape, order="F")

    def require_grid(self, other: "ImageFile") -> None:
        if not self.grid.matches(other.grid):
            cause = f"its grid ({self.grid}) is not that of {other.path} ({other.grid})"
            raise InputError(self.path, cause, "Give an image in the same space, or resample it")


def block_slices(n_volumes: int, n_voxels: int) -> Iterator[slice]:
    step = max(1, BLOCK_VALUES // n_voxels)
    return (slice(start, min(start + step, n_volumes)) for start in range(0, n_volumes, step))


def image_path(source: Any) -> Path:
    """A path, or a nibabel image's file name, for messages and for the files beside it."""
    if isinstance(source, str | PathLike):
        return Path(source)
    if not isinstance(source, FileBasedImage):
        raise InputError(
            f"<{type(source).__name__}>", "not an image", "Give a path or a nibabel image"
        )
    return Path(source.get_filename() or IN_MEMORY)


def stored_path(source: Any) -> Path | None:
    """The file that holds the values; None for an image whose values are in memory."""
    if isinstance(source, str | PathLike):
        return Path(source)
    proxy = getattr(source, "dataobj", None)
    is_stored = isinstance(proxy, ArrayProxy) and isinstance(proxy.file_like, str)
    return Path(proxy.file_like) if is_stored else None  # type: ignore[union-attr]


def open_image(source: Any) -> ImageFile:
    """Check the header of a path's image, or of a nibabel image."""
    path, is_image = image_path(source), isinstance(source, FileBasedImage)
    if not is_image and not path.is_file():
        raise InputError(path, "no such image file", "Check the path")
    with reading(path):
        image: Any = source if is_image else nib.load(path)
        if isinstance(image, nib.MGHImage | nib.brikhead.AFNIImage):
            image = _as_nifti(image)
        is_packed = (stored_path(image) or path).suffix in (".bz2", ".zst", ".Z")
        if not isinstance(image, nib.AnalyzeImage) or is_packed:
            cause = "not a NIfTI, Analyze, AFNI or MGH volume, plain or gzipped"
            raise InputError(path, cause, "Give a .nii or .nii.gz file")
        _check_size(path, image)
        affine = np.array(
            image.header.get_best_affine() if image.affine is None else image.affine, float
        )
        affine[:3] *= _MM_PER_UNIT.get(_units(image.header)[0], 1.0)
    if not np.isfinite(affine).all() or np.linalg.matrix_rank(affine[:3, :3]) < 3:
        raise InputError(path, "its affine is singular", "Repair the header's sform or qform")
    grid = Grid(tuple(map(int, image.shape[:3])), affine)
    return ImageFile(path, image, grid, math.prod(map(int, image.shape[3:])))


def _as_nifti(image: Any) -> Any:
    """The same values, still in their file, under a NIfTI header with the TR in seconds."""
    converted = nib.Nifti1Image(image.dataobj, image.affine)
    time_axis = getattr(image.header, "info", {}).get("TAXIS_NUMS", ())
    is_in_ms = isinstance(image, nib.MGHImage) or _AFNI_MILLISECONDS in time_axis
    converted.header["pixdim"][4] = (*image.header.get_zooms(), 0)[3] / (1000 if is_in_ms else 1)
    converted.header.set_xyzt_units("mm", "sec")
    return converted


def read_mask(source: Any, like: ImageFile) -> Mask:
    file = open_image(source)
    file.require_grid(like)
    volume = file.read_volume() > 0
    if not volume.any():
        raise InputError(file.path, "the mask is empty", "Give a mask that covers the brain")
    return Mask(like.grid, volume)


def check_image_name(path: StrPath) -> None:
    if not str(path).endswith((".nii", ".nii.gz")) or str(path).endswith("tseries.nii"):
        raise InputError(path, "not a NIfTI file name", "End it in .nii.gz or .nii")


def write_image(
    path: StrPath,
    like: ImageFile,
    blocks: Iterable[np.ndarray],
    n_volumes: int | None,
    mask: Mask | None = None,
    t_r: float | None = None,
    description: str | None = None,
    comment: str | None = None,
) -> None:
    """Write (volumes, voxels) blocks in float32 with ``like``'s geometry and units.

    ``n_volumes`` is None for a 3D image. Without a ``mask``, the blocks hold every voxel.
    """
    check_image_name(path)
    header = _output_header(like, n_volumes, t_r, description, comment)

    def chunks() -> Iterator[bytes | memoryview]:
        start = io.BytesIO()
        header.write_to(start)
        yield start.getvalue().ljust(int(header.get_data_offset()), b"\0")
        for values in itertools.chain.from_iterable(blocks):
            volume = np.zeros(math.prod(like.grid.shape), np.float32)
            volume[slice(None) if mask is None else mask.index] = values
            yield volume.data

    with atomic_file(path) as partial, partial.open("wb") as file:
        if _is_gzip(partial):
            write_gzip(file, chunks())
        else:
            file.writelines(chunks())


def as_image(
    like: ImageFile,
    values: np.ndarray,
    mask: Mask | None,
    t_r: float | None = None,
    *notes: str | None,
) -> Any:
    """What ``write_image`` would write for (volumes, voxels) ``values``, as a nibabel image."""
    volumes = mask.place(values).swapaxes(-1, -3) if mask else values
    header = _output_header(like, len(values), t_r, *notes)
    kind = nib.Nifti2Image if isinstance(header, nib.Nifti2Header) else nib.Nifti1Image
    return kind(volumes.reshape(len(values), *like.grid.shape[::-1]).T, like.image.affine, header)


def _output_header(
    like: ImageFile,
    n_volumes: int | None,
    t_r: float | None,
    description: str | None = None,
    comment: str | None = None,
) -> Any:
    source = like.image
    kind = nib.Nifti2Image if isinstance(source.header, nib.Nifti2Header) else nib.Nifti1Image
    shape = like.grid.shape + (() if n_volumes is None else (n_volumes,))
    placeholder = np.broadcast_to(np.float32(0), shape)
    header: Any = kind(placeholder, source.affine, source.header.as_byteswapped("=")).header
    header.extensions.clear()  # AFNI's describe the old data type and scaling
    if comment:
        header.extensions.append(nib.nifti1.Nifti1Extension("comment", comment.encode()))
    if description:
        header["descrip"] = description
    header.set_data_dtype(np.float32)
    header.set_slope_inter(1, 0)
    header["cal_min"] = header["cal_max"] = 0
    if t_r is not None:
        space, time = like.units
        time = time if time in SECONDS_PER_UNIT else "sec"
        header.set_xyzt_units(space, time)
        header["pixdim"][4] = t_r / SECONDS_PER_UNIT[time]
    return header


def _units(header: Any) -> tuple[str, str]:
    return header.get_xyzt_units() if isinstance(header, nib.Nifti1Header) else ("mm", "unknown")


def _check_size(path: Path, image: Any) -> None:
    proxy = image.dataobj
    shape = tuple(map(int, proxy.shape))
    claim = f"the header gives the shape {'x'.join(map(str, shape))}"
    if len(shape) < 3 or min(shape) < 1 or sum(size > 1 for size in shape[3:]) > 1:
        raise InputError(path, claim, "Give a 3D or 4D image")
    if proxy.dtype.kind not in "iufb":
        raise InputError(path, f"holds {proxy.dtype} values", "Give a magnitude image")
    max_voxels = MAX_VOXELS if math.prod(shape[3:]) == 1 else MAX_VOXELS_IN_SERIES
    if math.prod(shape[:3]) > max_voxels or math.prod(shape[3:]) > MAX_VOLUMES:
        limit = f"over the limit of {max_voxels:,} voxels by {MAX_VOLUMES:,} volumes"
        raise InputError(path, f"{claim}, {limit}", "Check the file, or crop it")
    if data := stored_path(image):
        ratio = math.prod(shape) * proxy.dtype.itemsize / max(1, data.stat().st_size)
        if ratio > (_BEST_GZIP_RATIO if _is_gzip(data) else 1):
            raise EOFError
        # Looking into a series this wide takes gigabytes, and its size shows that it is blank.
        is_wide = max_voxels == MAX_VOXELS_IN_SERIES and math.prod(shape[:3]) > _WIDE_VOXELS
        if is_wide and ratio > _BLANK_GZIP_RATIO:
            raise InputError(path, f"{claim}, but it is next to empty", "Check the file")


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".mgz")


def open_bytes(path: Path) -> Any:
    return igzip.open(path) if _is_gzip(path) else path.open("rb")


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except EOFError as error:
        cause = "truncated: it holds less data than its header promises"
        raise InputError(path, cause, "Copy or make it again") from error
    except _DAMAGE as error:
        cause = f"not a readable image ({error})"
        raise InputError(path, cause, "Check the path, or copy it again") from error
