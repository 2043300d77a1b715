"""Running a predictor over every tile of an image: at once on threads, or lazily on dask."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any

import numpy as np

from ..classifier import Classifier
from ..engine.grid import Box, Shape, chunk_shape, cuts, divide, extent, grow, tile_shape, within
from ..engine.sample import thin
from ..engine.threads import thread_map
from ..errors import require_memory
from ..inputs.frame import SMALL, Frame
from ..inputs.source import Source
from ..progress import Progress
from . import series
from .chunks import Arrays, Chunk, Chunks, Task
from .correction import Correction, estimate
from .prediction import Predictor, margin

_LONG, _PROBES, _SMALL_FRAME = 64, 8, 2**18  # frames; those that are looked at; pixels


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
            self.corrections[index] = (
                Correction() if self._uniform else estimate(frame.near(), self.classifier)
            )
        return _predictor(self.classifier, frame, self.corrections[index])

    @cached_property
    def _uniform(self) -> bool:
        """Whether a long series of small frames needs no correction in a spread of them.

        The search for one would then take several times as long as the labels, in every frame.
        """
        if self.source.n_frames < _LONG or math.prod(self.source.shape) > _SMALL_FRAME:
            return False
        frames = map(self._frame, thin(self.source.n_frames, _PROBES).tolist())
        return all(estimate(frame.near(), self.classifier).slight for frame in frames)

    def array(self, output: Output, progress: Progress) -> Any:
        """The output for the whole image, in the labels' axes: lazy if the image is."""
        if output is LABELS and series.can_stack(self.classifier, self.source) and self._uniform:
            return self.source.restore(series.labels(self.classifier, self.source, progress))
        job = partial(_fill, output) if self.source.lazy else output.make
        chunks, task, arrays, progress = self._prepared(job, progress)
        found = chunks.array(task, arrays, progress, output.name, output.dtype, output.layers)
        return self.source.restore(found)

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
        job: Callable = _total if self.source.lazy else Predictor.sums
        chunks, task, arrays, progress = self._prepared(job, progress)
        parts = chunks.map(task, arrays, progress, "Measuring the classes")
        return pooled(np.swapaxes(chunks.by_frame(parts), 0, 1))

    def _frame(self, index: int) -> Frame:
        frame = self.source.frame(index)
        if self.source.image.spacing is None and frame.shape[0] > 1:
            return replace(frame, spacing=self.classifier.spacing)
        return frame

    @property
    def _margin(self) -> Shape:
        return margin(self.classifier, self._frame(0))

    def _prepared(
        self, job: Callable[[Predictor, Box], Any], progress: Progress
    ) -> tuple[Chunks, Task, Arrays, Progress]:
        """The chunks, the task that does `job` on one, its arrays, and the rest of the progress."""
        frame, n_frames, reach = self._frame(0), self.source.n_frames, self._margin
        uniform, lazy = self._uniform, self.source.lazy  # before any thread asks
        tile = tile_shape(frame.shape, reach)
        if not lazy:
            share = 0.3 * (len(self.corrections) < n_frames > 1)
            known = progress.part(0, share).map(
                self.predictor, range(n_frames), "Estimating the light"
            )
            sides = [cuts(s, n, max(1, n // 2)) for s, n in zip(frame.box, tile, strict=True)]
            return (
                Chunks(n_frames, sides, (0, 0, 0), lazy),
                lambda chunk, _: job(known[chunk.frame], chunk.box),
                {},
                progress.part(share, 1),
            )
        # A small frame of a series is one task, which finds its own correction.
        alone = n_frames > 1 and frame.size <= SMALL
        sides = [
            [side] if alone else cuts(side, n * math.ceil(max(2 * m, 1) / n), max(m, t // 2, 1))
            for side, n, t, m in zip(frame.box, chunk_shape(frame.shape), tile, reach, strict=True)
        ]
        corrections = {} if alone else {t: self.predictor(t).correction for t in range(n_frames)}
        task = _ChunkTask(job, self.classifier, replace(frame, arrays={}), corrections, uniform)
        return Chunks(n_frames, sides, reach, lazy), task, frame.arrays, progress


@dataclass(frozen=True, eq=False)
class _ChunkTask:
    """Loads a chunk of a lazy image, in any process, and does a job on it."""

    job: Callable[[Predictor, Box], Any]
    classifier: Classifier
    frame: Frame
    corrections: dict[int, Correction]
    uniform: bool

    def __call__(self, chunk: Chunk, arrays: Arrays) -> Any:
        frame = replace(self.frame, index=chunk.frame, arrays=arrays).loaded(chunk.outer)
        correction = Correction() if self.uniform else self.corrections.get(chunk.frame)
        correction = correction or estimate(frame, self.classifier)
        return self.job(_predictor(self.classifier, frame, correction), chunk.box)


def _predictor(classifier: Classifier, frame: Frame, correction: Correction) -> Predictor:
    return Predictor(classifier, replace(frame, fill=correction.fill), correction)


def _tiles(predictor: Predictor, box: Box) -> list[Box]:
    frame = predictor.frame
    return divide(box, tile_shape(frame.shape, margin(predictor.classifier, frame)))


def _fill(output: Output, predictor: Predictor, box: Box) -> np.ndarray:
    out = np.empty((*output.layers, *extent(box)), output.dtype)
    for tile in _tiles(predictor, box):
        z, y, x = within(tile, box)
        out[..., z, y, x] = output.make(predictor, tile)
    return out


def _total(predictor: Predictor, box: Box) -> np.ndarray:
    return pooled(np.array([predictor.sums(tile) for tile in _tiles(predictor, box)]))


def pooled(parts: np.ndarray) -> np.ndarray:
    """Counts, means and summed squared deviations (part, ..., 3), combined over the parts."""
    counts, means, squares = np.moveaxis(parts, -1, 0)
    count = counts.sum(0)
    with np.errstate(all="ignore"):
        mean = (counts / np.maximum(count, 1) * means).sum(0)
        scatter = (squares + np.where(counts > 0, counts * (means - mean) ** 2, 0)).sum(0)
    return np.stack([count, mean, scatter], axis=-1)
