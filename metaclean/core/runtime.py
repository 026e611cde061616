"""Cores, memory and progress, the same for every command."""

import logging
import math
import os
import sys
import threading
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
# Slurm's, Grid Engine's, PBS's, Torque's and LSF's
_GRANT_VARIABLES = (
    *("SLURM_CPUS_PER_TASK", "SLURM_CPUS_ON_NODE", "NSLOTS"),
    *("NCPUS", "PBS_NUM_PPN", "LSB_DJOB_NUMPROC"),
)
_OWN_CGROUPS, _CGROUP_ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_thread_limit: ContextVar[int | None] = ContextVar("thread_limit", default=None)


def _variable(name: str) -> int | None:
    value = os.environ.get(name, "").partition(",")[0].strip()  # OpenMP takes a list
    return int(value) or None if value.isdecimal() else None


def _cgroup_numbers(controller: str, *file_names: str) -> Iterator[list[int]]:
    """The limits in these files, for this process's control group and each one around it.

    That is how Slurm, Docker and Kubernetes enforce them. Version 2 has no folder per controller.
    """
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controllers and controller not in controllers.split(","):
                continue
            group = Path(path.lstrip("/"))
            for level in (group, *group.parents):
                folder = _CGROUP_ROOT / controllers / level
                with suppress(OSError, ValueError):  # no limit is "max", or no such file
                    words = " ".join((folder / name).read_text() for name in file_names).split()
                    yield [int(word) for word in words]


def _usable_cores() -> tuple[int, bool]:
    """How many there are, and whether they were set aside for this process."""
    installed = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else installed
    grants = [count for name in _GRANT_VARIABLES if (count := _variable(name))]
    for files in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
        quotas = _cgroup_numbers("cpu", *files)
        grants += [math.ceil(quota / period) for quota, period in quotas if quota > 0]
    return min([allowed, *grants]), bool(grants) or allowed < installed


def granted_cores() -> int:
    """The cores for all of a job's processes. Of a machine that may be shared, only a few."""
    cores, are_set_aside = _usable_cores()
    return cores if are_set_aside else min(cores, max(MAX_DEFAULT_THREADS, thread_ceiling() or 0))


def thread_ceiling() -> int | None:
    """It bounds the threads of one process, and says nothing of how many may run."""
    return _variable("OMP_NUM_THREADS")


def granted_threads() -> int:
    """The threads that the scheduler and the user's environment give this process."""
    cores = granted_cores()
    return min(cores, thread_ceiling() or cores)


def memory_limit_bytes() -> float:
    """The memory beyond which this process is killed: its control group's, or the machine's."""
    limits = [*_cgroup_numbers("memory", "memory.max")]
    limits += _cgroup_numbers("memory", "memory.limit_in_bytes")
    return min([_installed_bytes(), *(limit for [limit] in limits)])


def _installed_bytes() -> float:
    if not hasattr(os, "sysconf"):
        return math.inf
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def granted_memory_gb() -> float | None:
    """What Slurm or a container gave this job; None if it has the whole machine."""
    per_cpu, cpus = _variable("SLURM_MEM_PER_CPU") or 0, _variable("SLURM_CPUS_ON_NODE") or 0
    megabytes = _variable("SLURM_MEM_PER_NODE") or per_cpu * cpus or math.inf
    granted = min(megabytes * 2**20, memory_limit_bytes())
    return granted / 2**30 if granted < _installed_bytes() else None


def current_threads() -> int:
    """The limit that ``limit_threads`` has set, or else the grant."""
    return _thread_limit.get() or granted_threads()


def work_alone() -> None:
    """For a worker thread, which must not start workers of its own."""
    _thread_limit.set(1)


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


@contextmanager
def noting_warnings() -> Iterator[list[str]]:
    """Yield a list that gains each warning that this thread logs. They are still shown."""
    noted, thread = [], threading.get_ident()

    def note(record: logging.LogRecord) -> bool:
        if record.levelno == logging.WARNING and record.thread == thread:
            noted.append(record.getMessage())
        return record.levelno >= level

    level, own_level = log.getEffectiveLevel(), log.level
    log.filters.insert(0, note)  # first, since a later filter may hold them back
    if level > logging.WARNING:
        log.setLevel(logging.WARNING)
    try:
        yield noted
    finally:
        log.removeFilter(note)
        log.setLevel(own_level)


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
