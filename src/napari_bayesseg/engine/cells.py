"""Many weighted points, gathered into the cells of a grid with nothing lost from their moments."""

import numpy as np

from .jit import kernel
from .moments import n_moments

_GROWTH = 1.3
_ODD = np.uint64(0x9E3779B97F4A7C15)  # Knuth's multiplier, which scatters neighbouring cells


def gather(
    points: np.ndarray, weights: np.ndarray, sides: np.ndarray, most: int
) -> tuple[np.ndarray, np.ndarray]:
    """The moments (moment, cell) of points (variable, point), and the cell of each point.

    The cells have these `sides`, or longer ones if more than `most` would hold a point.
    """
    points, cells = np.ascontiguousarray(points, np.float32), np.empty(len(weights), np.int64)
    while (count := _number(points, 1 / sides, most, cells)) > most:
        sides = sides * _GROWTH
    moments = np.zeros((count, n_moments(len(points))))
    _add(points, weights.astype(float), cells, moments)
    return np.ascontiguousarray(moments.T), cells


@kernel
def _number(points: np.ndarray, scales: np.ndarray, most: int, cells: np.ndarray) -> int:
    """Number the cells in the order that they are met, and stop once there are too many."""
    size, count = 4 * most, 0
    keys, numbers = np.empty(size, np.uint64), np.full(size, -1)
    for x in range(len(cells)):
        key = _ODD
        for i in range(len(points)):
            key = (key + np.uint64(np.int64(np.floor(points[i, x] * scales[i] + 0.5)))) * _ODD
            key ^= key >> np.uint64(29)
        slot = int(np.int64((key >> np.uint64(32)) * np.uint64(size) >> np.uint64(32)))
        while numbers[slot] >= 0 and keys[slot] != key:
            slot = slot + 1 if slot + 1 < size else 0
        if numbers[slot] < 0:
            keys[slot], numbers[slot], count = key, count, count + 1
            if count > most:
                break
        cells[x] = numbers[slot]
    return count


@kernel
def _add(points: np.ndarray, weights: np.ndarray, cells: np.ndarray, moments: np.ndarray) -> None:
    for x in range(len(cells)):
        cell, m = cells[x], 1
        moments[cell, 0] += weights[x]
        for i in range(len(points)):
            weighted = weights[x] * points[i, x]
            moments[cell, m] += weighted
            for j in range(i + 1):
                moments[cell, m + 1 + j] += weighted * points[j, x]
            m += i + 2
