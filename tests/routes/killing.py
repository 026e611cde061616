"""A command that dies, as under SIGKILL, just before it publishes one of its files."""

import itertools
import multiprocessing
import os
from pathlib import Path

from metaclean.cli import main

KILLED = 137


def _die_at_rename(number, arguments, folder):
    renames, replace = itertools.count(1), os.replace

    def counted(source, target, **options):
        parts = Path(target).absolute().relative_to(folder).parts
        is_visible = not any(part.startswith(".") for part in parts)
        if is_visible and next(renames) == number:
            os._exit(KILLED)
        replace(source, target, **options)

    os.chdir(folder)
    os.replace = counted
    os._exit(main(arguments))


def was_killed(number, arguments, folder):
    """False if the command ended well before its rename of that ``number``, counted from 1."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["torch", "pandas", "nibabel", "scipy.signal", "scipy.stats"])
    process = context.Process(target=_die_at_rename, args=(number, arguments, folder))
    process.start()
    process.join()
    assert process.exitcode in (0, KILLED)
    return process.exitcode == KILLED
