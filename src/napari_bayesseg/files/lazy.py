"""Arrays that are read one window at a time: files, and anything else that gives windows."""

import math
import secrets
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from ..engine.grid import extent
from .container import StoredImage, Unreadable, Window
from .formats import explained, is_image, is_zarr, open_container
from .layout import regular

# Large enough that overlaps and scheduling cost little, and small enough for many threads' worth
# to fit in memory. A volume needs more, since it has overlap on six sides.
_PLANE_PIXELS = 2**22
_VOLUME_PIXELS = 2**24
_DESCRIBED_FILES = 32
# Pixels in one chunk of a `lazy_array`: it bounds what a task makes to some tens of megabytes.
CHUNK_PIXELS = 2**21

_opening = threading.Lock()
# By the name of the dask array that reads from each. That array's graph keeps it alive.
_readers: "WeakValueDictionary[str, Windowed]" = WeakValueDictionary()


def stamp(path: Path) -> list[int]:
    """Size and time of last change, which tell one version of a file from the next.

    A Zarr store's are taken over its top two levels, since it may hold millions of chunks.
    """
    if is_zarr(path):
        parts = [*path.glob("*"), *path.glob("*/*")]
    else:
        parts = list(filter(is_image, path.iterdir())) if path.is_dir() else [path]
    facts = [(part.is_file(), part.stat()) for part in parts]
    size = sum(status.st_size for is_file, status in facts if is_file)
    return [size, max((status.st_mtime_ns for _, status in facts), default=0)]


@dataclass(frozen=True, eq=False)
class Windowed(ABC):
    """An array that is made on demand, one window at a time.

    Tasks read their windows straight from it, overlap included, so none waits on another's chunk.
    """

    shape: tuple[int, ...]
    dtype: np.dtype

    @abstractmethod
    def read(self, window: Window) -> np.ndarray:
        """The pixels of a window that is within `shape` and not empty."""

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __getitem__(self, index: Any) -> np.ndarray:
        index = index if isinstance(index, tuple) else (index,)
        index += (slice(None),) * (self.ndim - len(index))
        picks = [range(length)[part] for length, part in zip(self.shape, index, strict=True)]
        spans = [pick if isinstance(pick, range) else range(pick, pick + 1) for pick in picks]
        rest = tuple(slice(None) if isinstance(pick, range) else 0 for pick in picks)
        if not all(spans):
            return np.empty([len(span) for span in spans], self.dtype)[rest]
        window = tuple(slice(min(span[0], span[-1]), max(span[0], span[-1]) + 1) for span in spans)
        return self.read(window)[tuple(slice(None, None, span.step) for span in spans)][rest]

    def as_dask(self, chunks: Any) -> Any:
        """The dask array that reads from this one."""
        import dask.array as da

        name, meta = f"windows-{secrets.token_hex(16)}", np.empty((0,) * self.ndim, self.dtype)
        _readers[name] = self
        return da.from_array(self, chunks, name=name, asarray=False, fancy=False, meta=meta)


@dataclass(frozen=True, eq=False)
class FunctionArray(Windowed):
    """An array whose windows a function gives."""

    function: Callable[[Window], Any]

    def read(self, window: Window) -> np.ndarray:
        return np.asanyarray(self.function(window))


def lazy_array(
    read: Callable[[Window], Any], shape: tuple[int, ...], dtype: Any, chunks: Any = None
) -> Any:
    """A dask array of what `read` gives for a window."""
    import dask.array as da

    chunks = chunks or da.core.normalize_chunks("auto", shape, limit=CHUNK_PIXELS, dtype=np.uint8)
    return FunctionArray(shape, np.dtype(dtype), read).as_dask(chunks)


def reader_of(data: Any) -> Windowed | None:
    """What a task can read a dask array's windows from, unless they depend on other tasks."""
    if reader := _readers.get(data.name):
        return reader
    if _only_reads(data):
        return FunctionArray(data.shape, data.dtype, partial(_computed, data))
    return None


def _only_reads(data: Any) -> bool:
    """Whether the graph is one stored array and a read for each chunk, as ``from_zarr`` makes.

    A window of such a graph costs one read. In any other, windows that overlap would repeat work.
    """
    layers = sorted(getattr(data.dask, "layers", {}).values(), key=len)
    if [len(layer) for layer in layers] != [1, data.npartitions] or data.npartitions == 1:
        return False
    (stored,) = layers[0].values()
    return getattr(stored, "shape", None) == data.shape


def _computed(data: Any, window: Window) -> np.ndarray:
    """A window, on this thread but through the graph, which may hold a lock or its own reader."""
    import dask

    return data[window].compute(scheduler=dask.get, callbacks=[])


@dataclass(frozen=True, eq=False)
class FilePixels(Windowed):
    """One level of one scene. It holds only a path, so it pickles.

    Attributes
    ----------
    version : tuple of int
        The `stamp` of `path`, and then of any other files that hold the scene.
    kept : tuple of bool
        For each stored axis, whether it is one of `shape`. The others have length 1.
    """

    path: Path
    scene: int
    level: int
    version: tuple[int, ...]
    kept: tuple[bool, ...]

    def read(self, window: Window) -> np.ndarray:
        parts = iter(window)
        with explained(self.path):
            # Each read opens the file afresh, and would take another's bytes for these pixels.
            if self.path.is_file() and tuple(stamp(self.path)) != self.version[:2]:
                raise Unreadable("it has changed since it was opened. Open it again.")
            with _opening:
                stored = _described(self.path, self.scene, self.level, self.version)
            pixels = stored.read(tuple(next(parts) if keep else slice(0, 1) for keep in self.kept))
            return pixels.astype(self.dtype, copy=False).reshape(extent(window))


@lru_cache(_DESCRIBED_FILES)
def _described(path: Path, scene: int, level: int, version: tuple[int, ...]) -> StoredImage:
    with closing(open_container(path)) as container:
        return regular(container.open(scene, level))


def chunks_for(axes: str, shape: tuple[int, ...], stored: tuple[int, ...]) -> tuple[int, ...]:
    """Multiples of the stored chunks: the shortest side doubles, in space and then in time."""
    chunk = [n if a in "CS" else min(n, c) for a, n, c in zip(axes, shape, stored, strict=True)]
    colours = math.prod(n for axis, n in zip(axes, shape, strict=True) if axis == "S")
    most = colours * (_VOLUME_PIXELS if "Z" in axes else _PLANE_PIXELS)
    while 2 * math.prod(chunk) <= most:
        short = [i for i in range(len(axes)) if chunk[i] < shape[i]]
        if not short:
            break
        i = min(short, key=lambda i: (axes[i] == "T", chunk[i]))
        chunk[i] = min(2 * chunk[i], shape[i])
    return tuple(chunk)
