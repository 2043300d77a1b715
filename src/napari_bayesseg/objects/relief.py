"""A mask as a landscape, in which each object is a hill and a neck or a dark seam is a pass."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from operator import call
from typing import NamedTuple

import numpy as np

from ..engine.blocks import Spacing, shifted
from ..engine.distance import distance
from ..engine.filters import TRUNCATE, blur
from ..engine.grid import Box, Shape, grow, within
from ..engine.runs import Runs, covariances, find_holes
from ..engine.seams import squared_change
from ..engine.threads import thread_map
from .grids import deviation
from .settings import ObjectSettings

# The zones of holes, which are given to an object later if it surrounds them.
HOLE, ROUND_HOLE = -1, -2
# Deviations in pixels of the smoothing of a jagged outline's ripples, and of the image's noise.
SMOOTHING = 1.0
# A hole is round if it fills this much of the ellipse of the same moments. A square fills 0.95,
# and the hollow-sided gap between three cells under 0.8.
ROUND = 0.93
# A round hole of fewer pixels, or with more contrast, is no gap between objects.
PINHOLE, SHALLOW = 12, 0.35
# The height is the distance to the background, which a seam lowers by a factor of e for each unit
# of its curvature times this weight, over the contrast. That is never less than the second figure.
SEAM_WEIGHT, LEAST_CONTRAST = 6, 0.05
# Noise alone makes valleys of up to this many of its deviations, which are taken off.
SEAM_NOISE = 3.75
_DEEPEST_SEAM = 20
_SAMPLE_STEP = 4


class Landscape(NamedTuple):
    """Arrays (z, y, x).

    Attributes
    ----------
    zones : the mask's values, `HOLE` or `ROUND_HOLE` in its holes, and 0 on the background
    heights : float32, above 0 on the objects
    contrast : 0 at the background's level and 1 at the objects' mean, or None with no image
    """

    zones: np.ndarray
    heights: np.ndarray
    contrast: np.ndarray | None


@dataclass(frozen=True)
class Relief:
    """How heights are made. Lengths are in units of the finer side of a pixel in a plane."""

    settings: ObjectSettings
    spacing: Spacing
    reach: float

    @property
    def blur_margin(self) -> Shape:
        """The pixels that the smoothing and the curvature read."""
        return tuple(math.ceil(TRUNCATE * SMOOTHING / size) + 1 for size in self.spacing)

    def landscape(self, values: np.ndarray, image: np.ndarray | None, box: Box) -> Landscape:
        """That of `box` in a window on a mask or labels, and on any image (channel, z, y, x)."""
        mask, near = values > 0, grow(box, self.blur_margin, values.shape)
        scale = None if image is None else _ContrastScale.of(image, mask)
        holes, kinds = self._holes(mask, image, scale)
        zones: np.ndarray = values.astype(np.int8 if values.dtype == bool else np.int32)
        # The pixel before a run of a hole is on its wall.
        walls = zones.ravel()[holes.row * mask.shape[2] + holes.start - 1]
        zones.ravel()[holes.pixels()] = np.repeat(np.where(kinds, kinds, walls), holes.lengths)
        inner, split = within(box, near), self.settings.split_touching

        def depths() -> np.ndarray:
            if not split:
                return np.ones(zones[box].shape, np.float32)
            inside = zones > 0 if values.dtype == bool else _interiors(zones)
            found = distance(inside, self.spacing, self.reach, near)
            return blur(found, np.divide(SMOOTHING, self.spacing))[inner]

        if image is None or scale is None:
            return Landscape(zones[box].copy(), depths(), None)
        jobs: list[Callable] = [
            depths,
            lambda: self._seams(scale(image[:, *near]), mask[near], inner),
        ]
        heights, (contrast, seams) = thread_map(call, jobs)
        if split:
            heights *= seams
        return Landscape(zones[box].copy(), heights, contrast)

    def _seams(self, raw: np.ndarray, mask: np.ndarray, box: Box) -> tuple[np.ndarray, np.ndarray]:
        """In `box`, the smoothed contrast, and the share of the height that its valleys leave."""
        smooth = blur(raw, np.divide(SMOOTHING, self.spacing))
        sample = np.s_[:, ::_SAMPLE_STEP, ::_SAMPLE_STEP]
        detail = (raw[sample] - smooth[sample])[mask[sample]]
        noise = float(deviation(detail)) if len(detail) else 0
        left = np.sqrt(squared_change(smooth, self.spacing, valley=SEAM_WEIGHT)[box])
        contrast = np.fmax(smooth[box], np.float32(LEAST_CONTRAST))
        np.subtract(SEAM_NOISE * noise, left, out=left)
        left /= contrast
        return contrast, np.exp(left.clip(-_DEEPEST_SEAM, 0, out=left), out=left)

    def _holes(
        self, mask: np.ndarray, image: np.ndarray | None, scale: "_ContrastScale | None"
    ) -> tuple[Runs, np.ndarray]:
        """The holes, and the zone of each run: 0 if it is filled now, lest it cut an object.

        The rest may be gaps between touching objects, and the only sign of where to split them.
        """
        if not self.settings.fill_holes:
            return Runs(mask.shape, *np.zeros((3, 0), int)), np.zeros(0, int)
        holes, hole = find_holes(mask, np.divide(self.reach, self.spacing), in_planes=False)
        pixels = np.bincount(hole, holes.lengths)
        now = pixels < PINHOLE
        if image is not None and scale is not None and len(hole):
            z, y, x = np.unravel_index(holes.pixels(), mask.shape)
            levels = scale(image[:, z, y, x])
            now |= np.bincount(np.repeat(hole, holes.lengths), levels) > SHALLOW * pixels
        kinds = np.where(_is_round(holes, hole), np.where(now, 0, ROUND_HOLE), HOLE)
        return holes, kinds[hole]


class _ContrastScale(NamedTuple):
    """The line through the channels from the background's level, at 0, to the objects', at 1."""

    background: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, image: np.ndarray, mask: np.ndarray) -> "_ContrastScale | None":
        step = slice(None, None, _SAMPLE_STEP)
        sample, on = np.asarray(image[..., step, step]), mask[..., step, step].ravel()
        sample = sample.reshape(len(image), -1)
        usable = np.isfinite(sample).all(0)
        parts = [sample.compress(usable & chosen, 1) for chosen in (~on, on)]
        if not all(part.size for part in parts):
            return None
        background, objects = (part.mean(1, float) for part in parts)
        way = objects - background
        return cls(background, way / (way @ way)) if 0 < way @ way < np.inf else None

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        """float32 contrast of pixels (channel, ...). One that is not a number has the mean's."""
        kind = np.result_type(pixels.dtype, np.float32).type
        with np.errstate(over="ignore", invalid="ignore"):
            terms = (
                (np.asarray(channel) - kind(level)) * kind(weight)
                for channel, level, weight in zip(pixels, *self, strict=True)
            )
            total = sum(terms, next(terms)).astype(np.float32, copy=False)
        return np.nan_to_num(total, False, 1, 1, 1) if pixels.dtype.kind == "f" else total


def _interiors(zones: np.ndarray) -> np.ndarray:
    """The objects, less the pixels at which two values meet."""
    inside = zones > 0
    for first, second in map(shifted, range(3)):
        inside[first] &= (zones[first] == zones[second]) | (zones[second] <= 0)
    return inside


def _is_round(holes: Runs, hole: np.ndarray) -> np.ndarray:
    flat = holes.shape[0] == 1
    moments = np.array(
        [[np.bincount(hole, term) for term in row] for row in holes.moments()], float
    )
    spread = np.sqrt(np.linalg.det(covariances(moments)[:, int(flat) :, int(flat) :]))
    # The semi-axes of an ellipse are 2 deviations, and those of an ellipsoid the root of 5.
    return moments[0, 0] >= ROUND * spread * (4 * math.pi if flat else 4 / 3 * math.pi * 5**1.5)
