"""Counting classes: join the clusters of flat places that are one class.

Two clusters are different classes if few places lie between them, in mean or in variance.
"""

import numpy as np

from .clusters import Cluster, separations
from .places import WINDOW, Places

_LEAST_CONTRAST = 0.4  # between means, in deviations of a pixel: nobody sees less
# Nor does anybody see a step of a few deviations that is this share of the image's main contrast.
_DWARFED, _FEW = 0.05, 4.0
_LEAST_RATIO = 1.5  # between deviations, likewise
# Distance over summed spreads. The halves of a Gaussian reach 1.3 and those of a plateau 1.7, and
# small samples of either may reach more by chance.
_TOUCHING, _APART, _BY_CHANCE = 1.0, 1.9, 1.8
_OUTSTANDING, _FAINT = 8.0, 3.0  # pixel deviations from a larger class, which its tail cannot reach
_NEARLY_ALL = 0.85  # of the places
_MUCH = 0.2  # of a cluster
_AKIN = 0.4  # of their contrast with the background: clusters this close may be one kind of cell
_VALLEY = 0.7  # of the lower peak
_SURE = 2.5  # standard errors by which a valley must be lower than that peak
_BINS = 12  # between two centres; the density is summed over three of them at a time


def join(places: Places, pieces: list[Cluster]) -> list[Cluster]:
    """The classes among the clusters.

    Objects of every brightness down to nothing, or on uneven haze, leave no valley. So before
    nearly all of an image is called one class, what lies well off that class's level is put
    forward as another, for `review` to judge.
    """
    *others, main = sorted(_join(places, pieces), key=lambda group: group.size)
    noise, spread = np.exp(main.noise / 2), main.covariance.trace() ** 0.5
    if others and (spread < _FAINT * noise or main.size < _NEARLY_ALL * places.weights.sum()):
        return [*others, main]
    offsets = places.means[:, main.members] - main.mean[:, None]
    far = np.linalg.norm(offsets, axis=0) > max(_FAINT * noise, spread)
    far &= (offsets[:, far] @ places.weights[main.members[far]]) @ offsets > 0
    if not 1 < np.count_nonzero(far) < len(far) - 1:
        return [*others, main]
    return others + [Cluster.of(places, main.members[side]) for side in (~far, far)]


def _join(places: Places, groups: list[Cluster]) -> list[Cluster]:
    """Join the closest pair that nothing separates, until every pair is distinct."""
    distinct: set[tuple[int, int]] = set()
    alive, judge = dict(enumerate(groups)), _Judge(places, groups)
    for fresh in range(len(groups), 2 * len(groups) - 1):
        names = list(alive)
        first, second = np.nonzero(np.less.outer(names, names))
        directions, by_mean, by_noise = separations(list(alive.values()), first, second)
        for i in np.argsort(np.hypot(by_mean, by_noise)):
            pair = names[first[i]], names[second[i]]
            one, other = alive[pair[0]], alive[pair[1]]
            if not (
                pair in distinct
                or judge.means_differ(one, other, directions[i], by_mean[i])
                or judge.variances_differ(one, other, by_noise[i])
                or judge.stands_out(one, other, directions[i])
            ):
                break
            distinct.add(pair)
        else:
            break
        alive[fresh] = Cluster.of(places, np.concatenate([alive.pop(k).members for k in pair]))
    return list(alive.values())


