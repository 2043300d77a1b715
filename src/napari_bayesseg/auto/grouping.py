"""Counting classes: cut the flat places into too many clusters, and join those that are one.

Two clusters are different classes if few places lie between them, in mean or in variance.
"""

from typing import NamedTuple

import numpy as np

from ..engine.fitting import cycle
from ..engine.partition import Partition, spread_labels
from .places import WINDOW, Places, compressed

_LEAST_CONTRAST = 0.5  # between means, in deviations of a pixel: nobody sees less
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


class Cluster(NamedTuple):
    """Some places, and their summary."""

    members: np.ndarray
    mean: np.ndarray
    covariance: np.ndarray
    noise: float  # the mean of ln(variance)
    noise_spread: float
    wide: float  # the share with a grown window
    size: float  # how many places it stands for
    independent: float  # how many separate observations it holds

    @classmethod
    def of(cls, places: Places, members: np.ndarray) -> "Cluster":
        """Summarise the places at the indices `members`."""
        size = places.weights[members].sum()
        weights = places.weights[members] / size
        means, logs = places.means[:, members], np.log(places.variances[members])
        mean, noise = (means * weights).sum(1), logs @ weights
        offsets, errors = means - mean[:, None], weights / places.areas[members]
        # A few places may agree by chance, so their spread is at least what noise would give.
        least = np.eye(len(mean)) * (places.variances[members] @ errors) / len(members) ** 0.5
        covariance = np.einsum("in,jn->ij", offsets * weights, offsets) + least
        spread = np.sqrt((logs - noise) ** 2 @ weights + 2 * errors.sum() / len(mean))
        wide = weights @ (places.areas[members] > WINDOW**2)
        independent = min(len(members), 4 * size * errors.sum())
        return cls(members, mean, covariance, noise, spread, wide, size, independent)


def clusters(places: Places, count: int) -> list[Cluster]:
    """About `count` clusters, by a descent on each place's mean and variance."""
    n_channels, n = places.means.shape
    noises = np.log(places.variances)
    noises = (noises - np.median(noises)) * np.where(places.areas > WINDOW**2, 1, 0.3)
    features = np.vstack([compressed(places.means), noises])
    labels = spread_labels(features, count, np.random.default_rng(0))
    rows, columns = np.tril_indices(n_channels + 1)
    values = np.vstack([np.ones(n), places.means])
    units = values[rows] * values[columns]
    units[(rows == columns) & (rows > 0)] += places.variances
    partition = Partition(units, labels, count)
    cycle(partition.moments, partition.step, np.full(n_channels, 1e-6), 6, 0)
    found = np.unique(partition.labels)
    return [Cluster.of(places, np.flatnonzero(partition.labels == k)) for k in found]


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
    alive, ground = dict(enumerate(groups)), _background(places, groups)
    for fresh in range(len(groups), 2 * len(groups) - 1):
        names = np.array(list(alive))
        first, second = np.triu_indices(len(names), 1)
        directions, by_mean, by_noise = _separations(list(alive.values()), first, second)
        for i in np.argsort(np.hypot(by_mean, by_noise)):
            pair = int(names[first[i]]), int(names[second[i]])
            if pair not in distinct:
                one, other = alive[pair[0]], alive[pair[1]]
                if not (
                    _distinct(places, one, other, directions[i], by_mean[i], by_noise[i], ground)
                    or _outstanding(places, one, other, directions[i])
                ):
                    break
                distinct.add(pair)
        else:
            break
        alive[fresh] = Cluster.of(places, np.concatenate([alive.pop(k).members for k in pair]))
    return list(alive.values())


def _background(places: Places, groups: list[Cluster]) -> np.ndarray | None:
    """The level of the background, if the image is objects on one and not a patchwork."""
    main = max(groups, key=lambda group: group.size)
    near = np.linalg.norm(places.means - main.mean[:, None], axis=0) < np.exp(main.noise / 2)
    return main.mean if places.weights @ near > 0.5 * places.weights.sum() else None


