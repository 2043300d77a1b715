"""What a biologist would outline: whatever rises about half way from its ground to its own top.

Both levels are local, so dim and bright objects get the same outline, under any haze. A fit
freezes only the scales at which they are read, and the least rise that counts.
See docs/foreground.md.
"""

from functools import cached_property

import numpy as np

from ..engine.blobs import find_blobs
from ..engine.filters import blur, despike, dilate, exceeds
from ..engine.runs import find_holes
from . import foreground_limits as limits
from . import foreground_sample as sample
from .foreground_debris import find_debris
from .foreground_grain import Band, grainy_noise, measure_bands, packed_population
from .foreground_noise import COARSE, FINE, estimate_noise
from .foreground_rule import (
    GROUND_BLUR,
    HOLE_WIDTH,
    LEVEL_BLUR,
    LONGEST,
    TOP_BLUR,
    TOP_FADE,
    TOP_REACH,
    ForegroundRule,
    Spacing,
    grid_step,
    levelling,
    noise_left,
    to_grid,
)
from .foreground_signal import is_brightfield, marker_weights, project, stain_weights
from .foreground_survey import Population, brightness_odds, find_population

__all__ = ["ForegroundRule", "find_foreground", "fit_foreground"]

# A blurred edge lies half way up. Cells are brighter in the middle, so a little less is taken.
OUTLINE_LEVEL = 0.45
# In units of the least rise: a top must reach the first. Its outline may lie as low as the second,
# so that a fading cell keeps its area, but not in a section, where the stroma lies just below.
LOWEST_TOP, LOWEST_OUTLINE = 1.2, 0.7
# An opening follows the dips of the noise, about this many deviations under the true ground.
OPENING_BIAS = 2.0
# An object's top must be this many of its own noises high: specks of dust in a well are not.
TOP_NOISES = 14.0
# How steeply the threshold rises out of reach where the top is too low, or belongs to debris.
REFUSAL = 3.0
# A gap that nowhere sinks below this share of the outline's level is part of the object.
HOLE_LEVEL = 0.25

# A coarse estimate of the noise further above the fine one than this has picked up small objects.
GRAINY = 1.25
# One this far above it is the mark of an image that has been smoothed.
SMOOTHED = 2.0
# Most images of one channel are bright on dark, so dark blobs must lead by this many doublings.
# Where neither kind leads by as much, they may all be noise.
CLEAR_ODDS = 1.4
# A population under this many noises may be no more than the chance clusters of packed objects.
# Those also raise the estimate of the noise, which is then held to this share of their contrast.
FAINT, PACKED_NOISE = 5.0, 0.1
# Objects under this radius in the overview's pixels are too small to be measured there.
CLOSE_UP_RADIUS = 4.5
# Most slices glance off an object, and show it smaller and dimmer by about this factor.
GLANCING = 1.25
# Rays find no blob in an image narrower than this. Its range, if this many noises, is an object.
TINY_SIDE, TINY_NOISES = 32, 8
# The scales that a model fitted on empty fields uses: those of common nuclei.
EMPTY_RADIUS, EMPTY_REACH, EMPTY_SMOOTHING = 12.0, 36.0, 1.0
# A rise far above rounding, for a constant image, and a level that nothing reaches.
EMPTY_LEAST, NO_DEBRIS = 1e-3, 1e20


class _Survey:
    """The signal of some stacks, its noise and its blobs."""

    def __init__(self, stacks: list[np.ndarray], weights: np.ndarray, density: bool) -> None:
        raw = [project(stack, weights.tolist(), density) for stack in stacks]
        self.signals = [despike(signal) for signal in raw]
        fine, coarse = estimate_noise(raw, FINE), estimate_noise(raw, COARSE)
        self._look(min(coarse, GRAINY * fine))
        doubtful = coarse > SMOOTHED * fine or sum(map(abs, self.odds)) < CLEAR_ODDS
        if doubtful and (grain := grainy_noise(self.bands, self.noise)) > GRAINY * self.noise:
            self._look(grain)

    def _look(self, noise: float) -> None:
        self.noise, self.blobs = noise, find_blobs(self.signals, noise)
        self.odds = brightness_odds(self.blobs, noise)

    @cached_property
    def bands(self) -> list[Band]:
        return measure_bands(self.signals)

    def population(self, sign: int) -> Population | None:
        return find_population(self.blobs, self.noise, sign)


