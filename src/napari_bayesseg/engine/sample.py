"""Tiles laid side by side in one array, so that a fit runs the same kernels as an image does."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_WIDTH = 600  # rows about this long amortise a kernel's loops and still fit the first-level cache


class Place(NamedTuple):
    """Where a tile lies: its first pixel, and the shape of the whole frame, each (z, y, x)."""

    origin: tuple[int, ...]
    frame: tuple[int, ...]

    def coordinates(self, shape: tuple[int, ...]) -> list[np.ndarray]:
        """Z, y and x of a tile's pixels, from -1 to 1 across the frame, shaped to broadcast."""
        grids = np.ix_(*(np.arange(o, o + n) for o, n in zip(self.origin, shape, strict=True)))
        return [_scaled(grid, n) for grid, n in zip(grids, self.frame, strict=True)]


class Sample:
    """Tiles of planes in a grid, each starting on a multiple of `gap`, with NaN between them."""

    def __init__(self, tiles: Sequence[np.ndarray], places: Sequence[Place], gap: int = 4) -> None:
        depth, height, width = np.max([tile.shape[1:] for tile in tiles], axis=0).tolist()
        if len(tiles) > 1:
            height, width = ((math.ceil(n / gap) + 1) * gap for n in (height, width))
        self.places, self.cell = np.array(places), (height, width)
        self.columns = min(len(tiles), max(1, _WIDTH // width))
        self.shape = depth, math.ceil(len(tiles) / self.columns) * height, self.columns * width
        self.planes = self.lay_out(tiles, np.nan)

    def lay_out(self, tiles: Sequence[np.ndarray], fill: float) -> np.ndarray:
        """Arrange other arrays (..., z, y, x) that match the tiles in the same way."""
        out = np.full((*tiles[0].shape[:-3], *self.shape), fill, tiles[0].dtype)
        for i, tile in enumerate(tiles):
            y, x = i // self.columns * self.cell[0], i % self.columns * self.cell[1]
            depth, height, width = tile.shape[-3:]
            out[..., :depth, y : y + height, x : x + width] = tile
        return out

    def coordinates(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> list[np.ndarray]:
        """Where these positions of the sample lie in their frames, from -1 to 1."""
        (row, y), (column, x) = np.divmod(y, self.cell[0]), np.divmod(x, self.cell[1])
        tile = np.minimum(row * self.columns + column, len(self.places) - 1).astype(int)
        return [
            _scaled(self.places[:, 0, axis][tile] + index, self.places[:, 1, axis][tile])
            for axis, index in enumerate((z, y, x))
        ]


def _scaled(index: np.ndarray, length: int | np.ndarray) -> np.ndarray:
    return ((2 * index + 1) / length - 1).astype(np.float32)


def thin(count: int, most: int) -> np.ndarray:
    """At most `most` evenly spread indices below `count`, in step with no image's rows."""
    if count <= most:
        return np.arange(count)
    index = np.arange(most)
    return ((index + index * 0.6180339887 % 1) * (count / most)).astype(int)


def usable_pixels(planes: np.ndarray, most: int) -> np.ndarray:
    """At most `most` evenly spread pixels that are not excluded: (variable, pixel)."""
    rows = planes.reshape(len(planes), -1)
    index = np.flatnonzero(~np.isnan(rows[-1]))
    return rows.take(index[thin(len(index), most)], axis=1)
