"""A run's events, which fMRIPrep leaves behind in the raw dataset."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from metaclean.core.errors import InputError, StrPath
from metaclean.io.stamps import file_stamp
from metaclean.layouts.bids.dataset import is_derivative, linked_folders
from metaclean.layouts.bids.discovery import BidsRun, key_of

_RAW_FOLDERS = ("", "sourcedata/raw", "sourcedata/rawbids", "sourcedata", "rawdata", "raw")


def find_raw_datasets(run: BidsRun, given: StrPath | None) -> list[Path]:
    """The raw datasets that have the run's folder, the likeliest first."""
    found = []
    for folder in [Path(given)] if given else _likely_places(run.root):
        with suppress(InputError, OSError):  # a guess may lead anywhere
            if (folder / run.folder).is_dir() and not is_derivative(folder):
                found.append(folder)
    return [folder for folder in found if folder != run.root]


def _likely_places(root: Path) -> Iterator[Path]:
    """Places come before links, which may lead to the original of a copy, or into a container."""
    studies = [
        parent.parent
        for path in dict.fromkeys([root, root.resolve()])
        for parent in path.parents[:3]
        if parent.name == "derivatives"
    ]
    yield from (study / name for study in (root, *studies) for name in _RAW_FOLDERS)
    yield from linked_folders(root)


def inherited_events(run: BidsRun, dataset: Path) -> list[Path]:
    """By BIDS inheritance: the nearest file with the most of the run's entities, and no other.

    Several come back only if they differ, and apply equally.
    """
    own = key_of(run.name, "echo", "part")
    for level in (run.folder, *run.folder.parents):
        paths = sorted((dataset / level).glob("[!.]*_events.tsv"))
        keys = {path: key for path in paths if (key := key_of(path.name, "echo", "part")) <= own}
        best = [
            path for path, key in keys.items() if key and not any(key < k for k in keys.values())
        ]
        if best:
            return list({file_stamp(path): path for path in best}.values())
    return []
