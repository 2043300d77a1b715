"""Estimating uneven light: one smooth field for each channel, shared by all classes.

The field is first drawn from slopes within flat zones, where no difference between classes can
enter. It is then adjusted to make the histogram of the corrected image as sharp as it can be,
and kept only if it earns its place. No step needs the classes, so a saved model corrects each
new image in the same way.
"""

from typing import Any, NamedTuple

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
_VALLEY, _PEAK = 0.75, 0.2  # of the peaks on either side; of the highest peak
_CRISP = 0.04  # mean squared slope of ln(density) between bins: pure noise has 0.1, and haze 0.01
_PURE = 6  # block deviations by which a block on no edge may differ from the next
_MOST_FADING = 0.6  # ln of the gain, from the middle of a stack to its end, in the first round
_SEARCHES = [(1, 7), (1 / 5, 5), *[(1 / 10, 3)] * 6]  # the reach and the trials of each round

# What follows is in nats for each block. A polynomial can also sharpen a histogram by imitating
# the tissue, but it then saves little for its size, or puts slopes where the image has none.
_HOPELESS, _SETTLED = 0.4, 0.002  # what later rounds may yet save; what a round must save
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
    beside = np.minimum(blocks + np.array([[1], [known.shape[2]]]), known.size - 1)
    return _Blocks(powers, blocks, beside, terms - means[:, None], means, z, *ends, changes, price)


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
    products, trust, noise = _from_slopes(blocks, steps, floor)
    level = float(np.average(values[blocks.first], weights=trust + 1e-9))
    # Blocks on an edge would fill the valleys between the peaks.
    pure = np.flatnonzero(
        ~(np.abs(values[blocks.beside] - values[blocks.at]) > _PURE * noise).any(0)
    )
    if len(pure) < _LEAST:
        return None
    offsets, terms, z = (
        values[blocks.at[pure]] - f32(level),
        blocks.terms[:, pure],
        blocks.z[pure],
    )
    search, degrees = _Search(offsets, np.ascontiguousarray(terms), z, noise), blocks.powers.sum(1)
    # Terms that are not needed can only lead the search astray, so they join last, if they pay.
    choices = [degrees <= most for most in (1, 2, DEGREE)]
    starts = [search.judge(_solve(products, used)) for used in choices]
    best = np.argmax(
        [s.saved - blocks.price * used.mean() for s, used in zip(starts, choices, strict=True)]
    )
    found = search.sharpen(starts[best], choices[best], blocks.price, _SEARCHES)
    if found.saved < blocks.price / 2:
        return None
    if not choices[best].all():
        fuller = search.sharpen(found, choices[-1], found.saved, _SEARCHES[2:])
        found = fuller if fuller.saved > found.saved + blocks.price / 2 else found
    weights, height, (contrast, fading), saved = found
    # Which region a block is in costs next to nothing, so running two peaks together saves none.
    saved -= max(0, search.plain.peak_cost() - search.histogram(found)[0].peak_cost())
    for_range = _FOR_RANGE * np.ptp(height) / (offsets.std() + 1e-30)
    efficient = _EFFICIENCY / 2 * np.log1p(height.var() / noise**2)
    suspicion = 1 if weights[degrees > 1].any() else 0.5  # a plain slope imitates little
    if saved <= max(blocks.price, suspicion * for_range, suspicion * efficient):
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
) -> tuple[np.ndarray, np.ndarray, float]:
    """The regression of the slopes on the terms; the trust in each slope; a block's deviation.

    Tukey's weights leave out the edges.
    """
    residuals = steps
    for _ in range(3):
        spread = max(1.48 * float(np.median(np.abs(residuals))), (floor / 8) ** 0.5)
        trust = np.maximum(0, 1 - (residuals / f32(4 * spread)) ** 2) ** 2
        products = _products(blocks.changes, steps, trust)
        residuals = steps - _sum(_solve(products), blocks.changes)
    return products, trust, spread / 2**0.5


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

    def peak_cost(self) -> float:
        """The part of the cost that only says which of several clear peaks a block is in."""
        if np.mean((np.gradient(self.log_density)[self.bins]) ** 2) < _CRISP:
            return 0.0
        density = np.exp(self.log_density)
        rims = np.minimum(
            np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
        )
        valley = (density < _VALLEY * rims) & (rims > _PEAK * density.max())
        shares = np.bincount(
            np.cumsum(np.diff(valley, prepend=False) & valley), self.counts * ~valley
        )
        shares = shares[shares > 0] / shares.sum()
        return float(-(shares * np.log(shares)).sum())

    def pulls(self) -> np.ndarray:
        """How far each block would move, in bins, if its peak were a Gaussian drawn to a point."""
        scores = np.gradient(self.log_density)[self.bins]
        return scores / (np.mean(scores * scores) + 1e-12)


