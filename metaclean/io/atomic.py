"""Outputs that are either whole or absent."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from metaclean.core.errors import InputError, StrPath

STAGING_PREFIX = ".metaclean-partial-"
_FINISHED_PREFIX = ".metaclean-finished-"
_STALE_LIST = ".stale"


def refuse_overwrite(output: StrPath, inputs: Iterable[object]) -> None:
    """Stop if ``output`` is one of ``inputs``, by any name."""
    target = Path(output)
    for source in inputs:
        is_file = isinstance(source, str | os.PathLike) and Path(source).exists()
        if is_file and target.exists() and target.samefile(source):  # type: ignore[arg-type]
            raise InputError(output, "the output would replace an input", "Choose another -o")


@contextmanager
def staged_files(
    folder: StrPath,
    stale: Callable[[], Iterable[Path]] = tuple,
    check: Callable[[], object] = tuple,
) -> Iterator[Path]:
    """Yield a hidden folder to write in; on success its files move to the same place in ``folder``.

    Nothing moves if the block fails, or if ``check`` does, which runs while no other job can
    publish here. The files that ``stale`` then lists are removed.
    """
    folder = Path(folder)
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    staging = None
    try:
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=folder))
        yield staging
        with _one_at_a_time(folder):
            _move_finished(folder)
            check()
            _publish(staging, folder, [os.path.relpath(path, folder) for path in stale()])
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


def finish_publishing(*folders: Path) -> None:
    """Move into place what a job had finished when it was killed. Call this before reading."""
    for folder in folders:
        if any(folder.glob(f"{_FINISHED_PREFIX}*")):
            with _one_at_a_time(folder):
                _move_finished(folder)


def _publish(staging: Path, folder: Path, stale: list[str]) -> None:
    entries = list(staging.iterdir())
    if len(entries) == 1 and entries[0].is_file() and not stale:
        entries[0].replace(folder / entries[0].name)
        return
    # One rename marks the files as finished. From then on, any job can complete their move.
    (staging / _STALE_LIST).write_text(json.dumps(stale))
    finished = staging.replace(folder / staging.name.replace(STAGING_PREFIX, _FINISHED_PREFIX))
    try:
        _complete(finished, folder)
    except OSError:
        shutil.rmtree(finished, ignore_errors=True)  # or it would fail every later job too
        raise


def _move_finished(folder: Path) -> None:
    for finished in sorted(folder.glob(f"{_FINISHED_PREFIX}*")):
        _complete(finished, folder)


def _complete(finished: Path, folder: Path) -> None:
    if (listing := finished / _STALE_LIST).is_file():
        for name in json.loads(listing.read_text()):
            (folder / name).unlink(missing_ok=True)
        listing.unlink()
    _move(finished, folder)
    shutil.rmtree(finished)


def _move(source: Path, folder: Path) -> None:
    """Old files go first and JSON records move last, so that no record lacks its files."""
    entries = sorted(source.iterdir(), key=lambda path: (path.suffix == ".json", path.name))
    for entry in reversed(entries[1:]):  # the first is replaced in one step
        if entry.is_file():
            (folder / entry.name).unlink(missing_ok=True)
    for entry in entries:
        target = folder / entry.name
        if entry.is_dir() and target.is_dir():
            with _one_at_a_time(target):
                _move(entry, target)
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
        # Under this name no search for results finds it.
        partial = staging / f"partial{''.join(path.suffixes[-2:])}"
        yield partial
        partial.replace(staging / path.name)


def write_text(path: StrPath, text: str) -> None:
    with atomic_file(path) as partial:
        partial.write_text(text, encoding="utf-8", newline="\n")


def write_json(path: StrPath, content: Any) -> None:
    write_text(path, json.dumps(content, indent=2, default=os.fspath, allow_nan=False) + "\n")
