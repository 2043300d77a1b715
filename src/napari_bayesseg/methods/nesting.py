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

ACROSS = 2.5  # widths of an edge, from a place on one side to a place on the other
TOUCHING = 0.03  # of the borders: more that leave out the ground are no accident of crowding


def with_edges(features: IntensityFeatures, found: Choice, labels: np.ndarray) -> IntensityFeatures:
    """The features that label pixels, once `labels` has given each counted place a class."""
    members = np.equal.outer(range(labels.max() + 1), labels) * found.seen.weights
    means = (members @ found.seen.values.T / members.sum(1, keepdims=True)).astype(np.float32)
    ground = int(np.square(means).sum(1).argmin())
    if not features.width or len(means) == 1:
        return replace(features, width=0.0)
    if len(means) > 2:
        borders = _borders(found, means, round(ACROSS * features.width / 2))
        if 2 * borders[ground].sum() < (1 - TOUCHING) * borders.sum():
            return replace(features, width=0.0)
    return features.on_a_ground(means.mean(0) - means[ground], len(means) > 2)


def _borders(found: Choice, means: np.ndarray, lag: int) -> np.ndarray:
    """How often interior places of each two classes face each other, on every second pixel."""
    total = np.zeros((len(means),) * 2)
    for window in found.windows:
        values = window.smooth[..., ::2, ::2]
        nearest = np.square(values - means[..., None, None, None]).sum(1).argmin(0)
        labels = np.where(window.interior[:, ::2, ::2], nearest, NONE).astype(np.uint8)
        total += contacts(labels, len(means), max(lag, 1))
    return total