class _Judge:
    """The three ways in which two clusters of one image can be different classes."""

    def __init__(self, places: Places, groups: list[Cluster]) -> None:
        main = max(groups, key=lambda group: group.size)
        distances = np.linalg.norm(places.means - main.mean[:, None], axis=0)
        near = places.weights @ (distances < np.exp(main.noise / 2))
        self.places, self.contrast = places, _quantiles(distances, places.weights, [0.985])[0]
        # The image is objects on a background, or else a patchwork.
        self.ground = main.mean if near > 0.5 * places.weights.sum() else None

    def means_differ(
        self, one: Cluster, other: Cluster, direction: np.ndarray, apart: float
    ) -> bool:
        """Whether they are far `apart` for their spreads, or a valley lies between them."""
        if apart < _TOUCHING or min(len(one.members), len(other.members)) < 2:
            return False
        gap = np.linalg.norm(one.mean - other.mean)
        deviation = (np.exp(one.noise / 2) + np.exp(other.noise / 2)) / 2
        if gap < max(_LEAST_CONTRAST * deviation, min(_FEW * deviation, _DWARFED * self.contrast)):
            return False
        windows = witnesses = min(one.independent, other.independent)
        if (
            self.ground is not None
            and gap
            < _AKIN
            * np.linalg.norm([one.mean - self.ground, other.mean - self.ground], axis=1).max()
        ):
            # Cells of one kind differ in brightness, and all places in a cell are one witness.
            sites = min(len(np.unique(self.places.sites[group.members])) for group in (one, other))
            witnesses = min(windows, sites / 2)
        if apart > _APART + _BY_CHANCE / witnesses**0.5:
            return True
        # Seen from the tighter cluster on a logarithmic scale, objects of any brightness stand
        # apart from a background, while haze does not.
        members = np.concatenate([one.members, other.members])
        widths = [np.sqrt(direction @ group.covariance @ direction) for group in (one, other)]
        near, far = (one, other) if widths[0] < widths[1] else (other, one)
        offsets = np.append(direction @ self.places.means[:, members], direction @ far.mean)
        along = np.arcsinh((offsets - direction @ near.mean) / (3 * min(widths)))
        return _valley(self.places, members, along[:-1] / along[-1], windows / witnesses)

    def variances_differ(self, one: Cluster, other: Cluster, apart: float) -> bool:
        """The same for variances. Those of small windows say more about edges than classes."""
        places, gap = self.places, other.noise - one.noise
        if apart < _TOUCHING or abs(gap) < 2 * np.log(_LEAST_RATIO):
            return False
        if min(one.wide, other.wide) < 0.5 or min(len(one.members), len(other.members)) < 2:
            return False
        if apart > _APART + _BY_CHANCE / min(one.independent, other.independent) ** 0.5:
            return True
        members = np.concatenate([one.members, other.members])
        members = members[places.areas[members] > WINDOW**2]
        return _valley(places, members, (np.log(places.variances[members]) - one.noise) / gap)

    def stands_out(self, one: Cluster, other: Cluster, direction: np.ndarray) -> bool:
        """Whether much of the smaller cluster lies far beyond the core of the larger."""
        places, (small, large) = self.places, sorted((one, other), key=lambda group: group.size)
        tail, noise = direction @ places.means[:, small.members], np.exp(large.noise / 2)
        if np.abs(tail - direction @ large.mean).max() < _OUTSTANDING * noise / 2:
            return False
        core, weights = direction @ places.means[:, large.members], places.weights[large.members]
        low, middle, high = _quantiles(core, weights, [0.16, 0.5, 0.84])
        far = np.abs(tail - middle) > _OUTSTANDING * np.hypot((high - low) / 2, noise)
        return bool(far.sum() > 1 and places.weights[small.members] @ far > _MUCH * small.size)


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: list[float]) -> np.ndarray:
    order = np.argsort(values)
    return values[order[np.searchsorted(np.cumsum(weights[order]) / weights.sum(), shares)]]


def _valley(places: Places, members: np.ndarray, position: np.ndarray, echo: float = 1) -> bool:
    """Whether the density dips between two centres, which are at `position` 0 and 1.

    `echo` is how many separate windows repeat each piece of evidence.
    """
    bins = np.clip(position * _BINS + _BINS / 2 + 1, 0, 2 * _BINS + 1).astype(int)
    weights = places.weights[members]
    # Windows overlap, so one independent observation is shared by a quarter of an area of them.
    errors = weights * (weights - 1 + places.areas[members] / 4)
    density, variance = (
        np.convolve(np.bincount(bins, values, 2 * _BINS + 2)[1:-1], np.ones(3), "valid")
        for values in (weights, errors)
    )
    for dip in range(_BINS // 2 - 1, 3 * _BINS // 2):
        peak = min(
            density[:dip].argmax(), dip + 1 + density[dip + 1 :].argmax(), key=density.__getitem__
        )
        margin = _SURE * np.sqrt(echo * (variance[peak] + variance[dip]))
        if density[dip] < min(_VALLEY * density[peak], density[peak] - margin):
            return True
    return False
