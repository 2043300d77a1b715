"""The cycle that every method runs: moments, Gaussians, costs, weights, and moments again."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .gaussians import Gaussians

Step = Callable[[Gaussians], tuple[np.ndarray, float]]
"""Weigh the pixels under these classes. Return the classes' new moments and the objective."""


class Fitted(NamedTuple):
    """Where a cycle ended, and the objective after each of its steps."""

    gaussians: Gaussians
    moments: np.ndarray
    history: list[float]

    @property
    def cost(self) -> float:
        """-ln p of the weighted pixels under their own classes."""
        return float(np.vdot(self.gaussians.moment_prices(), self.moments))


def cycle(
    moments: np.ndarray, step: Step, floor: np.ndarray, limit: int, tolerance: float
) -> Fitted:
    """Alternate until the objective moves by at most `tolerance`, or for `limit` steps."""
    history: list[float] = []
    objective = np.inf
    while len(history) < limit:
        before = objective
        moments, objective = step(Gaussians.from_moments(moments, floor))
        history.append(objective)
        if abs(before - objective) <= tolerance:
            break
    return Fitted(Gaussians.from_moments(moments, floor), moments, history)


def cheapest_merge(moments: np.ndarray, floor: np.ndarray) -> tuple[int, int]:
    """The two classes whose union loses the least likelihood (Bouman's rule)."""

    def volumes(moments: np.ndarray) -> np.ndarray:
        return moments[:, 0] * Gaussians.from_moments(moments, floor).offsets

    first, second = np.triu_indices(len(moments), 1)
    apart = volumes(moments)
    pair = np.argmin(volumes(moments[first] + moments[second]) - apart[first] - apart[second])
    return int(first[pair]), int(second[pair])


def merged(moments: np.ndarray, first: int, second: int) -> np.ndarray:
    """The moments with class `second` folded into class `first`."""
    moments = moments.copy()
    moments[first] += moments[second]
    return np.delete(moments, second, axis=0)
