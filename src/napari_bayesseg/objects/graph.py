"""The basins of a chunk as a small graph, and those of a frame's chunks joined into one.

All decisions are taken on the joined graph, so an object may span any number of chunks.
"""

from typing import NamedTuple

import numpy as np

from ..engine.basins import Passes, find_basins
from ..engine.grid import Shape, extent, grow, within
from ..engine.runs import Runs
from ..errors import InputError
from .chunks import Chunk
from .relief import Relief

SIDES, ENDS = 1, 2
"""Flags of a basin that touches the image's border in y or x, or in z."""


class Graph(NamedTuple):
    """Basins, of which number 0 is the background, and the passes between them.

    Attributes
    ----------
    pixels : the size of each basin
    summits : its height, which is negative for a hole
    first : the index in the frame of its first pixel
    borders : its flags
    passes : Passes
    """

    pixels: np.ndarray
    summits: np.ndarray
    first: np.ndarray
    borders: np.ndarray
    passes: Passes


class Piece(NamedTuple):
    """A chunk's graph. Basins 1, 2 and so on stand for the pixels of `ring`, just outside it.

    Attributes
    ----------
    graph : Graph
    ring : indices in the frame
    rim, rim_basins : the chunk's own outermost pixels, and their basins
    """

    graph: Graph
    ring: np.ndarray
    rim: np.ndarray
    rim_basins: np.ndarray


def flood(
    relief: Relief, shape: Shape, chunk: Chunk, window: np.ndarray
) -> tuple[np.ndarray, Piece]:
    """The basin of each pixel of a chunk, and its piece of the graph, from its window on a mask."""
    heights = relief.heights(_as_mask(np.ma.filled(window[0], 0)))
    pad = np.array([shape[0] > 1, 1, 1], int)
    origin, padded = chunk.corner - pad, np.zeros(extent(chunk.box) + 2 * pad, np.float32)
    frame = tuple(slice(start, start + n) for start, n in zip(origin, padded.shape, strict=True))
    near, core = grow(chunk.box, tuple(pad), shape), within(chunk.box, frame)
    padded[within(near, frame)] = heights[within(near, chunk.outer)]
    del heights

    def in_frame(flat: np.ndarray) -> np.ndarray:
        return np.ravel_multi_index(np.unravel_index(flat, padded.shape) + origin[:, None], shape)

    on = padded != 0
    inner = np.zeros_like(on)
    inner[core], on[core] = on[core], False
    ring = np.flatnonzero(on)
    basins, summits, passes = find_basins(padded, np.flatnonzero(inner), ring, relief.spacing)
    tops = np.r_[np.float32(0), padded.flat[ring], padded.flat[summits]]
    # Next to another chunk, the outermost pixels are that chunk's ring.
    sides = zip(core, chunk.box, shape, strict=True)
    inner[*(slice(c.start + (b.start > 0), c.stop - (b.stop < n)) for c, b, n in sides)] = False
    rim = np.flatnonzero(inner)
    graph = Graph(*_describe(basins[core], chunk, shape, tops), passes)
    return basins[core], Piece(graph, in_frame(ring), in_frame(rim), basins.flat[rim])


def join(pieces: list[Piece]) -> Graph:
    """One frame's graph, with its passes sorted. Basins keep their order, piece after piece.

    A pixel of a ring is tied to its basin in the neighbouring chunk by a pass of infinite height.
    """
    graphs = [piece.graph for piece in pieces]
    offsets = np.cumsum([0] + [len(graph.pixels) for graph in graphs[:-1]], dtype=np.int32)
    placed = list(zip(pieces, offsets, strict=True))
    rim = np.concatenate([piece.rim for piece in pieces])
    order = np.argsort(rim)
    rim, owners = rim[order], np.concatenate([p.rim_basins + at for p, at in placed])[order]
    ties = [
        np.c_[at + 1 + np.arange(len(p.ring), dtype=np.int32), owners[np.searchsorted(rim, p.ring)]]
        for p, at in placed
    ]
    heights = np.concatenate([graph.passes.heights for graph in graphs])
    order = np.argsort(-heights, kind="stable")
    pairs = np.concatenate([piece.graph.passes.pairs + at for piece, at in placed])[order]
    passes = Passes(
        np.concatenate([*ties, pairs]),
        np.r_[np.full(sum(map(len, ties)), np.inf, np.float32), heights[order]],
    )
    pixels, summits, first, borders = (np.concatenate([g[i] for g in graphs]) for i in range(4))
    return Graph(pixels, summits, first, borders, passes)


def _as_mask(values: np.ndarray) -> np.ndarray:
    if values.dtype.kind == "f" and (values > np.floor(values)).any():
        raise InputError(
            "The mask holds fractions, but it needs booleans or labels. Segment the image first, "
            "and pass the result."
        )
    return np.ascontiguousarray(values if values.dtype == bool else values > 0)


def _describe(
    basins: np.ndarray, chunk: Chunk, shape: Shape, summits: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    runs, count = Runs.of(basins), len(summits)
    basin, runs = runs.values(basins), runs.moved(chunk.corner, shape)
    first, borders = np.full(count, np.iinfo(np.int64).max), np.zeros(count, np.uint8)
    np.minimum.at(first, basin, runs.row * shape[2] + runs.start)
    for flag, touching in zip((SIDES, ENDS), runs.at_border(), strict=True):
        borders[basin[touching]] |= flag
    return np.bincount(basin, runs.lengths, count), summits, first, borders
