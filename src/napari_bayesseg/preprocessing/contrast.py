"""The typical edge of a sample: its height above the ground, its width, and the noise beside it.

Lengths are in pixels, and levels in deviations of the noise.
"""

import math
from typing import NamedTuple

import numpy as np

from ..engine.blocks import Spacing
from ..engine.edges import slopes
from ..engine.filters import blur, despike
from ..engine.sample import quantile, thin, weighted_median
from ..engine.threads import thread_map
from .flat_field import CALM

WIDEST = 60.0
EDGE_SLOPES = 3.0  # times the median slope: a gentler one is no outline
# What a level is worth: powers of its outline, its area and its height.
OUTLINE_POWER, AREA_POWER, HEIGHT_POWER = 0.7, 0.3, 0.55
WHITE = 1.8, 2.8  # times the slopes of white noise: steeper insides are the specimen's own texture
FAINT = 0.8  # a pattern this faint is what the flat field has left
_POINTS = 2**15


class Contrast(NamedTuple):
    """What a sample's edges say of it, at one smoothing.

    Attributes
    ----------
    height, width : of a typical edge, seen from the ground
    texture : from 0, if objects are flat in white noise, to 1 if their insides vary
    coherence : nats by which places differ more from those beyond the smoothing than noise would
    """

    height: float
    width: float
    texture: float
    coherence: float


def smoothed(planes: np.ndarray, sigma: float, spacing: Spacing) -> np.ndarray:
    """The planes without hot pixels, under a Gaussian."""
    return blur(despike(planes), sigma / np.array(spacing))


def measure(
    windows: list[np.ndarray],
    weights: list[float],
    origin: np.ndarray,
    sigma: float,
    spacing: Spacing,
) -> Contrast:
    """The contrast of some windows, each of which has a weight, over the ground at `origin`."""
    most = _POINTS // len(windows)
    parts = list(thread_map(lambda part: _points(part, origin, sigma, spacing, most), windows))
    slope, height, grain, change = np.hstack(parts)
    weight = np.repeat(weights, [part.shape[1] for part in parts])
    top = _typical_height(height, slope, weight)
    middle = (height > top / 3) & (height < 2 * top / 3)
    steep = weighted_median(slope[middle], slope[middle]) or top

    # Noise has a median size of 0.6 deviations, and its flattest eighth has 0.36 of its slope.
    gain, inside = _noise_gain(sigma, spacing, windows[0].shape[1] > 1), height > top / 3
    white = gain * quantile(grain[inside], 0.5) / 0.6
    steepness = quantile(slope[inside], 0.12) / 0.36 / (white + 1e-9)

    noise = 1.6 * sigma * max(quantile(slope, CALM), CALM * gain)  # what the smoothing leaves
    known = change[~np.isnan(change)]
    variance = np.square(known).sum() / (2 * max(len(known), 1))
    coherence = math.log(max(variance / (noise**2 + FAINT**2), 1)) / 2
    texture = float(np.interp(steepness, WHITE, (0, 1)))
    return Contrast(top, min(top / steep, WIDEST), texture, coherence)


def _points(
    planes: np.ndarray, origin: np.ndarray, sigma: float, spacing: Spacing, most: int
) -> np.ndarray:
    """Of some pixels: slope, height, noise, and the change to one beyond the smoothing."""
    smooth = smoothed(planes, sigma, spacing)
    slope = slopes(smooth, (1e9, *spacing[1:])).ravel()  # within the plane
    index = np.flatnonzero(~np.isnan(slope))
    index = index[thin(len(index), most)]
    rows, raw = smooth.reshape(len(smooth), -1), planes.reshape(len(planes), -1)
    width, lag = planes.shape[3], round(5 * sigma)
    far = np.where(index % 2, index + lag, index + lag * width)
    inside = (far < len(slope)) & (index % width + lag < width)
    here, there = rows[:, index], rows[:, np.where(inside, far, 0)]
    vectors = here - origin[:, None].astype(np.float32), raw[:, index] - here, here - there
    height, grain, change = np.linalg.norm(vectors, axis=1)
    return np.array([slope[index], height, grain, np.where(inside, change, np.nan)])


def _typical_height(heights: np.ndarray, slope: np.ndarray, weights: np.ndarray) -> float:
    """The median of the heights above the level at which the objects are steadiest.

    Clutter thins out as the level rises, while objects keep their area and outline up to their
    own height. Of two such plateaus, the one with more outline counts for more, so that many
    dim cells outweigh one patch of glare.
    """
    if not len(heights) or not (ground := weighted_median(heights, weights) or heights.mean()):
        return 1.0
    bins = (4 * np.log2(np.maximum(heights / ground, 0.5)) + 4).astype(int)  # quarter octaves
    size, level = bins.max() + 8, np.arange(4, max(bins.max(), 4) + 1)
    area = np.bincount(bins, weights, size)[::-1].cumsum()[::-1]
    # Slopes, summed over a band of levels, give the length of its outline: the coarea formula.
    edges = np.maximum(slope - EDGE_SLOPES * weighted_median(slope, weights), 0)
    outline = np.bincount(bins, weights * edges / np.maximum(heights, ground / 2), size)
    outline = np.convolve(outline, (1, 2, 1), "same")
    lost = np.log((area[level - 2] + 5) / (area[level + 2] + 1))
    lost += np.abs(np.log((outline[level - 2] + 2) / (outline[level + 2] + 0.5))) / 2 + 0.15
    worth = OUTLINE_POWER * np.log(outline[level] + 0.1) + AREA_POWER * np.log(area[level] + 1)
    best = np.argmax(worth + HEIGHT_POWER * np.log(2) * level / 4 - np.log(lost))
    return weighted_median(heights, weights * (bins >= level[best])) or float(ground)


def _noise_gain(sigma: float, spacing: Spacing, deep: bool) -> float:
    """The typical slope within a plane that smoothing leaves of white noise of deviation 1."""
    across = max(2 * math.sqrt(math.pi) * sigma / spacing[0], 1) if deep else 1
    return 1 / math.sqrt(4 * math.pi * sigma**2 * (sigma**2 + 0.5) * across)
