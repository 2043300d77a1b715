"""From moments to Gaussians. A class's mean is a surface: a constant, or a facet with terms."""

import math
from typing import NamedTuple

import numpy as np

from .jit import kernel

DEAD = 1e30  # the cost of a class without pixels: finite, so that sums of costs stay ordered
_RANK = 1e-10  # a pivot below this share of its diagonal is rounding, and its term is skipped
# So is a channel that varies by this share of its floor: the floor would magnify its huge slope.
_FAINT = 1e-4


class Gaussians(NamedTuple):
    """Classes in the form that costs need: ``-ln p(v) = |whitener @ v|**2 / 2 + offset``.

    Attributes
    ----------
    whiteners : (class, channel, 1 + term + channel)
    offsets : (class,)
    counts : (class,)
        The weight of the pixels that each was fitted to.
    """

    whiteners: np.ndarray
    offsets: np.ndarray
    counts: np.ndarray

    @classmethod
    def from_moments(cls, moments: np.ndarray, floor: np.ndarray) -> "Gaussians":
        """The likeliest Gaussians whose variances are at least `floor` (channel,).

        The floor holds for each channel's variance given the channels before it. That keeps the
        covariance invertible, and this is the exact optimum under it, so a descent cannot rise.
        """
        whiteners = np.zeros((len(moments), len(floor), math.isqrt(2 * moments.shape[1])))
        offsets = np.empty(len(moments))
        _solve(moments, floor, whiteners, offsets)
        return cls(whiteners, offsets, moments[:, 0].copy())

    @classmethod
    def from_parameters(
        cls, surfaces: np.ndarray, covariances: np.ndarray, counts: np.ndarray
    ) -> "Gaussians":
        """The inverse of the properties `surfaces` and `covariances`."""
        roots = np.linalg.cholesky(covariances)
        inverse = np.tril(np.linalg.inv(roots))
        offsets = np.log(np.sqrt(2 * np.pi) * np.diagonal(roots, 0, 1, 2)).sum(1)
        return cls(np.concatenate([-inverse @ surfaces, inverse], axis=2), offsets, counts)

    @property
    def surfaces(self) -> np.ndarray:
        """Coefficients (class, channel, 1 + term) of each class's mean."""
        return -self._roots @ self.whiteners[:, :, : -self.whiteners.shape[1]]

    @property
    def means(self) -> np.ndarray:
        """(class, channel). For a facet, its value at the middle of the image."""
        return self.surfaces[:, :, 0]

    @property
    def covariances(self) -> np.ndarray:
        """(class, channel, channel)."""
        roots = self._roots
        return roots @ roots.mT

    @property
    def proportions(self) -> np.ndarray:
        """Each class's share of the pixels."""
        return self.counts / self.counts.sum()

    @property
    def _roots(self) -> np.ndarray:
        return np.linalg.inv(self.whiteners[:, :, -self.whiteners.shape[1] :])

    def take(self, index: np.ndarray) -> "Gaussians":
        """The classes at `index`."""
        return Gaussians(self.whiteners[index], self.offsets[index], self.counts[index])

    def moment_prices(self) -> np.ndarray:
        """(class, moment): a set of pixels costs a class the product of this with its moments."""
        size = self.whiteners.shape[2]
        prices = np.zeros((len(self.offsets), size * (size + 1) // 2))
        _prices(self.whiteners, self.offsets, prices)
        return prices


@kernel
def _solve(
    moments: np.ndarray, floor: np.ndarray, whiteners: np.ndarray, offsets: np.ndarray
) -> None:
    # Gaussian elimination regresses each variable on those before it. The row operations, kept
    # in `residual`, then turn a pixel into residuals that are independent.
    n_classes, n_channels, size = whiteners.shape
    products, residual = np.empty((size, size)), np.empty((size, size))
    for k in range(n_classes):
        count = moments[k, 0]
        for i in range(size):
            for j in range(size):
                products[i, j] = moments[k, max(i, j) * (max(i, j) + 1) // 2 + min(i, j)]
                residual[i, j] = i == j
        offsets[k] = 0.0 if count > 1e-6 else DEAD
        for i in range(size):
            pivot, channel = products[i, i], i - (size - n_channels)
            if channel >= 0:
                variance = max(pivot / max(count, 1e-6), floor[channel])
                offsets[k] += 0.5 * math.log(2 * math.pi * variance)
                for j in range(i + 1):
                    whiteners[k, channel, j] = residual[i, j] / math.sqrt(variance)
            least = _FAINT * floor[channel] * count if channel >= 0 else 1e-30
            if count > 1e-6 and pivot > _RANK * moments[k, i * (i + 3) // 2] + least:
                for row in range(i + 1, size):
                    factor = products[row, i] / pivot
                    for j in range(size):
                        products[row, j] -= factor * products[i, j]
                        residual[row, j] -= factor * residual[i, j]


@kernel
def _prices(whiteners: np.ndarray, offsets: np.ndarray, prices: np.ndarray) -> None:
    for k in range(len(offsets)):
        prices[k, 0] = offsets[k]
        for channel in range(whiteners.shape[1]):
            m, row = 0, whiteners[k, channel]
            for i in range(len(row)):
                for j in range(i + 1):
                    prices[k, m] += row[i] * row[j] * (0.5 if i == j else 1.0)
                    m += 1
