"""The camera's noise, which becomes the unit of contrast."""

import numpy as np

from ..engine.sample import thin

MOST_COMPONENTS = 8  # enough to hold the means of nine classes apart
_CHANCE = 2.5  # noise alone reaches 1.4 on this scale
_PAIRS = 8192
_KEPT, _KEPT_VARIANCE = 0.9, 0.623  # the smallest 90% of normal draws have this variance
_LEAST_NOISE = 1e-4  # of a channel's variance, for images that have no noise
# The share of the correlation between channels that is taken out. That brings up hue, which parts
# stains that overlap in brightness.
DECORRELATION = 0.75


def whitening(windows: list[np.ndarray], floor: np.ndarray) -> np.ndarray:
    """A matrix (component, channel) that gives the noise of some planes a variance of 1.

    Noise is measured between neighbouring pixels, less the largest differences, which are edges.
    Of many channels, only the combinations that hold signal are kept.
    """
    firsts, seconds = [], []
    for planes in windows:
        rows, width = planes.reshape(len(planes), -1), planes.shape[3]
        index = np.flatnonzero(~np.isnan(rows[-1]))
        index = index[thin(len(index), _PAIRS // len(windows) + 1)]
        for lag in (1, width):
            firsts.append(rows[:, index[index + lag < rows.shape[1]]])
            seconds.append(rows[:, index[index + lag < rows.shape[1]] + lag])
    values, others = np.hstack(firsts, dtype=float), np.hstack(seconds)
    known = ~np.isnan(others[-1])
    values, steps = values[:, known], (others - values)[:, known]
    squares = np.sort(np.square(steps, dtype=np.float32, order="C"))
    squares = squares[:, : int(_KEPT * steps.shape[1])]
    noise = squares.sum(1, float) / (2 * _KEPT_VARIANCE * max(squares.shape[1], 1))
    deviations = np.maximum(noise, np.maximum(floor, _LEAST_NOISE)) ** 0.5
    steps_between, steps = steps, (steps / deviations[:, None]).clip(-3, 3)
    steps /= np.linalg.norm(steps, axis=1, keepdims=True) + 1e-30
    correlations = DECORRELATION * steps @ steps.T
    np.fill_diagonal(correlations, 1)
    matrix = np.tril(np.linalg.inv(np.linalg.cholesky(correlations))) / deviations
    if len(floor) > MOST_COMPONENTS:
        # Noise is not shared between neighbours, so their covariance is signal alone.
        values -= values.sum(1, keepdims=True) / max(values.shape[1], 1)
        shared = matrix @ (values @ (values + steps_between).T) @ matrix.T / max(values.shape[1], 1)
        signal, axes = np.linalg.eigh((shared + shared.T) / 2)
        chance = _CHANCE * (len(floor) / max(values.shape[1], 1)) ** 0.5
        count = np.clip(np.count_nonzero(signal > chance), 1, MOST_COMPONENTS)
        matrix = axes.T[: -count - 1 : -1] @ matrix
    return matrix
