"""What a sample of images says of their objects: bright or dark, how large and how strong.

Noise and texture make bright and dark blobs alike, and objects do not. So the blobs of the other
sign serve throughout as the measure of chance.
"""

import math
from typing import NamedTuple

import numpy as np

from ..engine.blobs import Blobs

# Below the first of each a blob has no outline. Above the second, a blurred disc's, is no gain.
SHARPNESS_RANGE, ROUNDNESS_RANGE = (0.38, 0.7), (0.2, 0.7)
# Above this roundness a blob is outlined on all sides.
CLEARLY_ROUND = 0.35
# A filament, a band or a long nucleus, outlined on two sides, counts this much beside a disc.
RIDGE_CREDIT = 0.25
# In pixel noises: a fainter blob is a ripple of the light, and one this strong gets half credit.
LEAST_CONTRAST, SURE_CONTRAST = 1.0, 2.0
# Uneven light makes soft, faint blobs at the border. There a blob must be this sharp and strong.
CUT_SHARPNESS, CUT_CONTRAST = 0.5, 4.0

# Powers of radius and response in a blob's weight. Size counts for more than the outline, so that
# specks in nuclei do not win, and less than the area, so that one clump of debris does not.
POPULATION_POWERS = (1.3, 0.4)
# For bright against dark the strongest blobs decide, since gaps between objects are weaker.
POLARITY_POWERS = (2.0, 1.3)

# Radii or contrasts within about this many doublings belong to one population.
KERNEL_WIDTH = 0.6
# Blobs of the other sign are subtracted with a surplus, since shot noise leans to the bright side.
SURPLUS = 1.5
# A blob above this radius that the border cuts may be the ground in a corner.
CORNER_RADIUS = 20
# A lone blob may be debris, and counts half. Saturated ones need this many more for the same.
CLIPPED_DOUBT = 20
# The dim end is this share of the clearly round objects, if there are enough of them.
DIM_SHARE, DIM_FEWEST = 0.15, 4
# It undoes a little of the weight's bias to bright blobs.
DIM_POWER = -0.2


class Population(NamedTuple):
    """The typical object's radius in pixels and its contrast, and the contrast of dim ones."""

    radius: float
    contrast: float
    dim: float


def brightness_odds(blobs: Blobs, noise: float) -> tuple[float, float]:
    """Doublings by which bright blobs outweigh dark ones: by their outlines, and by sheer strength.

    The first tells packed cells from their gaps, and the second sees vessels, which are not round.
    """
    # What lies mostly outside the image may be the ground around an object.
    outlined = _weights(blobs, noise, POLARITY_POWERS) * blobs.visible
    return _odds(blobs, outlined), _odds(blobs, blobs.response * np.square(blobs.response))


def find_population(blobs: Blobs, noise: float, sign: int) -> Population | None:
    """The peak of a smooth histogram of blobs over radius and contrast, or None if it is empty."""
    weight = _weights(blobs, noise, POPULATION_POWERS)
    blobs, weight = Blobs(*np.array(blobs)[:, weight > 0]), weight[weight > 0]
    own = blobs.sign == sign
    if not own.any():
        return None
    radii, by_radius = _kernels(blobs.radius)
    contrasts, by_contrast = _kernels(blobs.contrast)
    # The corners around one large object are no measure of chance.
    corner = (blobs.visible < 1) & (blobs.radius > CORNER_RADIUS)
    net = np.where(own, weight, -SURPLUS * weight * ~corner)
    excess = np.maximum((by_radius * net) @ by_contrast.T, 0)
    members = by_radius[:, own] * weight[own]
    count = members.sum(1) ** 2 / (members**2).sum(1)
    doubt = 1 + CLIPPED_DOUBT * (noise > 0) * (members @ blobs.clipped[own]) / members.sum(1)
    best = (excess.sum(1) * count / (count + doubt)).argmax()
    # All that is left may be the far tail of a kernel.
    if excess[best].sum() < 1e-3 * (members @ by_contrast.sum(0)[own]).max():
        return None
    typical = _quantile(contrasts, excess[best], 0.5)
    clear = np.maximum(blobs.roundness - CLEARLY_ROUND, 0) * blobs.contrast**DIM_POWER
    clear *= net * by_radius[best]
    enough = clear.sum() > DIM_FEWEST * abs(clear).max()
    dim = _quantile(contrasts, (by_contrast @ clear).clip(0), DIM_SHARE) if enough else typical
    return Population(float(radii[best]), typical, min(dim, typical))


def _weights(blobs: Blobs, noise: float, powers: tuple[float, float]) -> np.ndarray:
    """Each blob's say: none unless it looks like a whole, outlined object."""
    credit = np.interp(blobs.roundness, ROUNDNESS_RANGE, (0, 1))
    credit += np.interp(blobs.sharpness, SHARPNESS_RANGE, (0, RIDGE_CREDIT))
    credit *= blobs.sharpness > SHARPNESS_RANGE[0]
    credit *= blobs.visible**2 / (1 + (SURE_CONTRAST * noise / blobs.contrast) ** 2)
    convincing = (blobs.sharpness > CUT_SHARPNESS) & (blobs.contrast > CUT_CONTRAST * noise)
    credit *= np.where(blobs.visible < 1, convincing, blobs.contrast > LEAST_CONTRAST * noise)
    return credit * blobs.radius ** powers[0] * blobs.response ** powers[1]


def _odds(blobs: Blobs, votes: np.ndarray) -> float:
    """Of bright against dark, in doublings."""
    dark, bright = np.bincount(blobs.sign > 0, votes, 2) + 1e-3 * votes.sum() + 1e-300
    return math.log2(bright / dark)


def _kernels(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A grid of up to 12 doublings in quarters, and each value's weight at each of its points."""
    logs = np.log2(values, dtype=np.float32)
    grid = logs.max() - np.arange(min(np.ptp(logs), 12) * 4 + 1, dtype=np.float32)[::-1] / 4
    # The limit keeps the weights out of the slow range of tiny floats.
    distance = np.minimum(abs(logs - grid[:, None]) / KERNEL_WIDTH, 8)
    return 2.0**grid, np.exp(-0.5 * distance**2)


def _quantile(grid: np.ndarray, weights: np.ndarray, share: float) -> float:
    return float(np.interp(share * weights.sum(), weights.cumsum() - weights / 2, grid))
