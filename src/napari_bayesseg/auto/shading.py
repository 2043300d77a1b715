"""Estimating uneven light: one smooth field for each channel, shared by all classes.

The field is first drawn from slopes within flat zones, where no difference between classes can
enter. It is then adjusted to make the histogram of the corrected image as sharp as it can be,
and kept only if it earns its place. No step needs the classes, so a saved model corrects each
new image in the same way.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from ..engine.blocks import block_means, shifted
from ..engine.light import DEGREE, DEPTH_DEGREE
from ..engine.sample import Layout, Sample, thin
from .light_field import LightField
from .sharpening import ROUNDS, Search, Trial, heights, products, solve

f32 = np.float32
_BLOCK = 4
_LAG = 2  # blocks between the two ends of a slope
_MOST, _LEAST = 4096, 256  # blocks or slopes that a field is fitted to
_PURE = 6  # block deviations by which a block on no edge may differ from the next

# What follows is in nats for each block. A polynomial can also sharpen a histogram by imitating
# the tissue, but it then saves little for its size, or puts slopes where the image has none.
_FOR_RANGE = 0.1  # to save for each deviation of the image that the field spans
_EFFICIENCY = 0.25  # of what the field would save on an empty image
_FALSE_SLOPES = 0.02  # about the sampling error of the slopes' cost


class _Blocks(NamedTuple):
    """Where a sample's blocks lie, as flat indices, with the polynomial's terms (term, block)."""

    powers: np.ndarray
    at: np.ndarray
    beside: np.ndarray  # (2, block): the next block along x and along y
    terms: np.ndarray  # less their means, so that a field leaves the overall brightness alone
    means: np.ndarray
    z: np.ndarray
    first: np.ndarray
    second: np.ndarray
    changes: np.ndarray  # of the terms, from the first block of a slope to the second
    price: float  # of the parameters
    scattered: bool  # whether they are tiles of a frame, and not all of it


def estimate(sample: Sample, floor: np.ndarray) -> tuple[LightField | None, ...]:
    """The field of each channel, or None where the light is even."""
    means = block_means(sample.planes, (1, _BLOCK, _BLOCK))
    blocks = _blocks(sample.layout, means.shape[1:], np.isnan(means[-1]).tobytes())
    channels = zip(means, floor, strict=True)
    return tuple(blocks and _field(blocks, values.ravel(), least) for values, least in channels)


@lru_cache(2)  # the frames of a series, and the wells of a plate, mostly share one geometry
def _blocks(layout: Layout, shape: tuple[int, ...], excluded: bytes) -> _Blocks | None:
    known = ~np.frombuffer(excluded, bool).reshape(shape)
    blocks = np.flatnonzero(known)
    if len(blocks) < _LEAST or len((ends := _slopes(known))[0]) < _LEAST:
        return None
    powers = np.array(list(np.ndindex(DEPTH_DEGREE * (len(known) > 1) + 1, DEGREE + 1, DEGREE + 1)))
    powers = powers[(powers.sum(1) > 0) & (powers.sum(1) <= DEGREE)]

    def terms_at(index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z, y, x = np.unravel_index(index, known.shape)
        middle = (_BLOCK - 1) / 2
        table = np.ones((DEGREE + 1, 3, len(index)), f32)
        table[1] = layout.coordinates(z, _BLOCK * y + middle, _BLOCK * x + middle)
        for power in range(2, DEGREE + 1):
            table[power] = table[power - 1] * table[1]
        return table[powers[:, 0], 0] * table[powers[:, 1], 1] * table[powers[:, 2], 2], table[1, 0]

    independent = min(_MOST, len(blocks) / 4)  # neighbouring blocks are alike
    price = (len(powers) + 2) * np.log(independent) / independent
    blocks = blocks[thin(len(blocks), _MOST)]
    (terms, z), changes = terms_at(blocks), terms_at(ends[1])[0] - terms_at(ends[0])[0]
    means = terms.mean(1)
    beside = np.minimum(blocks + np.array([[1], [known.shape[2]]]), known.size - 1)
    return _Blocks(
        powers,
        blocks,
        beside,
        terms - means[:, None],
        means,
        z,
        *ends,
        changes,
        price,
        len(layout.table) > 1,
    )


def _slopes(known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flat indices of the two ends of short runs of known blocks, along every axis."""
    firsts, seconds = [], []
    for axis, stride in enumerate(known.strides):
        run, lag = known.copy(), min(_LAG, known.shape[axis] - 1)
        behind, ahead = shifted(axis)
        for _ in range(lag):
            run[behind] &= run[ahead].copy()
            np.moveaxis(run, axis, 0)[-1] = False
        index = np.flatnonzero(run) if lag else np.arange(0)
        firsts.append(index[thin(len(index), _MOST // 2)])
        seconds.append(firsts[-1] + lag * stride)
    return np.concatenate(firsts), np.concatenate(seconds)


def _field(blocks: _Blocks, values: np.ndarray, floor: float) -> LightField | None:
    steps = values[blocks.second] - values[blocks.first]
    sums, trust, noise = _from_slopes(blocks, steps, floor)
    level = float(np.average(values[blocks.first], weights=trust + 1e-9))
    # Blocks on an edge would fill the valleys between the peaks.
    on_edge = (np.abs(values[blocks.beside] - values[blocks.at]) > _PURE * noise).any(0)
    if len(pure := np.flatnonzero(~on_edge)) < _LEAST:
        return None
    offsets = values[blocks.at[pure]] - f32(level)
    search = Search(offsets, blocks.terms.take(pure, axis=1), blocks.z[pure], noise)
    found = _sharpest(blocks, search, sums)
    if found is None or not _earns_its_place(blocks, search, found, steps):
        return None
    weights, height, (contrast, fading), _ = found
    coefficients = np.zeros((DEPTH_DEGREE + 1, DEGREE + 1, DEGREE + 1))
    coefficients[tuple(blocks.powers.T)], coefficients[0, 0, 0] = weights, -weights @ blocks.means
    margin = 0.2 * np.ptp(height)  # the sample stops short of the corners
    limits = float(height.min() - margin), float(height.max() + margin)
    return LightField(coefficients, limits, level, contrast, fading)


def _sharpest(blocks: _Blocks, search: Search, sums: np.ndarray) -> Trial | None:
    """Terms that are not needed can only lead the search astray, so they join last, if they pay."""
    choices = [blocks.powers.sum(1) <= most for most in (1, 2, DEGREE)]
    starts = [(search.judge(solve(sums, used)), used) for used in choices]
    if blocks.scattered:
        # Over a large frame, the errors of short slopes add up to more than the field.
        levels = _from_levels(search)
        starts += [(search.judge(solve(levels, used)), used) for used in choices[1:]]
    start, used = max(starts, key=lambda entry: entry[0].saved - blocks.price * entry[1].mean())
    found = search.sharpen(start, used, blocks.price, ROUNDS)
    if found.saved < blocks.price / 2:
        return None
    fuller = found if used.all() else search.sharpen(found, choices[-1], found.saved, ROUNDS[2:])
    return fuller if fuller.saved > found.saved + blocks.price / 2 else found


def _earns_its_place(blocks: _Blocks, search: Search, found: Trial, steps: np.ndarray) -> bool:
    # Which region a block is in costs next to nothing, so running two peaks together saves none.
    saved = found.saved - max(0, search.plain.peak_cost() - search.histogram(found)[0].peak_cost())
    for_range = _FOR_RANGE * np.ptp(found.height) / (search.offsets.std() + 1e-30)
    efficient = _EFFICIENCY / 2 * np.log1p(found.height.var() / search.noise**2)
    curved = found.weights[blocks.powers.sum(1) > 1].any()  # a plain slope imitates little
    if saved <= max(blocks.price, max(for_range, efficient) * (1 if curved else 0.5)):
        return False
    left = steps - heights(found.weights, blocks.changes)
    before, after = (np.log1p((slopes / search.noise) ** 2).mean() for slopes in (steps, left))
    return bool(after - before <= _FALSE_SLOPES)


def _from_levels(search: Search) -> np.ndarray:
    """The regression of the blocks' values on the terms, with objects left out by their weights."""
    residuals = search.offsets
    for _ in range(2):
        residuals = residuals - np.median(residuals)
        trust = _tukey(residuals, 1.48 * float(np.median(np.abs(residuals))) + search.noise)
        shares = trust / trust.sum()
        terms = search.terms - np.einsum("tn,n->t", search.terms, shares)[:, None]
        sums = products(terms, search.offsets, trust)
        residuals = search.offsets - heights(solve(sums), search.terms)
    return sums


def _tukey(residuals: np.ndarray, spread: float) -> np.ndarray:
    return np.maximum(0, 1 - (residuals / f32(4 * spread)) ** 2) ** 2


def _from_slopes(
    blocks: _Blocks, steps: np.ndarray, floor: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """The regression of the slopes on the terms; the trust in each slope; a block's deviation.

    Tukey's weights leave out the edges.
    """
    residuals = steps
    for _ in range(3):
        spread = max(1.48 * float(np.median(np.abs(residuals))), (floor / 8) ** 0.5)
        trust = _tukey(residuals, spread)
        sums = products(blocks.changes, steps, trust)
        residuals = steps - heights(solve(sums), blocks.changes)
    return sums, trust, spread / 2**0.5
