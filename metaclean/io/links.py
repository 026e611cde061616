"""Giving another program's file a second name, without ever opening it for writing."""

import filecmp
import os
import shutil
from pathlib import Path

from metaclean.io.atomic import atomic_file

_EDITED_BY_PEOPLE = (".json", ".tsv")


def is_linked(source: Path, target: Path) -> bool:
    return target.is_file() and (target.samefile(source) or filecmp.cmp(source, target))


def link_file(source: Path, target: Path) -> None:
    """Make a hard link, or else a copy. Whatever was at ``target`` is replaced, not written to.

    A symbolic link would break when the folder is moved, or is bound alone into a container.
    """
    with atomic_file(target) as partial:
        if source.suffix not in _EDITED_BY_PEOPLE:
            try:
                os.link(source.resolve(), partial)
                return
            except OSError:  # another file system, or another person's file
                pass
        shutil.copyfile(source, partial)
        state = source.stat()  # the same date spares later comparisons the reading
        os.utime(partial, ns=(state.st_atime_ns, state.st_mtime_ns))
