"""Uneven light: one smooth field for each channel, shared by all classes.

The field is first drawn from slopes within flat zones, where no difference between classes can
enter. It is then adjusted to make the histogram of the corrected image as sharp as it can be,
and kept only if that saves more than its parameters cost. No step needs the classes, so a
saved model corrects each new image in the same way.
"""

from dataclasses import dataclass

import numpy as np

from ..engine.blocks import block_means, shifted
from ..engine.moments import as_matrices, class_moments
from ..engine.sample import Place, Sample, thin

f32 = np.float32
_BLOCK = (1, 4, 4)
_DEGREE, _DEPTH_DEGREE = 4, 2  # real vignetting is flat in the middle and steep at the corners
_LAG = 2  # blocks between the two ends of a slope
_MOST, _LEAST = 4096, 256  # blocks or slopes that a field is fitted to
_LINEAR = 20  # the histogram is linear within this many block deviations, then logarithmic
_LEAST_GAIN = 0.02  # nats for each block: below it the field is too faint to matter
_FALSE_SLOPES = 0.02  # nats for each slope: about the sampling error of their cost
_DIMMEST = 0.1  # of the mean light
_SMOOTHING = np.exp(-0.5 * (np.arange(-4, 5) / 1.5) ** 2)


@dataclass(frozen=True, eq=False)
class Field:
    """One channel's light.

    A pixel that would be `v` under even light is seen as ``level + h + gain * (v - level)``,
    with ``gain = (1 + contrast * h) * exp(fading * z)``. Here ``h`` is the polynomial with
    `coefficients` (z, y, x), held within `limits`. A `contrast` of 0 is light that adds, as haze
    does; 1 / (level - camera offset) is light that multiplies.
    """

    coefficients: np.ndarray
    limits: tuple[float, float]
    level: float
    contrast: float
    fading: float

    def height(self, place: Place, shape: tuple[int, ...]) -> np.ndarray:
        """``h`` on a tile."""
        z, y, x = place.coordinates(shape)
        powers = np.arange(_DEGREE + 1)
        along_z, along_y = z[:, 0] ** powers[: _DEPTH_DEGREE + 1], y[0] ** powers
        rows = np.einsum("yj,zjk->kzy", along_y, np.tensordot(along_z, self.coefficients, 1))
        out = np.zeros(shape, f32)
        for row in rows[::-1, :, :, None].astype(f32):
            out *= x
            out += row
        return out.clip(*self.limits, out=out)

    def correct(self, plane: np.ndarray, place: Place) -> None:
        """Even out a tile (z, y, x), in place."""
        height, z = self.height(place, plane.shape), place.coordinates(plane.shape)[0]
        plane[...] = _corrected(plane - f32(self.level), height, z, self.contrast, self.fading)
        plane += f32(self.level)


def _corrected(
    offsets: np.ndarray, height: np.ndarray, z: np.ndarray, contrast: float, fading: float
) -> np.ndarray:
    return (offsets - height) / _gain(height, z, contrast, fading)


def _gain(height: np.ndarray, z: np.ndarray, contrast: float, fading: float) -> np.ndarray:
    gain = np.maximum(1 + f32(contrast) * height, f32(_DIMMEST))
    return gain * np.exp(f32(fading) * z) if fading else gain


