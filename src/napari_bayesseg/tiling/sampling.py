"""Which parts of a frame a fit looks at. However large the frame, they are bounded."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from ..engine.grid import Box, Shape, box_at, chunk_shape, divide, fitted_size, spread
from ..engine.sample import thin
from ..errors import InputError
from ..inputs.frame import Frame, as_labels
from ..inputs.source import Source
from ..preprocessing.flat_field import Estimate, Overview
from ..preprocessing.preprocessor import is_grey

_PLANE_WINDOW, _VOLUME_WINDOW = (1, 192, 192), (12, 64, 64)
WINDOWS = 8  # of one frame; a frame that is no larger than they would be is taken whole
_SCRIBBLED_WINDOWS = 12  # for each number that is drawn
_BINS = 32  # of brightness, on a scale that is logarithmic far from the ground


def window_shape(shape: Shape) -> Shape:
    """The size of a sampled window."""
    return fitted_size(_VOLUME_WINDOW if shape[0] > 1 else _PLANE_WINDOW, shape)


def spread_boxes(frame: Frame, count: int = WINDOWS) -> list[Box]:
    """About `count` evenly spread windows within the mask, or the whole of a small frame."""
    size = window_shape(frame.shape)
    if frame.size <= (count + 0.5) * math.prod(size):
        return [frame.box]
    boxes = spread(frame.shape, size, count)
    return masked_boxes(frame, [boxes[i] for i in thin(len(boxes), count)])


def require_channels(source: Source, needed: int) -> None:
    """Refuse an image with other channels than a model's. A grey one may be saved as RGB."""
    first, may_be_grey = source.frame(0), needed == 1 and source.rgb
    if source.n_channels != needed and not (
        may_be_grey and is_grey(first.read(spread_boxes(first)))
    ):
        raise InputError(
            f"The model was fitted on {needed} channel{'s' * (needed > 1)}, but the image has "
            f"{source.n_channels}. Check `axes`, choose the same channels, or fit a new model."
        )


def varied_boxes(overview: Overview, light: Estimate, taken: list[Box], count: int) -> list[Box]:
    """More windows, each of which adds most to the levels that are sampled.

    An even sample loses what is rare, and in a sparse well that is all of the cells.
    """
    size = np.array(window_shape(overview.shape))
    slots = -(-np.array(overview.shape) // size)
    visited, entries = [], []  # a vast frame has far more slots than its overview visits
    for means, corner in overview.parts:
        sides = zip(
            np.ogrid[tuple(map(slice, means.shape[1:]))], corner, overview.block, strict=True
        )
        along = [(i + start) * n // m for (i, start, n), m in zip(sides, size, strict=True)]
        firsts = [int(index.flat[0]) if index.size else 0 for index in along]
        z, y, x = (index - first for index, first in zip(along, firsts, strict=True))
        shape = tuple(int(index.max(initial=0)) + 1 for index in (z, y, x))
        known, rows = ~np.isnan(means[-1]), []
        slot = (((z * shape[1] + y) * shape[2] + x) * _BINS)[known]
        for plane, level in zip(means, light.field.level, strict=True):
            rise = np.arcsinh((plane[known] - np.float32(level)) / np.float32(8 * light.deviation))
            bins = (2 * rise + _BINS / 2).clip(0, _BINS - 1).astype(int)
            rows.append(np.bincount(slot + bins, minlength=math.prod(shape) * _BINS))
        entries.append(np.hstack([row.reshape(-1, _BINS) for row in rows]))
        visited.append(np.ravel_multi_index(tuple((np.argwhere(np.ones(shape)) + firsts).T), slots))
    places, row_of = np.unique(np.concatenate(visited), return_inverse=True)
    table = np.zeros((len(places), entries[0].shape[1]))
    np.add.at(table, row_of, np.vstack(entries))
    corners = [
        np.ravel_multi_index(
            [-(-side.start // m) for side, m in zip(box, size, strict=True)], slots, "clip"
        )
        for box in taken
    ]
    used = np.isin(places, corners)
    seen, table[used] = table[used].sum(0), 0
    free, found = np.flatnonzero(table.any(1)), []
    table = table[free][:, columns := table.any(0)]
    seen = seen[columns]
    for _ in range(min(count, len(free))):
        best = np.log1p(seen + table).sum(1).argmax()
        if table[best].any():
            found.append(np.unravel_index(places[free[best]], slots))
        seen, table[best] = seen + table[best], 0
    return [box_at(tuple(map(int, slot)), tuple(size.tolist()), overview.shape) for slot in found]


def masked_boxes(frame: Frame, boxes: list[Box]) -> list[Box]:
    """As many boxes of the same size, but within the mask, so that a small region is not missed."""
    if "mask" not in frame.arrays:
        return boxes
    size = window_shape(frame.shape)
    inside = [slot for slot, _ in _occupied(frame, "mask")]
    if len(inside) > math.prod(-(-n // s) for n, s in zip(frame.shape, size, strict=True)) / 2:
        return boxes
    slots = [inside[i] for i in thin(len(inside), len(boxes))]
    return [box_at(slot, size, frame.shape) for slot in slots] or boxes[:1]


def drawn_numbers(frame: Frame) -> list[int]:
    """The numbers that are scribbled in the frame."""
    return sorted(_scribbled_slots(frame))


def scribbled_boxes(frame: Frame) -> list[Box]:
    """Some windows for each number that is scribbled in the frame."""
    size, found = window_shape(frame.shape), set()
    for slots in _scribbled_slots(frame).values():
        found |= {slots[i] for i in thin(len(slots), _SCRIBBLED_WINDOWS)}
    return [box_at(slot, size, frame.shape) for slot in sorted(found)]


def _scribbled_slots(frame: Frame) -> dict[int, list[Shape]]:
    """For each number, the places in the grid of windows that hold it."""
    found: dict[int, list[Shape]] = {}
    for slot, values in _occupied(frame, "scribbles") if "scribbles" in frame.arrays else ():
        for number in np.flatnonzero(np.bincount(as_labels(values[values != 0], "`scribbles`"))):
            found.setdefault(int(number), []).append(slot)
    return found


def _occupied(frame: Frame, name: str) -> Iterator[tuple[Shape, np.ndarray]]:
    """Each place in the grid of windows where an overlay is not all 0, and its values there."""
    size = window_shape(frame.shape)
    slab = tuple(
        max(1, 2 * n // s) * s for n, s in zip(chunk_shape(frame.shape), size, strict=True)
    )
    for box in divide(frame.box, slab):
        values = np.ma.filled(frame.arrays[name].read(frame.index, [box])[0][0], 0)
        for start in (
            itertools.product(*map(range, (0, 0, 0), values.shape, size)) if values.any() else ()
        ):
            if (part := values[tuple(map(slice, start, np.add(start, size)))]).any():
                corner = np.add(start, [side.start for side in box])
                yield tuple((corner // size).tolist()), part