class _Trial(NamedTuple):
    """A field: its weights, its height at each block, its contrast and fading, and its saving."""

    weights: np.ndarray
    height: np.ndarray
    light: tuple[float, float]
    saved: float


class _Search:
    """The search for the field that gives blocks the sharpest histogram.

    `offsets` are the blocks' values less the level, and `noise` is their deviation.
    """

    def __init__(self, offsets: np.ndarray, terms: np.ndarray, z: np.ndarray, noise: float) -> None:
        self.offsets, self.terms, self.z, self.noise = offsets, terms, z, noise
        self.plain = _Histogram(offsets, noise)
        self.plain_cost = self.plain.cost(1)

    def histogram(self, trial: _Trial, among: Any = np.s_[:]) -> tuple[_Histogram, np.ndarray]:
        """Of some corrected blocks, and their gains."""
        gains = gain(trial.height[among], self.z[among], *trial.light)
        return _Histogram((self.offsets[among] - trial.height[among]) / gains, self.noise), gains

    def judge(self, weights: np.ndarray, light: tuple[float, float] = (0.0, 0.0)) -> _Trial:
        """The field with these weights."""
        trial = _Trial(weights, _sum(weights, self.terms), light, 0)
        histogram, gains = self.histogram(trial)
        return trial._replace(saved=self.plain_cost - histogram.cost(gains))

    def sharpen(
        self, trial: _Trial, used: np.ndarray, bar: float, rounds: list[tuple[float, int]]
    ) -> _Trial:
        """Fisher scoring in the `used` terms, given up once it cannot save as much as `bar`."""
        for reach, count in rounds:
            lit = self._relit(trial, reach, count)
            histogram, gains = self.histogram(lit)
            stretch = 1 + f32(lit.light[0]) * (self.offsets - lit.height) / gains
            terms = self.terms[used] * (stretch / (gains * histogram.widths))
            weights = lit.weights.copy()
            weights[used] -= _solve(_products(terms, histogram.pulls(), np.ones(len(gains))))
            before, trial = trial, self.judge(weights, lit.light)
            settled = reach < 1 and trial.saved < before.saved + _SETTLED
            if settled or trial.saved < bar - _HOPELESS * reach:
                break
        return trial

    def _relit(self, trial: _Trial, reach: float, count: int) -> _Trial:
        """A better contrast and fading. They move peaks past each other, so they are tried."""
        # Only objects can tell: the background's own unevenness always asks for more contrast.
        objects = np.flatnonzero(np.abs(self.offsets - trial.height) > _OBJECT * self.noise)
        if len(objects) < _LEAST_OBJECTS:
            return trial
        if len(objects) > len(self.z) / 2:  # there is no background
            objects = np.arange(len(self.z))
        objects = objects[thin(len(objects), _MOST // 2)]

        def best(lights: list[tuple[float, float]]) -> _Trial:
            trials = [trial._replace(light=light) for light in lights]
            return min(trials, key=lambda t: _Histogram.cost(*self.histogram(t, objects)))

        depth = max(float(np.ptp(trial.height)) / 2, -float(trial.height.min()), self.noise)
        steepest, around = (1 - DIMMEST) / depth, np.linspace(-reach, reach, count)
        contrasts = (trial.light[0] + steepest * (around + (reach == 1)) / 2).clip(0, steepest)
        trial = best([(contrast, trial.light[1]) for contrast in set(contrasts.tolist())])
        if self.z.any():
            fadings = trial.light[1] + _MOST_FADING * around
            trial = best([(trial.light[0], fading) for fading in fadings.tolist()])
        return trial
