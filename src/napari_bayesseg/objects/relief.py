"""A mask as a landscape, in which each object is a hill and a neck between two is a pass."""

import math
from dataclasses import dataclass

import numpy as np

from ..engine.distance import distance
from ..engine.filters import TRUNCATE, blur
from ..engine.grid import Shape
from ..engine.runs import Runs, covariances, find_holes
from .settings import ObjectSettings

# The height of a hole, which is given to an object later if just one surrounds it.
HOLE = -1.0
# Deviation in pixels of the smoothing that removes the ripples of a jagged outline.
SMOOTHING = 1.0
# A hole is round if it fills this much of the ellipse of the same moments. A square fills 0.95,
# and the hollow-sided gap between three cells under 0.8.
ROUND = 0.93
# Between chunks, distances and holes are followed for this many pixels, in a plane and a stack.
PLANE_REACH, VOLUME_REACH = 128, 48


@dataclass(frozen=True)
class Relief:
    """How heights are made. Lengths are in units of the finer side of a pixel in a plane."""

    settings: ObjectSettings
    spacing: tuple[float, float, float]
    reach: float

    @property
    def margin(self) -> Shape:
        """The pixels around a chunk that decide its heights, and those of its neighbours' rims."""
        return tuple(
            math.ceil((self.reach + TRUNCATE * SMOOTHING) / size) + 2 for size in self.spacing
        )

    def heights(self, mask: np.ndarray) -> np.ndarray:
        """float32 (z, y, x): above 0 on the objects, `HOLE` in their holes, and otherwise 0."""
        mask, pending = self._with_holes_filled(mask)
        if self.settings.split_touching:
            heights = distance(mask, self.spacing, self.reach)
            heights = blur(heights, np.divide(SMOOTHING, self.spacing))
            heights *= mask
        else:
            heights = mask.astype(np.float32)
        heights.flat[pending] = HOLE
        return heights

    def _with_holes_filled(self, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Fill round holes now, lest they cut an object in two, and list the pixels of the rest.

        Those may be gaps between touching objects, and so the only sign of where to split them.
        """
        if not self.settings.fill_holes:
            return mask, np.zeros(0, int)
        holes, hole = find_holes(mask, np.divide(self.reach, self.spacing), in_planes=False)
        now = _is_round(holes, hole)[hole] | (not self.settings.split_touching)
        mask = mask.copy()
        mask.flat[holes.take(now).pixels()] = True
        return mask, holes.take(~now).pixels()


def _is_round(holes: Runs, hole: np.ndarray) -> np.ndarray:
    flat = holes.shape[0] == 1
    moments = np.array(
        [[np.bincount(hole, term) for term in row] for row in holes.moments()], float
    )
    spread = np.sqrt(np.linalg.det(covariances(moments)[:, int(flat) :, int(flat) :]))
    # The semi-axes of an ellipse are 2 deviations, and those of an ellipsoid the root of 5.
    return moments[0, 0] >= ROUND * spread * (4 * math.pi if flat else 4 / 3 * math.pi * 5**1.5)
