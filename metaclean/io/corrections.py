"""Saving a person's labels in a .ica folder, without losing any that were there."""

import hashlib
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.core.structures import Labels, mixing_checksum
from metaclean.io.atomic import atomic_file, write_text
from metaclean.io.labels import format_labels, read_labels
from metaclean.io.names import CORRECTIONS
from metaclean.io.tables import read_text


def corrections_revision(ica_dir: Path) -> str:
    """Changes whenever the corrections do; empty while there are none."""
    path = ica_dir / CORRECTIONS
    return hashlib.sha256(path.read_bytes()).hexdigest()[:8] if path.is_file() else ""


def write_corrections(
    ica_dir: Path, labels: Labels, mixing: np.ndarray, keep_previous: bool = False
) -> None:
    """Write ``labels``, tied to the decomposition whose time courses are ``mixing``.

    The previous file is kept beside the new one if asked, and whenever it says more than we
    would have written, as FSLeyes's named kinds of noise do.
    """

    def text_of(marked: Labels) -> str:
        return format_labels(replace(marked, p_signal=None), ".", mixing_checksum(mixing))

    path, text = ica_dir / CORRECTIONS, text_of(labels)
    if path.is_file() and path.read_bytes() != text.encode():
        is_ours = False
        with suppress(InputError):
            is_ours = read_text(path) == text_of(read_labels(path, mixing))
        if keep_previous or not is_ours:
            copy = path.with_stem(f"{path.stem}_before-{corrections_revision(ica_dir)}")
            with atomic_file(copy) as partial:
                partial.write_bytes(path.read_bytes())
            log.info("Keeping the earlier corrections as %s", copy)
    write_text(path, text)
