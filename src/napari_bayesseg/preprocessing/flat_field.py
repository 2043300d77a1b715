"""The flat field: uneven light and haze, which are whatever changes without an edge.

Slopes are measured wherever the image is flat, in any class, and added up to a surface. Each band
of that surface is then kept only as far as it sharpens the histogram. No step needs the classes,
so a saved model corrects each new image in the same way, and an object of any size keeps its
contrast.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..engine.blocks import Block, Spacing, block_shape
from ..engine.edges import largest_steps, slope_sums
from ..engine.filters import blur, interpolate
from ..engine.sample import quantile, thin, weighted_median

f32 = np.float32
_MOST_BLOCKS = 2**17  # blocks are 4 pixels wide up to this many, and then 8
_CELL, _MOST_CELLS = 16, 64  # the surface's grid: the least width in pixels; cells along an axis
SLOPE_BLUR = 1.25  # cells
CALM = 0.3  # this share of any image is taken to lie off the edges
# A flat block steps by less than this many times a calm one, or than this share of an edge.
FLAT_NOISES, FLAT_EDGES = 3.0, 0.45
_LEAST_STEP = 0.05  # in units of a pixel's noise, for backgrounds that are clipped
_BANDS = (3.5, 8.0)  # half waves across the frame
_SHARES = (0, 0.5, 1, 1.4)  # of each band. Smoothing flattens the slopes, so more than all is tried
BAND_COST = 0.03  # nats that a band must save for each block
# Any surface that imitates tissue sharpens its histogram a little. So a field counts only as its
# saving in nats, times its size in deviations of a calm block, rises through this range.
CONVINCING = 0.5, 0.8
# True light of that size would save its logarithm. A surface that saves under this share of it has
# lost its way among the objects, and leaves the ground at two levels.
FULFILLED = 0.11, 0.17
WIDER = 2.0  # times the median distance from the commonest level
_POINTS, _FEWEST = 4096, 256  # blocks that a histogram is made of
_LINEAR = 10  # the histogram is linear within this many deviations, and then logarithmic
_DIMMEST = 0.2  # of the mean light: correcting for less would only magnify noise


class Overview(NamedTuple):
    """A frame as the means of blocks: all of it, or parts of one that is too large to read.

    Each of `parts` is an array (channel, z, y, x) and the index of its first block.
    """

    parts: list[tuple[np.ndarray, tuple[int, ...]]]
    block: Block
    shape: tuple[int, ...]
    spacing: Spacing


def overview_block(shape: tuple[int, ...], spacing: Spacing) -> Block:
    """The block of a frame's `Overview`. Thick slices stay apart, as do those of a thin frame."""
    block = block_shape(4, spacing, shape[0])
    if math.prod(shape) > _MOST_BLOCKS * math.prod(block):
        block = block_shape(8, spacing, shape[0])
    z, y, x = (size if n >= 4 * size else 1 for size, n in zip(block, shape, strict=True))
    return z, y, x


@dataclass(frozen=True, eq=False)
class FlatField:
    """A frame's light. What would be `v` in even light is ``level + height + gain * (v - level)``.

    Attributes
    ----------
    level : (channel,)
        The commonest value of the flat places, in even light.
    lean : (channel,)
        The mean direction in which edges lead away from `level`. Its length is near 1 for objects
        on a ground, and 0 if there are no edges.
    height, gain : (channel, z, y, x) on a grid of `cell` pixels, or None if the light is even
    """

    level: np.ndarray
    lean: np.ndarray
    height: np.ndarray | None = None
    gain: np.ndarray | None = None
    cell: tuple[int, ...] = (1, 1, 1)

    def correct(self, planes: np.ndarray, origin: tuple[int, ...]) -> None:
        """Even out, in place, planes whose first pixel lies at `origin` in the frame."""
        if self.height is None:
            return
        level = self.level.astype(f32)[:, None, None, None]
        if self.gain is None:
            planes -= interpolate(self.height, self.cell, planes.shape[1:], origin)
        else:
            planes /= interpolate(self.gain, self.cell, planes.shape[1:], origin)
            offset = level - (level + self.height) / self.gain
            planes += interpolate(offset, self.cell, planes.shape[1:], origin)


