"""H_s for real images: one observation for each independent place, and a row for each count.

The paper takes the pixels of a block as independent, so slicing any gradual change pays. With one
observation for each place, halving a Gaussian saves 0.51 nats and costs ln 2, and only a valley
pays. This is the classification likelihood, or ICL. docs/methods.md prints the formula.
"""

import math
from typing import NamedTuple

import numpy as np

from ..engine.costs import pixel_costs, to_likelihoods
from ..engine.fitting import cheapest_merge, merged
from ..engine.gaussians import Gaussians
from ..engine.moments import as_matrices, pooled
from ..engine.partition import Partition
from .descent import PARAMETER_COST
from .sample import unit_means

LABEL_COST = 1.12  # times the labels' entropy: at 1, an even spread of values would tie
CLASS_COST = 0.02  # nats for each place: a class of a few places would be a tie
POOLING = 0.55  # how far each covariance is drawn to their mean, so a wide class takes no halo
START = 12  # Gaussians
STEPS = 20  # of the descent, for each count
STILL = 2e-4  # of the places, times the count squared, may still move when it ends
MOST_PARTS = 3  # Gaussians of one class
PART_COST = math.log(2)  # nats a place: a mere skew does not earn another Gaussian


class Observations(NamedTuple):
    """Places off the edges, gathered into cells of like values.

    Attributes
    ----------
    units : (moment, cell), of the places of each cell of values, by their independent number
    floor : (feature,), a variance that is added to that of every class
    coherence : nats that a place's first label saves, because its neighbours foretell it
    least_entropy : labels that vary less than this save less in proportion
    """

    units: np.ndarray
    floor: np.ndarray
    coherence: float
    least_entropy: float

    @property
    def weights(self) -> np.ndarray:
        """How many independent places each cell holds."""
        return self.units[0]

    @property
    def values(self) -> np.ndarray:
        """(feature, cell), the means."""
        return unit_means(self.units, len(self.floor))


class Row(NamedTuple):
    """One count: its H_s, and the class of each cell."""

    score: float
    labels: np.ndarray


def score_counts(seen: Observations, most: int) -> tuple[dict[int, Row], np.ndarray]:
    """A row for each count up to `most`, and each cell's Gaussian at the start.

    The start has more Gaussians than there can be classes. The pair that costs least to join
    is joined, and the places descend to their cheapest class, until one class is left.
    """
    units = _units(seen)
    partition = _descend(units, _split(seen.values, units, max(START, most + 4)))
    start, rows = partition.labels, {}
    while True:
        count, costs = len(partition.moments), _class_costs(partition.moments, units[0].sum())
        if count <= most:
            rows[count] = Row(
                float(costs.sum()) + _priors(seen, partition.moments[:, 0]), partition.labels
            )
        if count == 1:
            return rows, start
        first, second = np.nonzero(np.tri(count, k=-1).T)
        joined = _class_costs(partition.moments[first] + partition.moments[second], units[0].sum())
        best = np.argmin(joined - costs[first] - costs[second])
        labels = np.where(partition.labels == second[best], first[best], partition.labels)
        partition = _descend(units, labels)


def class_gaussians(seen: Observations, labels: np.ndarray, start: np.ndarray) -> np.ndarray:
    """Each cell's Gaussian: those of the start within its class, as few as MDL allows."""
    units, found, taken = _units(seen), np.zeros(len(labels), int), 0
    tiny, per_gaussian = seen.floor * 1e-6, len(units) * math.log(seen.weights.sum() + 1) / 2
    for k in range(labels.max() + 1):
        own = np.flatnonzero(labels == k)
        values = seen.values[:, own].astype(np.float32)
        parts = np.unique(start[own], return_inverse=True)[1]
        moments, best = Partition(units[:, own], parts, parts.max() + 1).moments, (np.inf, parts)
        while True:
            if len(moments) <= MOST_PARTS:
                gaussians = Gaussians.from_moments(moments, tiny)
                costs = pixel_costs(values, gaussians)
                costs -= np.log(gaussians.proportions, dtype=np.float32)[:, None]
                cost = (to_likelihoods(costs) - np.log(costs.sum(0))) @ seen.weights[own]
                cost += len(moments) * (per_gaussian + PART_COST * seen.weights[own].sum())
                best = min(best, (cost, parts), key=lambda entry: entry[0])
            if len(moments) == 1:
                break
            kept, gone = cheapest_merge(moments, tiny)
            moments = merged(moments, kept, gone)
            parts = np.where(parts == gone, kept, parts - (parts > gone))
        found[own] = taken + best[1]
        taken += best[1].max() + 1
    return found


def _units(seen: Observations) -> np.ndarray:
    """The places' moments, as if each were blurred by the floor."""
    units = seen.units.copy()
    index = np.arange(1, len(seen.floor) + 1)
    units[index * (index + 3) // 2] += np.outer(seen.floor, seen.weights)
    return units


def _class_costs(moments: np.ndarray, total: float) -> np.ndarray:
    """-ln p of each class's places and of their labels."""
    size = math.isqrt(2 * moments.shape[1]) - 1
    gaussians, counts = Gaussians.from_moments(moments, np.full(size, 1e-30)), moments[:, 0]
    return counts * (gaussians.offsets + size / 2 - LABEL_COST * np.log(counts / total))


def _priors(seen: Observations, sizes: np.ndarray) -> float:
    count, shares = len(sizes), sizes / sizes.sum()
    parameters = count * (len(seen.floor) + 1) * PARAMETER_COST / 2
    varied = min(-shares @ np.log(shares) / (seen.least_entropy + 1e-9), 1)
    shared = varied * min(seen.coherence, math.log(2))
    return parameters + seen.weights.sum() * (CLASS_COST * count - shared)


def _split(values: np.ndarray, units: np.ndarray, count: int) -> np.ndarray:
    """Labels from halving, again and again, the widest cluster across its main axis."""
    partition = Partition(units, np.zeros(values.shape[1]), count)
    closed = np.zeros(count, bool)
    for new in range(1, count):
        matrices = as_matrices(partition.moments[:new])
        sizes = np.maximum(matrices[:, 0, 0], 1e-30)
        means = matrices[:, 0, 1:] / sizes[:, None]
        spreads = matrices[:, 1:, 1:] / sizes[:, None, None] - means[:, :, None] * means[:, None]
        variances, axes = np.linalg.eigh(spreads)
        # Size counts for less than in k-means, so that a rare population is reached.
        widest = np.argmax(variances[:, -1] * np.sqrt(sizes) * ~closed[:new])
        own = partition.labels == widest
        upper = own & (axes[widest, :, -1] @ (values - means[widest][:, None]) > 1e-6)
        closed[widest] = not 0 < upper.sum() < own.sum()
        partition.move(np.where(upper, np.uint8(new), partition.labels))
    return partition.labels


def _descend(units: np.ndarray, labels: np.ndarray) -> Partition:
    """Equations (5) and (6) of the first paper, from these labels. Empty classes are dropped."""
    tiny = np.full(math.isqrt(2 * len(units)) - 1, 1e-30)
    present = np.bincount(labels) > 0
    partition = Partition(units, (np.cumsum(present) - 1)[labels], int(present.sum()))
    few = STILL * present.sum() ** 2 * units[0].sum()
    for _ in range(STEPS if present.sum() > 1 else 0):
        before = partition.labels.copy()
        partition.assign(Gaussians.from_moments(pooled(partition.moments, POOLING), tiny))
        if np.bincount(partition.labels, minlength=present.sum()).min() == 0:
            partition.move(before)
        if units[0] @ (partition.labels != before) <= few:
            break
    return partition
