"""Running a task on every chunk of every frame: on threads, or on dask for lazy arrays."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..engine.grid import Shape, cuts, extent, grow, within
from ..engine.threads import serial, thread_map
from ..inputs.convert import is_lazy
from ..inputs.windows import Box
from ..progress import Progress

# About 4 million pixels: a task of a fraction of a second, whose margin is still a small part.
PLANE_CHUNK, VOLUME_CHUNK = (1, 2048, 2048), (64, 256, 256)


class Chunk(NamedTuple):
    """A `box` of a frame, and the `outer` box that holds it and its margin."""

    frame: int
    box: Box
    outer: Box

    @property
    def core(self) -> Box:
        """Where `box` lies in `outer`."""
        return within(self.box, self.outer)

    @property
    def corner(self) -> np.ndarray:
        """The first pixel of `box`."""
        return np.array([side.start for side in self.box])


@dataclass(frozen=True)
class Chunks:
    """A fixed grid over arrays (t, channel, z, y, x), so that results never depend on storage."""

    n_frames: int
    shape: Shape
    margin: Shape

    @cached_property
    def sides(self) -> list[list[slice]]:
        """The stretches along z, y and x. A short remainder joins the stretch before it."""
        sizes = np.maximum(VOLUME_CHUNK if self.shape[0] > 1 else PLANE_CHUNK, self.margin).tolist()
        axes = zip(self.shape, sizes, self.margin, strict=True)
        return [cuts(slice(0, n), size, max(m, size // 4, 1)) for n, size, m in axes]

    @cached_property
    def per_frame(self) -> int:
        """The number of chunks in a frame."""
        return math.prod(map(len, self.sides))

    @cached_property
    def all(self) -> list[Chunk]:
        """Every chunk, frame by frame."""
        boxes = [(b, grow(b, self.margin, self.shape)) for b in itertools.product(*self.sides)]
        return [Chunk(frame, *pair) for frame in range(self.n_frames) for pair in boxes]

    def map(self, task: Callable, arrays: list[Any], progress: Progress, stage: str) -> list[Any]:
        """``task(chunk, *windows)`` for `all`. Only the first array's window has the margin."""
        if any(map(is_lazy, arrays)):
            import dask

            from ..files.blocks import compute_blocks

            blocks = [self._blocks(a, i == 0).to_delayed().ravel() for i, a in enumerate(arrays)]
            chunks = (dask.delayed(chunk, traverse=False) for chunk in self.all)
            run = dask.delayed(_run)
            tasks = (run(task, *arguments) for arguments in zip(chunks, *blocks, strict=True))
            return compute_blocks(tasks, progress, stage)

        def local(chunk: Chunk) -> Any:
            first, *others = (array[chunk.frame] for array in arrays)
            return task(chunk, first[:, *chunk.outer], *(a[:, *chunk.box] for a in others))

        found: list[Any] = []
        progress(0, stage)
        for outcome in thread_map(local, self.all):
            found.append(outcome)
            progress(len(found) / len(self.all), stage)
        return found

    def lazy_labels(self, task: Callable, array: Any, extras: list[Any]) -> Any:
        """A lazy int32 array (t, z, y, x) of ``task(chunk, window, extra)`` for `all`."""
        import dask
        import dask.array as da

        return da.map_blocks(
            _run_block,
            task,
            dask.delayed((self, extras), traverse=False),
            self._blocks(array, True),
            chunks=((1,) * self.n_frames, (1,), *map(extent, map(tuple, self.sides))),
            meta=np.empty((0,) * 5, np.int32),
        )[:, 0]

    def _blocks(self, array: Any, margin: bool) -> Any:
        import dask.array as da

        chunks = (1, -1, *(extent(tuple(axis)) for axis in self.sides))
        array = array.rechunk(chunks) if is_lazy(array) else da.from_array(array, chunks, False)
        depths = {i + 2: m for i, m in enumerate(self.margin) if m and len(self.sides[i]) > 1}
        return da.overlap.overlap(array, depths, "none") if margin and depths else array


def _run(task: Callable, chunk: Chunk, *blocks: np.ndarray) -> Any:
    with serial():
        return task(chunk, *(block[0] for block in blocks))


def _run_block(
    task: Callable, plan: tuple[Chunks, list[Any]], block: np.ndarray, block_id: Shape = ()
) -> np.ndarray:
    chunks, extras = plan
    index = int(np.ravel_multi_index(block_id, (chunks.n_frames, 1, *map(len, chunks.sides))))
    with serial():
        return task(chunks.all[index], block[0], extras[index])[None, None]