def fit_foreground(
    windows: list[np.ndarray], spacing: Spacing, rgb: bool, polarity: str
) -> ForegroundRule:
    """Learn the rule from a bounded sample of some windows.

    Parameters
    ----------
    windows : float32 arrays (channel, z, y, x), NaN where a pixel is excluded
    spacing : relative pixel size (z, y, x), with 1 for the finer of y and x
    rgb : whether the channels are red, green and blue, as fractions of white
    polarity : "auto", "bright" or "dark"
    """
    planes = sample.choose_planes(windows)
    stacks, stride = sample.overview(planes)
    density = rgb and (is_brightfield(stacks) if polarity == "auto" else polarity == "dark")
    weights = stain_weights(stacks) if density else marker_weights(stacks)
    survey = _Survey(stacks, weights, density)
    signals, noise = survey.signals, survey.noise
    dark = not density and (
        sum(survey.odds) < -CLEAR_ODDS if polarity == "auto" else polarity == "dark"
    )
    sign = -1 if dark else 1
    found = survey.population(sign)
    # Small objects that the overview steps over pass for noise there, or for a faint pattern.
    doubtful = found is None or found.contrast < FAINT * noise
    if stride > 1 and (doubtful or (stride > 2 and found and found.radius < CLOSE_UP_RADIUS)):
        close = _Survey(sample.close_ups(planes, signals, stride), weights, density)
        if closer := close.population(sign):
            found, survey, signals, stride = closer, close, close.signals, 1
            noise = min(noise, close.noise)
    faint = found is None or found.contrast < FAINT * noise
    if faint and (packed := packed_population(survey.bands, noise)):
        # Their gaps are as good blobs as they are, so doubt goes to bright.
        found, sign = packed, 1 if polarity == "auto" else sign
        noise = min(noise, PACKED_NOISE * found.contrast)
    signed = tuple((sign * weights).tolist())
    if not (found := found or _tiny_population(signals, noise)):
        # Nothing here was an object, so the whole range of the light is ground.
        least = max(_span([to_grid(signal, 4) for signal in signals]), noise, EMPTY_LEAST)
        scales = EMPTY_RADIUS, EMPTY_REACH, EMPTY_SMOOTHING
        return ForegroundRule(signed, density, *scales, noise, least, max(least, NO_DEBRIS))
    if (depth := max(window.shape[1] for window in windows)) > 1:
        found = Population(GLANCING * found.radius, found.contrast, GLANCING * found.dim)
        # Slices are alike, and a third of them show the ground as well as all.
        signals = [signal[len(signal) // 2 % 3 :: 3].copy() for signal in signals]
    ground = limits.study_ground(signals if sign > 0 else [-signal for signal in signals], found)
    radius, reach = found.radius * stride, min(ground.reach * stride, LONGEST)
    least = limits.least_rise(found, ground.clutter, density)
    roughness = ground.grain / found.contrast
    smoothing, least = limits.choose_smoothing(radius, least, noise, roughness, spacing, depth)
    debris = max(limits.DEBRIS_CONTRAST * found.contrast, least)
    return ForegroundRule(signed, density, radius, reach, smoothing, noise, least, debris)


def find_foreground(window: np.ndarray, rule: ForegroundRule, spacing: Spacing) -> np.ndarray:
    """The foreground of one frame or chunk (channel, z, y, x), as booleans (z, y, x)."""
    signal = despike(project(window, rule.weights, rule.density))
    step = grid_step(rule.radius)
    ground, rise = _levels(to_grid(signal, step), rule, spacing, step)
    signal = blur(signal, rule.smoothing / np.array(spacing))
    mask = exceeds(signal, ground + rise, step)
    holes, hole = find_holes(mask, HOLE_WIDTH * rule.radius / np.array(spacing), in_planes=True)
    pixels, hole = holes.pixels(), np.repeat(hole, holes.lengths)
    z, y, x = np.unravel_index(pixels, mask.shape)
    cell = z, y // step, x // step
    sunk = ~(signal[z, y, x] > ground[cell] + HOLE_LEVEL * rise[cell])
    mask.flat[pixels[np.bincount(hole, sunk)[hole] == 0]] = True
    return mask


def _levels(
    cells: np.ndarray, rule: ForegroundRule, spacing: Spacing, step: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ground, and the rise above it at which the outline lies, for each cell of the grid."""
    cell = np.multiply(spacing, (1, step, step))
    radii = rule.radius / cell
    # Each plane has a ground of its own, which takes up haze and the loss of light with depth.
    in_plane = np.array([0, 1, 1])
    reaches = in_plane * rule.reach / cell
    sigmas = np.maximum(LEVEL_BLUR * radii, rule.smoothing / cell)
    level = blur(cells, sigmas)
    # Pits are filled too, or a dark halo would make an object of the plain ground beside it.
    opened = levelling(level, reaches)
    ground = blur(opened, in_plane * GROUND_BLUR * radii)
    ground += OPENING_BIAS * rule.noise / step * noise_left(sigmas, len(cells))

    top = blur(dilate(blur(level - ground, TOP_BLUR * radii), TOP_REACH * radii), TOP_FADE * radii)
    top_noise = rule.noise / step * noise_left(np.hypot(sigmas, TOP_BLUR * radii), len(cells))
    pixel_noise = rule.noise * noise_left(rule.smoothing / np.array(spacing), len(cells))
    lowest = rule.least * (1 if rule.density else LOWEST_OUTLINE)
    rise = np.maximum(OUTLINE_LEVEL * top, max(lowest, limits.LEAST_NOISES * pixel_noise))
    rise += REFUSAL * np.maximum(max(LOWEST_TOP * rule.least, TOP_NOISES * top_noise) - top, 0)

    if (debris := find_debris(cells, level, opened, ground + top, reaches, rule.debris)).any():
        rise[debris] += REFUSAL * abs(top[debris]) + rule.debris
    return ground, rise


def _tiny_population(signals: list[np.ndarray], noise: float) -> Population | None:
    if max(min(signal.shape[1:]) for signal in signals) >= TINY_SIDE:
        return None
    span = _span(signals)
    return Population(TINY_SIDE / 8, span, span) if span > TINY_NOISES * noise else None


def _span(volumes: list[np.ndarray]) -> float:
    """The widest range of the pixels that count in any one of `volumes`."""
    spans = [np.fmax.reduce(v, None) - np.fmin.reduce(v, None) for v in volumes]
    return float(np.fmax.reduce(spans, initial=0))
