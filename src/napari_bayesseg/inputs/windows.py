"""Reading boxes of an array in the engine's axis order, whatever holds its pixels."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from ..engine.grid import Box, extent
from ..engine.threads import thread_map
from ..files.lazy import reader_of
from .axes import arrange
from .convert import is_lazy


@dataclass(frozen=True, eq=False)
class Windows:
    """An array whose boxes are read as (channel, z, y, x). Axes of length 1 repeat.

    `store` is indexed directly, in any process. `origin` (z, y, x) is where it starts in the
    frame, if it is only a part.
    """

    store: Any
    axes: str
    origin: tuple[int, ...] = (0, 0, 0)

    @classmethod
    def of(cls, data: Any, axes: str) -> "Windows":
        """Wrap a NumPy or dask array."""
        if is_lazy(data):
            # Reading a file's or zarr's boxes directly keeps tasks independent of each other, and
            # so holds a few chunks in memory where shared overlaps would hold a whole slab. Any
            # graph that computes its pixels is left to dask, which then computes each chunk once.
            return cls(reader_of(data) or data, axes)
        if not np.ma.isMaskedArray(data):
            data = data[tuple(slice(None if step else 1) for step in data.strides)]
        return cls(data, axes)

    @property
    def computed(self) -> bool:
        """Whether the pixels come from a dask graph, and cannot be read inside a task."""
        return is_lazy(self.store)

    def canonical(self) -> Any:
        """The whole array as (t, channel, z, y, x)."""
        return _canonical(self.store, self.axes)

    def read(self, frame: int, boxes: list[Box]) -> list[np.ndarray]:
        """These boxes of one frame."""
        if isinstance(self.store, np.ndarray):
            found = [self._window(self._frames, "TCZYX", frame, box)[0] for box in boxes]
        else:
            found = list(
                thread_map(lambda box: self._window(self.store, self.axes, frame, box), boxes)
            )
            if self.computed:
                import dask

                # Together, two boxes in one chunk make dask read all of it. Apart, they may have
                # it computed twice, which is little loss while boxes are fewer than chunks.
                if len(boxes) < self.store.npartitions:
                    found = [dask.optimize(part)[0] for part in found]
                found = list(dask.compute(*found))
            found = [_canonical(np.asanyarray(part), self.axes)[0] for part in found]
        shapes = map(extent, boxes)
        return [
            part if part.shape[1:] == shape else np.broadcast_to(part, (len(part), *shape))
            for part, shape in zip(found, shapes, strict=True)
        ]

    def marked_frames(self) -> np.ndarray:
        """The indices of the frames that are not all zero."""
        if "T" not in self.axes:
            return np.zeros(1, int)
        at, frames = self.axes.index("T"), range(self.store.shape[self.axes.index("T")])
        return np.flatnonzero([self.store[(slice(None),) * at + (t,)].any() for t in frames])

    def loaded(self, frame: int, box: Box) -> "Windows":
        """One box of one frame, in memory."""
        if isinstance(self.store, np.ndarray):
            return self
        return holding(self.read(frame, [box])[0], box)

    @cached_property
    def _frames(self) -> np.ndarray:
        return self.canonical()

    def _window(self, store: Any, axes: str, frame: int, box: Box) -> Any:
        bounds = {"T": slice(frame, frame + 1)}
        for axis, side, start in zip("ZYX", box, self.origin, strict=True):
            bounds[axis] = slice(side.start - start, side.stop - start)
        sizes = zip(axes, store.shape, strict=True)
        return store[tuple(bounds[a] if n > 1 and a in bounds else slice(0, n) for a, n in sizes)]


def holding(part: np.ndarray, box: Box) -> Windows:
    """Windows onto `part` (channel, z, y, x), which is `box` of a frame."""
    return Windows(part, "CZYX", tuple(side.start for side in box))


def _canonical(data: Any, axes: str) -> Any:
    data = arrange(data, axes, "TCSZYX")
    if data.shape[1] == 1 or data.shape[2] == 1:
        return data[:, 0] if data.shape[1] == 1 else data[:, :, 0]
    return data.reshape(data.shape[0], -1, *data.shape[3:])
