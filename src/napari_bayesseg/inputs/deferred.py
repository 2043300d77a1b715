"""Dask arrays whose windows are made only when asked for, and need no other task."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .placement import Window

# Pixels in one chunk: it bounds the arrays that a task makes to some tens of megabytes.
CHUNK_PIXELS = 2**21


def deferred(read: Callable[[Window], Any], shape: tuple[int, ...], dtype: Any) -> Any:
    """A dask array of what `read` gives for a window."""
    import dask.array as da

    chunks = da.core.normalize_chunks("auto", shape, limit=CHUNK_PIXELS, dtype=np.uint8)
    meta = np.empty((0,) * len(shape), dtype)
    windows = _Windows(read, shape, meta.dtype)
    return da.from_array(windows, chunks, name=False, asarray=False, fancy=False, meta=meta)


def as_lazy(data: Any) -> Any:
    """Any array as a dask array. ``from_array`` alone would copy a NumPy array, and hash it."""
    if hasattr(data, "dask"):
        return data
    return deferred(data.__getitem__, tuple(data.shape), data.dtype)


@dataclass(frozen=True, eq=False)
class _Windows:
    read: Callable[[Window], Any]
    shape: tuple[int, ...]
    dtype: np.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, key: tuple[Any, ...]) -> np.ndarray:
        """dask folds later indexing into `key`, so it may hold numbers and steps."""
        key = (*key, *[slice(None)] * (self.ndim - len(key)))
        picks = [np.arange(size)[part] for part, size in zip(key, self.shape, strict=True)]
        if any(pick.size == 0 for pick in picks):
            return np.empty([pick.size for pick in picks if pick.ndim], self.dtype)
        box = self.read(tuple(slice(int(pick.min()), int(pick.max()) + 1) for pick in picks))
        rest = tuple(slice(None, None, p.step) if isinstance(p, slice) else 0 for p in key)
        return np.asanyarray(box)[rest]
