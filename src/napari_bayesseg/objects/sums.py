"""Sums over each object's pixels, which add up across chunks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine.grid import Shape
from ..engine.runs import Runs
from ..tiling.chunks import Chunk
from .grids import whole_numbers

# Crofton's formula counts where the outline crosses lines in these directions (y, x).
DIRECTIONS = ((0, 1), (1, 1), (1, 0), (1, -1))


class Sums(NamedTuple):
    """The last axis of each array has one entry for each object, in the order of `labels`.

    Attributes
    ----------
    moments : (4, 4), as `Runs.moments`
    at_border : whether it touches the border of the image or of its region
    pairs : (direction,): its pixels whose neighbour is its own too; zeros in a stack
    counts, totals, scatter, lows, highs : (channel,), over the finite raw values
    """

    labels: np.ndarray
    moments: np.ndarray
    at_border: np.ndarray
    pairs: np.ndarray
    counts: np.ndarray
    totals: np.ndarray
    scatter: np.ndarray
    lows: np.ndarray
    highs: np.ndarray


def sum_chunk(
    shape: Shape,
    chunk: Chunk,
    around: np.ndarray,
    image: Sequence[np.ndarray],
    edge: np.ndarray | None,
) -> Sums:
    """From the objects in a chunk's outer box, and the channels and any edge in its box."""
    objects = around[chunk.core]
    runs = Runs.of(objects)
    labels = whole_numbers(runs.values(objects))
    order = np.argsort(labels, kind="stable")
    runs, labels = runs.take(order), labels[order]
    first = _starts(labels)
    placed = runs.moved(chunk.corner, shape)
    # With the runs sorted by label, each object's pixels lie together.
    pixels, starts = runs.pixels(), (runs.lengths.cumsum() - runs.lengths)[first]
    pairs = np.zeros((len(DIRECTIONS), len(first)))
    if shape[0] == 1:
        for row, same in zip(pairs, _same_as_neighbour(around[0], chunk), strict=True):
            row[:] = np.add.reduceat(same.ravel().take(pixels), starts, dtype=np.intp)
    channels = [_intensity(channel, pixels, starts) for channel in image]
    at_border = np.logical_or.reduceat(np.logical_or(*placed.at_border()), first)
    if edge is not None:
        at_border |= np.logical_or.reduceat(edge.ravel().take(pixels), starts)
    return Sums(
        labels[first],
        np.add.reduceat(placed.moments(), first, -1),
        at_border,
        pairs,
        *np.reshape(channels, (len(channels), 5, len(first))).swapaxes(0, 1),
    )


def combine(parts: list[Sums]) -> Sums:
    """The sums of a frame, from those of its chunks."""
    if len(parts) == 1:
        return parts[0]
    order = np.argsort(np.concatenate([part.labels for part in parts]), kind="stable")
    every = Sums(*(np.concatenate(field, -1)[..., order] for field in zip(*parts, strict=True)))
    first = _starts(every.labels)
    picks = (np.maximum, np.add, np.logical_or, np.add, np.add, np.add, np.add, np.fmin, np.fmax)
    whole = Sums(
        *(pick.reduceat(field, first, -1) for pick, field in zip(picks, every, strict=True))
    )
    means = np.repeat(_means(whole.totals, whole.counts), np.diff(first, append=len(order)), -1)
    between = every.counts * (_means(every.totals, every.counts) - means) ** 2
    return whole._replace(scatter=whole.scatter + np.add.reduceat(between, first, -1))


def _starts(labels: np.ndarray) -> np.ndarray:
    return np.flatnonzero(np.diff(labels, prepend=0))


def _means(totals: np.ndarray, counts: np.ndarray) -> np.ndarray:
    return totals / np.maximum(counts, 1)


def _same_as_neighbour(plane: np.ndarray, chunk: Chunk) -> list[np.ndarray]:
    padded, (_, rows, columns) = np.pad(plane, 1), chunk.core
    return [padded[1 + y :, 1 + x :][rows, columns] == plane[rows, columns] for y, x in DIRECTIONS]


def _intensity(channel: np.ndarray, pixels: np.ndarray, starts: np.ndarray) -> list[np.ndarray]:
    """Count, total, summed squared deviation, lowest and highest. Masked pixels do not count."""
    values = np.ma.filled(channel.ravel().take(pixels).astype(float), np.nan)
    counts = lengths = np.diff(starts, append=len(pixels))
    if (missing := ~np.isfinite(values)).any():
        values[missing], counts = np.nan, lengths - np.add.reduceat(missing, starts, dtype=np.intp)
    lows, highs = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    values[missing] = 0
    totals = np.add.reduceat(values, starts)
    values -= np.repeat(_means(totals, counts), lengths)
    values[missing] = 0
    return [counts, totals, np.add.reduceat(values * values, starts), lows, highs]