class Estimate(NamedTuple):
    """A flat field, some blocks (channel, n) in even light, and the deviation of a calm one."""

    field: FlatField
    blocks: np.ndarray
    deviation: float


def estimate(overview: Overview, uneven: bool) -> Estimate:
    """The light of a frame whose planes are in units of the noise. Unless `uneven`, it is even."""
    parts = [blur(means, (0, 0.5, 0.5)) for means, _ in overview.parts]
    steps = [largest_steps(part) for part in parts]
    values, step, at = _some_blocks(overview, parts, steps)
    noise = max(quantile(step, CALM), _LEAST_STEP)
    excess = np.maximum(step - FLAT_NOISES * noise, 0)
    edge = weighted_median(step, excess)
    limit = max(FLAT_NOISES * noise, FLAT_EDGES * edge)
    flat = np.flatnonzero(step < limit)
    flat = flat[thin(len(flat), _POINTS)]
    weights, deviation = _tukey(step[flat], limit), noise / 2.5

    radius, flats = max(3 * deviation, FLAT_EDGES * edge / 2), values[:, flat]
    even, height, gain = values, None, None
    cell: tuple[int, ...] = (1, 1, 1)
    if uneven and len(flat) >= _FEWEST:
        bands, grid = _surface(overview, parts, [_tukey(part, limit) for part in steps])
        seen = _read(bands, (at * overview.block + np.divide(overview.block, 2)) / grid - 0.5)
        planes = zip(flats, seen[..., flat].swapaxes(0, 1), strict=True)
        found = [_weigh(*pair, weights, deviation, radius) for pair in planes]
        shares, contrasts = (np.array(column, f32) for column in zip(*found, strict=True))
        if shares.any():
            height, cell = np.einsum("cb,bc...->c...", shares, bands), grid
            even = values - np.einsum("cb,bcn->cn", shares, seen)
            if contrasts.any():
                gain = np.maximum(1 + contrasts[:, None, None, None] * height, f32(_DIMMEST))
    level = _mode(even[:, flat], weights, radius)
    # Where no level stands out, the commonest is a matter of chance, and a wider one is steadier.
    spread = WIDER * quantile(np.linalg.norm(even[:, flat] - level[:, None], axis=0), 0.5)
    level = _mode(even[:, flat], weights, spread) if spread > radius else level
    rise = even - level[:, None].astype(f32)
    lean = rise @ excess / (np.linalg.norm(rise, axis=0) @ excess + 1e-30)
    return Estimate(FlatField(level, lean, height, gain, cell), even, deviation)


