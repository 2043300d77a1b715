"""Whether classes differ in brightness or in texture, and H_s on the places that show them."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..engine.filters import despike
from ..engine.sample import thin, weighted_median
from ..engine.threads import thread_map
from ..preprocessing import intensity, texture
from ..preprocessing.features import Places, RawFeatures
from ..progress import Progress
from ..settings import MAX_CLASSES, Settings
from . import counting
from .base import Features
from .sample import Sample

PLACES = 3000  # from near the commonest level, and as many from far, so that rare classes show
CLEAR = 1.0  # nats a place below one class: brightness has a valley, beyond mere coherence
_LEAST_WEIGHT = 1e-3  # of a place beside an edge: a clipped expanse has no slope at all
# Nats of entropy. Where no ground has objects on it, a class so rare is dust, and the pattern that
# neighbours foretell lies in the rest.
SPECK = 0.2
_LONE = 0.01  # of a drawing's pixels, at the most, differ from all of their neighbours


class Choice(NamedTuple):
    """Features, the sample in their terms, some of its places and where those lie, and H_s."""

    features: Features
    windows: list[Places]
    seen: counting.Observations
    index_of_places: list[np.ndarray]
    rows: dict[int, counting.Row]
    start: np.ndarray

    def at_places(self, windows: list[np.ndarray]) -> np.ndarray:
        """The values (feature, place) of each window's planes at the places."""
        pairs = zip(windows, self.index_of_places, strict=True)
        return np.hstack([_at(planes, index) for planes, index in pairs])


def choose(sample: Sample, settings: Settings, most: int, progress: Progress) -> Choice:
    """Score each count on the features that tell the regions apart."""
    planes, spacing = [window.planes for window in sample.windows], sample.spacing
    shares = [window.weight for window in sample.windows]

    def scored(
        features: Features, floor: np.ndarray | None, coherence: float, area: float
    ) -> Choice:
        progress(0.3, "Counting classes")
        windows = list(thread_map(lambda part: features.places(part, spacing), planes))
        index, weights = _spread(windows, shares)
        values = np.hstack([_at(w.smooth, at) for w, at in zip(windows, index, strict=True)])
        if floor is None:
            floor = texture.class_floor(windows, 3 * math.sqrt(area), features.step)
        weights *= features.step**2 / area
        seen = counting.Observations(
            values, weights, floor, coherence, SPECK * (1 - abs(sample.rising))
        )
        return Choice(features, windows, seen, index, *counting.score_counts(seen, most))

    if _is_drawing(sample):
        return scored(RawFeatures(), sample.floor * 1e-3, math.inf, 1)
    grain, cancels = None, settings.features == "texture"
    if settings.features != "intensity":
        grain, cancels = texture.fit(planes, sample.origin, spacing, cancels)
    if grain is None or not cancels:
        features, floor, coherence = intensity.fit(
            planes, shares, sample.origin, sample.rising, spacing
        )
        found = scored(features, floor, coherence, (2 * features.sigma) ** 2)
        saved = found.rows[1].score - min(row.score for row in found.rows.values())
        if grain is None or saved > CLEAR * found.seen.weights.sum():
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


def _spread(windows: Sequence[Places], shares: list[float]) -> tuple[list[np.ndarray], np.ndarray]:
    """The flat indices of some interior places in each window, and how many each stands for."""
    index = [np.flatnonzero(window.interior) for window in windows]
    values = np.hstack([_at(window.smooth, at) for window, at in zip(windows, index, strict=True)])
    weights = np.repeat(shares, list(map(len, index)))
    telling = _telling(windows, index, weights)
    centre = np.median(values[:, thin(values.shape[1], PLACES)], axis=1, keepdims=True)
    distance = np.square(values - centre).sum(0)
    rare = (distance > distance.max() / 9) | (telling > 2)
    drawn = np.zeros(len(rare))
    for stratum in map(np.flatnonzero, (rare, ~rare)):
        drawn[stratum[thin(len(stratum), PLACES)]] = max(len(stratum) / PLACES, 1)
    weights *= drawn * telling
    taken = np.split(weights > 0, np.cumsum([len(at) for at in index[:-1]], dtype=int))
    return [at[some] for at, some in zip(index, taken, strict=True)], weights[weights > 0]


def _telling(windows: Sequence[Places], index: list[np.ndarray], shares: np.ndarray) -> np.ndarray:
    """How much each place tells, with a mean of 1: in proportion to the edge beside it.

    A flat expanse only repeats one observation. So a class weighs by its outline more than by its
    area, and a thin or rare one is counted. No edge counts for more than a typical one.
    """
    pairs = zip(windows, index, strict=True)
    slopes = [w.steepest.take(at) for w, at in pairs if w.steepest is not None]
    if not slopes:
        return np.ones(len(shares))
    near, some = np.hstack(slopes), thin(len(shares), PLACES)
    typical = weighted_median(near[some], shares[some] * near[some]) or 1
    near = np.minimum(near / typical, 1) + _LEAST_WEIGHT
    return near * (shares.sum() / (shares @ near))


def _at(planes: np.ndarray, index: np.ndarray) -> np.ndarray:
    return planes.reshape(len(planes), -1).take(index, axis=1)
