"""Which class is the background, and which are objects on it."""

from typing import Literal

import numpy as np

from ..engine.blocks import NONE, contacts

Role = Literal["background", "object", "other"]
# Votes beside a class's share of all boundaries: for holding the commonest flat level, for
# enclosing other classes more than they enclose it, and for being what an empty field looks like.
COMMON, ENCLOSING, EMPTY = 0.25, 0.15, 0.15
_OPPOSITE = -0.3  # a cosine: a class further round than this lies on the other side of the ground


def assign_roles(
    labels: np.ndarray, levels: np.ndarray, order: np.ndarray, common: int, side: int
) -> list[Role]:
    """The background is what surrounds the objects, and they lie on one side of it.

    What lies on the other side, such as the shadow of dust beside bright nuclei, is neither.

    Parameters
    ----------
    labels : a sample's classes
    levels : (class, plane), their means
    order : (class,), rising from what an empty field looks like: dark, white or smooth
    common : the class of the commonest flat level
    side : 1 or -1 if objects must lie above or below the background in `order`, and otherwise 0
    """
    count = len(levels)
    if count == 1:
        return ["background"]
    borders = contacts(labels, count)
    holes = -_euler_numbers(labels, count)
    votes = borders.sum(1) / max(borders.sum(), 1) + COMMON * (np.arange(count) == common)
    votes += ENCLOSING * (holes == holes.max()) + EMPTY * (order == order.min())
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
        objects = alike[np.argmax(support)]
    return [
        "background" if k == ground else "object" if objects[k] else "other" for k in range(count)
    ]


def _euler_numbers(labels: np.ndarray, count: int) -> np.ndarray:
    """Each class's parts less its holes, times 4: its convex corners less its concave ones."""
    views = labels[:, :-1, :-1], labels[:, :-1, 1:], labels[:, 1:, :-1], labels[:, 1:, 1:]
    index = np.nonzero((views[0] != views[3]) | (views[1] != views[2]))
    corners = np.array([view[index] for view in views])
    corners = corners[:, (corners != NONE).all(0)]
    held = np.array([(corners == k).sum(0) for k in range(count)])
    return (held == 1).sum(1) - (held == 3).sum(1)
