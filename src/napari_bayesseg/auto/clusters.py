"""Flat places cut into more clusters than there are classes, and how far apart clusters are."""

from typing import NamedTuple

import numpy as np

from ..engine.fitting import cycle
from ..engine.partition import Partition, spread_labels
from .places import WINDOW, Places, compressed

_SMALL_WINDOW_NOISE = 0.3  # how much a small window's variance counts in placing the seeds
_STEPS = 6  # the clusters need only be compact, not settled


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
    noises = (noises - np.median(noises)) * np.where(
        places.areas > WINDOW**2, 1, _SMALL_WINDOW_NOISE
    )
    features = np.vstack([compressed(places.means), noises])
    labels = spread_labels(features, count, np.random.default_rng(0))
    rows, columns = np.tril_indices(n_channels + 1)
    values = np.vstack([np.ones(n), places.means])
    units = values[rows] * values[columns]
    units[(rows == columns) & (rows > 0)] += places.variances
    partition = Partition(units, labels, count)
    cycle(partition.moments, partition.step, np.full(n_channels, 1e-6), _STEPS, 0)
    found = np.unique(partition.labels)
    return [Cluster.of(places, np.flatnonzero(partition.labels == k)) for k in found]


def separations(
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
