"""Neighbourhood filters for float32 volumes (z, y, x), in which NaN marks an excluded pixel.

SciPy has their like, but at ten times the cost and with no notion of an excluded pixel.
"""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from .jit import inline, kernel
from .threads import in_bands

# A Gaussian is cut off at this many standard deviations, where 1% of its weight is lost.
TRUNCATE = 2.5


def blur(volume: np.ndarray, sigmas: Iterable[float], fill: bool = False) -> np.ndarray:
    """A Gaussian mean of the pixels that count, mirrored at the border.

    NaN stays NaN, unless `fill` gives it the mean of the pixels within reach. Like the other
    filters, it takes one volume (z, y, x) or several (channel, z, y, x).
    """
    sigmas = tuple(sigmas)
    volume = np.ascontiguousarray(volume)
    if not _has_nan(volume.reshape(-1)):
        return _gaussian(volume, sigmas)
    excluded = np.isnan(volume)
    weight = _gaussian((~excluded).astype(np.float32), sigmas)
    np.copyto(weight, np.nan, where=weight == 0 if fill else excluded)
    return np.divide(_gaussian(np.where(excluded, np.float32(0), volume), sigmas), weight, weight)


def erode(volume: np.ndarray, reaches: Iterable[float]) -> np.ndarray:
    """The lowest value within `reaches` pixels along each axis."""
    return _extreme(volume, reaches, -1)


def dilate(volume: np.ndarray, reaches: Iterable[float]) -> np.ndarray:
    """The highest value within `reaches` pixels along each axis."""
    return _extreme(volume, reaches, 1)


def despike(volume: np.ndarray) -> np.ndarray:
    """Each pixel held within the range of its 8 neighbours: hot pixels go, and lines stay."""
    planes = np.ascontiguousarray(volume).reshape(-1, *volume.shape[-2:])
    out = np.empty(planes.shape, np.float32)
    _despike(planes, np.empty((3, planes.shape[2] + 2), np.float32), out)
    return out.reshape(volume.shape)


