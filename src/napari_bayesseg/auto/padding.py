"""Padding: an exactly constant fill at the border, around one convex field of noisy data.

A background clipped to one value is constant too. It differs in that it lies between objects,
or fades into them, or leaves only a small part of the image.
"""

import numpy as np

from ..engine.blocks import shifted
from ..engine.sample import Sample, thin

_LEAST_FIELD = 0.2  # of the image
_MOST_INSIDE = 0.02  # of the field's hull may have the value of the fill
_NOISY = 0.3  # of neighbouring pixels differ, at the least, in real data
_ABRUPT = 0.6  # the field's outermost pixels differ from the fill by this much of inner ones


def corner_fills(corners: list[np.ndarray]) -> list[np.ndarray]:
    """The values (channel,) that run unchanged along an edge from a corner (channel, y, x)."""
    runs = [run for corner in corners for run in (corner[:, 0], corner[:, :, 0])]
    found = {tuple(r[:, 0].tolist()) for r in runs if r.shape[1] > 3 and (r == r[:, :1]).all()}
    return [np.array(fill) for fill in sorted(found)]


def is_padding(sample: Sample) -> bool:
    """Whether a fill is padding, given one plane of each pixel's distance from that fill."""
    distance = sample.planes[0]
    filled, data = distance == 0, distance > 0
    if data.sum() < _LEAST_FIELD * (data.sum() + filled.sum()) or not filled.any():
        return False
    first, second = shifted(2)
    both = data[first] & data[second]
    if (both & (distance[first] != distance[second])).sum() <= _NOISY * both.sum():
        return False
    return _abrupt(distance, filled) and _convex(sample, filled, data)


def padded(filled: np.ndarray) -> np.ndarray:
    """The pixels with the fill's value that lie in a run of three, which noise rarely makes."""
    found = np.zeros_like(filled)
    for axis in (1, 2):
        (first, second), (start, end) = shifted(axis), shifted(axis, 2)
        run = filled[start] & filled[second][first] & filled[end]
        for part in (found[start], found[second][first], found[end]):
            part |= run
    return found


def _abrupt(distance: np.ndarray, filled: np.ndarray) -> bool:
    edges, inners = [], []
    for flip in (np.s_[...], np.s_[:, ::-1, ::-1]):
        for order in ((0, 1, 2), (0, 2, 1)):
            values, empty = distance[flip].transpose(order), filled[flip].transpose(order)
            entry = empty[..., :-6] & (values[..., 1:-5] > 0) & (values[..., 6:] > 0)
            edges.append(values[..., 2:-4][entry])  # the very first pixel may be interpolated
            inners.append(values[..., 6:][entry])
    edge, inner = np.nan_to_num(np.concatenate(edges)), np.concatenate(inners)
    return not len(edge) or bool(np.median(edge) >= _ABRUPT * np.median(inner))


def _convex(sample: Sample, filled: np.ndarray, data: np.ndarray) -> bool:
    from scipy.spatial import ConvexHull

    def positions(where: np.ndarray) -> np.ndarray:
        index = np.flatnonzero(where)
        at = np.unravel_index(index[thin(len(index), 4096)], where.shape)
        return np.array(sample.layout.coordinates(*at), float).T[:, 0 if len(where) > 1 else 1 :]

    field, fill = positions(data), positions(filled)
    if len(field) < 16:
        return False
    sides = ConvexHull(field, qhull_options="QJ").equations
    inside = (np.einsum("ni,si->ns", fill, sides[:, :-1]) + sides[:, -1] < 0).all(1)
    return bool(inside.mean() * filled.sum() < _MOST_INSIDE * data.sum())