def _separations(
    groups: list[Cluster], first: np.ndarray, second: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair: Fisher's direction, and the distances in mean and variance over spreads."""
    means, covariances, noises, spreads = (np.array([g[i] for g in groups]) for i in (1, 2, 3, 4))
    gaps = means[second] - means[first]
    directions = np.linalg.solve(covariances[first] + covariances[second], gaps[..., None])[..., 0]
    directions /= np.linalg.norm(directions, axis=1, keepdims=True) + 1e-300
    widths = sum(
        np.sqrt(np.einsum("pi,pij,pj->p", directions, covariances[side], directions))
        for side in (first, second)
    )
    by_noise = np.abs(noises[first] - noises[second]) / (spreads[first] + spreads[second])
    return directions, (gaps * directions).sum(1) / (widths + 1e-300), by_noise


def _distinct(
    places: Places,
    one: Cluster,
    other: Cluster,
    direction: np.ndarray,
    by_mean: float,
    by_noise: float,
    ground: np.ndarray | None,
) -> bool:
    if min(len(one.members), len(other.members)) < 2:
        return False
    members = np.concatenate([one.members, other.members])
    independent = separate = min(one.independent, other.independent)
    deviation = (np.exp(one.noise / 2) + np.exp(other.noise / 2)) / 2
    if ground is not None and np.linalg.norm(one.mean - other.mean) < _AKIN * max(
        np.linalg.norm(group.mean - ground) for group in (one, other)
    ):
        # Cells of one kind differ in brightness, and all places in a cell are then one witness.
        separate = min(
            separate, *(len(np.unique(places.sites[g.members])) / 2 for g in (one, other))
        )
    chance = _BY_CHANCE / separate**0.5
    if by_mean > _TOUCHING and np.linalg.norm(one.mean - other.mean) > _LEAST_CONTRAST * deviation:
        if by_mean > _APART + chance:
            return True
        # Seen from the tighter cluster on a logarithmic scale, objects of any brightness stand
        # apart from a background, while haze does not.
        widths = [np.sqrt(direction @ group.covariance @ direction) for group in (one, other)]
        near, far = (one, other) if widths[0] < widths[1] else (other, one)
        offsets = np.c_[places.means[:, members], far.mean] - near.mean[:, None]
        along = np.arcsinh(np.einsum("i,in->n", direction, offsets) / (3 * min(widths)))
        if _valley(places, members, along[:-1] / along[-1], independent / separate):
            return True
    # A small window's variance says more about edges than about its class.
    gap = other.noise - one.noise
    if (
        by_noise < _TOUCHING
        or abs(gap) < 2 * np.log(_LEAST_RATIO)
        or min(one.wide, other.wide) < 0.5
    ):
        return False
    members = members[places.areas[members] > WINDOW**2]
    position = (np.log(places.variances[members]) - one.noise) / gap
    return by_noise > _APART + chance or _valley(places, members, position)


def _outstanding(places: Places, one: Cluster, other: Cluster, direction: np.ndarray) -> bool:
    """Whether much of the smaller cluster lies far beyond the core of the larger."""
    small, large = sorted((one, other), key=lambda group: group.size)
    tail = direction @ places.means[:, small.members]
    if np.abs(tail - direction @ large.mean).max() < _OUTSTANDING * np.exp(large.noise / 2) / 2:
        return False
    core, weights = direction @ places.means[:, large.members], places.weights[large.members]
    order = np.argsort(core)
    shares = np.cumsum(weights[order]) / large.size
    low, middle, high = core[order][np.searchsorted(shares, [0.16, 0.5, 0.84])]
    extent = np.sqrt(((high - low) / 2) ** 2 + np.exp(large.noise))
    far = np.abs(tail - middle) > _OUTSTANDING * extent
    return bool(far.sum() > 1 and places.weights[small.members] @ far > _MUCH * small.size)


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
