"""Estimating uneven light: one smooth field for each channel, shared by all classes.

The field is first drawn from slopes within flat zones, where no difference between classes can
enter. It is then adjusted to make the histogram of the corrected image as sharp as it can be,
and kept only if it earns its place. No step needs the classes, so a saved model corrects each
new image in the same way.
"""

from typing import NamedTuple

import numpy as np

from ..engine.blocks import block_means, shifted
from ..engine.light import DEGREE, DEPTH_DEGREE
from ..engine.moments import as_matrices, class_moments
from ..engine.sample import Sample, thin
from .light_field import DIMMEST, LightField, gain

f32 = np.float32
_BLOCK = 4
_LAG = 2  # blocks between the two ends of a slope
_MOST, _LEAST = 4096, 256  # blocks or slopes that a field is fitted to
_LINEAR = 20  # the histogram is linear within this many block deviations, then logarithmic
_SMOOTHING = np.exp(-0.5 * (np.arange(-4, 5) / 1.5) ** 2)  # over bins of half a deviation
_OBJECT, _LEAST_OBJECTS = 4, 16  # block deviations from the level; blocks
_SEARCHES = [(1, 7), (1 / 5, 5), *[(1 / 10, 3)] * 6]  # the reach and the trials of each round

# What follows is in nats for each block. A polynomial can also sharpen a histogram by imitating
# the tissue, but it then saves little for its size, or puts slopes where the image has none.
_HOPELESS, _SETTLED = 0.4, 0.005  # what later rounds may yet save; what a round must save
_FOR_RANGE = 0.1  # to save for each deviation of the image that the field spans
_EFFICIENCY = 0.25  # of what the field would save on an empty image
_FALSE_SLOPES = 0.02  # about the sampling error of the slopes' cost


class _Blocks(NamedTuple):
    """Where a sample's blocks lie, as flat indices, with the polynomial's terms (term, block)."""

    powers: np.ndarray
    index: np.ndarray
    terms: np.ndarray  # less their means, so that a field leaves the overall brightness alone
    means: np.ndarray
    z: np.ndarray
    first: np.ndarray
    second: np.ndarray
    changes: np.ndarray  # of the terms, from the first block of a slope to the second
    price: float  # of the parameters


def estimate(sample: Sample, floor: np.ndarray) -> tuple[LightField | None, ...]:
    """The field of each channel, or None where the light is even."""
    means = block_means(sample.planes, (1, _BLOCK, _BLOCK))
    blocks = _blocks(sample, ~np.isnan(means[-1]))
    channels = zip(means, floor, strict=True)
    return tuple(blocks and _field(blocks, values.ravel(), least) for values, least in channels)