def estimate(sample: Sample, floor: np.ndarray) -> tuple[Field | None, ...]:
    """The field of each channel, or None where the light is even."""
    means = block_means(sample.planes, _BLOCK)
    known = ~np.isnan(means[-1])
    if np.count_nonzero(known) < _LEAST:
        return (None,) * len(means)
    deep = len(known) > 1
    powers = np.array(list(np.ndindex(_DEPTH_DEGREE * deep + 1, _DEGREE + 1, _DEGREE + 1)))
    powers = powers[(powers.sum(1) > 0) & (powers.sum(1) <= _DEGREE)]

    def terms(index: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z, y, x = np.unravel_index(index, known.shape)
        position = np.array(sample.coordinates(z, 4 * y + 1.5, 4 * x + 1.5))
        table = np.cumprod([np.ones_like(position), *[position] * _DEGREE], axis=0, dtype=f32)
        return table[powers[:, 0], 0] * table[powers[:, 1], 1] * table[powers[:, 2], 2], position[0]

    blocks = np.flatnonzero(known)
    blocks = blocks[thin(len(blocks), _MOST)]
    first, second = _pairs(known)
    if len(first) < _LEAST:
        return (None,) * len(means)
    (design, z), changes = terms(blocks), terms(second)[0] - terms(first)[0]
    centre = design.mean(1)
    design -= centre[:, None]
    independent = min(len(blocks), np.count_nonzero(known) / 4)  # neighbouring blocks are alike
    price = max(_LEAST_GAIN, (len(design) + 2) * np.log(independent) / independent)
    fields: list[Field | None] = []
    for values, least in zip(means.reshape(len(means), -1), floor, strict=True):
        start, level, noise = _from_slopes(changes, values[first], values[second], least)
        found = _sharpen(design, z, values[blocks] - f32(level), start, noise, price)
        steps = (values[second] - values[first]) / f32(noise)
        # A polynomial can also sharpen the histogram by imitating a few large regions. It then
        # puts slopes where the image has none.
        if found is None or _roughness(steps - _heights(found[0], changes) / f32(noise)) > (
            _roughness(steps) + _FALSE_SLOPES
        ):
            fields.append(None)
            continue
        weights, height, contrast, fading = found
        coefficients = np.zeros((_DEPTH_DEGREE + 1, _DEGREE + 1, _DEGREE + 1))
        coefficients[tuple(powers.T)], coefficients[0, 0, 0] = weights, -weights @ centre
        margin = 0.2 * np.ptp(height)  # the sample stops short of the corners
        limits = float(height.min() - margin), float(height.max() + margin)
        fields.append(Field(coefficients, limits, level, contrast, fading))
    return tuple(fields)


def _roughness(steps: np.ndarray) -> float:
    """The cost of slopes, in block deviations, under a law whose long tails allow for edges."""
    return float(np.log1p(steps * steps).mean())


def _pairs(known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Flat indices of the two ends of short runs of known blocks, along every axis."""
    firsts, seconds = [], []
    for axis, stride in enumerate(known.strides):
        run, lag = known.copy(), min(_LAG, known.shape[axis] - 1)
        for _ in range(lag):
            behind, ahead = shifted(axis)
            run[behind] &= run[ahead].copy()
            run[(..., -1, *[slice(None)] * (2 - axis))] = False
        index = np.flatnonzero(run) if lag else np.arange(0)
        index = index[thin(len(index), _MOST // 2)]
        firsts.append(index)
        seconds.append(index + lag * stride)
    return np.concatenate(firsts), np.concatenate(seconds)


def _regress(design: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Weighted least squares, with a faint ridge for terms that a mask leaves undecided."""
    rows = np.vstack([design, target], dtype=f32)
    products = as_matrices(class_moments(rows, weights[None].astype(f32))[0])[1:, 1:]
    normal = products[:-1, :-1]
    ridge = 1e-5 * normal.trace() / len(normal) + 1e-30
    return np.linalg.solve(normal + ridge * np.eye(len(normal)), products[-1, :-1])


def _heights(weights: np.ndarray, design: np.ndarray) -> np.ndarray:
    return np.einsum("t,tn->n", weights.astype(f32), design)


def _from_slopes(
    changes: np.ndarray, first: np.ndarray, second: np.ndarray, floor: float
) -> tuple[np.ndarray, float, float]:
    """The field whose slopes match the image's, edges ignored; its level; a block's deviation."""
    steps = residuals = second - first
    for _ in range(3):
        spread = max(1.48 * float(np.median(np.abs(residuals))), (floor / 8) ** 0.5)
        trust = np.maximum(0, 1 - (residuals / f32(4 * spread)) ** 2) ** 2
        weights = _regress(changes, steps, trust)
        residuals = steps - _heights(weights, changes)
    return weights, float(np.average(first, weights=trust + 1e-9)), spread / 2**0.5


class _Histogram:
    """The density of corrected blocks, at the resolution of their noise."""

    def __init__(self, offsets: np.ndarray, noise: float) -> None:
        scaled = offsets / f32(_LINEAR * noise)
        position = np.arcsinh(scaled) * f32(2 * _LINEAR)
        self.bins = (position - np.floor(position.min()) + f32(4)).astype(int)
        self.counts = np.bincount(self.bins, minlength=self.bins.max() + 5)
        self.log_density = np.log(np.convolve(self.counts, _SMOOTHING, "same") + 1)
        self.widths = np.sqrt(1 + scaled * scaled) * f32(noise / 2)

    def cost(self, gain: np.ndarray | float) -> float:
        """The mean -ln p of a block in the units of the uncorrected image, up to a constant."""
        stretch = np.log(self.widths * gain).mean(dtype=float)
        return float(stretch - self.counts @ self.log_density / len(self.bins))

    def pulls(self) -> np.ndarray:
        """How far each block would move, in bins, if its peak were a Gaussian drawn to a point."""
        scores = np.gradient(self.log_density)[self.bins]
        return scores / (np.mean(scores * scores) + 1e-12)


def _sharpen(
    design: np.ndarray,
    z: np.ndarray,
    offsets: np.ndarray,
    weights: np.ndarray,
    noise: float,
    price: float,
) -> tuple[np.ndarray, np.ndarray, float, float] | None:
    """Weights, heights, contrast and fading of the sharpest histogram, if they are worth it."""

    def cost(contrast: float, fading: float) -> float:
        gain = _gain(height, z, contrast, fading)
        return _Histogram((offsets - height) / gain, noise).cost(gain)

    bar = _Histogram(offsets, noise).cost(1) - price
    contrast = fading = 0.0
    height = _heights(weights, design)
    for reach, count in ((1, 7), (1 / 5, 5), (1 / 10, 3)):
        # Contrast and fading move whole peaks past each other, so they are searched for.
        steepest = (1 - _DIMMEST) / max(-float(height.min()), 1e-30)
        around = np.linspace(-reach, reach, count)
        trials = contrast + steepest * (around / 2 + 0.5 * (reach == 1))
        contrast = float(min(trials.clip(0, steepest), key=lambda value: cost(value, fading)))
        if z.any():
            fading = float(min(fading + 0.6 * around, key=lambda value: cost(contrast, value)))
        gain = _gain(height, z, contrast, fading)
        corrected = (offsets - height) / gain
        histogram = _Histogram(corrected, noise)
        leverage = (1 + f32(contrast) * corrected) / (gain * histogram.widths)
        weights = weights - _regress(design * leverage, histogram.pulls(), np.ones(len(z)))
        height = _heights(weights, design)
        if cost(contrast, fading) > bar + 5 * price * reach**0.5 + 0.1 * reach:
            return None
    return (weights, height, contrast, fading) if cost(contrast, fading) < bar else None
