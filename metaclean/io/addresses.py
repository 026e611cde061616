"""The address that a study was last served at, so that open tabs outlive a restart."""

import hashlib
import os
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from metaclean.core.errors import InputError, StrPath
from metaclean.io.atomic import write_json
from metaclean.io.tables import read_json

_VERSION, _LIFETIME_S = 1, 24 * 3600


def _file(paths: Sequence[StrPath]) -> Path:
    """In the user's own folder, not the study's: the token is theirs alone."""
    state = Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local" / "state")
    study = b"\0".join(sorted(os.fsencode(Path(path).resolve()) for path in paths))
    return state / "metaclean" / "review" / f"{hashlib.sha256(study).hexdigest()[:16]}.json"


def last_address(paths: Sequence[StrPath]) -> tuple[int, str] | None:
    """The port and token of a server that started within a day."""
    with suppress(InputError, OSError, RuntimeError, KeyError, TypeError, ValueError):
        if time.time() - (path := _file(paths)).stat().st_mtime < _LIFETIME_S:
            stored = read_json(path)
            return int(stored["port"]), str(stored["token"])
    return None


def remember_address(paths: Sequence[StrPath], port: int, token: str) -> None:
    """With no home to write in, the next server simply gets a new address."""
    with suppress(InputError, OSError, RuntimeError):
        path = _file(paths)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.parent.chmod(0o700)
        write_json(path, {"format_version": _VERSION, "port": port, "token": token})
