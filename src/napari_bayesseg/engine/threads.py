"""The thread pool. Work is divided by the data, never by the thread count, so results agree."""

import math
import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial
from typing import TypeVar

import numpy as np
from numba.core.config import NUMBA_NUM_THREADS

from ..errors import InputError

Item = TypeVar("Item")
Outcome = TypeVar("Outcome")

_local = threading.local()
_limit: int | None = None


def set_threads(count: int | None) -> None:
    """Use at most `count` threads from now on. None restores the default: one for each core."""
    global _limit
    if count is not None and (not isinstance(count, int) or count < 1):
        raise InputError(f"The thread count is {count!r}, but it must be 1 or more, or None.")
    _limit = count


def thread_count() -> int:
    """How many threads `thread_map` would use if called from here."""
    return 1 if getattr(_local, "serial", False) else _limit or NUMBA_NUM_THREADS


@contextmanager
def serial() -> Iterator[None]:
    """Keep work on this thread: for tasks of a scheduler that already fills the cores."""
    before, _local.serial = getattr(_local, "serial", False), True
    try:
        yield
    finally:
        _local.serial = before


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


def in_background(function: Callable[..., Outcome], *arguments: object) -> Callable[[], Outcome]:
    """Start a call on the pool, if there is one to spare. Call what is returned for its outcome."""
    if (count := thread_count()) == 1:
        return partial(function, *arguments)
    return _pool(count, os.getpid()).submit(function, *arguments).result


def scratch(name: str, shape: tuple[int, ...]) -> np.ndarray:
    """A float32 buffer that this thread reuses: fresh pages would cost more than a sweep."""
    size = math.prod(shape)
    if len(getattr(_local, name, ())) < size + 16:
        setattr(_local, name, np.empty(size + 16, np.float32))
    buffer = getattr(_local, name)
    start = -buffer.ctypes.data % 64 // 4  # vector loads are fastest from a cache line's start
    return buffer[start : start + size].reshape(shape)


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """One pool for each size and process: threads do not survive a fork."""
    return ThreadPoolExecutor(count, "bayesseg", setattr, (_local, "serial", True))
