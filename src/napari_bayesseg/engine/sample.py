"""Tiles laid side by side in one array, so that a fit runs the same kernels as an image does."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

_LANES = 16
_WIDTH = 600  # rows about this long amortise a kernel's loops and still fit the first-level cache


class Place(NamedTuple):
    """Where a tile lies: its first pixel, and the shape of the whole frame, each (z, y, x)."""

    origin: tuple[int, ...]
    frame: tuple[int, ...]

    def table(self, shape: tuple[int, ...]) -> np.ndarray:
        """The `Layout.table` of one tile on its own."""
        return np.array([((0, 0, 0), shape, *self)])

    def coordinates(self, shape: tuple[int, ...]) -> list[np.ndarray]:
        """Z, y and x of a tile's pixels, from -1 to 1 across the frame, shaped to broadcast."""
        grids = np.ix_(*(np.arange(o, o + n) for o, n in zip(self.origin, shape, strict=True)))
        return [_scaled(grid, n) for grid, n in zip(grids, self.frame, strict=True)]


class Layout:
    """A grid of tiles, each of which starts on a multiple of `gap` and has room round it.

    `table` is (tile, 4, zyx): each tile's position here, its shape, and its `Place`.
    """

    def __init__(self, shapes: Sequence[tuple], places: Sequence[Place], gap: int = 4) -> None:
        depth, height, width = map(max, zip(*shapes, strict=True))
        if len(shapes) > 1:
            height, width = ((math.ceil(n / gap) + 1) * gap for n in (height, width))
        self.cell, self.columns = (height, width), min(len(shapes), max(1, _WIDTH // width))
        rows_high = math.ceil(len(shapes) / self.columns) * height
        self.shape = whole_vectors((depth, rows_high, self.columns * width))
        corners = [
            (0, i // self.columns * height, i % self.columns * width) for i in range(len(shapes))
        ]
        rows = list(zip(corners, shapes, places, strict=True))
        self.table = np.array([(at, shape, *place) for at, shape, place in rows])
        self.boxes = [
            (..., slice(d), slice(y, y + h), slice(x, x + w)) for (_, y, x), (d, h, w), _ in rows
        ]

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Layout) and np.array_equal(self.table, other.table)

    def __hash__(self) -> int:
        return hash(self.table.tobytes())

    def arrange(
        self, tiles: Sequence[np.ndarray | bool], fill: float, like: np.ndarray
    ) -> np.ndarray:
        """Tiles (..., z, y, x) in their places, with the type and the leading axes of `like`."""
        out = np.full((*like.shape[:-3], *self.shape), fill, like.dtype)
        for box, tile in zip(self.boxes, tiles, strict=True):
            out[box] = tile
        return out

    def coordinates(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
        """Where these positions of the sample lie in their frames, from -1 to 1."""
        (row, y), (column, x) = np.divmod(y, self.cell[0]), np.divmod(x, self.cell[1])
        tile = np.minimum(row * self.columns + column, len(self.table) - 1).astype(int)
        return [
            _scaled(self.table[:, 2, axis][tile] + index, self.table[:, 3, axis][tile])
            for axis, index in enumerate((z, y, x))
        ]


class Sample(NamedTuple):
    """Planes (variable, z, y, x) that hold tiles, with NaN between them."""

    planes: np.ndarray
    layout: Layout

    @classmethod
    def of(cls, tiles: Sequence[np.ndarray], places: Sequence[Place], gap: int = 4) -> "Sample":
        """Lay out tiles of planes."""
        layout = Layout([tile.shape[1:] for tile in tiles], places, gap)
        return cls(layout.arrange(tiles, np.nan, tiles[0]), layout)


def whole_vectors(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape with rows of whole cache lines. A ragged end can double the time of a sweep."""
    return (*shape[:-1], -(-shape[-1] // _LANES) * _LANES)


def _scaled(index: np.ndarray, length: int | np.ndarray) -> np.ndarray:
    return ((2 * index + 1) / length - 1).astype(np.float32)


def thin(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spread indices below `count`, in step with no image's rows."""
    if count <= most:
        return np.arange(count)
    return (_jittered(most) * (count / most)).astype(int)


@lru_cache(32)
def _jittered(count: int) -> np.ndarray:
    index = np.arange(count)
    return index + index * 0.6180339887 % 1


def usable_pixels(planes: np.ndarray, most: int) -> np.ndarray:
    """At most `most` evenly spread pixels that are not excluded: (variable, pixel)."""
    rows = planes.reshape(len(planes), -1)
    index = np.flatnonzero(~np.isnan(rows[-1]))
    return rows.take(index[thin(len(index), most)], axis=1)
