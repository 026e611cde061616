"""Arrays as small text for a page's script, which ``unpack`` in static/data.js reverses."""

import base64
import zlib
from typing import Any

import numpy as np


def pack(values: np.ndarray, step: float) -> dict[str, Any]:
    """Round to signed bytes in units of ``step``, deflate, and encode in base64. C order."""
    codes = np.clip(np.rint(values / step), -127, 127).astype(np.int8)
    # Run lengths suit maps that are mostly zero, and are much the fastest to find.
    deflater = zlib.compressobj(strategy=zlib.Z_RLE)
    data = deflater.compress(codes.tobytes()) + deflater.flush()
    return {"shape": values.shape, "step": float(step), "data": base64.b64encode(data).decode()}


def pack_scaled(values: np.ndarray, levels: int = 127) -> dict[str, Any]:
    """Pack with the largest magnitude as 1."""
    return pack(values / (np.abs(values).max() or 1), 1 / levels)


def listed(values: np.ndarray, decimals: int = 3) -> list[float | None]:
    """A short list for JSON, which has no NaN."""
    return [None if np.isnan(value) else round(value, decimals) for value in values.tolist()]


def pooled(values: np.ndarray, most: int) -> np.ndarray:
    """Average along the last axis into at most ``most`` even bins."""
    edges = np.linspace(0, values.shape[-1], min(most, values.shape[-1]) + 1).astype(int)
    return np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges)
