"""From the objects that a survey found to the limits of the rule."""

from typing import NamedTuple

import numpy as np

from ..engine.filters import blur, dilate, erode
from .foreground_noise import MEDIAN_SIZE
from .foreground_rule import LEVEL_BLUR, Spacing, grid_step, noise_left, opening, to_grid
from .foreground_survey import Population

# The least rise that counts is a share of the typical contrast, or less if dim objects need it.
LEAST_OF_TYPICAL, LEAST_OF_DIM = 0.28, 0.48
# Dim objects are not sought under this many times the median rise between the objects. In a
# section, that clutter is stroma, and may raise the least to this share of the typical contrast.
CLUTTER_RISES, MOST_OF_TYPICAL = 3.0, 0.5
# Something this many times brighter than the typical object, and far wider, is debris.
DEBRIS_CONTRAST = 4.0

# Smoothings in radii: one that hides texture, the most that is spent on a neat outline, and the
# most that objects survive.
SMOOTHINGS = (0.07, 0.14, 0.3)
# Texture is about as fine as the optics, in pixels, however large the objects are.
TEXTURE_WIDTH = 3.0
# Smoothing rises until the least rise is this many deviations of the ground's noise, and the
# objects' own noise, which frays their outlines, is this share of their contrast.
LEAST_NOISES, MOST_ROUGHNESS = 3.5, 0.04

# The ground's first reach, in radii: wide enough for a clump, and narrow enough to follow haze.
FIRST_REACH = 1.75
# A step in the ground: this share of its fall over a radius lies within one cell, and is this
# share of the typical contrast. Steps of this total length, in radii, outline a larger object.
STEP_SHARE, STEP_HEIGHT, STEP_LENGTH = 0.6, 0.5, 4


class Ground(NamedTuple):
    """What the sample shows once its ground is known.

    Attributes
    ----------
    reach : in pixels, as in `ForegroundRule`
    clutter : the median rise between the objects
    grain : the deviation of a pixel on the objects, where shot noise is at its highest
    """

    reach: float
    clutter: float
    grain: float


def least_rise(found: Population, clutter: float, section: bool) -> float:
    """The least rise above the ground that counts, before noise is considered."""
    most = (MOST_OF_TYPICAL if section else LEAST_OF_TYPICAL) * found.contrast
    least = min(LEAST_OF_TYPICAL * found.contrast, LEAST_OF_DIM * found.dim)
    return max(least, min(CLUTTER_RISES * clutter, most))


def choose_smoothing(
    radius: float, least: float, noise: float, roughness: float, spacing: Spacing, depth: int
) -> tuple[float, float]:
    """The least smoothing that hides the noise, and `least`, raised if none hides it all.

    `roughness` is the objects' own noise as a share of their contrast.
    """
    if noise == 0:
        return 0.0, least
    low, enough, most = np.multiply(SMOOTHINGS, radius)
    for smoothing in np.geomspace(min(low, TEXTURE_WIDTH), most, 12):
        left = noise_left(smoothing / np.array(spacing), depth)
        clear = LEAST_NOISES * noise * left
        if clear < least and (roughness * left < MOST_ROUGHNESS or smoothing > enough):
            break
    return float(smoothing), max(least, clear)


def study_ground(signals: list[np.ndarray], found: Population) -> Ground:
    """The ground is what has no outline, so its reach doubles while sharp steps remain in it."""
    step = grid_step(found.radius)
    radius = found.radius / step
    sigma = LEVEL_BLUR * radius
    levels = [blur(to_grid(signal, step), (0, sigma, sigma)) for signal in signals]
    reach, side = FIRST_REACH * radius, max(max(level.shape[1:]) for level in levels)
    while True:
        grounds = [opening(level, (0, reach, reach)) for level in levels]
        pairs = zip(levels, grounds, strict=True)
        length = sum(_step_length(*pair, radius, reach, found.contrast) for pair in pairs)
        if length < STEP_LENGTH * radius or reach > side:
            break
        reach *= 2
    between, bends = [], []
    for signal, level, ground in zip(signals, levels, grounds, strict=True):
        rise = level[:, ::2] - ground[:, ::2]
        between.append(rise[rise < MOST_OF_TYPICAL * found.contrast][::4])
        z, y, x = np.nonzero(rise > MOST_OF_TYPICAL * found.contrast)
        row = np.add.outer((-1, 0, 1), x * step).clip(0, signal.shape[2] - 1)
        bends.append(abs(np.diff(signal[z, 2 * step * y, row], 2, 0)[0]))
    return Ground(reach * step, _median(between), _median(bends) / MEDIAN_SIZE / 6**0.5)


def _median(parts: list[np.ndarray]) -> float:
    values = np.concatenate(parts)
    values = values[~np.isnan(values)]
    return float(np.partition(values, len(values) // 2)[len(values) // 2]) if values.size else 0.0


def _step_length(
    level: np.ndarray, ground: np.ndarray, radius: float, reach: float, contrast: float
) -> float:
    """The length in cells of the steps that are as high as an object, and not part of debris."""
    fall = _range(ground, 1)
    steps = fall > STEP_HEIGHT * contrast
    if steps.any():
        steps &= fall > STEP_SHARE * _range(ground, max(radius, 3))
    if steps.any():
        steps &= _range(level, 2 * reach) < DEBRIS_CONTRAST * contrast
    return steps.sum() / 2


def _range(ground: np.ndarray, reach: float) -> np.ndarray:
    return dilate(ground, (0, reach, reach)) - erode(ground, (0, reach, reach))
