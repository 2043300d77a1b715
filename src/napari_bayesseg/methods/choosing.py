"""Whether classes differ in brightness or in texture, and H_s on the places that show them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine.cells import gather
from ..engine.filters import despike
from ..engine.moments import class_moments
from ..engine.sample import thin, weighted_median
from ..engine.threads import thread_map
from ..preprocessing import intensity, texture
from ..preprocessing.features import Places, RawFeatures
from ..progress import Progress
from ..settings import MAX_CLASSES, Settings
from . import counting
from .base import Features
from .sample import Sample

PLACES = 2**16  # at the most. With far fewer, chance decides between rows that are close
CELLS = 800  # for each feature, that places of like values are gathered into
_CELL = 0.25  # of the least deviation of a class: their width, if that gives no more
CLEAR = 1.0  # nats a place below one class: brightness has a valley, beyond mere coherence
_LEAST_WEIGHT = 1e-3  # of a place beside an edge: a clipped expanse has no slope at all
# Nats of entropy. Where no ground has objects on it, a class so rare is dust, and the pattern that
# neighbours foretell lies in the rest.
SPECK = 0.2
_LONE = 0.01  # of a drawing's pixels, at the most, differ from all of their neighbours


class Choice(NamedTuple):
    """Features, the sample in their terms, and H_s.

    Each place that is `seen` has an entry in `indices`, by window, in `weights` and in `cells`.
    """

    features: Features
    windows: list[Places]
    seen: counting.Observations
    indices: list[np.ndarray]
    weights: np.ndarray
    cells: np.ndarray
    rows: dict[int, counting.Row]
    start: np.ndarray

    def at_places(self, windows: list[np.ndarray]) -> np.ndarray:
        """The values (plane, place) of other planes of the same windows."""
        return _at(windows, self.indices)

    def moments(self, values: np.ndarray, parts: np.ndarray) -> np.ndarray:
        """The moments (part, moment) of values (feature, place), with each cell in a part."""
        members = np.equal.outer(range(parts.max() + 1), parts[self.cells])
        return class_moments(values, members * self.weights.astype("f4"))


def choose(sample: Sample, settings: Settings, most: int, progress: Progress) -> Choice:
    """Score each count on the features that tell the regions apart."""
    planes, spacing = [window.planes for window in sample.windows], sample.spacing
    shares = [window.weight for window in sample.windows]

    def scored(
        features: Features, floor: np.ndarray | None, coherence: float, area: float
    ) -> Choice:
        progress(0.3, "Counting classes")
        windows = list(thread_map(lambda part: features.places(part, spacing), planes))
        index = [np.flatnonzero(window.interior) for window in windows]
        every = -(-sum(map(len, index)) // PLACES)
        index = [at[thin(len(at), -(-len(at) // every))] for at in index]
        if floor is None:
            floor = texture.class_floor(windows, 3 * math.sqrt(area), features.step)
        # Windows that were drawn for their rare levels are as fair a sample of texture as the rest.
        levels = features.name == "intensity"
        weights = np.repeat(np.power(shares, levels), list(map(len, index))) * (
            every * features.step**2 / area
        )
        weights *= _telling(windows, index, weights)
        values = _at([window.smooth for window in windows], index)
        units, cells = gather(values, weights, _CELL * np.sqrt(floor), CELLS * len(floor))
        speck = SPECK * (1 - abs(sample.rising)) * levels
        seen = counting.Observations(units, floor, coherence, speck)
        return Choice(
            features, windows, seen, index, weights, cells, *counting.score_counts(seen, most)
        )

    if _is_drawing(sample):
        return scored(RawFeatures(), sample.floor * 1e-3, math.inf, 1)
    # Where bright and dark cancel out within a window, the brightness need not even be tried.
    forced = settings.features != "auto"
    cancels = (
        float(settings.features == "texture")
        if forced
        else texture.cancelling(planes, sample.origin, spacing)
    )
    grain = texture.fit(planes, spacing, None if forced else cancels) if cancels > 0.5 else None
    if grain is None:
        features, floor, coherence = intensity.fit(
            planes, shares, sample.origin, sample.rising, spacing
        )
        found = scored(features, floor, coherence, (2 * features.sigma) ** 2)
        saved = found.rows[1].score - min(row.score for row in found.rows.values())
        if cancels <= 0.5 and saved <= CLEAR * found.seen.weights.sum():
            grain = texture.fit(planes, spacing, cancels)
        if grain is None:
            return found
    return scored(grain, None, math.inf, grain.window**2)


def _is_drawing(sample: Sample) -> bool:
    """Whether the image has no noise: a few values, each in regions, as in a mask."""
    if sample.n_distinct > MAX_CLASSES:
        return False
    plane = sample.planes[-1]
    known = plane[~np.isnan(plane)]
    # Counts of a few photons have few values too, but their brighter pixels stand alone.
    lone = np.count_nonzero(np.abs(despike(plane) - plane) > 0)
    return bool(lone <= _LONE * np.count_nonzero(known != np.median(known)))


def _telling(windows: Sequence[Places], index: list[np.ndarray], shares: np.ndarray) -> np.ndarray:
    """How much each place tells, with a mean of 1: in proportion to the edge beside it.

    A flat expanse only repeats one observation. So a class weighs by its outline more than by its
    area, and a thin or rare one is counted. No edge counts for more than a typical one.
    """
    pairs = zip(windows, index, strict=True)
    slopes = [w.steepest.take(at) for w, at in pairs if w.steepest is not None]
    if not slopes:
        return np.ones(len(shares))
    near, some = np.hstack(slopes), thin(len(shares), 8192)
    typical = weighted_median(near[some], shares[some] * near[some]) or 1
    near = np.minimum(near / typical, 1) + _LEAST_WEIGHT
    return near * (shares.sum() / (shares @ near))


def _at(windows: list[np.ndarray], index: list[np.ndarray]) -> np.ndarray:
    pairs = zip(windows, index, strict=True)
    return np.hstack([planes.reshape(len(planes), -1).take(at, axis=1) for planes, at in pairs])
