"""The camera's part in an image: its noise, which sets the unit of contrast, and its hot pixels."""

import numpy as np

from ..engine.blocks import shifted
from ..engine.sample import thin

MOST_COMPONENTS = 8  # enough to hold the means of nine classes apart
_PAIRS = 8192
_KEPT, _KEPT_VARIANCE = 0.9, 0.623  # the smallest 90% of normal draws have this variance
_LEAST_NOISE = 1e-4  # of a channel's variance, for images that have no noise
# Of the correlation between channels. Taking it out brings up hue, which parts stains that overlap
# in brightness. But a given count should go to the boldest differences, so then less is taken.
_TO_COUNT, _TO_DIVIDE = 0.9, 0.6
_SPIKE, _SPIKE_RANGES = 6, 3  # a hot pixel's least height, in noise and in its surroundings' range


def whitening(planes: np.ndarray, floor: np.ndarray, counting: bool) -> np.ndarray:
    """A matrix (component, channel) that gives the noise a variance of 1.

    Noise is measured between neighbouring pixels, less the largest differences, which are edges.
    Of many channels, only the combinations with the most signal for their noise are kept.
    """
    rows = planes.reshape(len(planes), -1)
    index = np.flatnonzero(~np.isnan(rows[-1, 1:] + rows[-1, :-1]))
    index = index[thin(len(index), _PAIRS)]
    values = rows.take(index, axis=1).astype(float)
    steps = rows.take(index + 1, axis=1) - values
    squares = np.sort(steps**2)[:, : int(_KEPT * len(index))]
    noise = squares.sum(1) / (2 * _KEPT_VARIANCE * max(squares.shape[1], 1))
    deviations = np.maximum(noise, np.maximum(floor, _LEAST_NOISE)) ** 0.5
    steps = (steps / deviations[:, None]).clip(-3, 3)
    steps /= np.linalg.norm(steps, axis=1, keepdims=True) + 1e-30
    correlations = (_TO_COUNT if counting else _TO_DIVIDE) * np.einsum("in,jn->ij", steps, steps)
    np.fill_diagonal(correlations, 1)
    matrix = np.tril(np.linalg.inv(np.linalg.cholesky(correlations))) / deviations
    if len(planes) > MOST_COMPONENTS:
        values -= values.sum(1, keepdims=True) / max(len(index), 1)
        signal = matrix @ np.einsum("in,jn->ij", values, values) @ matrix.T
        matrix = np.linalg.eigh(signal)[1].T[: -MOST_COMPONENTS - 1 : -1] @ matrix
    return matrix


def remove_spikes(planes: np.ndarray) -> None:
    """Replace, in place, single pixels that stand far out from all around them.

    Optics spread any real point over its neighbours, which is how it differs from a hot pixel.
    The planes are in units of the noise.
    """
    dy, dx = np.array([[0, 0, 1, -1, 0, 0, 2, -2], [1, -1, 0, 0, 2, -2, 0, 0]])[:, :, None]
    height, width = planes.shape[2:]
    for plane in planes:
        suspect, usable = np.zeros(plane.shape, bool), ~np.isnan(plane)
        for first, second in map(shifted, (1, 2)):
            steps = plane[second] - plane[first]
            no_fall, no_rise = steps > -_SPIKE, steps < _SPIKE  # a missing neighbour is neither
            for after, before in (no_fall, no_rise), (no_rise, no_fall):
                peak = usable.copy()
                peak[first] &= ~after
                peak[second] &= ~before
                suspect |= peak
        z, y, x = np.unravel_index(np.flatnonzero(suspect), plane.shape)
        ring = plane[z, (y + dy) % height, (x + dx) % width]
        ring[((y + dy) // height != 0) | ((x + dx) // width != 0)] = np.nan
        # The highest and the lowest neighbour are passed over: either may be hot as well.
        ring, known = np.sort(ring, axis=0), (~np.isnan(ring)).sum(0)
        low, high = ring[1], ring[known - 2, np.arange(len(known))]
        level = (high + low) / 2
        spike = (np.abs(plane[z, y, x] - level) > _SPIKE + _SPIKE_RANGES * (high - low)) & (
            known > 3
        )
        plane[z[spike], y[spike], x[spike]] = level[spike]