def _some_blocks(
    overview: Overview, parts: list[np.ndarray], steps: list[np.ndarray]
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of an even sample of the blocks: values (channel, n), steps (n,) and indices (n, 3)."""
    values, sizes, indices = [], [], []
    for part, step, (_, corner) in zip(parts, steps, overview.parts, strict=True):
        index = np.flatnonzero(~np.isnan(step))
        index = index[thin(len(index), 4 * _POINTS // len(parts))]
        values.append(part.reshape(len(part), -1)[:, index])
        sizes.append(step.ravel()[index])
        indices.append(np.transpose(np.unravel_index(index, step.shape)) + corner)
    return np.hstack(values), np.concatenate(sizes), np.concatenate(indices)


def _tukey(steps: np.ndarray, limit: float) -> np.ndarray:
    return np.fmax(1 - np.square(steps / f32(limit)), 0) ** 2


def _surface(
    overview: Overview, parts: list[np.ndarray], weights: list[np.ndarray]
) -> tuple[np.ndarray, tuple[int, ...]]:
    """The bands (band, channel, z, y, x) of the surface with the flat blocks' slopes; its cell."""
    block, shape = np.array(overview.block), np.array(overview.shape)
    least = np.maximum(_CELL / np.array(overview.spacing), shape / _MOST_CELLS)
    blocks = np.maximum(np.round(np.minimum(least, shape / 4) / block), 1).astype(int)
    grid = -(-shape // (block * blocks))
    sums = np.zeros((3, len(parts[0]) + 1, *grid), f32)
    for part, weight, (_, corner) in zip(parts, weights, overview.parts, strict=True):
        sides = zip(corner, weight.shape, blocks, strict=True)
        slope_sums(part, weight, [(start + np.arange(n)) // size for start, n, size in sides], sums)
    # The fewer parts of a frame were read, the further their slopes must reach.
    share = sum(weight.size for weight in weights) * block.prod() / shape.prod()
    reach = max(SLOPE_BLUR, grid.max() / len(parts) ** (1 / (grid > 1).sum()) * (share < 0.9) / 2)
    divergence = np.zeros_like(sums[0, :-1])
    for axis in np.flatnonzero(grid > 1):
        smooth = blur(sums[axis], (reach,) * 3)
        slope = smooth[:-1] * f32(blocks[axis]) / (smooth[-1] + f32(0.02 * smooth[-1].max() + 1e-9))
        slope, total = np.moveaxis(slope, axis + 1, 0), np.moveaxis(divergence, axis + 1, 0)
        between = (slope[1:] + slope[:-1]) / 2
        total[:-1] += between
        total[1:] -= between
    cosines, filters = _poisson(tuple(grid.tolist()))
    bands = _transformed(
        filters[:, None] * _transformed(divergence, cosines), [c.T for c in cosines]
    )
    return bands, tuple((block * blocks).tolist())


@lru_cache(8)
def _poisson(shape: tuple[int, ...]) -> tuple[list[np.ndarray], np.ndarray]:
    """The cosine transform of each axis, and the filters that turn a divergence into each band."""
    cosines = [np.cos(np.pi / n * np.outer(range(n), np.arange(n) + 0.5)) for n in shape]
    cosines = [(c / np.linalg.norm(c, axis=1, keepdims=True)).astype(f32) for c in cosines]
    waves = np.indices(shape)
    laplacian = (2 * np.cos(np.pi * waves / np.reshape(shape, (3, 1, 1, 1))) - 2).sum(0)
    laplacian[0, 0, 0] = np.inf
    low = [np.exp(-(np.minimum((waves**2).sum(0) / limit**2, 6) ** 2)) for limit in _BANDS]
    return cosines, (np.diff(low, axis=0, prepend=0, append=1) / laplacian).astype(f32)


def _transformed(grid: np.ndarray, matrices: list[np.ndarray]) -> np.ndarray:
    along_z, along_y, along_x = matrices
    planes = along_y @ grid @ along_x.T
    return (along_z @ planes.reshape(*grid.shape[:-2], -1)).reshape(grid.shape)


def _read(grid: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The grid (..., z, y, x) at positions (n, 3), by linear interpolation."""
    shape = np.array(grid.shape[-3:])
    positions = positions.clip(0, shape - 1)
    first = np.minimum(positions.astype(int), np.maximum(shape - 2, 0))
    shares, strides = (positions - first).astype(f32), np.r_[shape[1] * shape[2], shape[2], 1]
    rows = grid.reshape(*grid.shape[:-3], -1)

    def along(axis: int, index: np.ndarray) -> np.ndarray:
        if axis == 3:
            return rows.take(index, axis=-1)
        near = along(axis + 1, index)
        if shape[axis] == 1:
            return near
        return near + shares[:, axis] * (along(axis + 1, index + strides[axis]) - near)

    return along(0, first @ strides)


def _entropy(
    values: np.ndarray, weights: np.ndarray, deviation: float, gains: np.ndarray | float = 1.0
) -> float:
    """Mean -ln p of values under their own histogram, in the units that they had before `gains`."""
    scaled = values / (gains * f32(_LINEAR * deviation))
    position = np.arcsinh(scaled) * f32(2 * _LINEAR)
    position -= position.min() - f32(2)
    bins = position.astype(int)
    upper, size = weights * (position - bins), bins.max() + 4
    counts = np.bincount(bins, weights - upper, size) + np.bincount(bins + 1, upper, size)
    density = np.convolve(counts, (1, 4, 6, 4, 1), "same") + 1e-3
    stretch = np.log(np.sqrt(1 + scaled * scaled) * gains)
    return float((weights @ stretch - counts @ np.log(density)) / counts.sum())


def _weigh(
    values: np.ndarray, bands: np.ndarray, weights: np.ndarray, deviation: float, radius: float
) -> tuple[np.ndarray, float]:
    """The share of each band (band, n), and the contrast, that give the sharpest histogram."""
    values = values - f32(np.median((values - bands.sum(0))[::8]))

    @lru_cache
    def cost(shares: tuple[float, ...]) -> float:
        even = values - np.array(shares, f32) @ bands
        return _entropy(even, weights, deviation) + BAND_COST * sum(shares)

    best = min(map(tuple, np.tri(len(bands) + 1, len(bands), -1).tolist()), key=cost)
    for band in range(len(bands) if any(best) else 0):
        best = min(((*best[:band], share, *best[band + 1 :]) for share in _SHARES), key=cost)
    if not any(best):
        return np.array(best), 0.0
    height = np.array(best, f32) @ bands
    level = f32(_mode((values - height)[None], weights, radius)[0])
    rise = values - height - level
    contrast = _contrast(rise, height, weights, deviation, max(8 * deviation, 2 * radius))
    after = min(_entropy(rise, weights, deviation, g) for g in (1.0, 1 + f32(contrast) * height))
    saving, size = _entropy(values - level, weights, deviation) - after, height.std() / deviation
    kept = np.interp(saving * size, CONVINCING, (0, 1))
    kept *= np.interp(saving / (math.log(math.hypot(1, size)) + 1e-9), FULFILLED, (0, 1))
    return np.array(best) * kept, contrast


def _contrast(
    rise: np.ndarray, height: np.ndarray, weights: np.ndarray, deviation: float, least: float
) -> float:
    """How fast contrast grows with the height: 0 for haze, which adds, and more for a lamp.

    Only the blocks that rise by `least` can tell.
    """
    objects = np.flatnonzero(np.abs(rise) > least)
    if len(objects) < 16 or height.min() >= 0:
        return 0.0
    rise, weights, scaled = rise[objects], weights[objects], height[objects] / -height.min()

    def cost(share: float) -> float:
        return _entropy(rise, weights, deviation, 1 + f32(share) * scaled) + 5 * BAND_COST * share

    return min(np.linspace(0, 1 - _DIMMEST, 9).tolist(), key=cost) / -float(height.min())


def _mode(points: np.ndarray, weights: np.ndarray, radius: float) -> np.ndarray:
    """The densest place among points (channel, n): the best of some of them, then mean shift."""
    if not len(weights):
        return np.zeros(len(points))

    def kernel(centres: np.ndarray, among: np.ndarray | slice) -> np.ndarray:
        squares = sum(
            np.square(c[:, None] - p) for c, p in zip(centres, points[:, among], strict=True)
        )
        return np.maximum(1 - squares / f32(radius**2), 0) * weights[among]

    starts = points[:, thin(len(weights), 48)]
    centre = starts[:, kernel(starts, thin(len(weights), 1024)).sum(1).argmax()]
    for _ in range(3):
        near = kernel(centre[:, None], slice(None))[0]
        centre = centre + (points - centre[:, None]) @ near / (near.sum() + f32(1e-30))
    return centre.astype(float)
