"""Seeds that spread at once, each pixel going to the one that reaches it most cheaply."""

from collections.abc import Sequence

import numpy as np

from .basins import neighbour_steps
from .jit import inline, kernel

# Totals share a queue if they differ only in this many last bits of a float32: by under a quarter.
_IGNORED_BITS = 21
_QUEUES = 2 ** (31 - _IGNORED_BITS)


def spread_seeds(
    seeds: np.ndarray, costs: np.ndarray, free: np.ndarray, spacing: Sequence[float]
) -> np.ndarray:
    """Cheapest paths. A step costs its length times the mean of `costs` at its two ends.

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
    is_open = np.pad(free & (seeds == 0), pad).ravel()
    offsets, lengths = neighbour_steps(labels.shape, spacing)
    beside, inner = np.zeros_like(is_open), slice(offsets[-1], offsets[0])
    for offset in offsets:
        beside[inner] |= is_open[inner.start + offset :][: len(beside[inner])]
    first = np.flatnonzero(beside & (labels.ravel() != 0))
    # No path is cheaper than 0, which closes a pixel.
    totals = np.where(is_open, np.float32(np.inf), np.float32(0))
    padded = np.pad(costs.astype(np.float32, copy=False), pad).ravel()
    links = np.zeros((labels.size + _QUEUES, 2), np.uint32)
    links[-_QUEUES:] = np.arange(labels.size, len(links))[:, None]
    bits = totals.view(np.uint32)
    _spread(labels.ravel(), padded, totals, bits, offsets, lengths / 2, first, links)
    return labels[tuple(slice(n, n + size) for (n, _), size in zip(pad, seeds.shape, strict=True))]


@inline
def _leave(links: np.ndarray, pixel: np.uintp) -> None:
    after, before = links[pixel, 0], links[pixel, 1]
    links[before, 0], links[after, 1], links[pixel, 0] = after, before, 0


@inline
def _join(links: np.ndarray, pixel: np.uintp, queue: np.uintp) -> None:
    last = links[queue, 1]
    links[pixel, 0], links[pixel, 1] = queue, last
    links[last, 0] = links[queue, 1] = pixel


@kernel
def _spread(
    labels: np.ndarray,
    costs: np.ndarray,
    totals: np.ndarray,
    bits: np.ndarray,
    offsets: np.ndarray,
    halves: np.ndarray,
    first: np.ndarray,
    links: np.ndarray,
) -> None:
    """Dijkstra's algorithm, with a queue for each range of totals in place of a heap.

    A pixel whose total falls is queued again, so the rough order costs a few more visits and no
    accuracy. A queue is a ring of `links` (next, previous) through its own entry, which comes
    after the pixels'. A pixel that is in no queue has 0 for its next.
    """
    for seed in first:
        _join(links, np.uintp(seed), np.uintp(len(labels)))
    for queue in range(len(labels), len(links)):
        while links[queue, 0] != queue:
            pixel = np.uintp(links[queue, 0])
            _leave(links, pixel)
            so_far, cost, label = totals[pixel], costs[pixel], labels[pixel]
            for k in range(len(offsets)):
                near = np.uintp(np.intp(pixel) + offsets[k])
                total = so_far + halves[k] * (cost + costs[near])
                if total < totals[near]:
                    totals[near], labels[near] = total, label
                    if links[near, 0]:
                        _leave(links, near)
                    _join(links, near, np.uintp(len(labels) + (bits[near] >> _IGNORED_BITS)))
