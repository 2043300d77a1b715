"""Noise or objects? Noise is Gaussian at every scale however it was blurred, and objects are not.

Scattered objects skew a band-pass image or give it long tails, and packed ones give it two humps.
"""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from ..engine.filters import blur, halve
from .foreground_noise import MEDIAN_SIZE
from .foreground_survey import Population

# Deviations of the band's two sides in its own pixels, what it leaves of unit white noise, and the
# radius and contrast of packed discs that give it a unit deviation.
INNER, OUTER = (0, 0.7, 0.7), (0, 2.0, 2.0)
WHITE_LEFT, PACKED_RADIUS, PACKED_CONTRAST = 0.346, 2.5, 4.0
# Fewer pixels than this say little of a distribution's shape, and more than this say nothing new.
FEWEST_PIXELS, MOST_PIXELS = 400, 16_000
# A slope of the light shows in the band for this many pixels from the border.
BORDER = 3
# The shape is read within this many deviations, so that a few objects or specks do not count.
FAR = 4.5
# Few photons skew smoothed noise this much, and interpolation takes its kurtosis from 3 to this.
NOISE_SKEWNESS, NOISE_KURTOSIS = 0.3, 3.6
# No smoothed noise has tails as short as this.
PACKED_KURTOSIS = 2.65
# Packed objects with less contrast than this, in noises, are ripples of the light.
FAINTEST = 0.5
# Chance moves the kurtosis by less than this over the root of the pixels, and the skewness by half.
CHANCE = 13.0
# From one octave to the next, texture keeps growing and blurred noise levels off. Growth under the
# first figure is that of noise, and under the second it has shown its whole strength.
LEVELLING, LEVEL = 2.0, 1.2
# Growth that falls to this share of the last is that of noise too, in an image too small for more.
SLOWING = 0.65


class Band(NamedTuple):
    """One octave of an image. Its shape is taken as near to a Gaussian's as chance allows."""

    step: int
    deviation: float
    skewness: float
    kurtosis: float

    @property
    def noise(self) -> float:
        """The deviation of white noise that is as strong in this octave."""
        return self.deviation * self.step / WHITE_LEFT

    @property
    def contrast(self) -> float:
        """That of packed discs which are as strong in this octave."""
        return PACKED_CONTRAST * self.deviation


def grainy_noise(bands: list[Band], noise: float) -> float:
    """The white noise that is as strong on a coarse scale as a blurred one, which shows `noise`."""
    if any(band.kurtosis < PACKED_KURTOSIS for band in bands):
        return noise
    growth = bands[0].noise / noise if bands and noise else math.inf
    for finer, band in pairwise(bands):
        if growth < LEVEL or abs(band.skewness) > NOISE_SKEWNESS:
            break
        before, growth = growth, band.noise / finer.noise
        slowing = finer is not bands[0] and growth < SLOWING * before
        if (growth < LEVELLING or slowing) and band.kurtosis < NOISE_KURTOSIS:
            noise = max(band.noise, finer.noise)
    return noise


def packed_population(bands: list[Band], noise: float) -> Population | None:
    """Objects that mirror their gaps, where the image is most clearly of two levels."""
    strong = (b for b in bands if b.noise > LEVEL * noise and b.contrast > FAINTEST * noise)
    band = min(strong, key=lambda band: band.kurtosis, default=None)
    if band is None or band.kurtosis > PACKED_KURTOSIS:
        return None
    return Population(PACKED_RADIUS * band.step, band.contrast, band.contrast)


def measure_bands(signals: list[np.ndarray]) -> list[Band]:
    """The octaves of some stacks, from the finest, that have enough pixels and vary."""
    bands, step = [], 1
    while (size := sum(signal.size for signal in signals)) > 2 * FEWEST_PIXELS:
        values = np.concatenate([_band_pass(s, MOST_PIXELS / size) for s in signals])
        if len(values) >= FEWEST_PIXELS and (band := _describe(values, step)):
            bands.append(band)
        if max(min(signal.shape[1:]) for signal in signals) < 4 * BORDER:
            break
        signals, step = [halve(signal) for signal in signals], 2 * step
    return bands


def _describe(values: np.ndarray, step: int) -> Band | None:
    sizes = abs(values)
    typical = np.partition(sizes, len(sizes) // 2)[len(sizes) // 2] / MEDIAN_SIZE
    bulk = values[sizes < FAR * typical].astype(float)
    if not bulk.size or not (deviation := float(bulk.std())):
        return None
    bulk = (bulk - bulk.mean()) / deviation
    squares, chance = bulk * bulk, CHANCE / len(bulk) ** 0.5
    skewness, excess = (squares * bulk).mean(), (squares * squares).mean() - 3
    return Band(step, deviation, _shrunk(skewness, chance / 2), 3 + _shrunk(excess, chance))


def _shrunk(value: float, chance: float) -> float:
    return float(value - min(max(value, -chance), chance))


def _band_pass(signal: np.ndarray, share: float) -> np.ndarray:
    """The pixels that count in about `share` of a stack: the middle rows of some planes."""
    depth, height, _ = signal.shape
    planes = signal[depth // 2 % math.ceil(1 / share) :: math.ceil(1 / share)]
    spare = max(height - round(share * depth / len(planes) * height) - 2 * BORDER, 0) // 2
    band = blur(np.ascontiguousarray(planes[:, spare : height - spare]), INNER)
    band -= blur(band, OUTER)
    band = band[:, BORDER:-BORDER, BORDER:-BORDER]
    return band[~np.isnan(band)]
