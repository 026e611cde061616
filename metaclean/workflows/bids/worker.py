"""Doing one job, in such a way that its failure harms no other."""

import logging
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from filelock import FileLock

from metaclean.core.errors import InputError
from metaclean.core.runtime import log
from metaclean.workflows.bids.cleaning import clean_every_space, recover
from metaclean.workflows.bids.job import Job


@dataclass(frozen=True)
class Outcome:
    """``details`` is the traceback of an error that was not foreseen."""

    run: str
    error: str | None = None
    details: str = ""
    warnings: list[str] = field(default_factory=list)


def bring_up_to_date(job: Job, nthreads: int | None) -> None:
    """Do what is missing or stale. A second job for the same run waits, then finds it done."""
    locks = job.out / "logs" / ".locks"
    for folder in (locks, job.folder):
        folder.mkdir(parents=True, exist_ok=True)
    with FileLock(locks / f"{job.run.name}.lock"):
        recover(job)
        if not job.is_cleaned():
            clean_every_space(job, nthreads)
        for atlas in job.missing_connectomes():
            from metaclean.workflows.bids.connectomes import add_connectome

            add_connectome(job, atlas, nthreads)


def attempt(job: Job, nthreads: int, verbose: bool = False) -> Outcome:
    """Run ``job`` and say how it went, whatever goes wrong."""
    with _held_warnings(verbose) as warnings:
        try:
            bring_up_to_date(job, nthreads)
        except (InputError, OSError) as error:
            return Outcome(job.run.name, str(error))
        except MemoryError:
            return Outcome(job.run.name, "out of memory. Ask for more, or lower --nprocs.")
        except Exception as error:
            message = f"an unexpected {type(error).__name__} ({error}). Please report it."
            return Outcome(job.run.name, message, traceback.format_exc())
    return Outcome(job.run.name, warnings=warnings)


@contextmanager
def _held_warnings(verbose: bool) -> Iterator[list[str]]:
    """Collect warnings for the main process to show, which may be on another machine."""
    warnings: list[str] = []

    def hold(record: logging.LogRecord) -> bool:
        if record.levelno < logging.WARNING:
            return verbose
        if record.getMessage() not in warnings:
            warnings.append(record.getMessage())
        return False

    log.addFilter(hold)
    try:
        yield warnings
    finally:
        log.removeFilter(hold)
