"""What a fit freezes about the foreground, and the scales that follow from it."""

import math
from dataclasses import astuple, dataclass

import numpy as np

from ..engine.filters import TRUNCATE, dilate, erode, halve

Spacing = tuple[float, float, float]

# These lengths are in radii of the typical object.
# Levels are read from an image that is smoothed past the grain of chromatin.
LEVEL_BLUR = 0.15
# The ground is smoothed just enough to hide the corners of its square window.
GROUND_BLUR = 0.3
# An object's top ignores specks, reaches across its blurred rim, and fades beyond it.
TOP_BLUR, TOP_REACH, TOP_FADE = 0.28, 0.6, 0.35
# A gap up to this wide may be a nucleolus.
HOLE_WIDTH = 1.5

# Debris is felt this many of the ground's reaches away, which covers its ragged fringe.
DEBRIS_REACH = 1.5
# Levels are smooth, so they are kept on a grid with 4 to 8 cells to a radius.
MOST_CELLS = 8
# Chunks start at multiples of this, so that their grids agree.
COARSEST_STEP = 64
# No image that fits in memory holds a longer length, in pixels.
LONGEST = 1e6


@dataclass(frozen=True)
class ForegroundRule:
    """What is frozen across images. Lengths are in pixels, and levels in units of the signal.

    Attributes
    ----------
    weights : the signal, in which objects are bright, is this weighted sum of the channels
    density : whether the channels are first turned to optical density
    radius : of the typical object
    reach : half the width of the largest thing that is still an object and not the ground
    smoothing : deviation of the Gaussian that is applied before pixels are judged
    noise : deviation of one pixel
    least : the least rise above the ground that counts
    debris : what is too wide for `reach` and rises more than this is debris
    """

    weights: tuple[float, ...]
    density: bool
    radius: float
    reach: float
    smoothing: float
    noise: float
    least: float
    debris: float

    def __post_init__(self) -> None:
        weights, _, *numbers = astuple(self)
        if not weights or not all(abs(value) < 1e30 for value in (*weights, *numbers)):
            raise ValueError("The foreground rule needs weights, and numbers that are finite.")
        if not (1 <= self.radius <= self.reach <= LONGEST and 0 <= self.smoothing <= self.radius):
            raise ValueError(
                "The foreground rule needs 0 <= smoothing <= radius and "
                f"1 <= radius <= reach <= {LONGEST:g}."
            )
        if self.noise < 0 or not 0 < self.least <= self.debris:
            raise ValueError("The foreground rule needs noise >= 0 and 0 < least <= debris.")

    def margin(self, spacing: Spacing) -> tuple[int, int, int]:
        """The overlap in pixels that chunks need to come out without seams."""
        step = grid_step(self.radius)
        level = TRUNCATE * max(LEVEL_BLUR * self.radius, self.smoothing)
        top = (TRUNCATE * (TOP_BLUR + TOP_FADE) + TOP_REACH) * self.radius
        beyond = max(top + TRUNCATE * GROUND_BLUR * self.radius, DEBRIS_REACH * self.reach)
        in_plane = level + 4 * self.reach + beyond + HOLE_WIDTH * self.radius
        # Two cells more allow for rounding, and for interpolation between cells.
        y, x = (step * (math.ceil(in_plane / size / step) + 2) for size in spacing[1:])
        return math.ceil((level + top) / spacing[0]) + 1, y, x


def grid_step(radius: float) -> int:
    """Pixels to a cell of the grid on which levels are kept: a power of 2."""
    return min(2 ** int(2 * radius / MOST_CELLS).bit_length() // 2 or 1, COARSEST_STEP)


def to_grid(signal: np.ndarray, step: int) -> np.ndarray:
    """The mean of each `step` x `step` block of each plane."""
    return signal if step == 1 else to_grid(halve(signal), step // 2)


def opening(level: np.ndarray, reaches: np.ndarray | tuple[float, ...]) -> np.ndarray:
    """What is left when all that is narrower than twice `reaches` has been shaved off."""
    excluded = 0 * level
    return dilate(erode(level, reaches) + excluded, reaches) + excluded


def levelling(level: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """The `opening`, with pits as narrow then filled."""
    excluded = 0 * level
    lowest = erode(level, reaches) + excluded
    return erode(dilate(lowest, 2 * reaches.round()) + excluded, reaches) + excluded


def noise_left(sigmas: np.ndarray, depth: int) -> float:
    """The share of white noise that outlasts a Gaussian with these (z, y, x) deviations."""
    averaged = np.maximum(2 * math.sqrt(math.pi) * sigmas[int(depth == 1) :], 1)
    return float(averaged.prod() ** -0.5)
