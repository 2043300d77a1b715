"""Which class is the background, and which are objects on it."""

from typing import Literal

import numpy as np

from ..engine.blocks import NONE, boundary, contacts
from ..engine.filters import blur
from ..engine.sample import thin

Role = Literal["background", "object", "other"]
# Votes for the ground, beside a class's share of all boundaries: for its share of the area, for
# varying little and for having an empty field's level, and against its outline's bulging.
AREA, QUIET, EMPTY, BULGE = 0.15, 0.45, 0.15, 1.0
BEND = 1.2  # over which an outline's bend is seen, in the grid of every second pixel
_SLICES, _POINTS = 4, 4096  # that are looked at: of a volume's sample, and on an outline
_OPPOSITE = -0.3  # a cosine: a class further round than this lies on the other side of the ground


def assign_roles(
    labels: np.ndarray, levels: np.ndarray, spreads: np.ndarray, order: np.ndarray, side: int
) -> list[Role]:
    """The background is what surrounds the objects, and they lie on one side of it.

    What lies on the other side, such as the shadow of dust beside bright nuclei, is neither.

    Parameters
    ----------
    labels : a sample's classes
    levels : (class, plane), their means
    spreads : (class,), their deviations in brightness: objects vary, and the ground has only noise
    order : (class,), rising from what an empty field looks like: dark, white or smooth
    side : 1 or -1 if objects must lie above or below the background in `order`, and otherwise 0
    """
    count = len(levels)
    if count == 1:
        return ["background"]
    labels = np.ascontiguousarray(labels[:: -(-len(labels) // _SLICES), ::2, ::2])
    borders = contacts(labels, count)
    rim = np.flatnonzero(boundary(labels))
    areas, bulges = np.transpose([_shape(labels, rim, k) for k in range(count)])
    votes = borders.sum(1) / max(borders.sum(), 1) + AREA * areas / max(areas.sum(), 1)
    votes += QUIET * spreads.min() / spreads + EMPTY * (order == order.min()) - BULGE * bulges
    if side:
        votes[np.argmax(side * order)] = -1
    ground = int(np.argmax(votes))
    if side:
        objects = side * (order - order[ground]) > 0
    else:
        ways = levels - levels[ground]
        ways /= np.linalg.norm(ways, axis=1, keepdims=True) + 1e-30
        alike = ways @ ways.T > _OPPOSITE
        support = np.where(np.arange(count) == ground, -1, alike @ borders[ground])
        support *= 1 + EMPTY * (order > order[ground])
        objects = alike[np.argmax(support)]
    return [
        "background" if k == ground else "object" if objects[k] else "other" for k in range(count)
    ]


def _shape(labels: np.ndarray, rim: np.ndarray, k: int) -> tuple[int, float]:
    """A class's area, and the share of its outline that bulges outwards.

    Touching objects meet in short, sharp notches, so most of their outline still bulges.
    """
    own = labels == k
    near = blur(own.astype(np.float32), (0, BEND, BEND))
    near[labels == NONE] = np.nan
    square = np.add.outer(labels.shape[2] * np.arange(-1, 2), range(-1, 2)).reshape(9, 1)
    on_outline = rim[np.abs(near.take(rim) - 0.5) < 0.3]
    a, b, c, d, e, f, g, h, i = near.take(
        square + on_outline[thin(len(on_outline), _POINTS)], mode="clip"
    )
    dy, dx = h - b, f - d
    # The second derivative along the outline, which is negative where it bends round the class.
    bend = (b + h - 2 * e) * dx**2 + (d + f - 2 * e) * dy**2 - (a + i - c - g) * dy * dx / 2
    out, into = np.count_nonzero(bend < -1e-4), np.count_nonzero(bend > 1e-4)
    return int(np.count_nonzero(own)), float((out + 1) / (out + into + 2))
