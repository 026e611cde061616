"""Telling cheaply whether a file has changed."""

import hashlib
from pathlib import Path

from metaclean.classify import SHIPPED_MODEL
from metaclean.core.errors import StrPath

_MAX_HASHED_BYTES = 16 * 2**20
_GZIP_TRAILER_BYTES = 8


def file_stamp(path: StrPath | None) -> str | None:
    """A short text that changes with the file; None if there is no file.

    Only large uncompressed files are judged by their date, so most stamps survive a copy.
    """
    if path is None or not Path(path).is_file():
        return None
    status = Path(path).stat()
    with Path(path).open("rb") as file:
        if Path(path).suffix == ".gz":  # gzip ends with a checksum of all that it holds
            file.seek(max(0, status.st_size - _GZIP_TRAILER_BYTES))
            return f"{status.st_size}:{file.read().hex()}"
        if status.st_size > _MAX_HASHED_BYTES:
            return f"{status.st_size}@{status.st_mtime_ns}"
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def model_stamp(path: StrPath | None) -> str | None:
    """The stamp of a model's file, or of the shipped one, without importing torch."""
    return file_stamp(path or SHIPPED_MODEL)
