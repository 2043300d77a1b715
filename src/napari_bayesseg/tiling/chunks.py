"""Running a task on every chunk of every frame: on threads, or on dask for lazy arrays."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from ..engine.grid import Box, Shape, extent, grow, within
from ..engine.threads import serial, thread_map
from ..errors import require_memory
from ..inputs.windows import Windows, holding
from ..progress import Progress

# Small chunks go to a thread several at a time, since waking the caller for each would take a
# tenth of a core. Enough tasks are left to share out evenly.
_TASK_PIXELS, _LEAST_TASKS = 2**20, 16


class Chunk(NamedTuple):
    """A `box` of a frame, and the `outer` box that holds it and its margin."""

    number: int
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

    def read(self, array: Windows, box: Box | None = None) -> np.ndarray:
        """An array's pixels (channel, z, y, x) in `outer`, or in a box within that."""
        return array.read(self.frame, [box or self.outer])[0]


Arrays = dict[str, Windows]
Task = Callable[[Chunk, Arrays], Any]
"""It may read the arrays anywhere in its chunk's `outer` box."""


@dataclass(frozen=True)
class Chunks:
    """A grid over each frame. It never depends on how pixels are stored, so neither do results.

    `sides` holds the stretches along z, y and x, none of them shorter than the `margin`.
    """

    n_frames: int
    sides: Sequence[Sequence[slice]]
    margin: Shape
    lazy: bool

    @cached_property
    def shape(self) -> Shape:
        """(z, y, x) of a frame."""
        return tuple(axis[-1].stop for axis in self.sides)

    @cached_property
    def counts(self) -> Shape:
        """The number of chunks along z, y and x."""
        return tuple(map(len, self.sides))

    @cached_property
    def per_frame(self) -> int:
        """The number of chunks in a frame."""
        return math.prod(self.counts)

    def __len__(self) -> int:
        return self.n_frames * self.per_frame

    def __getitem__(self, number: int) -> Chunk:
        frame, slot = divmod(number, self.per_frame)
        z, rest = divmod(slot, self.counts[1] * self.counts[2])
        y, x = divmod(rest, self.counts[2])
        box = self.sides[0][z], self.sides[1][y], self.sides[2][x]
        return Chunk(number, frame, box, grow(box, self.margin, self.shape))

    def by_frame(self, outcomes: list[Any]) -> list[list[Any]]:
        """What `map` gave, in a list for each frame."""
        return [outcomes[i : i + self.per_frame] for i in range(0, len(self), self.per_frame)]

    def map(self, task: Task, arrays: Arrays, progress: Progress, stage: str) -> list[Any]:
        """The task's outcome, which should be small, for each chunk in order."""
        if self.lazy:
            import dask

            from ..files.blocks import compute_blocks

            plan, blocks = self._for_dask(task, arrays)
            columns = [array.to_delayed().ravel() for array in blocks]
            run = dask.delayed(_run)
            tasks = (run(plan, n, *(column[n] for column in columns)) for n in range(len(self)))
            return compute_blocks(tasks, progress, stage)
        numbers, pixels = range(len(self)), math.prod(self.shape) // self.per_frame
        size = max(1, min(_TASK_PIXELS // pixels, len(self) // _LEAST_TASKS))
        shares = [numbers[start : start + size] for start in numbers[::size]]
        found: list[Any] = []
        progress(0, stage)
        for outcomes in thread_map(lambda share: [task(self[n], arrays) for n in share], shares):
            found += outcomes
            progress(len(found) / len(self), stage)
        return found

    def array(
        self,
        task: Task,
        arrays: Arrays,
        progress: Progress,
        name: str,
        dtype: Any,
        layers: Shape = (),
    ) -> Any:
        """(t, *layers, z, y, x), of which the task gives each chunk's `box`. It may be lazy."""
        if self.lazy:
            import dask.array as da

            plan, blocks = self._for_dask(task, arrays)
            lengths = (extent(tuple(axis)) for axis in self.sides)
            flat = da.map_blocks(
                _run_block,
                plan,
                *blocks,
                chunks=((1,) * self.n_frames, (math.prod(layers),), *lengths),
                meta=np.empty((0,) * 5, dtype),
            )
            return flat if layers else flat[:, 0]
        shape = (self.n_frames, *layers, *self.shape)
        require_memory(math.prod(shape) * np.dtype(dtype).itemsize, f"The {name}")
        out = np.empty(shape, dtype)

        def fill(chunk: Chunk, arrays: Arrays) -> None:
            out[chunk.frame][..., *chunk.box] = task(chunk, arrays)

        self.map(fill, arrays, progress, f"Computing the {name}")
        return out

    def _for_dask(self, task: Task, arrays: Arrays) -> tuple[Any, list[Any]]:
        """The plan, and the chunks with their margins of arrays that a task cannot read itself."""
        import dask
        import dask.array as da

        computed = [name for name, array in arrays.items() if array.computed]
        direct = {name: array for name, array in arrays.items() if name not in computed}
        lengths = [extent(tuple(axis)) for axis in self.sides]
        depths = {i + 2: m for i, m in enumerate(self.margin) if m and self.counts[i] > 1}
        blocks = []
        for name in computed:
            data = arrays[name].canonical()
            data = da.broadcast_to(data, (self.n_frames, data.shape[1], *self.shape))
            data = data.rechunk((1, -1, *lengths))
            blocks.append(da.overlap.overlap(data, depths, "none") if depths else data)
        return dask.delayed(_Plan(self, task, direct, computed), traverse=False), blocks


@dataclass(frozen=True, eq=False)
class _Plan:
    """All that a task needs, sent to each worker once."""

    chunks: Chunks
    task: Task
    direct: Arrays
    computed: list[str]


def _run(plan: _Plan, number: int, *blocks: np.ndarray) -> Any:
    chunk, named = plan.chunks[number], zip(plan.computed, blocks, strict=True)
    with serial():
        return plan.task(chunk, plan.direct | {n: holding(b[0], chunk.outer) for n, b in named})


def _run_block(plan: _Plan, *blocks: np.ndarray, block_id: Shape = ()) -> np.ndarray:
    number = np.ravel_multi_index(block_id, (plan.chunks.n_frames, 1, *plan.chunks.counts))
    found = _run(plan, int(number), *blocks)
    return found.reshape(1, -1, *found.shape[-3:])
