"""The model's labels on disk, kept apart from a person's."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.errors import InputError
from metaclean.core.structures import Labels
from metaclean.io import names
from metaclean.io.atomic import write_json, write_text
from metaclean.io.labels import format_labels, read_labels
from metaclean.io.tables import read_json, read_table, write_table

RECORD_VERSION = 1


def _digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def protect_edited_labels(folder: Path) -> None:
    """Stop if the label files in ``folder`` are no longer as the model wrote them."""
    record = folder / names.LABELS_RECORD
    written = read_json(record).get("files", {}) if record.is_file() else {}
    for path in (folder / names.LABELS, folder / names.COMPONENTS):
        if path.is_file() and _digest(path) != written.get(path.name):
            remedy = (
                f"Rename it to {names.CORRECTIONS} so that it wins over the model, "
                "or choose another -o"
            )
            raise InputError(path, "it has been edited, and would be overwritten", remedy)


def write_predictions(
    folder: Path, ica_dir: Path, checksum: str, labels: Labels, details: Mapping[str, Any]
) -> None:
    """Write the label file, the table and their record. ``ica_dir`` is relative to ``folder``."""
    assert labels.p_signal is not None
    write_text(folder / names.LABELS, format_labels(labels, os.fspath(ica_dir)))
    rows = [
        (index + 1, "noise" if noise else "signal", f"{p_signal:.6f}")
        for index, (noise, p_signal) in enumerate(zip(labels.noise, labels.p_signal, strict=True))
    ]
    write_table(folder / names.COMPONENTS, ["component", "label", "p_signal"], rows)
    files = {name: _digest(folder / name) for name in (names.LABELS, names.COMPONENTS)}
    record = {"format_version": RECORD_VERSION, "decomposition": checksum, **details}
    write_json(folder / names.LABELS_RECORD, {**record, "files": files})


def read_predictions(path: Path, mixing: np.ndarray) -> tuple[Labels, dict[str, Any]] | None:
    """The model's labels with their probabilities and record, if ``path`` is as it wrote it."""
    record, table = (path.with_name(name) for name in (names.LABELS_RECORD, names.COMPONENTS))
    details = read_json(record) if record.is_file() and table.is_file() else {}
    written = details.get("files", {})
    if any(own.name not in written or written[own.name] != _digest(own) for own in (path, table)):
        return None
    read_labels(path, mixing)  # refuses those of another decomposition
    p_signal = read_table(table, ["p_signal"]).numbers("p_signal")
    return Labels.from_probabilities(p_signal, details["threshold"]), details
