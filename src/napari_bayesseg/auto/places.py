"""Flat places: small windows that lie within one class, and so show it without rims."""

from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from ..engine.blocks import block_means, shifted
from ..engine.moments import block_moments
from ..engine.sample import thin, usable_pixels

WINDOW = 4  # pixels across the smallest window; windows start every second pixel
_DOUBLINGS = 2  # where the image stays flat a window grows to 8 and 16, to see through noise
_MOST = 3000
_SITE = 32  # pixels across a cell, roughly; stacks show one in an eighth as many slices
_LINEAR = 3  # deviations of the noise
_FLAT, _HOLLOW, _EVEN = 1.5, 2.5, 1.3  # normal deviates of the tests for a slope, a gap, a blend
_FLATTEST = 0.25  # of the windows: all but a fine pattern have this many within one class
_LEAST_VARIANCE = 0.1  # of the noise, so that clipped windows have a logarithm


class Places(NamedTuple):
    """A weighted sample of flat places, in which rare kinds are kept whole.

    Attributes
    ----------
    means : (channel, place)
    variances : (place,)
        Between neighbouring pixels, averaged over the channels.
    areas : (place,)
        Pixels that the mean and variance were taken over.
    weights : (place,)
        How many places each one stands for.
    sites : (place,)
        A number that is the same for places about one object's width apart.
    moments : (moment, place)
        Of the pixels in the smallest window, times the weight.
    roughness : float
        How many times more the flattest windows slope than they would in white noise.
    """

    means: np.ndarray
    variances: np.ndarray
    areas: np.ndarray
    weights: np.ndarray
    sites: np.ndarray
    moments: np.ndarray
    roughness: float


