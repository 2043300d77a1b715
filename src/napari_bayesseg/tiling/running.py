"""Running a predictor over every tile of an image: at once on threads, or lazily on dask."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..classifier import Classifier
from ..engine.grid import Box, Shape, chunk_shape, cuts, divide, extent, grow, tile_shape, within
from ..engine.sample import thin
from ..engine.threads import serial, thread_map
from ..errors import require_memory
from ..inputs.frame import SMALL, Frame
from ..inputs.source import Source
from ..inputs.windows import holding
from ..progress import Progress
from .correction import Correction, estimate
from .prediction import Predictor, margin

_TILES_A_TASK, _LEAST_TASKS = 8, 16  # enough tasks are left to share out evenly
_PROBES, _SMALL_FRAME = 16, 2**18  # frames of a series that are searched for shading; pixels


@dataclass(frozen=True)
class Output:
    """Something that a `Predictor` gives for a box. `layers` is the length of any first axis."""

    make: Callable[[Predictor, Box], np.ndarray]
    name: str
    dtype: Any
    layers: tuple[int, ...] = ()


LABELS = Output(Predictor.labels, "labels", np.uint8)


@dataclass(frozen=True, eq=False)
class Run:
    """A classifier on an image. `corrections` keeps that of each frame once it is known."""

    classifier: Classifier
    source: Source
    corrections: dict[int, Correction] = field(default_factory=dict)

    def predictor(self, index: int) -> Predictor:
        """The predictor of one frame."""
        frame = self._frame(index)
        if index not in self.corrections:
            self.corrections[index] = estimate(frame.near(), self.classifier, self._evenly_lit)
        return _predictor(self.classifier, frame, self.corrections[index])

    @cached_property
    def _evenly_lit(self) -> bool:
        """Whether a long series of small frames shows no field of light in a spread of them.

        The search for one would then take several times as long as the labels, in every frame.
        """
        if self.source.n_frames < 4 * _PROBES or math.prod(self.source.shape) > _SMALL_FRAME:
            return False
        frames = map(self._frame, thin(self.source.n_frames, _PROBES).tolist())
        return not any(estimate(frame.near(), self.classifier).uneven for frame in frames)

    def array(self, output: Output, progress: Progress) -> Any:
        """The output for the whole image, in the labels' axes: lazy if the image is."""
        if self.source.lazy:
            return self.source.restore(self._lazy(output, _fill, output.layers, True))
        shape = (self.source.n_frames, *output.layers, *self.source.shape)
        require_memory(math.prod(shape) * np.dtype(output.dtype).itemsize, f"The {output.name}")
        out = np.empty(shape, output.dtype)

        def fill(predictor: Predictor, box: Box) -> None:
            out[predictor.frame.index][..., box[0], box[1], box[2]] = output.make(predictor, box)

        self._each_box(fill, output, progress)
        return self.source.restore(out)

    def window(self, bounds: dict[str, slice], progress: Progress) -> np.ndarray:
        """The labels (t, z, y, x) within `bounds`, which has a slice for each of those letters."""
        box = tuple(bounds[axis] for axis in "ZYX")
        frames = range(self.source.n_frames)[bounds["T"]]
        require_memory(len(frames) * math.prod(extent(box)), "The labels of this window")
        out = np.empty((len(frames), *extent(box)), np.uint8)
        for i, index in enumerate(frames):
            whole = self.predictor(index)
            outer = grow(box, tuple(2 * m for m in self._margin), whole.frame.shape)
            near = replace(whole, frame=whole.frame.loaded(outer))
            tiles = _tiles(near, box)
            for done, labels in enumerate(thread_map(near.labels, tiles)):
                out[i][within(tiles[done], box)] = labels
                progress((i + (done + 1) / len(tiles)) / len(frames), "Computing the labels")
        return out

    def sums(self, progress: Progress) -> np.ndarray:
        """`Predictor.sums` of each frame: (frame, class, channel, 3)."""
        output = Output(Predictor.sums, "class table", float)
        layers = (len(self.classifier.labels), self.source.n_channels, 3)
        if self.source.lazy:
            from ..files.blocks import compute_blocks

            totals = self._lazy(output, _total, layers, False)
            parts = np.moveaxis(
                compute_blocks([totals], progress, "Measuring the classes")[0], 1, -1
            )
        else:
            parts = self._each_box(Predictor.sums, output, progress)
        return pooled(np.reshape(parts, (self.source.n_frames, -1, *layers)).swapaxes(0, 1))

    def each_frame(self, job: Callable[[int], Any], progress: Progress, stage: str) -> list[Any]:
        """The job's outcome for each frame's index."""
        found = []
        for outcome in thread_map(job, range(self.source.n_frames)):
            found.append(outcome)
            progress(len(found) / self.source.n_frames, stage)
        return found

    def _frame(self, index: int) -> Frame:
        frame = self.source.frame(index)
        if self.source.image.spacing is None and frame.shape[0] > 1:
            return replace(frame, spacing=self.classifier.spacing)
        return frame

    def _each_box(
        self, job: Callable[[Predictor, Box], Any], output: Output, progress: Progress
    ) -> list[Any]:
        self._evenly_lit  # noqa: B018 (decided once, before the threads ask)
        share = 0.3 * (len(self.corrections) < self.source.n_frames > 1)
        predictors = self.each_frame(
            self.predictor, progress.part(0, share), "Estimating the light"
        )
        boxes = _tiles(predictors[0], predictors[0].frame.box)
        pieces, found = list(itertools.product(predictors, boxes)), []
        # Waking this thread for every tile would take a tenth of a core from the pool.
        size = max(1, min(_TILES_A_TASK, len(pieces) // _LEAST_TASKS))
        tasks = [pieces[start : start + size] for start in range(0, len(pieces), size)]
        for outcomes in thread_map(lambda task: list(itertools.starmap(job, task)), tasks):
            found += outcomes
            progress.part(share, 1)(len(found) / len(pieces), f"Computing the {output.name}")
        return found

    @property
    def _margin(self) -> Shape:
        return margin(self.classifier, self._frame(0))

    def _chunks(self, reach: Shape) -> list[list[slice]]:
        """Along each axis, whole tiles in stretches that are no shorter than the margin."""
        box, shape = self._frame(0).box, self.source.shape
        sides = zip(box, chunk_shape(shape), tile_shape(shape, reach), reach, strict=True)
        return [
            cuts(side, n * math.ceil(max(2 * m, 1) / n), max(m, t // 2, 1))
            for side, n, t, m in sides
        ]

    def _lazy(self, output: Output, task: Callable, layers: Shape, spatial: bool) -> Any:
        """A dask array (t, *layers, z, y, x) of `task` on each chunk: a point unless `spatial`."""
        import dask
        import dask.array as da

        frame, n_frames, reach = self._frame(0), self.source.n_frames, self._margin
        # A small frame of a series is one task, which finds its own correction.
        alone = n_frames > 1 and frame.size <= SMALL
        sides = [[side] for side in frame.box] if alone else self._chunks(reach)
        corrections = {} if alone else {t: self.predictor(t).correction for t in range(n_frames)}
        chunks = [tuple(side.stop - side.start for side in axis) for axis in sides]
        graphs = {name: a for name, a in frame.arrays.items() if a.computed}
        direct = {name: a for name, a in frame.arrays.items() if not a.computed}
        plan = _Plan(
            self.classifier,
            replace(frame, arrays=direct),
            corrections,
            output,
            sides,
            reach,
            task,
            self._evenly_lit,
        )
        depth = {axis + 2: m if len(sides[axis]) > 1 else 0 for axis, m in enumerate(reach)}
        blocks = []
        for array in graphs.values():
            data = array.canonical()
            data = da.broadcast_to(data, (n_frames, data.shape[1], *frame.shape))
            blocks.append(da.overlap.overlap(data.rechunk((1, -1, *chunks)), depth, "none"))
        out = [axis if spatial else (1,) * len(axis) for axis in chunks]
        flat = da.map_blocks(
            _run_chunk,
            dask.delayed(plan, traverse=False),
            list(graphs),
            *blocks,
            chunks=((1,) * n_frames, (math.prod(layers),), *out),
            meta=np.empty((0,) * 5, output.dtype),
        )
        return flat if layers else flat[:, 0]


@dataclass(frozen=True, eq=False)
class _Plan:
    """All that a task needs, sent to each worker once."""

    classifier: Classifier
    frame: Frame
    corrections: dict[int, Correction]
    output: Output
    sides: list[list[slice]]
    reach: Shape
    task: Callable[[Predictor, Output, Box], np.ndarray]
    evenly_lit: bool


def _predictor(classifier: Classifier, frame: Frame, correction: Correction) -> Predictor:
    return Predictor(classifier, replace(frame, fill=correction.fill), correction)


def _run_chunk(
    plan: _Plan, names: list[str], *blocks: np.ndarray, block_id: Shape = ()
) -> np.ndarray:
    index, _, *slot = block_id
    box = tuple(axis[i] for axis, i in zip(plan.sides, slot, strict=True))
    outer = grow(box, plan.reach, plan.frame.shape)
    given = {name: holding(block[0], outer) for name, block in zip(names, blocks, strict=True)}
    with serial():
        frame = replace(plan.frame, index=index, arrays=plan.frame.arrays | given).loaded(outer)
        correction = plan.corrections.get(index) or estimate(
            frame, plan.classifier, plan.evenly_lit
        )
        return plan.task(_predictor(plan.classifier, frame, correction), plan.output, box)


def _tiles(predictor: Predictor, box: Box) -> list[Box]:
    frame = predictor.frame
    return divide(box, tile_shape(frame.shape, margin(predictor.classifier, frame)))


def _fill(predictor: Predictor, output: Output, box: Box) -> np.ndarray:
    out = np.empty((1, math.prod(output.layers), *extent(box)), output.dtype)
    for tile in _tiles(predictor, box):
        out[:, :, *within(tile, box)] = output.make(predictor, tile)
    return out


def _total(predictor: Predictor, output: Output, box: Box) -> np.ndarray:
    parts = [output.make(predictor, tile) for tile in _tiles(predictor, box)]
    return pooled(np.array(parts)).reshape(1, -1, 1, 1, 1)


def pooled(parts: np.ndarray) -> np.ndarray:
    """Counts, means and summed squared deviations (part, ..., 3), combined over the parts."""
    counts, means, squares = np.moveaxis(parts, -1, 0)
    count = counts.sum(0)
    with np.errstate(all="ignore"):
        mean = (counts / np.maximum(count, 1) * means).sum(0)
        scatter = (squares + np.where(counts > 0, counts * (means - mean) ** 2, 0)).sum(0)
    return np.stack([count, mean, scatter], axis=-1)
