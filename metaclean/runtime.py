"""Threads and progress, the same for every command."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from metaclean.errors import InputError

Item = TypeVar("Item")

log = logging.getLogger("metaclean")

# One run's matrices are too small to keep more threads busy.
MAX_DEFAULT_THREADS = 8
_GRANT_VARIABLES = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS")


def granted_threads() -> int:
    """The cores that the scheduler or the user's environment gives this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    values = (os.environ.get(name, "") for name in _GRANT_VARIABLES)
    grants = [int(value) for value in values if value.isdigit() and int(value) > 0]
    return min([cores or 1, *(grants or [MAX_DEFAULT_THREADS])])


@contextmanager
def limit_threads(nthreads: int | None) -> Iterator[int]:
    """Limit BLAS, and torch if it is already imported, and yield the limit."""
    import numpy  # noqa: F401  (threadpoolctl only sees libraries that are loaded)
    from threadpoolctl import threadpool_limits

    if nthreads is not None and nthreads < 1:
        raise InputError("--nthreads", f"got {nthreads}", "Give 1 or more")
    count = nthreads or granted_threads()
    torch = sys.modules.get("torch")
    previous = torch.get_num_threads() if torch else count
    try:
        if torch:
            torch.set_num_threads(count)
        with threadpool_limits(count):
            yield count
    finally:
        if torch:
            torch.set_num_threads(previous)


def progress(items: Iterable[Item], description: str, total: int | None = None) -> Iterable[Item]:
    """Show a bar while iterating, if the ``metaclean`` logger shows progress at all."""
    from tqdm import tqdm

    return tqdm(
        items,
        desc=description,
        total=total,
        disable=not log.isEnabledFor(logging.INFO),
        mininterval=0.2 if sys.stderr.isatty() else 30,
    )
