"""One ordinary gzip stream, deflated on several threads.

Joining whole gzip files would be simpler, but some viewers read only the first of them.
"""

import struct
from collections.abc import Iterable
from contextlib import closing
from typing import BinaryIO

from isal import isal_zlib

from metaclean.core.parallel import map_ordered

_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"  # no name or time, so equal data gives equal files
_LAST_BLOCK = b"\x03\0"
_LEVEL = 1


def _deflate(chunk: bytes | memoryview) -> tuple[bytes, int, int]:
    deflater = isal_zlib.compressobj(_LEVEL, wbits=-isal_zlib.MAX_WBITS)
    packed = deflater.compress(chunk) + deflater.flush(isal_zlib.Z_SYNC_FLUSH)
    return packed, isal_zlib.crc32(chunk), memoryview(chunk).nbytes


def write_gzip(file: BinaryIO, chunks: Iterable[bytes | memoryview]) -> None:
    """Compress ``chunks``, which must not change once they have been yielded."""
    file.write(_HEADER)
    checksum = total = 0
    with closing(map_ordered(_deflate, chunks)) as deflated:
        for packed, chunk_checksum, size in deflated:
            file.write(packed)
            checksum, total = isal_zlib.crc32_combine(checksum, chunk_checksum, size), total + size
    file.write(_LAST_BLOCK + struct.pack("<II", checksum, total % 2**32))
