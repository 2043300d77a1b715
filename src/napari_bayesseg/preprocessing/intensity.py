"""Brightness and colour as features: with edges restored, and on a scale that suits a stain.

A blurred rim passes through every level between its two sides. Moved to the nearer side, it forms
no ring of a middle class, and dim and bright objects both end half way up their own edges.
Objects of one kind differ by a factor, not by an amount, so distance from the ground is compressed.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ..engine.blocks import Spacing
from ..engine.costs import compress, mix
from ..engine.edges import fade, sharpen, slopes
from ..engine.filters import TRUNCATE, blur, dilate, erode, interpolate, shrink
from ..engine.sample import quantile
from .contrast import WIDEST, measure, smoothed
from .features import FeatureSet, Places
from .flat_field import CALM

f32 = np.float32
# Lengths are in pixels, and levels in deviations of the noise.
LEAST_SIGMA, MOST_SIGMA = 1.0, 3.0
SIGMA_NOISE = 6.0  # smoothing for a contrast of 1: it leaves noise of a twentieth of the contrast
SIGMA_WIDTH = 0.11  # of an edge's width: the grain of wide objects is coarse too
# Shares of an edge's width. The levels beside it ignore specks, reach across it, and fade.
LEVEL_BLUR, LEVEL_REACH, LEVEL_FADE = 0.12, 0.42, 0.25
LEVEL_CELLS = 1.6  # at the least across an edge, in the grid that levels are found on
# An object ends at a share of its own top, which is the highest level within an edge's width. A
# narrow edge is the lens's blur. A wider one is the object's own thinning, and ends further down.
OUTLINE_WIDTHS, OUTLINE_SHARES = (3.7, 6.0), (0.42, 0.33)
EDGE_WIDTHS = 3.0  # a slope that takes longer to join the two levels belongs to no edge
LEAST_SLOPE = 1.3  # on gentler slopes a rim lies within the noise, and the pixels place it best
KNEE, KNEE_NOISES = 0.38, 4.0  # the scale is linear up to this share of the contrast, or this level
# With the glare gone, dimmer objects can be told from the ground: a share of the knee, or a level.
DIMMER, DIMMEST = 0.5, 3.0
RISING = -0.3, 0.25  # only signal varies by a factor: where edges lead down, the scale is linear
THICK = 2.0  # slices further apart resolve no edge: a step between them is as steep as at this gap
INTERIOR = 0.32  # of the steepest slope nearby
# Shares of the contrast by which a class varies at the least: always, and if objects have texture.
LEAST_SPREAD, TEXTURED_SPREAD = 0.035, 0.09


@dataclass(frozen=True)
class IntensityFeatures(FeatureSet):
    """The planes less their `origin`, sharpened, and compressed past `knee`.

    Attributes
    ----------
    origin : the ground's level in each plane
    sigma : of the Gaussian that hides the noise
    width : of a typical edge, or 0 if edges are left alone
    knee : of the asinh scale
    sharpens : whether each pixel on an edge moves to the level on its own side
    objects : the direction of objects that lie on the ground, if they do. All that is far below
        the top nearby is then glare, and becomes ground
    """

    origin: tuple[float, ...]
    sigma: float
    width: float
    knee: float
    sharpens: bool = True
    objects: tuple[float, ...] | None = None
    kind: Literal["intensity"] = "intensity"

    def __post_init__(self) -> None:
        if not (0 <= self.sigma <= 10 and 0 <= self.width <= WIDEST):
            raise ValueError("the smoothing or the width of edges is out of range")
        if not 1e-9 < self.knee < 1e12:
            raise ValueError("the knee is out of range")

    def on_a_ground(self, direction: np.ndarray, sharpens: bool) -> "IntensityFeatures":
        """These features for objects that lie on the ground, in this direction from it."""
        objects = tuple((direction / np.linalg.norm(direction)).tolist())
        knee = max(DIMMER * self.knee, DIMMEST)
        return replace(self, sharpens=sharpens, objects=objects, knee=knee)

    def size(self, n_planes: int) -> int:
        """The number of features."""
        return n_planes * (n_planes == len(self.origin) == len(self.objects or self.origin))

    def margin(self, spacing: Spacing) -> np.ndarray:
        """How many pixels along z, y and x a feature depends on, each way."""
        levels = TRUNCATE * math.hypot(LEVEL_BLUR, LEVEL_FADE) + (
            1 if self.objects else LEVEL_REACH
        )
        reach = TRUNCATE * self.sigma + self.width * levels + 1 if self.width else 0
        return reach / np.array(spacing) + np.array([0, 1, 1]) * (self._level_step - 1)

    def transform(self, planes: np.ndarray, spacing: Spacing) -> np.ndarray:
        """The features (feature, z, y, x). The planes are overwritten."""
        planes -= np.array(self.origin, f32)[:, None, None, None]
        if self.width and self.sharpens:
            smooth = smoothed(planes, self.sigma, spacing)
            self._sharpen(planes, smooth, slopes(smooth, spacing), spacing)
            if self.objects:
                self._fade(planes, mix(smooth, np.array([self.objects])), spacing)
        elif self.width and self.objects:
            heights = smoothed(mix(planes, np.array([self.objects])), self.sigma, spacing)
            self._fade(planes, heights, spacing)
        compress(planes, self.knee)
        return planes

    def scaled(self, values: np.ndarray) -> np.ndarray:
        """Values (plane, n) of the planes on the scale of the features, wherever they lie."""
        values = values - np.array(self.origin, f32)[:, None]
        compress(values, self.knee)
        return values

    def places(self, planes: np.ndarray, spacing: Spacing) -> Places:
        """The features of a window of a sample. Crests count as interior, so thin things do."""
        smooth = smoothed(planes, self.sigma, spacing)
        smooth -= np.array(self.origin, f32)[:, None, None, None]
        slope, values = slopes(smooth, (min(spacing[0], THICK), *spacing[1:])), smooth.copy()
        if self.width and self.sharpens:
            self._sharpen(values, smooth, slope, spacing)
        if self.width and self.objects:
            self._fade(values, mix(smooth, np.array([self.objects])), spacing)
        compress(values, self.knee)
        steepest = dilate(slope, max(3 * self.sigma, 0.7 * self.width) / np.array(spacing))
        interior = slope <= np.maximum(f32(INTERIOR) * steepest, 1.5 * quantile(slope, CALM))
        return Places(values, interior, steepest)

    @property
    def _level_step(self) -> int:
        """Levels are smooth, so they are found on a coarser grid."""
        return 2 ** min(int(math.log2(max(self.width / LEVEL_CELLS, 1))), 3)

    def _levels(
        self, smooth: np.ndarray, spacing: Spacing, picks: list[Callable], reach: float
    ) -> list[np.ndarray]:
        """The lowest or highest levels near each pixel. Slices are compared only with near ones."""
        cell = (1, self._level_step, self._level_step)
        widths = self.width / np.multiply(spacing, cell)
        coarse = blur(shrink(smooth, cell[1]), LEVEL_BLUR * widths, fill=True)
        reaches = widths * (LEVEL_REACH, reach, reach)
        levels = (blur(pick(coarse, reaches), LEVEL_FADE * widths) for pick in picks)
        return [interpolate(level, cell, smooth.shape[1:]) for level in levels]

    def _fade(self, planes: np.ndarray, heights: np.ndarray, spacing: Spacing) -> None:
        (top,) = self._levels(heights, spacing, [dilate], 1)
        fade(planes, heights, top, float(np.interp(self.width, OUTLINE_WIDTHS, OUTLINE_SHARES)))

    def _sharpen(
        self, planes: np.ndarray, smooth: np.ndarray, slope: np.ndarray, spacing: Spacing
    ) -> None:
        low, high = self._levels(smooth, spacing, [erode, dilate], LEVEL_REACH)
        sharpen(planes, smooth, slope, low, high, EDGE_WIDTHS * self.width, LEAST_SLOPE)


def fit(
    windows: list[np.ndarray],
    weights: list[float],
    origin: np.ndarray,
    rising: float,
    spacing: Spacing,
) -> tuple[IntensityFeatures, np.ndarray, float]:
    """The features that suit these planes, the least variance of a class, and their coherence."""
    found = measure(windows, weights, origin, LEAST_SIGMA, spacing)
    sigma, texture = SIGMA_NOISE / found.height, found.texture
    if windows[0].shape[1] > 1:  # smoothing across slices takes out noise too
        sigma = min(sigma, (sigma**2 * spacing[0] / (2 * math.sqrt(math.pi))) ** (1 / 3))
    sigma = min(max(sigma, SIGMA_WIDTH * found.width, LEAST_SIGMA), MOST_SIGMA)
    if sigma > LEAST_SIGMA:
        found = measure(windows, weights, origin, sigma, spacing)
    knee = max(KNEE * found.height / float(np.interp(rising, RISING, (0.1, 1))), KNEE_NOISES)
    width = found.width if found.height / found.width > LEAST_SLOPE / 2 else 0.0
    features = IntensityFeatures(tuple(origin.tolist()), sigma, width, knee)
    floor = (LEAST_SPREAD**2 + texture * TEXTURED_SPREAD**2) * math.asinh(found.height / knee) ** 2
    return features, np.full(len(origin), floor), found.coherence
