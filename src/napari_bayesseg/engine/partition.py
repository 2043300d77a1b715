"""Hard assignment of *units* (blocks, or any sets of pixels), each given by its moments."""

import numpy as np

from .blocks import NONE
from .gaussians import Gaussians
from .jit import kernel

_RUN = 256  # units handled at a time, so that their moments stay in cache for every class
_MOST_RESEEDS = 3


class Partition:
    """Units (moment, unit) in classes, and the classes' moments, kept in step.

    `fixed` (class, moment) holds pixels that count in the fit but cannot move.
    """

    def __init__(
        self, units: np.ndarray, labels: np.ndarray, n_classes: int, fixed: np.ndarray | None = None
    ) -> None:
        self.units = np.ascontiguousarray(units)
        self.labels = np.full(len(labels), NONE, np.uint8)
        self.moments = np.zeros((n_classes, len(units))) if fixed is None else fixed.copy()
        self.costs = np.zeros(len(labels))
        self.reseeds = 0
        self.move(labels.astype(np.uint8))

    def assign(self, gaussians: Gaussians) -> float:
        """Move each unit to its cheapest class, and return their cost there."""
        prices, labels = gaussians.moment_prices(), self.labels.copy()
        _assign(self.units, prices, labels, self.costs)
        self.move(labels)
        return float(np.vdot(prices, self.moments))

    def step(self, gaussians: Gaussians) -> tuple[np.ndarray, float]:
        """`assign`, and reseed any empty class. Return the new moments and their cost."""
        cost, labels = self.assign(gaussians), self.labels.copy()
        if not self.complete and self.reseeds < _MOST_RESEEDS and len(labels):
            self.reseeds += 1
            empty = np.flatnonzero(self.moments[:, 0] < 1e-6)[: len(labels)]
            labels[np.argsort(-self.costs / self.units[0])[: len(empty)]] = empty
            self.move(labels)
        return self.moments, cost

    @property
    def complete(self) -> bool:
        """Whether every class has pixels."""
        return min(self.moments[:, 0].tolist()) > 1e-6

    def move(self, labels: np.ndarray) -> None:
        """Put the units in these classes."""
        _move(self.units, labels, self.labels, self.moments)


def spread_labels(points: np.ndarray, n_classes: int, rng: np.random.Generator) -> np.ndarray:
    """Label `points` (feature, point) by the nearest of seeds drawn as in k-means++."""
    labels = np.zeros(points.shape[1], np.uint8)
    _seed(np.ascontiguousarray(points, float), rng.random(n_classes), labels)
    return labels


@kernel
def _assign(units: np.ndarray, prices: np.ndarray, labels: np.ndarray, costs: np.ndarray) -> None:
    cost, before = np.empty(_RUN), np.empty(_RUN, np.uint8)
    for start in range(0, len(labels), _RUN):
        best, low = labels[start : start + _RUN], costs[start : start + _RUN]
        for x in range(len(best)):
            before[x], low[x] = best[x], np.inf
        for k in range(len(prices)):
            cost.fill(0)
            for m in range(len(units)):
                price, row = prices[k, m], units[m, start : start + _RUN]
                for x in range(len(best)):
                    cost[x] += price * row[x]
            for x in range(len(best)):
                # A unit keeps its class on a tie, so that the descent ends.
                wins = (cost[x] < low[x]) | ((cost[x] == low[x]) & (before[x] == k))
                best[x] ^= (best[x] ^ np.uint8(k)) * np.uint8(wins)
                low[x] = cost[x] if wins else low[x]


@kernel
def _move(units: np.ndarray, new: np.ndarray, labels: np.ndarray, moments: np.ndarray) -> None:
    for x in range(len(labels)):
        if new[x] != labels[x]:
            for m in range(len(units)):
                moments[new[x], m] += units[m, x]
                if labels[x] < len(moments):
                    moments[labels[x], m] -= units[m, x]
            labels[x] = new[x]


@kernel
def _seed(points: np.ndarray, draws: np.ndarray, labels: np.ndarray) -> None:
    n = len(labels)
    nearest, distance = np.empty(n), np.empty(n)
    nearest.fill(np.inf)
    seed = int(draws[0] * n)
    for k in range(len(draws)):
        distance.fill(0)
        for i in range(len(points)):
            row, centre = points[i], points[i, seed]
            for x in range(n):
                distance[x] += (row[x] - centre) * (row[x] - centre)
        total = 0.0
        for x in range(n):
            nearer = distance[x] < nearest[x]
            labels[x] ^= (labels[x] ^ np.uint8(k)) * np.uint8(nearer)
            nearest[x] = distance[x] if nearer else nearest[x]
            total += nearest[x]
        total *= draws[(k + 1) % len(draws)]
        for seed in range(n):
            total -= nearest[seed]
            if total < 0:
                break
