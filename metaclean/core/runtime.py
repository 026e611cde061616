"""Threads and progress, the same for every command."""

import logging
import math
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import TypeVar

from metaclean.core.errors import InputError

Item = TypeVar("Item")

log = logging.getLogger("metaclean")

# One run's matrices are too small to keep more threads busy.
MAX_DEFAULT_THREADS = 8
_GRANT_VARIABLES = ("OMP_NUM_THREADS", "SLURM_CPUS_PER_TASK", "NSLOTS", "NCPUS")
_CPU_QUOTA = Path("/sys/fs/cgroup/cpu.max")  # what `docker --cpus` and Kubernetes set
_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def granted_threads() -> int:
    """The cores that the scheduler or the user's environment gives this process."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    values = (os.environ.get(name, "") for name in _GRANT_VARIABLES)
    grants = [int(value) for value in values if value.isdigit() and int(value) > 0]
    with suppress(OSError, ValueError):
        quota, period = map(int, _CPU_QUOTA.read_text().split())
        cores = min(cores or 1, math.ceil(quota / period))
    return min([cores or 1, *(grants or [MAX_DEFAULT_THREADS])])


def current_threads() -> int:
    """The limit that ``limit_threads`` has set, or else the grant."""
    return _thread_limit.get() or granted_threads()


@contextmanager
def limit_threads(nthreads: int | None) -> Iterator[int]:
    """Limit BLAS, and torch if it is already imported, and yield the limit."""
    import numpy  # noqa: F401  (threadpoolctl only sees libraries that are loaded)
    from threadpoolctl import threadpool_limits

    if nthreads is not None and nthreads < 1:
        raise InputError("--nthreads", f"got {nthreads}", "Give 1 or more")
    count = nthreads or current_threads()
    torch = sys.modules.get("torch")
    previous = torch.get_num_threads() if torch else count
    token = _thread_limit.set(count)
    try:
        if torch:
            torch.set_num_threads(count)
        with threadpool_limits(count):
            yield count
    finally:
        _thread_limit.reset(token)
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
