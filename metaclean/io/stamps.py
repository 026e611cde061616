"""Knowing a file by its content, wherever it lies."""

import hashlib
import math
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import nibabel as nib
import numpy as np
from isal import isal_zlib

from metaclean.classify import SHIPPED_MODEL
from metaclean.core.errors import StrPath
from metaclean.io.images import open_bytes, reading, stored_path

_MAX_HASHED_BYTES = 16 * 2**20  # larger files get a CRC, which is several times as fast


def file_stamp(file: StrPath | None) -> str | None:
    """A short text that changes with the file's content; None if there is no file."""
    if file is None or not (path := Path(file)).is_file():
        return None
    if path.suffix == ".gz":
        return f"{path.stat().st_size}:{_gzip_trailer(path).hex()}"
    if path.stat().st_size > _MAX_HASHED_BYTES:
        return _crc(path)
    return hashlib.sha256(path.read_bytes()).hexdigest()[:16]


def has_stamp(path: Path, stamp: str | None) -> bool:
    """Version 1 records stamped a large file with its size and date."""
    if stamp and "@" in stamp and path.is_file():
        return stamp == f"{path.stat().st_size}@{path.stat().st_mtime_ns}"
    return stamp == file_stamp(path)


def stamps_of(folder: Path, paths: Iterable[Path]) -> dict[str, str | None]:
    files = sorted(path for path in paths if path.is_file())
    return {path.relative_to(folder).as_posix(): file_stamp(path) for path in files}


def model_stamp(path: StrPath | None) -> str | None:
    """The stamp of a model's file, or of the shipped one, without importing torch."""
    return file_stamp(path or SHIPPED_MODEL)


def image_checksum(image: Any) -> str:
    """The CRC-32 and length of an image's bytes, which are the same once it is unzipped."""
    path = stored_path(image)
    if path is None:
        arrays = [own.data for own in image.darrays] if hasattr(image, "darrays") else image.dataobj
        data = np.asfortranarray(arrays).T.data
        return f"{isal_zlib.crc32(data):08x}-{data.nbytes}"
    with reading(path):
        proxy = None if path.suffix == ".gii" else nib.load(path).dataobj  # type: ignore[attr-defined]
        data_file = Path(getattr(proxy, "file_like", path))
        if proxy is not None and data_file.suffix == ".gz":
            size = proxy.offset + math.prod(proxy.shape) * proxy.dtype.itemsize
            crc, length = struct.unpack("<II", _gzip_trailer(data_file))
            if length == size % 2**32:  # otherwise the trailer is only that of a last piece
                return f"{crc:08x}-{size}"
        return _crc(data_file)


def _gzip_trailer(path: Path) -> bytes:
    """gzip ends with the checksum and length of what it holds."""
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - 8))
        return file.read()


def _crc(path: Path) -> str:
    crc = size = 0
    with open_bytes(path) as file:
        while chunk := file.read(2**20):
            crc, size = isal_zlib.crc32(chunk, crc), size + len(chunk)
    return f"{crc:08x}-{size}"
