"""Labels held compressed, at a small part of their size, so that they are computed only once."""

import itertools
import zlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from ..engine.grid import Shape, extent, within
from ..files.container import Window
from ..files.lazy import Windowed
from ..inputs.axes import arrange
from ..inputs.image import Image
from ..inputs.source import Source
from ..inputs.windows import Windows
from ..progress import Progress
from ..tiling.chunks import Arrays, Chunk, Chunks
from .grids import chunks_of, read_labels


class Packed(NamedTuple):
    """An array, compressed."""

    data: bytes
    shape: Shape
    dtype: np.dtype

    @classmethod
    def of(cls, array: np.ndarray) -> "Packed":
        """Compress by runs of equal bytes, which suits labels and is fast."""
        packer = zlib.compressobj(1, strategy=zlib.Z_RLE)
        planes = np.ascontiguousarray(array).reshape(-1, 1).view(np.uint8).T.tobytes()
        return cls(packer.compress(planes) + packer.flush(), array.shape, array.dtype)

    def array(self) -> np.ndarray:
        """The array again."""
        planes = np.frombuffer(zlib.decompress(self.data), np.uint8)
        items = np.ascontiguousarray(planes.reshape(self.dtype.itemsize, -1).T)
        return items.view(self.dtype).reshape(self.shape)


def computed_once(labels: Any, axes: str, progress: Progress, stage: str) -> Any:
    """Labels whose windows a task can read for itself. Those of a dask graph are computed now.

    Otherwise dask would keep every chunk until its last neighbour had taken a margin from it.
    """
    arrays = {"labels": Windows.of(labels, axes)}
    if not arrays["labels"].computed:
        return labels
    chunks = chunks_of(Source(Image(labels, axes)), arrays, (0, 0, 0))
    parts = chunks.map(_pack, arrays, progress, stage)
    steps = {"T": 1} | {a: extent(tuple(s)) for a, s in zip("ZYX", chunks.sides, strict=True)}
    stored = _PackedLabels(labels.shape, labels.dtype, axes, chunks, parts)
    return stored.as_dask(tuple(steps.get(axis, 1) for axis in axes))


def _pack(chunk: Chunk, arrays: Arrays) -> Packed:
    return Packed.of(read_labels(chunk, arrays["labels"]))


@dataclass(frozen=True, eq=False)
class _PackedLabels(Windowed):
    axes: str
    chunks: Chunks
    parts: list[Packed]

    def read(self, window: Window) -> np.ndarray:
        bounds = dict(zip(self.axes, window, strict=True))
        frames, *box = (bounds.get(axis, slice(0, 1)) for axis in "TZYX")
        out = np.empty(extent((frames, *box)), self.dtype)
        slots = (
            [i for i, side in enumerate(axis) if side.start < b.stop and b.start < side.stop]
            for axis, b in zip(self.chunks.sides, box, strict=True)
        )
        for slot in itertools.product(range(frames.start, frames.stop), *slots):
            number = int(np.ravel_multi_index(slot, (self.chunks.n_frames, *self.chunks.counts)))
            own = self.chunks[number].box
            shared = tuple(
                slice(max(a.start, b.start), min(a.stop, b.stop))
                for a, b in zip(own, box, strict=True)
            )
            part = self.parts[number].array()[within(shared, own)]
            out[slot[0] - frames.start][within(shared, tuple(box))] = part
        return arrange(out, "TZYX", self.axes)
