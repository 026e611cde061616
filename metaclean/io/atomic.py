"""Outputs that are either whole or absent."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from metaclean.core.errors import InputError, StrPath

STAGING_PREFIX = ".metaclean-partial-"


def refuse_overwrite(output: StrPath, inputs: Iterable[StrPath | None]) -> None:
    """Stop if ``output`` is one of ``inputs``, by any name."""
    target = Path(output)
    for source in inputs:
        if source and target.exists() and Path(source).exists() and target.samefile(source):
            raise InputError(output, "the output would replace an input", "Choose another -o")


@contextmanager
def staged_files(folder: StrPath) -> Iterator[Path]:
    """Yield a hidden folder to write in; on success its files move to the same place in ``folder``.

    Nothing moves if the block fails. Stale files go first and JSON records move last, so that
    even a kill never leaves old files among new ones, or a record without its files.
    """
    folder = Path(folder)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    staging = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=folder))
        yield staging
        _publish(staging, folder)
        created = []
    except OSError as error:
        if error.errno is None or isinstance(error, FileNotFoundError):
            raise
        shown = Path(*(part for part in folder.parts if not part.startswith(STAGING_PREFIX)))
        remedy = "Choose a writable folder with free space"
        raise InputError(shown, f"cannot write here ({error.strerror})", remedy) from error
    finally:
        if staging:
            shutil.rmtree(staging, ignore_errors=True)
        for path in created:
            with suppress(OSError):
                path.rmdir()


def _publish(staging: Path, folder: Path) -> None:
    entries = sorted(staging.iterdir(), key=lambda path: (path.suffix == ".json", path.name))
    with _one_at_a_time(folder):
        for entry in reversed(entries[1:]):  # the first is replaced in one step
            if entry.is_file():
                (folder / entry.name).unlink(missing_ok=True)
        for entry in entries:
            target = folder / entry.name
            if entry.is_dir() and target.is_dir():
                _publish(entry, target)
            else:
                entry.replace(target)


@contextmanager
def _one_at_a_time(folder: Path) -> Iterator[None]:
    """Lock the folder itself: that leaves no file behind, and ends with the process."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # some cluster file systems have no locks
                descriptor = os.open(folder, os.O_RDONLY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


@contextmanager
def atomic_file(path: StrPath) -> Iterator[Path]:
    """Yield a hidden path with the same ending, which becomes ``path`` on success."""
    path = Path(path)
    if path.is_dir():
        raise InputError(path, "this is a folder", "Give the name of the file to write")
    with staged_files(path.parent) as staging:
        partial = (
            staging / f"partial{''.join(path.suffixes[-2:])}"
        )  # no search for results finds it
        yield partial
        partial.replace(staging / path.name)


def write_text(path: StrPath, text: str) -> None:
    with atomic_file(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: StrPath, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, default=os.fspath, allow_nan=False) + "\n")
