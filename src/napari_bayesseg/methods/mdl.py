"""Cheng and Caelli's first stage: a Gaussian mixture whose count has the shortest description."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from ..engine.costs import cheapest, pixel_costs, to_likelihoods
from ..engine.fitting import Fitted, cheapest_merge, cycle, merged
from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments
from ..engine.partition import spread_labels
from ..engine.sample import usable_pixels
from ..progress import Progress
from ..settings import Settings
from . import descent
from .base import Fit, Method
from .mixture import Mixture
from .sample import Sample, block_units

_BINS = 1024  # one channel is summed into at most twice as many bins, half of them quantiles
_MOST_VALUES = 2**16  # pixels times channels, where there are several channels
_LEAST_PIXELS = 8192
_MOST_STEPS = 100
_BLOCK_STARTS = 4


@dataclass(frozen=True, eq=False)
class Points:
    """Values (channel, point), and how many pixels each stands for."""

    values: np.ndarray
    weights: np.ndarray

    @classmethod
    def of(cls, planes: np.ndarray) -> "Points":
        """A histogram for one channel, and a sample of the pixels for several."""
        if len(planes) > 1:
            values = usable_pixels(planes, max(_MOST_VALUES // len(planes), _LEAST_PIXELS))
            return cls(values, np.ones(values.shape[1], np.float32))
        ordered = np.sort(usable_pixels(planes, planes.size)[0])
        edges = np.linspace(ordered[0], ordered[-1], _BINS), ordered[:: len(ordered) // _BINS + 1]
        starts = np.unique(np.searchsorted(ordered, np.concatenate(edges).astype(np.float32)))
        counts = np.diff(starts, append=len(ordered))
        means = np.add.reduceat(ordered, starts, dtype=float) / counts
        return cls(means[None].astype(np.float32), counts.astype(np.float32))

    @property
    def size(self) -> int:
        """The number of pixels."""
        return round(self.weights.sum(dtype=float))

    def step(self, gaussians: Gaussians) -> tuple[np.ndarray, float]:
        """The E step and equations (2) to (4). The objective is -ln p of the points."""
        shares = pixel_costs(self.values, weighted(gaussians))
        least = to_likelihoods(shares)
        total = shares.sum(0)
        shares *= self.weights / total
        cost = (self.weights * (least - np.log(total))).sum(dtype=float)
        return class_moments(self.values, shares), float(cost)


def weighted(gaussians: Gaussians) -> Gaussians:
    """The Gaussians with -ln of each one's proportion added to its cost."""
    shares = np.maximum(gaussians.proportions, 1e-30)
    return gaussians._replace(offsets=gaussians.offsets - np.log(shares))


class Mdl(Method):
    """Each pixel takes its likeliest class, with no regard to its neighbours."""

    score = "MDL"
    rgb_colours = ("luv", "luv")

    def fit(self, sample: Sample, settings: Settings, progress: Progress) -> Fit:
        """Fit each count, from the largest down, and keep the one of lowest MDL, equation (1)."""
        points, counts = Points.of(sample.planes), sample.counts(settings)
        units = block_units(
            sample.planes, sample.block(settings.block_size), descent.MOST_UNITS // 4
        )
        log_size = math.log(points.size * len(sample.floor))
        per_class = 1 + len(sample.floor) * (len(sample.floor) + 3) / 2
        table, found, above = {}, {}, None
        for done, count in enumerate(reversed(counts)):
            best = None
            for start in _starts(points, units, sample.floor, count, above):
                progress(done / len(counts), "Fitting mixtures")
                fitted = mixture(points, start, sample.floor)
                # Where classes overlap, many mixtures fit alike and only blocks tell the true one.
                # So a later start must win by more than a class's worth.
                if best is None or fitted.history[-1] < best.history[-1] - per_class * log_size:
                    best = fitted
            assert best is not None
            above, found[count] = best.moments, best.gaussians
            cost = best.history[-1] + sample.unit_cost * points.size
            table[count] = cost + (count * per_class - 1) / 2 * log_size
        gaussians = found[min(table, key=table.__getitem__)]
        labels = cheapest(pixel_costs(sample.planes, weighted(gaussians)))
        mixed = Mixture.of(gaussians, weights=gaussians.proportions)
        return Fit(mixed, labels, table, points.size)


def mixture(points: Points, moments: np.ndarray, floor: np.ndarray) -> Fitted:
    """EM from these classes, until a step gains a hundredth of a class's description."""
    tolerance = 0.01 * moments.shape[1] * math.log(points.size * len(floor) + 1)
    return cycle(moments, points.step, floor, _MOST_STEPS, tolerance)


def _starts(
    points: Points, units: np.ndarray, floor: np.ndarray, count: int, above: np.ndarray | None
) -> Iterator[np.ndarray]:
    """Blocks by mean; by variance too; then the count above, merged, or clusters of pixels."""
    # A floor above every variance makes the descent k-means, in which edges cannot be a class.
    spread = np.diagonal(Gaussians.from_moments(units.sum(1)[None], floor).covariances[0])
    for least in (spread, floor) if units.shape[1] >= count else ():
        if blocks := descent.search(units, least, _BLOCK_STARTS, count):
            yield blocks.moments
    if above is not None:
        yield merged(above, *cheapest_merge(above, floor))
    else:
        labels = spread_labels(points.values, count, np.random.default_rng(count))
        yield class_moments(points.values, np.equal.outer(range(count), labels) * points.weights)
