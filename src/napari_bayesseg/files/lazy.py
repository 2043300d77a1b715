"""A file as a dask array that can be sent to other processes."""

import math
import threading
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from .container import Stored
from .formats import explained, is_image, is_zarr, open_container

# Large enough that overlaps and scheduling cost little, and small enough for many threads' worth
# to fit in memory. A volume needs more, since it has overlap on six sides.
_PLANE_PIXELS = 2**22
_VOLUME_PIXELS = 2**24
_OPEN_FILES = 32

_opening = threading.Lock()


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


@dataclass(frozen=True)
class Source:
    """Reads any window of one scene. It holds only a path, so it pickles.

    Attributes
    ----------
    kept : tuple of bool
        For each stored axis, whether it is one of `shape`. The others have length 1.
    """

    path: Path
    scene: int
    level: int
    version: tuple[int, ...]
    kept: tuple[bool, ...]
    shape: tuple[int, ...]
    dtype: np.dtype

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
        box = [slice(min(span[0], span[-1]), max(span[0], span[-1]) + 1) for span in spans]
        return self._read(box)[tuple(slice(None, None, span.step) for span in spans)][rest]

    def _read(self, box: list[slice]) -> np.ndarray:
        parts = iter(box)
        window = tuple(next(parts) if keep else slice(0, 1) for keep in self.kept)
        with explained(self.path):
            with _opening:
                stored = _opened(self.path, self.scene, self.level, self.version)
            pixels = stored.read(window).astype(self.dtype, copy=False)
            return pixels.reshape([part.stop - part.start for part in box])

    def as_dask(self, axes: str, stored_chunks: tuple[int, ...]) -> Any:
        """A dask array whose chunks are whole multiples of the stored ones."""
        import dask.array as da
        from dask.base import tokenize

        return da.from_array(
            self,
            _chunks(axes, self.shape, stored_chunks),
            name=f"read-{tokenize(repr(self))}",
            fancy=False,
            meta=np.empty((0,) * self.ndim, self.dtype),
        )


@lru_cache(_OPEN_FILES)
def _opened(path: Path, scene: int, level: int, version: tuple[int, ...]) -> Stored:
    return open_container(path).open(scene, level)


def _chunks(axes: str, shape: tuple[int, ...], stored: tuple[int, ...]) -> tuple[int, ...]:
    """Double the shortest side until the chunk is large enough: space first, and then time."""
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
