"""The page's unsaved work, kept in the .ica folder under its decomposition's checksum."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from metaclean.core.errors import InputError
from metaclean.io.atomic import write_json
from metaclean.io.corrections import Marks
from metaclean.io.tables import read_json

DRAFT_VERSION = 1


def _path(ica_dir: Path, checksum: str) -> Path:
    return ica_dir / f".metaclean_draft-{checksum}.json"


def read_draft(ica_dir: Path, checksum: str) -> dict[str, Any] | None:
    """None if there is none, or it is damaged: the browser holds a copy."""
    if _path(ica_dir, checksum).is_file():
        with suppress(InputError):
            draft = read_json(_path(ica_dir, checksum))
            return draft if draft.get("format_version") == DRAFT_VERSION else None
    return None


def write_draft(ica_dir: Path, checksum: str, draft: dict[str, Any]) -> None:
    """Requests can overtake each other, so an older draft never replaces a newer one."""
    if draft["time"] >= (read_draft(ica_dir, checksum) or draft)["time"]:
        write_json(_path(ica_dir, checksum), {**draft, "format_version": DRAFT_VERSION})


def has_unsaved_labels(ica_dir: Path, checksum: str, saved: Marks) -> bool:
    """A change to a label that has been saved since is void, as in static/labels.js."""
    changes = (read_draft(ica_dir, checksum) or {}).get("changes", [])
    return any(saved[own["number"] - 1] == own["from"] != own["to"] for own in changes)
