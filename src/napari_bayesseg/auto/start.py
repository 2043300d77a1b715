"""The classes that the default method starts from, and so their number."""

import numpy as np

from ..engine.blocks import neighbours
from ..engine.fitting import Fitted, cheapest_merge, merged
from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments
from ..engine.partition import Partition
from ..engine.sample import usable_pixels
from ..methods import descent, hmrf, mdl
from ..methods.common import Data, Fit, block_units
from ..progress import Progress
from ..settings import Settings
from . import grouping, review, rims
from .clusters import Cluster, clusters
from .places import WINDOW, Places, flat_places, single_pixels

_LEAST_PLACES = 32  # an image with fewer is too small or too thin for windows
_PIECES = 24  # clusters to begin with: enough that none straddles two classes
_ROUGH, _ONE_LUMP = 3.0, 0.6  # times the slopes of white noise; of the places, in one group
_SURE = 10  # places: fewer may all lie on edges, and say nothing of the noise
_TIGHT = 0.6  # pixel deviations: the means of flat windows in noise spread by half as much
_UNITS, _STARTS = 4096, 3  # blocks and starts of the descent that competes for a given count
_LOYALTY = 0.05  # nats for each pixel by which other classes must beat those that were counted
_UNSEEN = 0.3  # of the whole image's deviation: finer differences do not earn one of few classes
_JOINED = 0.97  # of a drawing's pixels of each value have a neighbour of that value


def counted_classes(data: Data, settings: Settings) -> Fit:
    """The classes of the flat places, or at least as many as are asked for."""
    if settings.n_classes is None and review.is_noise(data.planes):
        whole = class_moments(data.planes, data.valid[None].astype(np.float32))
        return Fit(Gaussians.from_moments(whole, data.floor), reason="the image is only noise")
    places = flat_places(data.planes)
    if len(places.weights) < _LEAST_PLACES:
        return Fit(mdl.fit(data, settings, Progress()).gaussians, reason="lowest MDL: tiny image")
    pieces = clusters(places, max(_PIECES, 3 * settings.counts[-1]))
    groups = grouping.join(places, pieces)
    too_few, by_pixel = len(groups) < (settings.n_classes or 0), False
    if (too_few or places.roughness > _ROUGH) and _largest(groups) > _ONE_LUMP:
        # Nearly every window may be a blend. If so, the pixels themselves part into large classes.
        pixels = single_pixels(data.planes)
        finer = grouping.join(pixels, clusters(pixels, len(pieces)))
        if len(finer) > len(groups) and _largest(finer) < _ONE_LUMP:
            places, pieces, groups, by_pixel = pixels, finer, finer, True
    if len(pieces) < (settings.n_classes or 0):
        return Fit(mdl.fit(data, settings, Progress()).gaussians)
    spare = len(groups) - (settings.n_classes or 0)
    if settings.n_classes is None or (spare == 0 if by_pixel else spare >= 0 and _tight(groups)):
        moments = _moments(places, groups)
    else:
        moments = _best_classes(data, places, [groups, pieces], settings.n_classes)
    sure = min(_SURE, max(len(group.members) for group in groups))
    grain = max(float(np.exp(group.noise)) for group in groups if len(group.members) >= sure)
    start = Fit(
        Gaussians.from_moments(moments, data.floor),
        reason="this many are distinct; more would only split a class or follow rims",
        blur=rims.edge_blur(data.planes, grain),
        grain=grain,
    )
    return hmrf.with_first_beta(data, start) if by_pixel else start


def _best_classes(
    data: Data, places: Places, starts: list[list[Cluster]], count: int
) -> np.ndarray:
    """The moments of `count` classes: merged from the first start, unless others fit far better.

    They are judged on all blocks, since a class that is asked for may be too thin to be flat.
    """
    units = block_units(data.planes, (1, WINDOW, WINDOW), _UNITS)
    total = Gaussians.from_moments(units.sum(1)[None], data.floor)
    floor = np.maximum(data.floor, _UNSEEN**2 * total.covariances[0].trace())

    def description(moments: np.ndarray) -> float:
        fitted = Fitted(Gaussians.from_moments(moments, floor), moments, [])
        naming = -moments[:, 0] @ np.log(fitted.gaussians.proportions + 1e-30) / WINDOW**2
        return (fitted.cost + naming) / moments[:, 0].sum()

    found = []
    for groups in (groups for groups in starts if len(groups) >= count):
        moments = _moments(places, groups)
        while len(moments) > count:
            moments = merged(moments, *cheapest_merge(moments, floor))
        partition = Partition(units, np.zeros(units.shape[1]), count)
        partition.step(Gaussians.from_moments(moments, floor))
        found.append((description(partition.moments) - _LOYALTY * (len(groups) == count), moments))
        descent.descend(partition, floor)
        if partition.complete:
            found.append((description(partition.moments), partition.moments))
    if units.shape[1] >= count and (best := descent.search(units, floor, _STARTS, count)):
        found.append((description(best.moments), best.moments))
    return min(found, key=lambda entry: entry[0])[1]


def _tight(groups: list[Cluster]) -> bool:
    """Whether most groups are each one level in noise, so that no other division could be meant."""
    sure = [group for group in groups if len(group.members) >= _SURE]
    loose = sum(g.covariance.diagonal().mean() > _TIGHT**2 * np.exp(g.noise) for g in sure)
    return len(sure) > max(1, 3 * loose)


def _largest(groups: list[Cluster]) -> float:
    return max(group.size for group in groups) / sum(group.size for group in groups)


def _moments(places: Places, groups: list[Cluster]) -> np.ndarray:
    return np.array([places.moments[:, group.members].sum(1) for group in groups])


def exact_classes(data: Data, counts: list[int]) -> Gaussians | None:
    """One class for each value, if there are few and each forms regions: a mask or a drawing."""
    if data.n_distinct != counts[-1]:
        return None
    values = np.unique(usable_pixels(data.planes, data.valid.size), axis=1)
    members = (data.planes == values.T[:, :, None, None, None]).all(1)
    joined = np.zeros_like(members)
    for first, second in neighbours(members.shape):
        both = members[first] & members[second]
        joined[first] |= both
        joined[second] |= both
    sizes = members.sum((1, 2, 3))
    # Counts of a few photons have few values too, but their brighter pixels stand alone.
    if len(counts) > 1 and (joined.sum((1, 2, 3)) < _JOINED * sizes).any():
        return None
    return Gaussians.from_moments(class_moments(data.planes, members.astype("f4")), data.floor)
