"""Saving a person's labels in a .ica folder, without losing any that were there."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.core.structures import Labels, mixing_checksum
from metaclean.io.applied_labels import personal_labels
from metaclean.io.atomic import atomic_file, write_text
from metaclean.io.labels import format_labels, read_label_file, read_labels
from metaclean.io.names import CORRECTIONS
from metaclean.io.tables import read_text

Marks = list[str | None]  # a person's word for each component; None where they have not looked
_MARKS = ("signal", "noise", "unknown", None)


def read_marks(ica_dir: Path, n_components: int, checksum: str) -> Marks:
    path = personal_labels(ica_dir)
    return read_label_file(path, n_components, checksum).marks if path else [None] * n_components


def applied_marks(record: Mapping[str, Any], saved: Marks) -> Marks:
    """Those that a cleaning followed. Version 1 records say only which were noise."""
    if not record["reviewed"]:
        return [None] * len(saved)
    noise = set(record["noise_components"])
    return record.get("reviewed_labels") or [
        "noise" if number in noise else "unknown" if mark == "unknown" else "signal"
        for number, mark in enumerate(saved, start=1)
    ]


def check_changes(ica_dir: Path, changes: Any, n_components: int) -> None:
    """A page's changes are each a component's ``number``, and its mark ``from`` and ``to``."""
    if not isinstance(changes, list) or not all(
        isinstance(own, dict)
        and isinstance(own.get("number"), int)
        and 1 <= own["number"] <= n_components
        and all(own.get(key, "") in _MARKS for key in ("from", "to"))
        for own in changes
    ):
        raise InputError(ica_dir, "these are not labels of its components", "Reload the page")


def save_changes(
    ica_dir: Path,
    changes: Sequence[Mapping[str, Any]],
    predicted: Labels,
    mixing: np.ndarray,
    keep_previous: bool = False,
) -> Marks:
    """Add a page's changes to the labels on disk, and return all of those.

    Other components keep what another tab or program has saved meanwhile.
    """
    check_changes(ica_dir, changes, len(predicted))
    marks = read_marks(ica_dir, len(predicted), mixing_checksum(mixing))
    if not changes:
        return marks
    for change in changes:
        number = change["number"]
        if (now := marks[number - 1]) not in (change["from"], change["to"]):
            cause = (
                f"component {number} has changed to {now or 'unreviewed'} since this page opened"
            )
            remedy = "Reload the page, which keeps your other labels"
            raise InputError(personal_labels(ica_dir) or ica_dir, cause, remedy)
        marks[number - 1] = change["to"]
    write_corrections(ica_dir, _labels_of(marks, predicted), mixing, keep_previous)
    if not any(marks):  # everything was undone
        (ica_dir / CORRECTIONS).unlink()
    return marks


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
    if path.is_file() and (previous := path.read_bytes()) != text.encode():
        is_ours = False
        with suppress(InputError):
            is_ours = read_text(path) == text_of(read_labels(path, mixing))
        if keep_previous or not is_ours:
            copy = path.with_stem(f"{path.stem}_before-{hashlib.sha256(previous).hexdigest()[:8]}")
            with atomic_file(copy) as partial:
                partial.write_bytes(previous)
            log.info("Keeping the earlier corrections as %s", copy)
    write_text(path, text)


def add_corrections(ica_dir: Path, labels: Labels, mixing: np.ndarray) -> None:
    """Take a file's labels. Where it says that nobody looked, an earlier decision stands."""
    if not labels.seen.all():
        with suppress(InputError):  # a damaged file is kept beside the new one
            saved = read_marks(ica_dir, len(labels), mixing_checksum(mixing))
            marks = [new or old for new, old in zip(labels.marks, saved, strict=True)]
            labels = _labels_of(marks, labels)
    write_corrections(ica_dir, labels, mixing, keep_previous=True)


def _labels_of(marks: Marks, predicted: Labels) -> Labels:
    words = np.array([mark or word for mark, word in zip(marks, predicted.words, strict=True)])
    unseen = np.array([mark is None for mark in marks])
    return Labels(words == "noise", words == "unknown", unseen=unseen)
