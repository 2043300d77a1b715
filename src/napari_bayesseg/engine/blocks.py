"""Grids of blocks: their sums, their boundaries, and the way from one scale to the next.

Label arrays here are uint8 (z, y, x) with classes from 0, and `NONE` where nothing is known.
"""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np

from .jit import kernel

Block = tuple[int, int, int]
Spacing = tuple[float, float, float]
NONE = 255


@lru_cache
def block_shape(size: int, spacing: Spacing, depth: int) -> Block:
    """Powers of two that make a block `size` pixels wide and about as long on every axis."""
    z, y, x = (int(np.clip(2 ** np.round(np.log2(size / step)), 1, size)) for step in spacing)
    return z if depth > 1 else 1, y, x


def grid_shape(shape: tuple[int, ...], block: Block) -> tuple[int, ...]:
    """How many blocks cover `shape`, partial ones included."""
    return tuple(-(-n // size) for n, size in zip(shape, block, strict=True))


def block_sums(planes: np.ndarray, block: Block) -> np.ndarray:
    """The sum of each float32 plane over every block. NaN spreads to the sum."""
    out = np.zeros((len(planes), *grid_shape(planes.shape[1:], block)), np.float32)
    _block_sums(np.ascontiguousarray(planes), *block, out)
    return out


def block_means(planes: np.ndarray, block: Block) -> np.ndarray:
    """The mean of each plane over the whole blocks: NaN if one holds an excluded pixel."""
    z, y, x = (n // size for n, size in zip(planes.shape[1:], block, strict=True))
    return block_sums(planes, block)[:, :z, :y, :x] * np.float32(1 / np.prod(block))


def enlarge(labels: np.ndarray, factor: tuple[int, ...], shape: tuple[int, ...]) -> np.ndarray:
    """Repeat each entry `factor` times along each axis, and crop to `shape`."""
    for axis in (2, 1, 0):
        if factor[axis] > 1:
            labels = labels.take(np.arange(shape[axis]) // factor[axis], axis)
    return labels


def shifted(axis: int, lag: int = 1) -> tuple[tuple, tuple]:
    """Indices of the first and second members of all pairs `lag` apart along z, y or x (0..2)."""
    rest = (slice(None),) * (2 - axis)
    return (..., slice(None, -lag), *rest), (..., slice(lag, None), *rest)


def neighbours(shape: tuple[int, ...], lag: int = 1) -> Iterator[tuple[tuple, tuple]]:
    """`shifted` for each of the last three axes that is long enough to hold a pair."""
    return (shifted(axis, lag) for axis, n in enumerate(shape[-3:]) if n > lag)


def boundary(labels: np.ndarray) -> np.ndarray:
    """True where a face neighbour has another class."""
    found, known = np.zeros(labels.shape, bool), labels != NONE
    for first, second in neighbours(labels.shape):
        differs = (labels[first] != labels[second]) & known[first] & known[second]
        found[first] |= differs
        found[second] |= differs
    return found


def contacts(labels: np.ndarray, count: int, lag: int = 1) -> np.ndarray:
    """How many pixels of each two classes lie `lag` apart along an axis: a symmetric matrix."""
    found = np.zeros(count * count)
    for first, second in neighbours(labels.shape, lag):
        differ = labels[first] != labels[second]
        one, other = labels[first][differ].astype(int), labels[second][differ]
        known = (one != NONE) & (other != NONE)
        found += np.bincount(one[known] * count + other[known], minlength=len(found))
    square = found.reshape(count, count)
    return square + square.T


def settle(costs: np.ndarray, labels: np.ndarray, block: Block, doubt: float, cost: float) -> None:
    """Fix the class of each block that is on no boundary: all others get `cost` there, in place.

    `labels` are the blocks'. One stays free if its class costs `doubt` or more at any pixel.
    """
    fixed = np.where(boundary(labels), np.uint8(NONE), labels)
    _settle(costs, fixed, *block, np.float32(doubt), np.float32(cost))


def box_sum(values: np.ndarray, reach: Block) -> np.ndarray:
    """Sums over windows that extend `reach` each way, clipped at the borders."""
    for axis in range(3):
        total = values.copy() if reach[axis] else values
        for lag in range(1, reach[axis] + 1):
            first, second = shifted(axis, lag)
            total[first] += values[second]
            total[second] += values[first]
        values = total
    return values


def majority(labels: np.ndarray, n_classes: int, reach: Block) -> np.ndarray:
    """The commonest class in each window of at most 127 pixels. The centre wins ties."""
    best, winner = np.zeros(labels.shape, np.uint8), labels.copy()
    for k in range(n_classes):
        own = (labels == k).view(np.uint8)
        votes = 2 * box_sum(own, reach) + own
        winner += (votes > best) * (np.uint8(k) - winner)
        np.maximum(best, votes, out=best)
    return np.where(labels == NONE, labels, winner)


@kernel
def _block_sums(planes: np.ndarray, bz: int, by: int, bx: int, out: np.ndarray) -> None:
    count, depth, height, width = planes.shape
    columns = np.empty(width, np.float32)
    for k in range(count):
        for z in range(depth):
            for gy in range(out.shape[2]):
                columns.fill(0)
                for y in range(gy * by, min(gy * by + by, height)):
                    row = planes[k, z, y]
                    for x in range(width):
                        columns[x] += row[x]
                target = out[k, z // bz, gy]
                for dx in range(bx):
                    for gx in range((width - dx + bx - 1) // bx):
                        target[gx] += columns[np.uint64(gx * bx + dx)]


@kernel
def _settle(
    costs: np.ndarray,
    fixed: np.ndarray,
    bz: int,
    by: int,
    bx: int,
    doubt: np.float32,
    other: np.float32,
) -> None:
    count, depth, height, width = costs.shape
    own, worst = np.empty(width, np.float32), np.empty(width, np.float32)
    kept, shift = np.empty(width, np.float32), int(np.log2(bx) + 0.5)
    for gz in range(fixed.shape[0]):
        for gy in range(fixed.shape[1]):
            labels = fixed[gz, gy]
            slices, rows = (
                range(gz * bz, min(gz * bz + bz, depth)),
                range(gy * by, min(gy * by + by, height)),
            )
            for x in range(width):
                own[x], worst[x] = labels[np.uint64(x >> shift)], 0
            for k in range(count):
                for z in slices:
                    for y in rows:
                        row = costs[k, z, y]
                        for x in range(width):
                            worst[x] += np.float32((own[x] == np.float32(k)) & (row[x] >= doubt))
            for x in range(width):
                if worst[x]:
                    labels[np.uint64(x >> shift)] = count
            for x in range(width):
                kept[x] = labels[np.uint64(x >> shift)] >= count
            for k in range(count):
                for x in range(width):
                    worst[x] = other * np.float32((own[x] != np.float32(k)) & (kept[x] == 0))
                for z in slices:
                    for y in rows:
                        row = costs[k, z, y]
                        for x in range(width):
                            row[x] = row[x] * kept[x] + worst[x]
