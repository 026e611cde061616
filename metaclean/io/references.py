"""How a record points to a file, so that a study can be moved, copied or made of links.

A reference has the file's ``checksum``, its ``path`` from the record's folder, and the
``absolute`` path, which serves if only the results have moved.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from metaclean.io.images import stored_path
from metaclean.io.stamps import file_stamp, image_checksum

Reference = Mapping[str, Any]
_IMAGE_ENDINGS = (
    ".nii",
    ".nii.gz",
    ".img",
    ".hdr",
    ".img.gz",
    ".hdr.gz",
    ".gii",
    ".HEAD",
    ".BRIK",
    ".BRIK.gz",
    ".mgh",
    ".mgz",
)


def _place(path: Path) -> Path:
    """Links to folders are followed. A link to a file is not: DataLad's hide the file's name."""
    return path.parent.resolve() / path.name


def _checksum(source: Any) -> str | None:
    is_image = stored_path(source) is None or str(stored_path(source)).endswith(_IMAGE_ENDINGS)
    return image_checksum(source) if is_image else file_stamp(source)


def refer_to(source: Any, folder: Path) -> dict[str, Any]:
    """Point from ``folder`` to a file, a folder or an image. One in memory has no path."""
    reference: dict[str, Any] = {"checksum": _checksum(source)}
    if path := stored_path(source):
        relative = Path(os.path.relpath(_place(path), folder.resolve())).as_posix()
        reference |= {"path": relative, "absolute": str(_place(path))}
        reference |= {"link": str(path.readlink())} if path.is_symlink() else {}
    return reference


def _candidates(reference: Reference, folder: Path) -> list[Path]:
    paths = (folder.resolve() / reference[key] for key in ("path", "absolute") if key in reference)
    return list(dict.fromkeys(Path(os.path.normpath(path)) for path in paths))


def locate(reference: Reference | None, folder: Path) -> Path | None:
    """Where the file is now. Of two places, the one whose content is unchanged wins."""
    found = [path for path in _candidates(reference or {}, folder) if path.exists()]
    if reference and len(found) > 1:
        found.sort(key=lambda path: _checksum(path) != reference.get("checksum"))
    return found[0] if found else None


def refers_to(reference: Reference, source: Any, folder: Path) -> bool:
    """Whether ``source`` is that file: the same content anywhere, or new content in its place."""
    now = refer_to(source, folder)
    if now["checksum"] == reference.get("checksum"):
        return True
    is_in_place = not {*_candidates(now, folder)}.isdisjoint(_candidates(reference, folder))
    return is_in_place and now.get("link") == reference.get("link")


def has_changed(reference: Reference, source: Path, folder: Path) -> bool | None:
    """Whether that very file has new content. None if the reference cannot tell."""
    if reference.get("checksum") and _checksum(source) == reference["checksum"]:
        return False
    is_in_place = _place(source) in _candidates(reference, folder)
    return True if reference.get("checksum") and is_in_place else None


def relocation(source: str, folder: Path) -> Callable[[str], dict[str, Any]]:
    """Turns the absolute paths of a version 1 record into references.

    If the run ``source`` is gone, the longest end of its path that exists above ``folder`` shows
    where the study has moved to.
    """
    old, here = Path(source), folder.resolve()
    moves = (
        (old_root, root)
        for old_root in reversed(old.parents)
        for root in (here, *here.parents)
        if (root / old.relative_to(old_root)).is_file()
    )
    old_root, root = next(moves, (here, here))

    def convert(path: str) -> dict[str, Any]:
        is_inside = Path(path).is_relative_to(old_root)
        now = root / Path(path).relative_to(old_root) if is_inside else path
        return {"path": os.path.relpath(now, here), "absolute": path}

    return convert
