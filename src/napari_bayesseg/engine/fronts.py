"""Seeds that spread at once, each pixel going to the one that reaches it most cheaply."""

from collections.abc import Sequence

import numpy as np

from .basins import neighbour_steps
from .jit import inline, kernel


def spread_seeds(
    seeds: np.ndarray, costs: np.ndarray, free: np.ndarray, spacing: Sequence[float]
) -> np.ndarray:
    """Dijkstra's algorithm. A step costs its length times the mean of `costs` at its two ends.

    Parameters
    ----------
    seeds : whole numbers (z, y, x), 0 where there is none
    costs : (z, y, x), above 0
    free : bool (z, y, x), the pixels that may be taken

    Returns
    -------
    int32 (z, y, x): the seeds and what they took
    """
    pad = [(n, n) for n in (int(len(seeds) > 1), 1, 1)]
    labels = np.pad(seeds.astype(np.int32, copy=False), pad)
    # No path is cheaper than 0, which closes a pixel.
    totals = np.pad(np.where(free & (seeds == 0), np.float32(np.inf), np.float32(0)), pad)
    offsets, lengths = neighbour_steps(labels.shape, spacing)
    room = np.count_nonzero(labels) + np.count_nonzero(totals) + 1
    heap, slots = np.empty(room, np.int64), np.zeros(labels.size, np.int32)
    padded = np.pad(costs.astype(np.float32, copy=False), pad)
    _spread(labels.ravel(), padded.ravel(), totals.ravel(), offsets, lengths / 2, heap, slots)
    return labels[tuple(slice(n, n + size) for (n, _), size in zip(pad, seeds.shape, strict=True))]


@inline
def _rise(heap: np.ndarray, slots: np.ndarray, totals: np.ndarray, pixel: int, slot: int) -> None:
    """Put a pixel in a binary heap that starts at 1, at `slot` or above."""
    while slot > 1 and totals[heap[slot >> 1]] > totals[pixel]:
        heap[slot] = heap[slot >> 1]
        slots[heap[slot]] = slot
        slot >>= 1
    heap[slot], slots[pixel] = pixel, slot


@kernel
def _spread(
    labels: np.ndarray,
    costs: np.ndarray,
    totals: np.ndarray,
    offsets: np.ndarray,
    halves: np.ndarray,
    heap: np.ndarray,
    slots: np.ndarray,
) -> None:
    size = 0
    for pixel in range(len(labels)):
        if labels[pixel] != 0:
            for offset in offsets:
                if totals[pixel + offset] > 0:
                    size += 1
                    heap[size] = pixel
                    break
    while size > 0:
        pixel, last, slot = heap[1], heap[size], 1
        size -= 1
        # The gap at the top sinks to a leaf, from where the last entry rises.
        while 2 * slot <= size:
            child = 2 * slot
            child += child < size and totals[heap[child + 1]] < totals[heap[child]]
            heap[slot] = heap[child]
            slots[heap[slot]] = slot
            slot = child
        if size > 0:
            _rise(heap, slots, totals, last, slot)
        for k in range(len(offsets)):
            near = pixel + offsets[k]
            total = totals[pixel] + halves[k] * (costs[pixel] + costs[near])
            if total < totals[near]:
                totals[near] = total
                if labels[near] == 0:
                    size += 1
                    slots[near] = size
                labels[near] = labels[pixel]
                _rise(heap, slots, totals, near, slots[near])
