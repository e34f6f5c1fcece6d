"""Threads: BLAS runs on one, and whole blocks of work are shared among as many as BLAS had.

Small solves are faster on one thread, elementwise work runs in parallel too, and since the blocks do not
depend on the number of threads, neither does any result.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_lock = threading.Lock()
_limit = ExitStack()
_users = 0
_workers = 1
_local = threading.local()


@cache
def _blas(scipy_loaded: bool) -> ThreadpoolController:
    """The loaded BLAS libraries. Finding them is slow, so look again only once SciPy has brought its own."""
    return ThreadpoolController().select(user_api="blas")


@contextmanager
def own_threads() -> Iterator[None]:
    """Hold BLAS to one thread, then restore the user's setting. It nests, and works as a decorator."""
    global _users, _workers
    with _lock:
        if not _users:
            blas = _blas("scipy.linalg" in sys.modules)
            _workers = min((pool.num_threads for pool in blas.lib_controllers), default=os.cpu_count() or 1)
            _limit.enter_context(blas.limit(limits=1))
        _users += 1
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


@cache
def _pool(workers: int, process: int) -> ThreadPoolExecutor:
    """A lasting pool for each process, since threads do not survive a fork."""
    return ThreadPoolExecutor(workers, "handful", initializer=lambda: setattr(_local, "in_pool", True))


def parallel_map(function: Callable[[T], R], jobs: Sequence[T]) -> Iterator[R]:
    """`map` on all threads, in order and with few results waiting. A nested call stays on its thread."""
    with own_threads():
        if _workers == 1 or len(jobs) < 2 or hasattr(_local, "in_pool"):
            yield from map(function, jobs)
            return
        yield from map_in_order(_pool(_workers, os.getpid()), function, jobs, 2 * _workers)


def map_in_order(pool: Executor, function: Callable[[T], R], jobs: Iterable[T], ahead: int) -> Iterator[R]:
    """`pool.map`, but never more than `ahead` jobs beyond the result that is awaited."""
    running: deque[Future[R]] = deque()
    try:
        for job in jobs:
            running.append(pool.submit(function, job))
            if len(running) > ahead:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def spans(length: int, step: int) -> list[slice]:
    """Cut `range(length)` into nearly equal slices of at most `step`."""
    count = max(1, -(-length // step))
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]
