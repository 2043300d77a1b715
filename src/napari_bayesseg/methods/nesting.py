"""Whether classes lie side by side on a ground or within each other, which decides their edges.

A level between the ground and an object is a blurred rim, or glare, if objects touch only the
ground. If they touch each other it may be a thin layer of another class, such as the cytoplasm
round a nucleus, and is left as it is.
"""

from dataclasses import replace

import numpy as np

from ..engine.blocks import NONE, contacts
from ..preprocessing.intensity import IntensityFeatures
from .choosing import Choice

ACROSS = 1.5  # widths of an edge, from a place on one side to a place on the other
SMOOTHED = 3.7  # deviations of the smoothing: the least width of an edge
TOUCHING = 0.15  # of all borders: more between objects is no accident of crowding
ADRIFT = 0.3  # of the way to the next class: if none is nearer the origin, there is no ground
IN_LINE = 0.5  # a cosine: one class's rim then passes through the level of another


def with_edges(features: IntensityFeatures, found: Choice, labels: np.ndarray) -> IntensityFeatures:
    """The features that label pixels, once `labels` has given each counted place a class."""
    members = np.equal.outer(range(labels.max() + 1), labels) * found.seen.weights
    means = (members @ found.seen.values.T / members.sum(1, keepdims=True)).astype(np.float32)
    if not features.width or len(means) == 1:
        return replace(features, width=0.0)
    means = means[np.argsort(np.square(means).sum(1))]  # the ground, and then the dimmest class
    ways = means[1:] - means[0]
    adrift = np.linalg.norm(means[0]) > ADRIFT * np.linalg.norm(ways[0])
    ways /= np.linalg.norm(ways, axis=1, keepdims=True) + 1e-30
    in_line = bool((np.triu(ways @ ways.T, 1) > IN_LINE).any())
    if len(means) > 2:
        width = max(features.width, SMOOTHED * features.sigma)
        borders = np.triu(_borders(found, means, round(ACROSS * width / 2)), 1)
        if adrift or borders[1:].sum() > TOUCHING * borders.sum():
            return replace(features, width=0.0)
    return features.on_a_ground(means.mean(0) - means[0], in_line)


def _borders(found: Choice, means: np.ndarray, lag: int) -> np.ndarray:
    """How often interior places of each two classes face each other, on every second pixel."""
    total = np.zeros((len(means),) * 2)
    for window in found.windows:
        values = window.smooth[..., ::2, ::2]
        nearest = np.square(values - means[..., None, None, None]).sum(1).argmin(0)
        labels = np.where(window.interior[:, ::2, ::2], nearest, NONE).astype(np.uint8)
        total += contacts(labels, len(means), lag)
    return total
