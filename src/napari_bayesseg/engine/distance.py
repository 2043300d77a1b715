"""The exact Euclidean distance to the background, several times faster than SciPy's."""

from collections.abc import Sequence

import numpy as np

from .grid import Box
from .jit import kernel
from .threads import in_bands

_SLAB_PIXELS = 2**21


def distance(
    mask: np.ndarray, spacing: Sequence[float], limit: float, box: Box | None = None
) -> np.ndarray:
    """float32 distance, up to `limit`, from each pixel of a (z, y, x) mask to one that is off.

    What lies beyond the border is unknown, and is not taken for background. With a `box`, only
    that part is returned, and the rest is never held whole.
    """
    planes, rows, columns = box or (slice(None),) * 3
    out = np.empty((len(mask), *mask[0, rows, columns].shape), np.float32)
    step = max(1, _SLAB_PIXELS // mask[0].size)
    for start in range(0, len(mask), step):
        slab = slice(start, start + step)
        out[slab] = _squares_in_planes(mask[slab], spacing, limit)[:, rows, columns]
    if len(mask) > 1:
        _spread(out.reshape(1, len(mask), -1), spacing[0])
    return np.sqrt(out[planes], out=out if len(mask) == 1 else None)


def _squares_in_planes(mask: np.ndarray, spacing: Sequence[float], limit: float) -> np.ndarray:
    depth, height, width = mask.shape
    out = np.multiply(mask, np.float32(limit), order="C")
    _along_columns(out, np.float32(spacing[1]))

    def along_rows(start: int, stop: int) -> None:
        rows = out.reshape(-1, width, 1)[start:stop]
        _spread(np.square(rows, out=rows), spacing[2])

    in_bands(along_rows, depth * height, out.size)
    return out


def _spread(squares: np.ndarray, size: float) -> None:
    _lower_envelope(squares, float(size) ** 2, np.empty((3, squares.shape[1] + 1)))


@kernel
def _along_columns(out: np.ndarray, size: np.float32) -> None:
    """Down and then up, a whole row at a time."""
    depth, height, width = out.shape
    for z in range(depth):
        for turn in range(1, 2 * height - 1):
            y, back = (turn, -1) if turn < height else (2 * height - 2 - turn, 1)
            row, before = out[z, y], out[z, y + back]
            for x in range(width):
                row[x] = np.fmin(before[x] + size, row[x])


@kernel
def _lower_envelope(squares: np.ndarray, scale: float, work: np.ndarray) -> None:
    """Felzenszwalb and Huttenlocher's pass along the middle axis, for each stretch of the mask."""
    outer, length, inner = squares.shape
    places, values, starts = work[0], work[1], work[2]
    for o in range(outer):
        for i in range(inner):
            first = 0
            while first < length:
                if squares[o, first, i] == 0:
                    first += 1
                    continue
                # The parabolas of the stretch, and of the background pixel at each of its ends.
                top, stop = -1, first - (first > 0)
                while stop < length and (stop <= first or squares[o, stop - 1, i] > 0):
                    value, start = squares[o, stop, i] / scale + stop * stop, -1.0
                    while top >= 0:
                        start = (value - values[top]) / (2 * (stop - places[top]))
                        if start > starts[top]:
                            break
                        top, start = top - 1, -1.0
                    top += 1
                    places[top], values[top], starts[top] = stop, value, start
                    stop += 1
                at = 0
                for k in range(first, stop):
                    while at < top and starts[at + 1] < k:
                        at += 1
                    if squares[o, k, i] > 0:
                        squares[o, k, i] = scale * (values[at] + k * (k - 2 * places[at]))
                first = stop
