"""Dask arrays whose windows are made only when asked for, and need no other task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..files.lazy import Windowed
from .placement import Window

# Pixels in one chunk: it bounds the arrays that a task makes to some tens of megabytes.
CHUNK_PIXELS = 2**21


def deferred(
    read: Callable[[Window], Any], shape: tuple[int, ...], dtype: Any, chunks: Any = None
) -> Any:
    """A dask array of what `read` gives for a window."""
    import dask.array as da

    chunks = chunks or da.core.normalize_chunks("auto", shape, limit=CHUNK_PIXELS, dtype=np.uint8)
    return _Deferred(shape, np.dtype(dtype), read).as_dask(chunks)


def as_lazy(data: Any) -> Any:
    """Any array as a dask array. ``from_array`` alone would copy a NumPy array, and hash it."""
    if hasattr(data, "dask"):
        return data
    return deferred(data.__getitem__, tuple(data.shape), data.dtype)


@dataclass(frozen=True, eq=False)
class _Deferred(Windowed):
    make: Callable[[Window], Any]

    def read(self, window: Window) -> np.ndarray:
        return np.asanyarray(self.make(window))
