"""Work shared among the allowed threads, with results that do not depend on how many there are."""

import gc
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from typing import Any, TypeVar

import numpy  # noqa: F401  (threadpoolctl only sees libraries that are loaded)
from threadpoolctl import ThreadpoolController

from metaclean.core.runtime import current_threads, limit_threads, work_alone

Item = TypeVar("Item")
Result = TypeVar("Result")

BLOCK_VOXELS = 8192


@cache
def _blas() -> Any:
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def serial_blas() -> Iterator[None]:
    """Keep BLAS to one thread: its rounding depends on their number, and ICA amplifies that."""
    with _blas().limit(limits=1):
        yield


def map_ordered(
    function: Callable[[Item], Result], items: Iterable[Item]
) -> Generator[Result, None, None]:
    """``map`` on the allowed threads, holding only a few items at a time."""
    count = current_threads()
    if count == 1:
        yield from map(function, items)
        return
    with serial_blas(), ThreadPoolExecutor(count, initializer=work_alone) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 2 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def map_voxels(
    function: Callable[[slice], Result], n_voxels: int, size: int | None = None
) -> Iterator[Result]:
    """Call ``function`` on each block of voxels."""
    size = size or BLOCK_VOXELS
    return map_ordered(function, (slice(start, start + size) for start in range(0, n_voxels, size)))


def for_voxels(function: Callable[[slice], None], n_voxels: int, size: int | None = None) -> None:
    """``map_voxels`` for a function that writes its results in place."""
    deque(map_voxels(function, n_voxels, size), maxlen=0)


def read_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """Fetch each item while the one before it is in use. No item may be None."""
    if current_threads() == 1:
        yield from items
        return
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, items, None)
        while (item := coming.result()) is not None:
            coming = pool.submit(next, items, None)
            yield item


@contextmanager
def importing(load: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Run ``load``, which is mostly a slow import, beside the block. Yields a wait for its result.

    Do not call ``limit_threads`` before that wait: listing libraries while one loads can deadlock.
    """
    with ExitStack() as stack:
        finish: Callable[[], Result] = partial(_load_without_gc, load)
        if current_threads() > 1:
            _blas()
            finish = stack.enter_context(ThreadPoolExecutor(1)).submit(finish).result

        @cache
        def wait() -> Result:
            result = finish()
            stack.enter_context(limit_threads(None))  # for the libraries that have just loaded
            return result

        yield wait


def _load_without_gc(load: Callable[[], Result]) -> Result:
    """Collecting garbage finds none during an import, and takes a fifth of torch's."""
    collects = gc.isenabled()
    gc.disable()
    try:
        return load()
    finally:
        gc.freeze()  # these two file the new objects as old without visiting them
        gc.unfreeze()
        if collects:
            gc.enable()
