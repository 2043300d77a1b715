"""Boxes: the fixed grid of tiles that a frame is labelled in, and even spreads of samples."""

import itertools
import math

import numpy as np

Shape = tuple[int, ...]
Box = tuple[slice, ...]
"""Bounds along z, y and x, each with a start and a stop."""

_PLANE_TILE, _VOLUME_TILE = (1, 256, 448), (32, 64, 256)
_PLANE_CHUNK, _VOLUME_CHUNK = (1, 1024, 896), (128, 256, 256)  # about a tenth of a second's work
_MANY_TILES = 24  # enough for every thread, even if each is twice as tall and so overlaps less
_WIDE_MARGIN = 32  # pixels: past this, larger tiles save more overlap than they lose in the cache


def tile_shape(shape: Shape, margin: Shape = (0, 0, 0)) -> Shape:
    """The tile for a frame of this shape, if each is read with this margin."""
    tile = _PLANE_TILE if shape[0] == 1 else _VOLUME_TILE
    if shape[0] == 1 and shape[1] * shape[2] > _MANY_TILES * math.prod(tile):
        tile = 1, 2 * tile[1], tile[2]
    sides = zip(tile, margin, chunk_shape(shape), strict=True)
    return tuple(min(n * (1 + (m > min(_WIDE_MARGIN, n / 3))), most) for n, m, most in sides)


def chunk_shape(shape: Shape) -> Shape:
    """The whole tiles that make one dask chunk."""
    return _PLANE_CHUNK if shape[0] == 1 else _VOLUME_CHUNK


def cuts(side: slice, size: int, least: int = 1) -> list[slice]:
    """`side` in pieces of `size`. A last piece shorter than `least` joins the one before."""
    starts = list(range(side.start, max(side.stop - least, side.start) + 1, size))
    return [slice(*ends) for ends in itertools.pairwise([*starts, side.stop])]


def divide(box: Box, size: Shape) -> list[Box]:
    """`box` in tiles of `size`, counted from its own corner. Slivers join their neighbours."""
    return list(
        itertools.product(
            *(cuts(side, n, max(1, n // 2)) for side, n in zip(box, size, strict=True))
        )
    )


def grow(box: Box, margin: Shape, shape: Shape) -> Box:
    """`box` with a margin, as far as the frame allows."""
    sides = zip(box, margin, shape, strict=True)
    return tuple(slice(max(0, side.start - m), min(n, side.stop + m)) for side, m, n in sides)


def aligned(box: Box, size: Shape, shape: Shape) -> Box:
    """`box` widened to a grid of `size`, so that all tiles share their blocks."""
    sides = zip(box, size, shape, strict=True)
    return tuple(slice(s.start // m * m, min(n, -(-s.stop // m) * m)) for s, m, n in sides)


def within(inner: Box, outer: Box) -> Box:
    """`inner` as an index into an array that holds `outer`."""
    sides = zip(inner, outer, strict=True)
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in sides)


def extent(box: Box) -> Shape:
    """The shape of `box`."""
    return tuple(side.stop - side.start for side in box)


def fitted_size(size: Shape, shape: Shape) -> Shape:
    """`size` within a frame: where the frame is thinner, the other sides grow to make up."""
    found = np.minimum(size, shape)
    for axis in (2, 1):
        found[axis] = min(shape[axis], found[axis] * max(1, math.prod(size) // found.prod()))
    return tuple(found.tolist())


def spread(shape: Shape, size: Shape, count: int, seed: int = 0) -> list[Box]:
    """About `count` tiles of a grid of `size`, one from each of as many parts of the frame."""
    slots = np.array([-(-n // side) for n, side in zip(shape, size, strict=True)])
    parts = np.ones(3, int)
    while parts.prod() < min(count, slots.prod()):
        # Light varies with the position in the frame, so each axis is cut about equally often.
        parts[np.argmin(np.where(parts < slots, parts, np.inf))] += 1
    rng = np.random.default_rng(seed)
    index = np.indices(tuple(parts)).reshape(3, -1).T
    chosen = rng.integers(index * slots // parts, (index + 1) * slots // parts)
    return [box_at(slot, size, shape) for slot in chosen.tolist()]


def box_at(slot: Shape, size: Shape, shape: Shape) -> Box:
    """The tile at a grid position. One that the frame's border would cut is moved inside."""
    starts = (max(0, min(i * side, n - side)) for i, side, n in zip(slot, size, shape, strict=True))
    return tuple(slice(a, min(n, a + m)) for a, m, n in zip(starts, size, shape, strict=True))
