"""A run that a manifest or a command line names, checked but not yet loaded."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from os import PathLike
from pathlib import Path

import numpy as np

from metaclean.core.errors import InputError, StrPath
from metaclean.core.structures import Labels
from metaclean.io.applied_labels import PERSONAL_LABELS, personal_labels
from metaclean.io.images import open_image
from metaclean.io.labels import labels_from_words, read_labels
from metaclean.io.melodic import find_ica_dir, open_components, require_folder_tr
from metaclean.io.tables import read_table

SIGNAL = 1
NOISE = 0
UNLABELLED = -1


@dataclass(frozen=True)
class Origin:
    """A ``dataset`` shares a classifier, and a ``source`` a scanner or its people."""

    dataset: str
    source: str
    subject: str
    name: str


@dataclass(frozen=True, eq=False)
class Entry:
    """``ica_dir`` is None for bare time courses; ``bold`` is the run that was decomposed."""

    origin: Origin
    mixing: np.ndarray
    t_r: float
    targets: np.ndarray
    ica_dir: Path | None = None
    bold: Path | None = None


def as_targets(labels: Labels) -> np.ndarray:
    unlabelled = labels.unknown | ~labels.seen
    return np.select([unlabelled, labels.noise], [UNLABELLED, NOISE], SIGNAL).astype(np.int8)


def find_personal_labels(folder: Path) -> Path:
    if path := personal_labels(find_ica_dir(folder)):
        return path
    raise InputError(folder, "holds no labels", f"Save them in it as {PERSONAL_LABELS[1]}")


def folder_entry(
    origin: Origin, folder: Path, labels: Path | None, t_r: float | None, bold: Path | None = None
) -> Entry:
    ica_dir = find_ica_dir(folder)
    mixing = open_components(ica_dir)[0]
    targets = np.full(mixing.shape[1], UNLABELLED, np.int8)
    if labels:
        targets = as_targets(read_labels(labels, mixing))
    if bold and open_image(bold).n_volumes != len(mixing):
        cause = f"its length is not the {len(mixing)} time points of {ica_dir}"
        raise InputError(bold, cause, "Name the run that was decomposed")
    return Entry(origin, mixing, require_folder_tr(ica_dir, t_r), targets, ica_dir, bold)


def labelled_folder(folder: Path, t_r: float | None = None) -> Entry:
    """One run of a site's, with the labels that a person saved in it."""
    origin = Origin("site", "site", find_subject(str(folder)), str(folder))
    return folder_entry(origin, folder, find_personal_labels(folder), t_r)


def find_subject(run: str) -> str:
    """The BIDS subject in a run's name; otherwise the run stands for a subject of its own."""
    match = re.search(r"sub-[A-Za-z0-9]+", run)
    return match[0] if match else run


def as_paths(paths: StrPath | Sequence[StrPath]) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | PathLike) else [Path(path) for path in paths]


def read_time_courses(archive: Path, labels: Path) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Each run's (volumes, components) array in an .npz, with its targets from a table."""
    table = read_table(labels, ["run", "component", "label"])
    rows = defaultdict(list)
    for run, *cells in zip(*map(table.text, ("run", "component", "label")), strict=True):
        rows[run].append(cells)
    try:
        with np.load(archive) as arrays:
            mixings = {run: arrays[run].astype(np.float32) for run in arrays.files}
    except (OSError, ValueError, TypeError) as error:
        raise InputError(archive, f"not a readable .npz ({error})", "Check the path") from error
    if unpaired := sorted(set(rows) ^ set(mixings)):
        cause = f"run {unpaired[0]} is not in both this table and {archive.name}"
        raise InputError(labels, cause, "Label every run of the archive")
    found = {}
    for run, mixing in mixings.items():
        if mixing.ndim != 2 or not np.isfinite(mixing).all():
            raise InputError(archive, f"{run} is not a finite 2-D array", "Store time x component")
        numbers, words = map(list, zip(*rows[run], strict=True))
        found[run] = mixing, as_targets(labels_from_words(labels, numbers, words, mixing.shape[1]))
    return found
