"""A second look at the classes once the sample is labelled: each must earn its place."""

from statistics import NormalDist

import numpy as np

from ..engine.blocks import NONE, block_means, shifted
from ..engine.gaussians import Gaussians
from ..engine.sample import thin, usable_pixels
from ..methods.common import Fit

_ALIKE = 0.08  # nats for each pixel: the evidence between two classes 0.4 deviations apart
_FEWEST = 6  # pixels
_RARE = 0.1  # of the class that it resembles most
# Pixels for each side on the border: discs of radius 3, bands 4 wide, and discs of radius 6.
_SPECKS, _THIN, _RAGGED = 1.2, 1.5, 2.5
_LEAST_EDGE, _CRISP_EDGE = 0.2, 0.5  # a sharp edge scores 1, an even slope 0, and a halo less
_ENCLOSED, _CORE = 0.9, 12.0  # of a core's border; nats for each pixel, or five deviations
_EDGE_BLURS, _SOFT = (
    1.7,
    1.0,
)  # blur widths to either end of an edge; pixels of blur that make cores
_SIZEABLE = 0.15  # of a class's border: a shorter contact says little about the class
_CLEAR = 6.0  # deviations from the background at which even soft blobs are objects
_BETA_FOR_SIZE = 2.2  # a third of the evidence that a pixel can give, in nats
_SHARES = np.arange(1, 10) / 10
_DECILES = [NormalDist().inv_cdf(share) for share in _SHARES]
_NORMAL, _OUTLIER = 0.03, 4.5  # the largest error in a decile's share; deviations
_FEWEST_BLOCKS = 200
_CROSSINGS = 2048


def false_class(planes: np.ndarray, labels: np.ndarray, found: Fit) -> tuple[int, int] | None:
    """A class that should go and the one that should take its pixels, or None if all may stay."""
    gaussians, count = found.gaussians, len(found.gaussians.counts)
    if count == 1:
        return None
    sizes = np.array([np.count_nonzero(labels == k) for k in range(count)])
    reach = max(3, round(_EDGE_BLURS * found.blur))
    lengths, edges = _borders(planes, labels, gaussians.means, reach)
    evidence = _divergences(gaussians)
    for k in np.argsort(sizes):
        other, border = int(evidence[k].argmin()), lengths[k].sum()
        # A rare or ragged class must be worth its outline, and twice that if it is only specks.
        price = max(found.beta, 1) * border * (1 + (sizes[k] < _SPECKS * border))
        suspect = sizes[k] < max(_RARE * sizes[other], _RAGGED * border)
        unpaid = suspect and evidence[k, other] * sizes[k] <= price
        rim = (
            found.blur > 0
            and sizes[k] < _THIN * border
            and _between(k, gaussians.means, lengths[k])
        )
        if unpaid or rim or sizes[k] < _FEWEST or evidence[k, other] < _ALIKE:
            return int(k), other
    # A class that is only ever the middle of a like one is its bright core, unless it is crisp.
    cores = (lengths > _ENCLOSED * lengths.sum(1, keepdims=True)) & (evidence < _CORE)
    cores &= count > 2 and found.blur > _SOFT
    margins = edges - np.where(cores, _CRISP_EDGE, _LEAST_EDGE)
    margins[~_needs_edge(gaussians, sizes, lengths)] = np.inf
    k, other = divmod(int(margins.argmin()), count)
    return (k, other) if margins[k, other] < 0 else None


def most_beta(labels: np.ndarray, count: int) -> float:
    """The strongest prior under which the class of the smallest objects keeps them.

    Few boundaries make for a high estimate, and a pixel's evidence is limited, so that spots
    of a few pixels would be smoothed away however bright they are.
    """
    sizes, borders = np.zeros((2, count))
    for k in range(count):
        own = labels == k
        sizes[k] = np.count_nonzero(own)
        borders[k] = sum(np.count_nonzero(own[a] != own[b]) for a, b in map(shifted, (1, 2)))
    return _BETA_FOR_SIZE * float(np.min((sizes + 1) / (borders + 1)))


