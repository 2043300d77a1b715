"""Brightness and colour as features: with edges restored, and on a scale that suits a stain.

A blurred rim passes through every level between its two sides. Moved to the nearer side, it forms
no ring of a middle class, and dim and bright objects both end half way up their own edges.
Objects of one kind differ by a factor, not by an amount, so distance from the ground is compressed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from ..engine.blocks import Spacing
from ..engine.costs import compress, mix
from ..engine.edges import fade, sharpen, slopes
from ..engine.filters import TRUNCATE, blur, despike, dilate, erode, interpolate, shrink
from ..engine.sample import quantile, thin, weighted_median
from ..engine.threads import thread_map
from .features import FeatureSet, Places
from .flat_field import CALM

f32 = np.float32
# Lengths are in pixels, and levels in deviations of the noise.
LEAST_SIGMA, MOST_SIGMA = 1.0, 3.0
SIGMA_NOISE = 6.0  # smoothing for a contrast of 1: it leaves noise of a 25th of the contrast
SIGMA_WIDTH = 0.11  # of an edge's width: the grain of wide objects is coarse too
WIDEST = 60.0
# Shares of an edge's width. The levels beside it ignore specks, reach across it, and fade.
LEVEL_BLUR, LEVEL_REACH, LEVEL_FADE = 0.12, 0.42, 0.25
LEVEL_CELLS = 1.6  # at the least across an edge, in the grid that levels are found on
GLARE, GLARE_REACH = 0.41, 1.0  # of an object's own top; of an edge's width
EDGE_WIDTHS = 3.0  # a slope that takes longer to join the two levels belongs to no edge
LEAST_SLOPE = 1.3  # on gentler slopes a rim lies within the noise, and the pixels place it best
OUTLINE_POWER, EDGE_SLOPES = 0.7, 3.0
AREA_POWER, HEIGHT_POWER, CLIPPED, FAINT = 0.3, 0.55, 0.05, 0.5
KNEE, KNEE_NOISES = 0.38, 3.0  # the scale is linear up to this share of the contrast, or this level
RISING = -0.3, 0.25
INTERIOR = 0.4  # of the steepest slope nearby
WHITE = 1.8, 2.8  # times the slopes of white noise: steeper insides are the specimen's own texture
# Shares of the contrast by which a class varies at the least: always, and if objects have texture.
LEAST_SPREAD, TEXTURED_SPREAD = 0.03, 0.09
_POINTS = 2**15


@dataclass(frozen=True)
class IntensityFeatures(FeatureSet):
    """The planes less their `origin`, sharpened, and compressed past `knee`.

    Attributes
    ----------
    origin : the ground's level in each plane
    sigma : of the Gaussian that hides the noise
    width : of a typical edge, or 0 if edges are left alone
    knee : of the asinh scale
    objects : if there is one class beside the ground, its direction. No level between the two
        then needs to be kept, so all that is far below the top nearby is glare, and becomes ground
    """

    origin: tuple[float, ...]
    sigma: float
    width: float
    knee: float
    objects: tuple[float, ...] | None = None
    kind: Literal["intensity"] = "intensity"

    def __post_init__(self) -> None:
        if not (0 <= self.sigma <= 10 and 0 <= self.width <= WIDEST):
            raise ValueError("the smoothing or the width of edges is out of range")
        if not 1e-9 < self.knee < 1e12:
            raise ValueError("the knee is out of range")

    def size(self, n_planes: int) -> int:
        """The number of features."""
        return n_planes * (n_planes == len(self.origin) == len(self.objects or self.origin))

    def margin(self, spacing: Spacing) -> np.ndarray:
        """How many pixels along z, y and x a feature depends on, each way."""
        levels = self.width * (TRUNCATE * math.hypot(LEVEL_BLUR, LEVEL_FADE) + self._reach)
        reach = TRUNCATE * self.sigma + levels + 1 if self.width else 0
        return reach / np.array(spacing) + np.array([0, 1, 1]) * (self._level_step - 1)

    def transform(self, planes: np.ndarray, spacing: Spacing) -> np.ndarray:
        """The features (feature, z, y, x). The planes are overwritten."""
        planes -= np.array(self.origin, f32)[:, None, None, None]
        if self.width and self.objects:
            smooth = smoothed(mix(planes, np.array([self.objects])), self.sigma, spacing)
            fade(planes, smooth, self._levels(smooth, spacing, [dilate])[0], GLARE)
        elif self.width:
            smooth = smoothed(planes, self.sigma, spacing)
            self._sharpen([planes], smooth, slopes(smooth, spacing), spacing)
        compress(planes, self.knee)
        return planes

    def places(self, planes: np.ndarray, spacing: Spacing) -> Places:
        """The features of a window of a sample. Crests count as interior, so thin things do."""
        planes = planes - np.array(self.origin, f32)[:, None, None, None]
        smooth = smoothed(planes, self.sigma, spacing)
        slope, both = slopes(smooth, spacing), [planes, smooth.copy()]
        if self.width:
            self._sharpen(both, smooth, slope, spacing)
        reach = max(3 * self.sigma, 0.7 * self.width) / np.array(spacing)
        steepest = dilate(slope, reach)
        interior = slope <= np.maximum(f32(INTERIOR) * steepest, 1.5 * quantile(slope, CALM))
        for part in both:
            compress(part, self.knee)
        return Places(both[0], both[1], interior)

    @property
    def _level_step(self) -> int:
        """Levels are smooth, so they are found on a coarser grid."""
        return 2 ** min(int(math.log2(max(self.width / LEVEL_CELLS, 1))), 3)

    @property
    def _reach(self) -> float:
        return GLARE_REACH if self.objects else LEVEL_REACH

    def _levels(
        self, smooth: np.ndarray, spacing: Spacing, picks: list[Callable]
    ) -> list[np.ndarray]:
        """The lowest or highest levels near each pixel. Slices are compared only with near ones."""
        cell = (1, self._level_step, self._level_step)
        widths = self.width / np.multiply(spacing, cell)
        coarse = blur(shrink(smooth, cell[1]), LEVEL_BLUR * widths, fill=True)
        reach = widths * (LEVEL_REACH, self._reach, self._reach)
        levels = (blur(pick(coarse, reach), LEVEL_FADE * widths) for pick in picks)
        return [interpolate(level, cell, smooth.shape[1:]) for level in levels]

    def _sharpen(
        self, targets: list[np.ndarray], smooth: np.ndarray, slope: np.ndarray, spacing: Spacing
    ) -> None:
        low, high = self._levels(smooth, spacing, [erode, dilate])
        for planes in targets:
            sharpen(planes, smooth, slope, low, high, EDGE_WIDTHS * self.width, LEAST_SLOPE)


class Contrast(NamedTuple):
    """What a sample's edges say of it, at one smoothing `sigma`.

    Attributes
    ----------
    height, width : of a typical edge, seen from the ground
    noise : the deviation that the smoothing leaves in calm places
    texture : the share of the variation inside objects that is not white noise
    coherence : nats by which places differ more from those beyond the smoothing than noise would
    """

    sigma: float
    height: float
    width: float
    noise: float
    texture: float
    coherence: float


def smoothed(planes: np.ndarray, sigma: float, spacing: Spacing) -> np.ndarray:
    """The planes without hot pixels, under a Gaussian."""
    return blur(despike(planes), sigma / np.array(spacing))


def fit(
    windows: list[np.ndarray],
    weights: list[float],
    origin: np.ndarray,
    rising: float,
    spacing: Spacing,
) -> tuple[IntensityFeatures, np.ndarray, Contrast]:
    """The features that suit these planes, the least variance of a class in each, and why."""
    found = _contrast(windows, weights, origin, LEAST_SIGMA, spacing)
    sigma = SIGMA_NOISE / found.height
    if windows[0].shape[1] > 1:  # smoothing across slices takes out noise too
        sigma = min(sigma, (sigma**2 * spacing[0] / (2 * math.sqrt(math.pi))) ** (1 / 3))
    if (sigma := min(max(sigma, SIGMA_WIDTH * found.width), MOST_SIGMA)) > LEAST_SIGMA:
        found = _contrast(windows, weights, origin, sigma, spacing)._replace(texture=found.texture)
    knee = max(KNEE * found.height / float(np.interp(rising, RISING, (0.1, 1))), KNEE_NOISES)
    width = found.width if found.height / found.width > LEAST_SLOPE / 2 else 0.0
    features = IntensityFeatures(tuple(origin.tolist()), found.sigma, width, knee)
    spread = LEAST_SPREAD**2 + found.texture * TEXTURED_SPREAD**2
    floor = spread * math.asinh(found.height / knee) ** 2 + (0.3 * found.noise / knee) ** 2
    return features, np.full(len(origin), floor), found


def _contrast(
    windows: list[np.ndarray],
    weights: list[float],
    origin: np.ndarray,
    sigma: float,
    spacing: Spacing,
) -> Contrast:
    in_plane = (1e9, *spacing[1:])

    def measure(planes: np.ndarray) -> np.ndarray:
        smooth = smoothed(planes, sigma, spacing)
        slope = slopes(smooth, in_plane).ravel()
        index = np.flatnonzero(~np.isnan(slope))
        index = index[thin(len(index), _POINTS // len(windows))]
        rows, raw = smooth.reshape(len(smooth), -1), planes.reshape(len(planes), -1)
        width, lag = planes.shape[3], round(5 * sigma)
        far = np.where(index % 2, index + lag, index + lag * width)
        inside = (far < len(slope)) & (index % width + lag < width)
        here, there = rows[:, index], rows[:, np.where(inside, far, 0)]
        vectors = here - origin[:, None].astype(f32), raw[:, index] - here, here - there
        height, grain, change = np.linalg.norm(vectors, axis=1)
        return np.array([slope[index], height, grain, np.where(inside, change, np.nan)])

    parts = list(thread_map(measure, windows))
    slope, height, grain, change = np.hstack(parts)
    weight = np.repeat(weights, [part.shape[1] for part in parts])
    gain = _noise_gain(sigma, spacing, windows[0].shape[1] > 1)
    calm = max(quantile(slope, CALM), CALM * gain)
    unclipped = (grain > CLIPPED) | (height < height.max() / 2)
    top = _typical_height(height[unclipped], slope[unclipped], weight[unclipped])
    middle = (height > top / 3) & (height < 2 * top / 3)
    steep = weighted_median(slope[middle], slope[middle]) or top
    tops = np.flatnonzero((height > top / 3) & unclipped)
    white = gain * quantile(grain[tops], 0.5) / 0.6
    steepness = quantile(slope[tops], 0.12) / 0.36 / (white + 1e-9)
    texture = float(np.interp(steepness, WHITE, (0, 1)))
    noise, known = 1.6 * sigma * calm, change[~np.isnan(change)]
    coherence = (
        math.log(max(np.square(known).sum() / (2 * (noise**2 + FAINT**2) * max(len(known), 1)), 1))
        / 2
    )
    return Contrast(sigma, top, min(top / steep, WIDEST), noise, texture, coherence)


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