def shrink(volume: np.ndarray, step: int) -> np.ndarray:
    """The mean of each `step` x `step` block of each plane, for a power of 2."""
    if step == 1:
        return volume
    *rest, height, width = volume.shape
    out = np.empty((*rest, (height + 1) // 2, (width + 1) // 2), np.float32)
    _halve(
        np.ascontiguousarray(volume).reshape(-1, height, width), out.reshape(-1, *out.shape[-2:])
    )
    return shrink(out, step // 2)


def interpolate(
    grid: np.ndarray,
    steps: tuple[int, ...],
    shape: tuple[int, ...],
    origin: tuple[int, ...] = (0, 0, 0),
) -> np.ndarray:
    """A box of pixels, drawn linearly from a grid (channel, z, y, x) of cells `steps` long."""
    if tuple(steps) == (1, 1, 1) and grid.shape[1:] == tuple(shape):
        return grid
    out = np.empty((len(grid), *shape), np.float32)
    _interpolate(np.ascontiguousarray(grid), np.array(steps), np.array(origin), out)
    return out


def _gaussian(volume: np.ndarray, sigmas: tuple[float, ...]) -> np.ndarray:
    depth, height, width = volume.shape[-3:]
    along_z, along_y, along_x = map(_taps, sigmas)
    planes = np.ascontiguousarray(volume).reshape(-1, height, width)
    out = np.empty(planes.shape, np.float32)

    def band(start: int, stop: int) -> None:
        line = np.empty(width + len(along_x), np.float32)
        _convolve(planes, start, stop, along_y, along_x, line, out)

    in_bands(band, height, volume.size)
    if depth > 1 and len(along_z) > 1:
        out = _gaussian(out.reshape(-1, depth, height * width), (0, sigmas[0], 0))
    return out.reshape(volume.shape)


@lru_cache
def _taps(sigma: float) -> np.ndarray:
    reach = round(TRUNCATE * sigma)
    taps = np.exp(-0.5 * (np.arange(-reach, reach + 1) / (sigma or 1)) ** 2)
    return (taps / taps.sum()).astype(np.float32)


def _extreme(volume: np.ndarray, reaches: Iterable[float], sign: int) -> np.ndarray:
    (depth, height, width), (z, y, x) = volume.shape[-3:], map(round, reaches)
    planes = np.ascontiguousarray(volume).reshape(-1, height, width)
    out = np.empty(planes.shape, np.float32)
    _highest(planes, y, min(x, width), np.float32(sign), out)
    if depth > 1 and z:
        out = _extreme(out.reshape(-1, depth, height * width), (0, z, 0), sign)
    return out.reshape(volume.shape)


@kernel
def _has_nan(values: np.ndarray) -> bool:
    count = np.int32(0)
    for x in range(len(values)):
        count |= np.int32(values[x] != values[x])
    return bool(count)


@kernel
def _highest(planes: np.ndarray, ry: int, rx: int, sign: np.float32, out: np.ndarray) -> None:
    depth, height, width = planes.shape
    none = np.float32(-np.inf)
    lines = np.full((3, width + 2 * rx), none, np.float32)
    middle = lines[2, rx : rx + width]
    for z in range(depth):
        for y in range(height):
            middle.fill(none)
            last = min(y + ry, height - 1)
            for j in range(max(y - ry, 0), last + 1, 2):
                one, other = planes[z, j], planes[z, min(j + 1, last)]
                for x in range(width):
                    high = sign * one[x] if sign * one[x] > none else none
                    high = sign * other[x] if sign * other[x] > high else high
                    middle[x] = np.fmax(high, middle[x])
            # Each pass doubles the span that a place stands for. The last two spans overlap.
            turn, span = 2, 1
            while span <= rx:
                near, far, turn = lines[turn], lines[turn, span:], (turn + 1) % 2
                target, span = lines[turn], 2 * span
                for x in range(len(far)):
                    target[x] = near[x] if near[x] > far[x] else far[x]
            near, far, target = lines[turn], lines[turn, 2 * rx + 1 - span :], out[z, y]
            for x in range(width):
                high = near[x] if near[x] > far[x] else far[x]
                target[x] = sign * high if high > none else np.float32(np.nan)


@inline
def _mirror(index: int, length: int) -> int:
    if 0 <= index < length:
        return index
    index %= 2 * length
    return min(index, 2 * length - 1 - index)


@kernel
def _convolve(
    volume: np.ndarray,
    start: int,
    stop: int,
    along_y: np.ndarray,
    along_x: np.ndarray,
    line: np.ndarray,
    out: np.ndarray,
) -> None:
    depth, height, width = volume.shape
    rows, reach = len(along_y) // 2, len(along_x) // 2
    middle = line[reach:]
    for z in range(depth):
        for y in range(start, stop):
            tap, row = along_y[rows], volume[z, y]
            for x in range(width):
                middle[x] = tap * row[x]
            for k in range(1, rows + 1):
                tap = along_y[rows + k]
                one, other = volume[z, _mirror(y - k, height)], volume[z, _mirror(y + k, height)]
                for x in range(width):
                    middle[x] += tap * (one[x] + other[x])
            for k in range(reach):
                line[k] = middle[_mirror(k - reach, width)]
                middle[width + k] = middle[_mirror(width + k, width)]
            tap, target = along_x[reach], out[z, y]
            for x in range(width):
                target[x] = tap * middle[x]
            for k in range(1, reach + 1):
                tap, one, other = along_x[reach + k], line[reach - k :], line[reach + k :]
                for x in range(width):
                    target[x] += tap * (one[x] + other[x])


@inline
def _widen(low: np.float32, high: np.float32, value: np.float32) -> tuple[np.float32, np.float32]:
    return (value if value < low else low), (value if value > high else high)


@kernel
def _despike(volume: np.ndarray, rows: np.ndarray, out: np.ndarray) -> None:
    rows.fill(np.nan)
    for z in range(out.shape[0]):
        for y in range(-2, out.shape[1]):
            source, newest = volume[z, min(max(y + 1, 0), out.shape[1] - 1)], rows[(y + 1) % 3, 1:]
            inside = 0 <= y + 1 < out.shape[1]
            for x in range(len(source)):
                newest[x] = source[x] if inside else np.float32(np.nan)
            if y < 0:
                continue
            above, row, below, target = rows[(y - 1) % 3], rows[y % 3], rows[(y + 1) % 3], out[z, y]
            for x in range(out.shape[2]):
                low, high = _widen(np.float32(np.inf), np.float32(-np.inf), row[x])
                low, high = _widen(low, high, row[x + 2])
                for k in range(3):
                    low, high = _widen(low, high, above[x + k])
                    low, high = _widen(low, high, below[x + k])
                value = row[x + 1]
                held = low if value < low else high if value > high else value
                target[x] = held if low <= high else value


@inline
def _mean(first: np.float32, second: np.float32) -> np.float32:
    both = np.float32(0.5) * (first + second)
    return second if first != first else first if second != second else both


@kernel
def _halve(volume: np.ndarray, out: np.ndarray) -> None:
    depth, height, width = volume.shape
    for z in range(depth):
        for y in range(out.shape[1]):
            above, below = volume[z, 2 * y], volume[z, min(2 * y + 1, height - 1)]
            target = out[z, y]
            target[-1] = _mean(above[-1], below[-1])
            for x in range(width // 2):
                left = _mean(above[2 * x], below[2 * x])
                target[x] = _mean(left, _mean(above[2 * x + 1], below[2 * x + 1]))


@inline
def _between(index: int, step: int, length: int) -> tuple[int, int, np.float32]:
    """The cells on either side of a pixel, and the share of the second."""
    position = min(max((index + 0.5) / step - 0.5, 0.0), length - 1.0)
    first = int(position)
    return first, min(first + 1, length - 1), np.float32(position - first)


@kernel
def _interpolate(grid: np.ndarray, steps: np.ndarray, origin: np.ndarray, out: np.ndarray) -> None:
    count, depth, height, width = out.shape
    left, right = np.empty(width, np.uint32), np.empty(width, np.uint32)
    shares, rows = np.empty(width, np.float32), np.empty((2, width), np.float32)
    for x in range(width):
        left[x], right[x], shares[x] = _between(origin[2] + x, steps[2], grid.shape[3])
    for c in range(count):
        for z in range(depth):
            under, over, up = _between(origin[0] + z, steps[0], grid.shape[1])
            newest = -1  # rows of the grid are widened once each, and kept by their parity
            for y in range(height):
                above, below, down = _between(origin[1] + y, steps[1], grid.shape[2])
                for j in range(max(above, newest + 1), below + 1):
                    row, one, two, newest = rows[j % 2], grid[c, under, j], grid[c, over, j], j
                    for x in range(width):
                        row[x] = one[left[x]] + shares[x] * (one[right[x]] - one[left[x]])
                    for x in range(width if up else 0):
                        far = two[left[x]] + shares[x] * (two[right[x]] - two[left[x]])
                        row[x] += up * (far - row[x])
                first, second, target = rows[above % 2], rows[below % 2], out[c, z, y]
                for x in range(width):
                    target[x] = first[x] + down * (second[x] - first[x])