def is_noise(planes: np.ndarray) -> bool:
    """Whether pixels and blocks alike are one Gaussian, as noise is however it was smoothed."""
    for values in (planes, block_means(planes, (1, 8, 8))):
        for row in np.sort(usable_pixels(values, values.size if values is not planes else 4096)):
            if len(row) < _FEWEST_BLOCKS:
                return False
            deviates = (row - row.mean()) / (row.std() + 1e-30)
            shares = np.searchsorted(deviates, _DECILES) / len(row)
            if max(-deviates[0], deviates[-1]) > _OUTLIER or abs(shares - _SHARES).max() > _NORMAL:
                return False
    return True


def _between(k: int, means: np.ndarray, lengths: np.ndarray) -> bool:
    """Whether class `k` borders on two classes of which it could be a blend."""
    sides = means[lengths > _SIZEABLE * lengths.sum()] - means[k]
    sides /= np.linalg.norm(sides, axis=1, keepdims=True) + 1e-30
    return bool((sides @ sides.T < -0.8).any())


def _divergences(gaussians: Gaussians) -> np.ndarray:
    """What a pixel of each class (rows) would lose under each other one: Kullback and Leibler."""
    means, covariances = gaussians.means, gaussians.covariances
    precisions, gaps = np.linalg.inv(covariances), means[:, None] - means
    spread = np.einsum("kij,lji->kl", covariances, precisions) - means.shape[1]
    shift = np.einsum("kli,lij,klj->kl", gaps, precisions, gaps)
    found = (spread + shift) / 2 + gaussians.offsets - gaussians.offsets[:, None]
    np.fill_diagonal(found, np.inf)
    return found


def _needs_edge(gaussians: Gaussians, sizes: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The pairs (smaller, larger) that differ in mean and share a good part of a border."""
    deviations = np.sqrt(np.linalg.eigvalsh(gaussians.covariances)[:, -1])
    gaps = np.linalg.norm(gaussians.means[:, None] - gaussians.means, axis=2)
    pairs = (lengths > _SIZEABLE * lengths.sum(1, keepdims=True)) & (sizes[:, None] <= sizes)
    pairs &= gaps > (2 * _ALIKE) ** 0.5 * np.maximum.outer(deviations, deviations)
    return pairs & (gaps < _CLEAR * deviations) if len(sizes) == 2 else pairs


def _borders(
    planes: np.ndarray, labels: np.ndarray, means: np.ndarray, reach: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each pair of classes, the length of their border and how much of an edge it is.

    At an edge the image changes more across the border than just before or after it. The border
    of a halo lies on the flank of another edge, and one through haze on an even slope.
    """
    count = len(means)
    lengths, changes = np.zeros(count**2), np.zeros((3, count**2))
    offsets = np.array([[2 - 3 * reach], [1 - reach], [reach], [3 * reach - 1]])
    for axis in (1, 2):  # optics blur more along z, and slices may be thick
        one, other = (labels[side] for side in shifted(axis))
        index = np.flatnonzero((one != other) & (one != NONE) & (other != NONE))
        at = list(np.unravel_index(index[thin(len(index), _CROSSINGS)], one.shape))
        first, second = one[*at].astype(int), other[*at].astype(int)
        pairs = first * count + second
        lengths += np.bincount(pairs, None, count**2) * max(1, len(index) / _CROSSINGS)
        at[axis] = (at[axis] + offsets).clip(0, labels.shape[axis] - 1)
        gaps = (means[second] - means[first]).T
        profile = (planes[:, *at] * (gaps / ((gaps**2).sum(0) + 1e-30))[:, None]).sum(0)
        steps = np.diff(profile, axis=0)
        steps /= np.abs(steps).sum(0) + 0.5  # a few huge steps must not outvote the rest
        for total, step in zip(changes, np.where(np.isnan(steps), 0, steps), strict=True):
            total += np.bincount(pairs, step, count**2)
    before, across, after = changes.reshape(3, count, count)
    sides = np.maximum(before + after.T, after + before.T)
    shared = lengths.reshape(count, count)
    return shared + shared.T, 1 - sides / np.maximum(across + across.T, 1e-9)
