"""Threads for work that releases the GIL: kernels, Arrow and file systems."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from functools import cache
from typing import TypeVar

from groundscore.core.stopping import check_stopped

T = TypeVar("T")
R = TypeVar("R")

CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_WORKERS = min(CORES, 8)
_WORKER = "groundscore-worker"
# Set once the mask kernels are ready. A further kernel then loads in milliseconds.
KERNELS_LOADED = threading.Event()
# Held by work that is done ahead of time, so that it leaves a core to the thread that loads libraries meanwhile.
SPARE_CORES = threading.Semaphore(max(CORES - 1, 1))


def in_worker() -> bool:
    """Whether this thread is one of `in_order`'s, whose siblings keep the other cores busy already."""
    return threading.current_thread().name.startswith(_WORKER)


@cache
def _pool(_process: int) -> ThreadPoolExecutor:
    """A process's one pool. Chained stages share it, since more threads than cores would only pass the GIL around.

    The argument keys the cache, since a forked process has none of its parent's threads.
    """
    return ThreadPoolExecutor(_WORKERS, _WORKER)


@cache
def _writers(_process: int) -> ThreadPoolExecutor:
    """A pool for work that also waits for a disk or a network. In the other one, each wait would idle a core."""
    return ThreadPoolExecutor(_WORKERS + 1, f"{_WORKER}-writing")


def in_order(function: Callable[[T], R], items: Iterable[T], ahead: int = _WORKERS - 1) -> Iterator[R]:
    """`map` on threads. It reads only so many items ahead, so memory stays bounded."""
    return _mapped(_pool, function, items, ahead)


def written_in_order(write: Callable[[T], R], items: Iterable[T]) -> list[R]:
    """The same, for a function that encodes files and saves them."""
    return list(_mapped(_writers, write, items, _WORKERS))


def _mapped(
    pool: Callable[[int], ThreadPoolExecutor], function: Callable[[T], R], items: Iterable[T], ahead: int
) -> Iterator[R]:
    if in_worker():
        yield from map(function, items)
        return
    running: deque[Future[R]] = deque()
    try:
        for item in items:
            check_stopped()
            running.append(pool(os.getpid()).submit(function, item))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        started = [future for future in running if not future.cancel()]
        # The collector may close an abandoned generator on any thread, and a worker must not wait for itself.
        if not in_worker():
            wait(started)