def _blocks(sample: Sample, known: np.ndarray) -> _Blocks | None:
    blocks = np.flatnonzero(known)
    if len(blocks) < _LEAST or len((ends := _slopes(known))[0]) < _LEAST:
        return None
    powers = np.array(list(np.ndindex(DEPTH_DEGREE * (len(known) > 1) + 1, DEGREE + 1, DEGREE + 1)))
    powers = powers[(powers.sum(1) > 0) & (powers.sum(1) <= DEGREE)]

    def terms_at(index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z, y, x = np.unravel_index(index, known.shape)
        middle = (_BLOCK - 1) / 2
        table = np.ones((DEGREE + 1, 3, len(index)), f32)
        table[1] = sample.layout.coordinates(z, _BLOCK * y + middle, _BLOCK * x + middle)
        for power in range(2, DEGREE + 1):
            table[power] = table[power - 1] * table[1]
        return table[powers[:, 0], 0] * table[powers[:, 1], 1] * table[powers[:, 2], 2], table[1, 0]

    independent = min(_MOST, len(blocks) / 4)  # neighbouring blocks are alike
    price = (len(powers) + 2) * np.log(independent) / independent
    blocks = blocks[thin(len(blocks), _MOST)]
    (terms, z), changes = terms_at(blocks), terms_at(ends[1])[0] - terms_at(ends[0])[0]
    means = terms.mean(1)
    return _Blocks(powers, blocks, terms - means[:, None], means, z, *ends, changes, price)


def _slopes(known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flat indices of the two ends of short runs of known blocks, along every axis."""
    firsts, seconds = [], []
    for axis, stride in enumerate(known.strides):
        run, lag = known.copy(), min(_LAG, known.shape[axis] - 1)
        behind, ahead = shifted(axis)
        for _ in range(lag):
            run[behind] &= run[ahead].copy()
            run[(..., -1, *[slice(None)] * (2 - axis))] = False
        index = np.flatnonzero(run) if lag else np.arange(0)
        firsts.append(index[thin(len(index), _MOST // 2)])
        seconds.append(firsts[-1] + lag * stride)
    return np.concatenate(firsts), np.concatenate(seconds)


def _field(blocks: _Blocks, values: np.ndarray, floor: float) -> LightField | None:
    steps = values[blocks.second] - values[blocks.first]
    starts, trust, noise = _from_slopes(blocks, steps, floor)
    level = float(np.average(values[blocks.first], weights=trust + 1e-9))
    offsets = values[blocks.index] - f32(level)
    start = min(starts, key=lambda w: _Histogram(offsets - _sum(w, blocks.terms), noise).cost(1))
    weights, contrast, fading, saved = _sharpen(blocks, offsets, start, noise)
    height = _sum(weights, blocks.terms)
    for_range = _FOR_RANGE * np.ptp(height) / (offsets.std() + 1e-30)
    if saved <= max(blocks.price, for_range, _EFFICIENCY / 2 * np.log1p(height.var() / noise**2)):
        return None
    left = steps - _sum(weights, blocks.changes)
    if np.mean(np.log1p((left / noise) ** 2) - np.log1p((steps / noise) ** 2)) > _FALSE_SLOPES:
        return None
    coefficients = np.zeros((DEPTH_DEGREE + 1, DEGREE + 1, DEGREE + 1))
    coefficients[tuple(blocks.powers.T)], coefficients[0, 0, 0] = weights, -weights @ blocks.means
    margin = 0.2 * np.ptp(height)  # the sample stops short of the corners
    limits = float(height.min() - margin), float(height.max() + margin)
    return LightField(coefficients, limits, level, contrast, fading)


def _products(terms: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted products of the terms and, last, the target."""
    rows = np.vstack([terms, target], dtype=f32)
    return as_matrices(class_moments(rows, weights[None].astype(f32))[0])[1:, 1:]


def _solve(products: np.ndarray, used: np.ndarray | bool = True) -> np.ndarray:
    """Least squares in the `used` terms, with a faint ridge for those a mask leaves undecided."""
    normal = products[:-1, :-1] * used * np.reshape(used, (-1, 1))
    ridge = 1e-5 * normal.trace() / len(normal) + 1e-30
    return np.linalg.solve(normal + ridge * np.eye(len(normal)), products[-1, :-1] * used)


def _sum(weights: np.ndarray, terms: np.ndarray) -> np.ndarray:
    return np.einsum("t,tn->n", weights.astype(f32), terms)  # too small to be worth BLAS's threads


def _from_slopes(
    blocks: _Blocks, steps: np.ndarray, floor: float
) -> tuple[list[np.ndarray], np.ndarray, float]:
    """Fields of rising degree that match the slopes; the trust in each slope; a block's deviation.

    Tukey's weights leave out the edges.
    """
    residuals = steps
    for _ in range(3):
        spread = max(1.48 * float(np.median(np.abs(residuals))), (floor / 8) ** 0.5)
        trust = np.maximum(0, 1 - (residuals / f32(4 * spread)) ** 2) ** 2
        products = _products(blocks.changes, steps, trust)
        residuals = steps - _sum(_solve(products), blocks.changes)
    degrees = blocks.powers.sum(1)
    return [_solve(products, degrees <= most) for most in (1, 2, DEGREE)], trust, spread / 2**0.5


class _Histogram:
    """The density of corrected blocks, at the resolution of their noise."""

    def __init__(self, offsets: np.ndarray, noise: float) -> None:
        scaled = offsets / f32(_LINEAR * noise)
        position = np.arcsinh(scaled) * f32(2 * _LINEAR)
        self.bins = (position - np.floor(position.min()) + f32(4)).astype(int)
        self.counts = np.bincount(self.bins, minlength=self.bins.max() + 5)
        self.log_density = np.log(np.convolve(self.counts, _SMOOTHING, "same") + 1)
        self.widths = np.sqrt(1 + scaled * scaled) * f32(noise / 2)

    def cost(self, gains: np.ndarray | float) -> float:
        """The mean -ln p of a block in the units of the uncorrected image, up to a constant."""
        stretch = np.log(self.widths * gains).sum(dtype=float)
        return float(stretch - self.counts @ self.log_density) / len(self.bins)

    def pulls(self) -> np.ndarray:
        """How far each block would move, in bins, if its peak were a Gaussian drawn to a point."""
        scores = np.gradient(self.log_density)[self.bins]
        return scores / (np.mean(scores * scores) + 1e-12)


def _cost(
    offsets: np.ndarray, height: np.ndarray, z: np.ndarray, noise: float, light: tuple[float, float]
) -> float:
    gains = gain(height, z, *light)
    return _Histogram((offsets - height) / gains, noise).cost(gains)


def _sharpen(
    blocks: _Blocks, offsets: np.ndarray, weights: np.ndarray, noise: float
) -> tuple[np.ndarray, float, float, float]:
    """The weights, contrast and fading of the sharpest histogram nearby, and what they save."""
    plain, z = _Histogram(offsets, noise).cost(1), blocks.z
    light, saved, height = (0.0, 0.0), -np.inf, _sum(weights, blocks.terms)
    for reach, count in _SEARCHES:
        # Only objects can tell the contrast: the background's own unevenness always asks for more.
        objects = np.flatnonzero(np.abs(offsets - height) > _OBJECT * noise)
        if len(objects) >= _LEAST_OBJECTS:
            light = _search(
                offsets[objects], height[objects], z[objects], noise, light, reach, count
            )
        gains = gain(height, z, *light)
        corrected = (offsets - height) / gains
        histogram = _Histogram(corrected, noise)
        leverage = (1 + f32(light[0]) * corrected) / (gains * histogram.widths)
        weights = weights - _solve(
            _products(blocks.terms * leverage, histogram.pulls(), np.ones(len(z)))
        )
        height = _sum(weights, blocks.terms)
        before, saved = saved, plain - _cost(offsets, height, z, noise, light)
        if saved < blocks.price - _HOPELESS * reach or (reach < 1 and saved < before + _SETTLED):
            break
    return weights, *light, saved


def _search(
    offsets: np.ndarray,
    height: np.ndarray,
    z: np.ndarray,
    noise: float,
    light: tuple[float, float],
    reach: float,
    count: int,
) -> tuple[float, float]:
    """A better contrast and fading. They move whole peaks past each other, so they are tried."""

    def best(trials: list[tuple[float, float]]) -> tuple[float, float]:
        return min(trials, key=lambda trial: _cost(offsets, height, z, noise, trial))

    steepest = (1 - DIMMEST) / max(float(np.ptp(height)) / 2, -float(height.min()), noise)
    around = np.linspace(-reach, reach, count)
    contrasts = light[0] + steepest * (around + (reach == 1)) / 2
    light = best([(contrast, light[1]) for contrast in contrasts.clip(0, steepest).tolist()])
    return (
        best([(light[0], light[1] + 0.6 * step) for step in around.tolist()]) if z.any() else light
    )