def flat_places(planes: np.ndarray) -> Places:
    """Find the flat places of planes (channel, z, y, x) that are in units of the noise."""
    cells = block_means(planes, (1, 2, 2))
    means = _quartets(cells, 1).mean(0)
    variances = _quartets(_cell_variances(planes, cells), 1).mean(0) + np.float32(_LEAST_VARIANCE)
    flat, roughness = _flat(means, variances)
    best_means, best_variances = means.copy(), variances.copy()
    areas, even = np.full(flat.shape, WINDOW**2), ~np.isnan(variances)
    for doubling in range(_DOUBLINGS):
        lag, area = 2 << doubling, WINDOW**2 * 4**doubling
        parts, noises = _quartets(means, lag), _quartets(variances, lag)
        means, variances = parts.mean(0), noises.mean(0)
        # Four windows are one if their means and their variances differ no more than noise does.
        misfit = area * ((parts - means) ** 2).sum((0, 1)) / (roughness * variances)
        misfit += 3 / 8 * area * len(planes) * ((noises / variances - 1) ** 2).sum(0) / roughness
        even = _quartets(even, lag).all(0) & (misfit < _chi_squared(3 * len(planes) + 3, _EVEN))
        middle: tuple = (..., *(slice(lag - 1, lag - 1 + n) for n in even.shape[1:]))
        for best, value in ((best_means, means), (best_variances, variances), (areas, 4 * area)):
            np.copyto(best[middle], value, where=even)
    index = np.flatnonzero(flat)
    means = best_means.reshape(len(planes), -1).take(index, axis=1)
    chosen, weights = _keep_rare(means, best_variances.take(index))
    index = index[chosen]
    z, y, x = np.unravel_index(index, flat.shape)
    moments = _window_moments(planes, z, y, x) * weights
    sites = (z // (_SITE // 8) * flat.shape[1] + 2 * y // _SITE) * flat.shape[2] + 2 * x // _SITE
    variances = best_variances.take(index).astype(float)
    return Places(
        means[:, chosen].astype(float),
        variances,
        areas.take(index),
        weights,
        sites,
        moments,
        roughness,
    )


def single_pixels(planes: np.ndarray) -> Places:
    """Pixels as places, for a pattern too fine for any window."""
    pixels = usable_pixels(planes, 3 * _MOST)
    moments, ones = (
        block_moments(pixels[:, None, None], (1, 1, 1))[:, 0, 0],
        np.ones(pixels.shape[1]),
    )
    return Places(pixels.astype(float), ones, 4 * ones, ones, np.arange(len(ones)), moments, 1.0)


def compressed(means: np.ndarray) -> np.ndarray:
    """Means (channel, place) on a scale that is linear near their median, and then logarithmic."""
    offsets = means - _level(means)[:, None]
    distance = np.sqrt((offsets**2).sum(0)) / _LINEAR + 1e-6
    return offsets * (np.arcsinh(distance) / distance)


def _quartets(values: np.ndarray, lag: int) -> np.ndarray:
    """The corners of every square of side `lag` within a plane, along a new first axis."""
    ends = slice(None, -lag), slice(lag, None)
    return np.stack([values[..., y, x] for y in ends for x in ends])


def _cell_variances(planes: np.ndarray, cells: np.ndarray) -> np.ndarray:
    height, width = 2 * cells.shape[2], 2 * cells.shape[3]
    total = np.zeros(cells.shape[1:], np.float32)
    for y, x in np.ndindex(2, 2):
        total += ((planes[:, :, y:height:2, x:width:2] - cells) ** 2).sum(0)
    return total / np.float32(3 * len(planes))


def _flat(means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, float]:
    """Where the image has no slope beyond its noise, or a crest; and how rough the image is.

    A crest leads away from the image's main level. A hollow that leads back to it is a gap
    between objects, too narrow to show the background.

    Texture and correlated noise make every window slope more than white noise would. Roughness
    is that excess, measured on the flattest windows.
    """
    slopes, steep, hollow = np.zeros((3, *variances.shape), np.float32)
    rise, unit = means - _level(means)[:, None, None, None], np.float32(WINDOW**2 / 2) / variances
    for axis in range(3) if means.shape[1] > 1 else (1, 2):
        first, second = shifted(axis)
        ahead, behind = np.zeros_like(means), np.zeros_like(means)
        steps = means[second] - means[first]
        ahead[first] = behind[second] = np.where(np.isnan(steps), np.float32(0), steps)
        slope, bend = ((ahead + behind) ** 2).sum(0) * unit, ahead - behind
        slopes += slope
        steep += slope * ((ahead * behind).sum(0) >= 0)
        hollow += (bend * bend).sum(0) * unit * ((bend * rise).sum(0) > 0)
    freedom = len(means) * (3 if means.shape[1] > 1 else 2)
    known = slopes[~np.isnan(slopes)]
    usual = np.quantile(known[thin(len(known), 2048)], _FLATTEST) if len(known) else 0
    roughness = max(1.0, float(usual) / _chi_squared(freedom, NormalDist().inv_cdf(_FLATTEST)))
    flat = steep < roughness * _chi_squared(freedom, _FLAT)
    return flat & (hollow < roughness * _chi_squared(freedom, _HOLLOW)), roughness


def _level(means: np.ndarray) -> np.ndarray:
    """The median of each channel, from a sample."""
    values = usable_pixels(means, 511)
    return np.median(values, axis=1) if values.size else np.zeros(len(means), means.dtype)


def _chi_squared(freedom: int, deviate: float) -> float:
    """The quantile at a normal deviate, after Wilson and Hilferty."""
    spread = 2 / (9 * freedom)
    return freedom * (1 - spread + deviate * spread**0.5) ** 3


def _keep_rare(means: np.ndarray, variances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Thin the places to about `_MOST`, taking only from the common kinds: indices and weights."""
    if len(variances) <= _MOST:
        return np.arange(len(variances)), np.ones(len(variances))
    cells = np.round(compressed(means) / len(means)).astype(int)
    kinds = np.round(np.log(variances)).astype(int)
    for cell in cells:
        kinds = kinds * 31 + cell
    kinds %= 4093
    counts = np.bincount(kinds)
    quotas = np.geomspace(1, _MOST, 40)
    totals = np.minimum(counts[counts > 0], quotas[:, None]).sum(1)
    weights = np.maximum(1, counts / np.interp(_MOST, totals, quotas))[kinds]
    chosen = np.flatnonzero(np.random.default_rng(0).random(len(kinds)) * weights < 1)
    return chosen, weights[chosen]


def _window_moments(planes: np.ndarray, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    dy, dx = np.divmod(np.arange(WINDOW**2), WINDOW)
    index = (z * planes.shape[2] + 2 * y + dy[:, None]) * planes.shape[3] + 2 * x + dx[:, None]
    pixels = planes.reshape(len(planes), 1, -1).take(index, axis=2)
    return block_moments(pixels, (1, WINDOW**2, 1))[:, 0, 0]
