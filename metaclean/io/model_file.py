"""Model files: safetensors with versioned JSON metadata and a checksum. Never pickle."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from metaclean.core.errors import InputError, StrPath
from metaclean.io.atomic import atomic_file

FORMAT_VERSION = 1
MAX_MODEL_BYTES = 2 * 2**30


@dataclass(frozen=True)
class ModelFile:
    tensors: dict[str, np.ndarray]
    metadata: dict[str, Any]
    checksum: str

    def under(self, prefix: str) -> dict[str, np.ndarray]:
        """The tensors whose names start with ``prefix``, under the rest of their names."""
        items = self.tensors.items()
        return {key.removeprefix(prefix): value for key, value in items if key.startswith(prefix)}


def _checksum(tensors: Mapping[str, np.ndarray], metadata: Mapping[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(metadata, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].tobytes())
    return digest.hexdigest()


def check_model_output(path: StrPath) -> None:
    """Stop unless ``path`` is free or holds one of our models. Call it before a long training."""
    if Path(path).exists():
        try:
            _read(path)
        except InputError:
            raise InputError(
                path, "exists and is not a metaclean model", "Choose another -o"
            ) from None


def write_model(
    path: StrPath, kind: str, tensors: Mapping[str, np.ndarray], metadata: Mapping[str, Any]
) -> None:
    check_model_output(path)
    arrays = {name: np.asarray(array, order="C") for name, array in tensors.items()}
    metadata = json.loads(json.dumps(metadata))
    header = {
        "version": FORMAT_VERSION,
        "kind": kind,
        "checksum": _checksum(arrays, metadata),
        "metadata": metadata,
    }
    with atomic_file(path) as partial:
        partial.write_bytes(save(arrays, {"metaclean": json.dumps(header)}))


def read_model(path: StrPath, kind: str) -> ModelFile:
    own_kind, model = _read(path)
    if own_kind != kind:
        raise InputError(path, f"holds a {own_kind} model", f"Give a {kind} model")
    return model


def _read(path: StrPath) -> tuple[str, ModelFile]:
    remedy = "Give a file written by metaclean, or copy it again"
    if not Path(path).is_file():
        raise InputError(path, "no such model file", "Check the path")
    if Path(path).stat().st_size > MAX_MODEL_BYTES:
        raise InputError(path, "over the 2 GB limit for model files", remedy)
    try:
        with safe_open(path, "numpy") as file:
            header = json.loads((file.metadata() or {})["metaclean"])
            if header["version"] > FORMAT_VERSION:
                cause = f"written in model format {header['version']}"
                raise InputError(path, cause, "Upgrade metaclean to read it")
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        kind, model = header["kind"], ModelFile(tensors, header["metadata"], header["checksum"])
    except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
        raise InputError(path, "not a metaclean model, or damaged", remedy) from error
    if _checksum(tensors, model.metadata) != model.checksum:
        raise InputError(path, "damaged: its checksum does not match", remedy)
    return kind, model
