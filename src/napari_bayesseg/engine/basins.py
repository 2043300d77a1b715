"""A watershed by steepest ascent, and the merging of basins that only a shallow pass divides."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .jit import kernel
from .threads import thread_map
from .unions import merge_over_passes

# About a millisecond of work, which repays the trip through the pool.
TASK_PIXELS = 2**16


class Passes(NamedTuple):
    """Pairs of basins that touch, and the height at which they do. A pair may recur, lower."""

    pairs: np.ndarray
    heights: np.ndarray


class MergeRule(NamedTuple):
    """Two basins stay apart if a deep pass parts them, and two ellipses fit them better than one.

    The evidence is the pass's depth as a share of the lower summit, less `slack`, plus `shape`
    times the log of how much larger their joint ellipse is than their own two. That term is at
    most the first, or any ripple would cut a curved fibre. The evidence must exceed
    `depth` where the two together have `typical` pixels. That falls by `slope` for each doubling,
    down to `least`. A basin under `fragment` times the typical size always merges.
    """

    typical: float
    depth: float
    slope: float
    least: float
    shape: float
    slack: float
    fragment: float


def find_basins(
    heights: np.ndarray, zones: np.ndarray, spacing: Sequence[float]
) -> tuple[np.ndarray, np.ndarray, Passes]:
    """Let pixels climb to their summits, among the neighbours in their own zone.

    Parameters
    ----------
    heights : float32 (z, y, x)
    zones : whole numbers (z, y, x), 0 on the background

    Returns
    -------
    basins : int32 (z, y, x), from 1
    summits : the flat index of each basin's summit, from basin 1 on
    passes : Passes, between zones as well as within them
    """
    shape, pad = heights.shape, [(n, n) for n in (int(len(heights) > 1), 1, 1)]
    heights, zones = np.pad(heights, pad), np.pad(zones, pad).astype(np.int32, copy=False).ravel()
    inner = np.flatnonzero(zones != 0)
    offsets, lengths = neighbour_steps(heights.shape, spacing)
    nearness = 1 / lengths
    flat, basins, summits = heights.ravel(), np.zeros(heights.size, np.int32), np.empty_like(inner)

    def point(share: np.ndarray) -> None:
        _point_uphill(flat, zones, share, offsets, nearness, basins)

    list(thread_map(point, np.array_split(inner, 1 + len(inner) // TASK_PIXELS)))
    count = _climb(inner, basins, summits)
    needed, room = len(offsets) // 2 * count, -1
    while needed > room:
        room, latest = needed, np.full(2 ** (2 * needed).bit_length(), -1, np.int32)
        passes = Passes(np.empty((room, 2), np.int32), np.empty(room, np.float32))
        needed = _find_passes(flat, inner, offsets[offsets > 0], basins, latest, *passes)
    passes = Passes(*(column[:needed].copy() for column in passes))
    core = tuple(slice(n, n + length) for (n, _), length in zip(pad, shape, strict=True))
    places = np.unravel_index(summits[:count], heights.shape) - np.array(pad)[:, :1]
    return basins.reshape(heights.shape)[core], np.ravel_multi_index(places, shape), passes


def neighbour_steps(
    shape: tuple[int, ...], spacing: Sequence[float]
) -> tuple[np.ndarray, np.ndarray]:
    """The flat offset and the float32 length of the step to each of 8 neighbours, or of 26."""
    depth, height, width = shape
    along_z = (-1, 0, 1) if depth > 1 else (0,)
    moves = np.array([m for m in itertools.product(along_z, *[(-1, 0, 1)] * 2) if any(m)])
    lengths = np.linalg.norm(moves * spacing, axis=1).astype(np.float32)
    return moves @ (height * width, width, 1), lengths


def highest_passes(pairs: np.ndarray, heights: np.ndarray) -> Passes:
    """Each pair once, at its greatest height, and the highest first."""
    order = np.argsort(-heights, kind="stable")
    keys = pairs.min(1).astype(np.int64) << 32 | pairs.max(1)
    order = order[np.sort(np.unique(keys[order], return_index=True)[1])]
    return Passes(pairs[order], heights[order])


def merge_basins(
    passes: Passes, summits: np.ndarray, moments: np.ndarray, rule: MergeRule
) -> np.ndarray:
    """The lowest-numbered basin of each basin's group. `passes` are sorted, highest first.

    `moments` (basin, 10) holds the upper triangle of each basin's summed `Runs.moments`.
    """
    group, deep = np.arange(len(summits)), bool(moments[:, 1].any())
    tops, sums = summits.astype(float), np.array(moments, float, order="C")
    merge_over_passes(*passes, tops, sums, deep, np.array(rule, float), group)
    return group


@kernel
def _point_uphill(
    heights: np.ndarray,
    zones: np.ndarray,
    pixels: np.ndarray,
    offsets: np.ndarray,
    nearness: np.ndarray,
    basins: np.ndarray,
) -> None:
    """Give each pixel the inverted index of its steepest neighbour, or of itself on a summit."""
    for pixel in pixels:
        here, steepest, move = heights[pixel], np.float32(0), 0
        for k in range(len(offsets)):
            near = np.uintp(pixel + offsets[k])
            slope = (heights[near] - here) * nearness[k]
            # On a plateau only moves to an earlier pixel are taken, so no path is a loop.
            level = (slope == steepest) & (offsets[k] < 0)
            better = ((slope > steepest) | level) & (zones[near] == zones[pixel])
            steepest, move = (slope, offsets[k]) if better else (steepest, move)
        basins[pixel] = ~(pixel + move)


@kernel
def _climb(inner: np.ndarray, basins: np.ndarray, summits: np.ndarray) -> int:
    """Number the summits, and follow every path to its end."""
    count = 0
    for pixel in inner:
        if basins[pixel] == ~pixel:
            summits[count] = pixel
            count += 1
            basins[pixel] = count
    for pixel in inner:
        basin = basins[pixel]
        while basin < 0:
            basin = basins[~basin]
        while basins[pixel] < 0:
            uphill = ~basins[pixel]
            basins[pixel], pixel = basin, uphill
    return count


@kernel
def _find_passes(
    heights: np.ndarray,
    inner: np.ndarray,
    offsets: np.ndarray,
    basins: np.ndarray,
    latest: np.ndarray,
    pairs: np.ndarray,
    levels: np.ndarray,
) -> int:
    """Count the passes, and list those that fit. `latest` holds entries by a pair's hash."""
    count = 0
    for pixel in inner:
        mine = basins[pixel]
        for offset in offsets:
            other = basins[pixel + offset]
            if (other != mine) & (other > 0):
                here, there = heights[pixel], heights[pixel + offset]
                low, high = (mine, other) if mine < other else (other, mine)
                slot = (low * 40503 + high) & (len(latest) - 1)
                level, entry = (here if here < there else there), latest[slot]
                if entry >= 0 and pairs[entry, 0] == low and pairs[entry, 1] == high:
                    if level > levels[entry]:
                        levels[entry] = level
                    continue
                if count < len(levels):
                    pairs[count, 0], pairs[count, 1], levels[count] = low, high, level
                    latest[slot] = count
                count += 1
    return count
