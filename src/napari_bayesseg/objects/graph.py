"""The basins of a chunk as a small graph, and those of a frame's chunks joined into one.

All decisions are taken on the joined graph, so an object may span any number of chunks. A chunk
is flooded together with the first plane of the next along each axis, and they join there.
"""

import math
from typing import NamedTuple

import numpy as np

from ..engine.basins import Passes, find_basins, highest_passes
from ..engine.grid import Shape, extent, within
from ..engine.runs import Runs
from ..tiling.chunks import Chunk
from .packing import Packed
from .relief import Relief

SIDES, ENDS = 1, 2
"""Flags of a basin that touches the border in y or x, or that of a region; and in z."""


class Graph(NamedTuple):
    """Basins, of which number 0 is the background, and the passes between them.

    Attributes
    ----------
    moments : (basin, 10), as `merge_basins` takes them
    summits : its height
    contrasts : the contrast at its summit
    zones : its value in the mask, which is negative for a hole
    first : the index in the frame of its first pixel
    borders : its flags
    passes : Passes
    """

    moments: np.ndarray
    summits: np.ndarray
    contrasts: np.ndarray
    zones: np.ndarray
    first: np.ndarray
    borders: np.ndarray
    passes: Passes

    @property
    def pixels(self) -> np.ndarray:
        """The size of each basin."""
        return self.moments[:, 0]


class Face(NamedTuple):
    """The basins in a plane that two chunks share, and the heights of those that are not 0."""

    basins: Packed
    heights: np.ndarray


class Piece(NamedTuple):
    """A chunk's graph, and by axis the faces that it shares with the chunks before and after."""

    graph: Graph
    before: dict[int, Face]
    after: dict[int, Face]


def flood(
    relief: Relief,
    shape: Shape,
    chunk: Chunk,
    values: np.ndarray,
    image: np.ndarray | None,
    edge: np.ndarray | None,
) -> tuple[np.ndarray, Piece]:
    """The basin of each pixel of a chunk, and its piece of the graph.

    `values` and `image` cover its outer box. `edge` marks the edge of a region in its own box.
    """
    box = tuple(slice(s.start, min(s.stop + 1, n)) for s, n in zip(chunk.box, shape, strict=True))
    zones, heights, contrast = relief.landscape(values, image, within(box, chunk.outer))
    basins, summits, passes = find_basins(heights, zones, relief.spacing)
    own, top = basins[tuple(map(slice, extent(chunk.box)))], np.unravel_index(summits, zones.shape)
    at_summits = heights[top], np.ones(len(summits)) if contrast is None else contrast[top]
    moments, first, borders = _describe(own, chunk, shape, len(summits) + 1)
    if edge is not None:
        borders[own[edge]] |= SIDES
    graph = Graph(
        moments,
        np.r_[0, at_summits[0]].astype(np.float32),
        np.r_[0, at_summits[1]].astype(np.float32),
        np.r_[0, zones[top]].astype(np.int32),
        first,
        borders,
        highest_passes(*passes),
    )

    def face(axis: int, index: int) -> Face:
        plane = basins[(slice(None),) * axis + (index,)]
        levels = heights[(slice(None),) * axis + (index,)][plane > 0]
        # Rounded up, so that a summit on the face is never above its own pass.
        return Face(Packed.of(plane), (levels * 1.001).clip(0, 6e4).astype(np.float16))

    before = {axis: face(axis, 0) for axis in range(3) if chunk.box[axis].start > 0}
    after = {axis: face(axis, -1) for axis in range(3) if chunk.box[axis].stop < shape[axis]}
    return own, Piece(graph, before, after)


def join(pieces: list[Piece], counts: Shape) -> Graph:
    """One frame's graph, from `counts` pieces along z, y and x. Basins keep their order."""
    graphs = [piece.graph for piece in pieces]
    if len(graphs) == 1:
        return graphs[0]
    offsets = np.cumsum([0] + [len(graph.pixels) for graph in graphs[:-1]], dtype=np.int32)
    found = [
        Passes(g.passes.pairs + at, g.passes.heights) for g, at in zip(graphs, offsets, strict=True)
    ]
    for number, piece in enumerate(pieces):
        for axis, mine in piece.after.items():
            other = number + math.prod(counts[axis + 1 :])
            found.append(_across(mine, pieces[other].before[axis], offsets[[number, other]]))
    pairs, heights = (np.concatenate(column) for column in zip(*found, strict=True))
    order = np.argsort(-heights, kind="stable")
    columns = (np.concatenate(column) for column in zip(*(g[:-1] for g in graphs), strict=True))
    return Graph._make([*columns, Passes(pairs[order], heights[order])])


def _across(mine: Face, theirs: Face, offsets: np.ndarray) -> Passes:
    """A pixel that lies in a basin of each chunk is a pass between the two."""
    one, two = mine.basins.array(), theirs.basins.array()
    both = (one > 0) & (two > 0)
    heights = np.maximum(mine.heights[both[one > 0]], theirs.heights[both[two > 0]])
    return highest_passes(np.c_[one[both], two[both]] + offsets, heights.astype(np.float32))


def _describe(
    basins: np.ndarray, chunk: Chunk, shape: Shape, count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    runs = Runs.of(basins)
    basin, runs = runs.values(basins), runs.moved(chunk.corner, shape)
    first, borders = np.full(count, np.iinfo(np.int64).max), np.zeros(count, np.uint8)
    np.minimum.at(first, basin, runs.row * shape[2] + runs.start)
    for flag, touching in zip((SIDES, ENDS), runs.at_border(), strict=True):
        borders[basin[touching]] |= flag
    terms = runs.moments()[np.triu_indices(4)]
    return np.stack([np.bincount(basin, t, count) for t in terms], 1).astype(float), first, borders
