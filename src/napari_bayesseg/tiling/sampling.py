"""Which parts of a frame a fit looks at. However large the frame, they are bounded."""

import math

import numpy as np

from ..engine.blocks import block_means, shifted
from ..engine.sample import thin
from ..inputs.frame import Frame, Patch
from ..inputs.windows import Box
from .grid import Shape, box_at, chunk_shape, divide, fitted_size, spread

_TILES, _PLANE_TILE, _VOLUME_TILE = 64, (1, 64, 64), (8, 32, 32)  # enough to map the light
SURVEY = 2**23  # pixels that are searched for rare classes, and that set the foreground's rule
_MOST_WINDOWS = 64
_RARE_TILES, _SCRIBBLED_TILES = 6, 8
_RARE_BLOCKS = 12  # a brightness is well sampled once this many flat blocks show it
_BINS = 48


def sample_tile(shape: Shape) -> Shape:
    """The size of a sampled tile."""
    return fitted_size(_VOLUME_TILE if shape[0] > 1 else _PLANE_TILE, shape)


def sample_boxes(frame: Frame) -> list[Box]:
    """Evenly spread tiles, or the whole frame if it is no larger than they would be."""
    if frame.size <= _TILES * math.prod(_VOLUME_TILE if frame.shape[0] > 1 else _PLANE_TILE):
        return [frame.box]
    return spread(frame.shape, sample_tile(frame.shape), _TILES)


def survey_boxes(frame: Frame, share: float = 1) -> list[Box]:
    """The whole frame if it fits its share of the survey, or else evenly spread windows."""
    most = SURVEY * share / max(1, frame.n_channels / 3)
    if frame.size <= most:
        return [frame.box]
    tile = sample_tile(frame.shape)
    counts = (2, 2, 2) if frame.shape[0] > 1 else (1, 4, 4)
    size = tuple(side * count for side, count in zip(tile, counts, strict=True))
    return spread(frame.shape, size, min(_MOST_WINDOWS, math.ceil(most / math.prod(size))))


def masked_boxes(frame: Frame, boxes: list[Box]) -> list[Box]:
    """As many boxes of the same size, but within the mask, so that a small region is not missed."""
    if "mask" not in frame.arrays or boxes == [frame.box]:
        return boxes
    size = tuple(np.max([[side.stop - side.start for side in box] for box in boxes], 0).tolist())
    inside = np.argwhere(_occupied(frame, "mask", size))
    if len(inside) > math.prod(-(-n // s) for n, s in zip(frame.shape, size, strict=True)) / 2:
        return boxes
    slots = inside[thin(len(inside), len(boxes))].tolist()
    return [box_at(slot, size, frame.shape) for slot in slots] or boxes[:1]


def scribbled_boxes(frame: Frame) -> list[Box]:
    """Some tiles for each label that is scribbled in the frame."""
    if "scribbles" not in frame.arrays:
        return []
    size = sample_tile(frame.shape)
    found: dict[Shape, None] = {}
    for reduce in (np.maximum, np.minimum):  # two labels may share every tile
        marks = _occupied(frame, "scribbles", size, reduce)
        for label in np.unique(marks[marks > 0]):
            slots = np.argwhere(marks == label)
            found |= dict.fromkeys(map(tuple, slots[thin(len(slots), _SCRIBBLED_TILES)].tolist()))
    return [box_at(slot, size, frame.shape) for slot in found]


def _occupied(frame: Frame, name: str, size: Shape, reduce: np.ufunc = np.maximum) -> np.ndarray:
    """For each tile of a grid, the largest or least nonzero value of an overlay, or 0."""
    slab = tuple(
        max(1, 2 * n // s) * s for n, s in zip(chunk_shape(frame.shape), size, strict=True)
    )
    out = np.zeros([-(-n // s) for n, s in zip(frame.shape, size, strict=True)])
    for box in divide(frame.box, slab):
        values = np.ma.filled(frame.arrays[name].read(frame.index, [box])[0][0], 0)
        if values.any():
            if reduce is np.minimum:
                values = np.where(values > 0, values, np.inf)
            for axis in (2, 1, 0):
                values = reduce.reduceat(values, np.arange(0, values.shape[axis], size[axis]), axis)
            at = (slice(b.start // s, -(-b.stop // s)) for b, s in zip(box, size, strict=True))
            out[tuple(at)] = np.where(values < np.inf, values, 0)
    return out


def rare_boxes(
    windows: list[tuple[Patch, np.ndarray]], sampled: list[Box], shape: Shape
) -> list[Box]:
    """Tiles that show a brightness which the `sampled` ones lack: a uniform sample loses rarities.

    Each of `windows` is a patch that starts on the grid of tiles, and its planes.
    """
    size = sample_tile(shape)
    slots = tuple(-(-n // side) for n, side in zip(shape, size, strict=True))
    blocks = [block_means(planes, (1, 4, 4)) for _, planes in windows]
    if not any(means.size for means in blocks):
        return []
    tiles = []
    for (patch, _), means in zip(windows, blocks, strict=True):
        index = np.ogrid[tuple(map(slice, means.shape[1:]))]
        sides = zip(patch.place.origin, index, (1, 4, 4), size, strict=True)
        z, y, x = ((start + i * step) // side for start, i, step, side in sides)
        tiles.append(((z * slots[1] + y) * slots[2] + x).ravel())
    tile = np.concatenate(tiles)
    corners = np.array([[side.start for side in box] for box in sampled]) // size
    taken = np.ravel_multi_index(tuple(corners.T), slots).tolist()
    seen = np.zeros(math.prod(slots), bool)
    seen[taken] = True
    kinds = [
        tile[blocks_of_kind]
        for channel in range(len(blocks[0]))
        for blocks_of_kind in _rare_kinds([means[channel] for means in blocks], seen[tile])
    ]
    chosen: list[int] = []
    for kind in sorted(kinds, key=len, reverse=True):  # of the rare, the commonest matter most
        if len(chosen) < _RARE_TILES and seen[kind].sum() < min(_RARE_BLOCKS, len(kind) / 2):
            names, counts = np.unique(kind[~seen[kind]], return_counts=True)
            chosen.append(int(names[counts.argmax()]))
            seen[chosen[-1]] = True
    return [box_at(tuple(map(int, np.unravel_index(name, slots))), size, shape) for name in chosen]


def _rare_kinds(planes: list[np.ndarray], seen: np.ndarray) -> list[np.ndarray]:
    """For each brightness that is scarce among the `seen` blocks, the blocks that have it."""
    levels, counted = [], []
    for plane in planes:
        level = np.arcsinh(plane) * np.float32(_BINS / 12) + np.float32(_BINS)
        flat = np.ones(plane.shape, bool)
        for first, second in map(shifted, (1, 2)):
            flat[first] &= np.abs(level[first] - level[second]) < 0.5
        levels.append(np.where(np.isnan(level), 0, level).astype(np.uint8).ravel())
        counted.append(flat.ravel())
    level, flat = np.concatenate(levels), np.concatenate(counted)
    anywhere = np.bincount(level[seen], minlength=256)
    # Rims pass through every brightness between two classes, so there only flat blocks count.
    flat |= (anywhere < _RARE_BLOCKS)[level]
    scarce = np.bincount(level[seen & flat], minlength=256) < _RARE_BLOCKS
    scarce[0] = False
    index = np.flatnonzero(scarce[level] & flat & ~seen)
    return [index[level[index] == value] for value in np.unique(level[index])]
