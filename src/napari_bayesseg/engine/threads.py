"""The thread pool. Work is divided by the data, never by the thread count, so results agree."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from ..errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_USABLE = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
_CORES = int(os.environ.get("NUMBA_NUM_THREADS") or _USABLE or 1)
_BAND_PIXELS = 2**19  # of a light job: what repays the trip through the pool

_local = threading.local()
_limit: int | None = None
_blas_lock = threading.Lock()
_blas_limits: list[Any] = []  # one entry for each fit that is running


def set_threads(count: int | None) -> None:
    """Use at most `count` threads from now on. None restores the default: one for each core."""
    global _limit
    if count is not None and (not isinstance(count, int) or count < 1):
        raise InputError(f"The thread count is {count!r}, but it must be 1 or more, or None.")
    _limit = count


def thread_count() -> int:
    """How many threads `thread_map` would use if called from here."""
    return 1 if getattr(_local, "serial", False) else _limit or _CORES


@contextmanager
def serial() -> Iterator[None]:
    """Keep work on this thread: for tasks of a scheduler that already fills the cores."""
    before, _local.serial = getattr(_local, "serial", False), True
    try:
        yield
    finally:
        _local.serial = before


@contextmanager
def without_blas_threads() -> Iterator[None]:
    """Keep BLAS on one thread. After even a small product its threads spin, and take our cores."""
    with _blas_lock:
        _blas_limits.append(_blas_limits[0] if _blas_limits else _blas().limit(limits=1))
    try:
        yield
    finally:
        with _blas_lock:
            limit = _blas_limits.pop()
            if not _blas_limits:
                limit.restore_original_limits()


@cache
def _blas() -> ThreadpoolController:
    return ThreadpoolController().select(user_api="blas")


def thread_map(function: Callable[[Item], Outcome], items: Iterable[Item]) -> Iterator[Outcome]:
    """``map`` on the pool, in order. Few items run ahead, so leaving the loop stops the work."""
    items, count = list(items), thread_count()
    if count == 1 or len(items) <= 1:
        yield from map(function, items)
        return
    pool = _pool(count, os.getpid())
    pending: deque[Future[Outcome]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) > 3 * count:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        for future in pending:
            future.cancel()


def in_bands(job: Callable[[int, int], None], rows: int, pixels: int) -> None:
    """Call ``job(start, stop)`` for bands of `rows`, which together hold `pixels`, on the pool.

    The bands depend on the thread count, so the job must treat each row alike in any band.
    """
    count = min(rows, thread_count(), 1 + pixels // _BAND_PIXELS)
    for _ in thread_map(lambda i: job(rows * i // count, rows * (i + 1) // count), range(count)):
        pass


def scratch(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A float32 buffer that this thread reuses: fresh pages would cost more than a sweep."""
    size = math.prod(shape)
    if len(getattr(_local, name, ())) <= size:
        fresh = np.empty(size + 16, np.float32)
        # Vector loads are fastest from the start of a cache line.
        setattr(_local, name, fresh[-fresh.ctypes.data % 64 // 4 :])
    return getattr(_local, name)[:size].reshape(shape)


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """One pool for each size and process: threads do not survive a fork."""
    return ThreadPoolExecutor(count, "bayesseg", setattr, (_local, "serial", True))
