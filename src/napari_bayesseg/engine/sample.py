"""Even samples of pixels, and where windows lie in their frames."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .jit import kernel

_LANES = 16
_MEDIAN_VALUES = 16384


class Place(NamedTuple):
    """Where a tile lies: its first pixel, and the shape of the whole frame, each (z, y, x)."""

    origin: tuple[int, ...]
    frame: tuple[int, ...]

    def coordinates(self, shape: tuple[int, ...]) -> list[np.ndarray]:
        """Z, y and x of a tile's pixels, from -1 to 1 across the frame, shaped to broadcast."""
        grids = np.ix_(*(np.arange(o, o + n) for o, n in zip(self.origin, shape, strict=True)))
        pairs = zip(grids, self.frame, strict=True)
        return [((2 * grid + 1) / n - 1).astype(np.float32) for grid, n in pairs]


def whole_vectors(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The shape with rows of whole cache lines. A ragged end can double the time of a sweep."""
    return (*shape[:-1], -(-shape[-1] // _LANES) * _LANES)


def widened(array: np.ndarray, fill: float) -> np.ndarray:
    """The array, contiguous, with its rows filled out to `whole_vectors`."""
    if (shape := whole_vectors(array.shape)) == array.shape:
        return np.ascontiguousarray(array)
    out = np.empty(shape, array.dtype)
    out[..., : array.shape[-1]], out[..., array.shape[-1] :] = array, fill
    return out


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


def weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    """Of values from 0 up, that below which half of the weight lies, or 0 if there is none."""
    return float(_weighted_median(values.astype(np.float32), weights.astype(np.float32)))


def quantile(values: np.ndarray, share: float) -> float:
    """A quantile of an even sample of the values that are not NaN, or 0 if there are none."""
    values = values.ravel()[thin(values.size, _MEDIAN_VALUES)]
    values = values[~np.isnan(values)]
    rank = int(share * (len(values) - 1))
    return float(np.partition(values, rank)[rank]) if len(values) else 0.0


@kernel
def _weighted_median(values: np.ndarray, weights: np.ndarray) -> np.float32:
    # The bits of positive floats rise with them, so the answer is built up one bit at a time.
    total, bits, found = np.float32(0), values.view(np.int32), np.int32(0)
    for x in range(len(bits)):
        total += weights[x]
    for bit in range(30, -1, -1):
        tried, below = np.int32(found | 1 << bit), np.float32(0)
        for x in range(len(bits)):
            below += weights[x] * np.float32(bits[x] < tried)
        found = tried if below < total / 2 else found
    return np.int32(found).view(np.float32)
