"""The search for the field of light that gives an image's blocks the sharpest histogram."""

from typing import Any, NamedTuple

import numpy as np

from ..engine.moments import as_matrices, class_moments
from ..engine.sample import thin
from .light_field import DIMMEST, gain

f32 = np.float32
_LINEAR = 20  # the histogram is linear within this many block deviations, then logarithmic
_SMOOTHING = np.exp(-0.5 * (np.arange(-4, 5) / 1.5) ** 2)  # over bins of half a deviation
_OBJECT, _LEAST_OBJECTS = 4, 16  # block deviations from the level; blocks
_VALLEY, _PEAK = 0.75, 0.2  # of the peaks on either side; of the highest peak
_CRISP = 0.04  # mean squared slope of ln(density) between bins: pure noise has 0.1, and haze 0.01
_MOST_FADING = 0.6  # ln of the gain, from the middle of a stack to its end, in the first round
ROUNDS = [(1, 7), (1 / 5, 5), *[(1 / 10, 3)] * 6]  # the reach and the trials of each round
_MOST_OBJECTS = 2048
_HOPELESS, _SETTLED = 0.4, 0.002  # nats a block that later rounds may yet save; that one must save


def products(terms: np.ndarray, target: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted products of the terms and, last, the target."""
    rows = np.vstack([terms, target], dtype=f32)
    return as_matrices(class_moments(rows, weights[None].astype(f32))[0])[1:, 1:]


def solve(sums: np.ndarray, used: np.ndarray | bool = True) -> np.ndarray:
    """Least squares in the `used` terms, with a faint ridge for those a mask leaves undecided."""
    normal = sums[:-1, :-1] * used * np.reshape(used, (-1, 1))
    ridge = 1e-5 * normal.trace() / len(normal) + 1e-30
    return np.linalg.solve(normal + ridge * np.eye(len(normal)), sums[-1, :-1] * used)


def heights(weights: np.ndarray, terms: np.ndarray) -> np.ndarray:
    """The weighted sum of the terms. It is too small to be worth BLAS's threads."""
    return np.einsum("t,tn->n", weights.astype(f32), terms)


class _Histogram:
    """The density of corrected blocks, at the resolution of their noise."""

    def __init__(self, offsets: np.ndarray, noise: float) -> None:
        scaled = offsets / f32(_LINEAR * noise)
        position = np.arcsinh(scaled) * f32(2 * _LINEAR)
        self.bins = (position - np.floor(position.min()) + f32(4)).astype(int)
        self.counts = np.bincount(self.bins, minlength=self.bins.max() + 5)
        self.log_density = np.log(np.convolve(self.counts, _SMOOTHING, "same") + 1)
        self.widths = np.sqrt(1 + scaled * scaled) * f32(noise / 2)

    def cost(self, gains: np.ndarray | float) -> float:
        """The mean -ln p of a block in the units of the uncorrected image, up to a constant."""
        stretch = np.log(self.widths * gains).sum(dtype=float)
        return float(stretch - self.counts @ self.log_density) / len(self.bins)

    def peak_cost(self) -> float:
        """The part of the cost that only says which of several clear peaks a block is in."""
        if np.mean((np.gradient(self.log_density)[self.bins]) ** 2) < _CRISP:
            return 0.0
        density = np.exp(self.log_density)
        rims = np.minimum(
            np.maximum.accumulate(density), np.maximum.accumulate(density[::-1])[::-1]
        )
        valley = (density < _VALLEY * rims) & (rims > _PEAK * density.max())
        shares = np.bincount(
            np.cumsum(np.diff(valley, prepend=False) & valley), self.counts * ~valley
        )
        shares = shares[shares > 0] / shares.sum()
        return float(-(shares * np.log(shares)).sum())

    def pulls(self) -> np.ndarray:
        """How far each block would move, in bins, if its peak were a Gaussian drawn to a point."""
        scores = np.gradient(self.log_density)[self.bins]
        return scores / (np.mean(scores * scores) + 1e-12)


class Trial(NamedTuple):
    """A field: its weights, its height at each block, its contrast and fading, and its saving."""

    weights: np.ndarray
    height: np.ndarray
    light: tuple[float, float]
    saved: float


class Search:
    """The search for the field that gives blocks the sharpest histogram.

    `offsets` are the blocks' values less the level, and `noise` is their deviation.
    """

    def __init__(self, offsets: np.ndarray, terms: np.ndarray, z: np.ndarray, noise: float) -> None:
        self.offsets, self.terms, self.z, self.noise = offsets, terms, z, noise
        self.plain = _Histogram(offsets, noise)
        self.plain_cost = self.plain.cost(1)

    def histogram(self, trial: Trial, among: Any = np.s_[:]) -> tuple[_Histogram, np.ndarray]:
        """Of some corrected blocks, and their gains."""
        gains = gain(trial.height[among], self.z[among], *trial.light)
        return _Histogram((self.offsets[among] - trial.height[among]) / gains, self.noise), gains

    def judge(self, weights: np.ndarray, light: tuple[float, float] = (0.0, 0.0)) -> Trial:
        """The field with these weights."""
        trial = Trial(weights, heights(weights, self.terms), light, 0)
        histogram, gains = self.histogram(trial)
        return trial._replace(saved=self.plain_cost - histogram.cost(gains))

    def sharpen(
        self, trial: Trial, used: np.ndarray, bar: float, rounds: list[tuple[float, int]]
    ) -> Trial:
        """Fisher scoring in the `used` terms, given up once it cannot save as much as `bar`."""
        for reach, count in rounds:
            lit = self._relit(trial, reach, count)
            histogram, gains = self.histogram(lit)
            stretch = 1 + f32(lit.light[0]) * (self.offsets - lit.height) / gains
            terms = self.terms[used] * (stretch / (gains * histogram.widths))
            weights = lit.weights.copy()
            weights[used] -= solve(products(terms, histogram.pulls(), np.ones(len(gains))))
            before, trial = trial, self.judge(weights, lit.light)
            settled = reach < 1 and trial.saved < before.saved + _SETTLED
            if settled or trial.saved < bar - _HOPELESS * reach:
                break
        return trial

    def _relit(self, trial: Trial, reach: float, count: int) -> Trial:
        """A better contrast and fading. They move peaks past each other, so they are tried."""
        # Only objects can tell: the background's own unevenness always asks for more contrast.
        objects = np.flatnonzero(np.abs(self.offsets - trial.height) > _OBJECT * self.noise)
        if len(objects) < _LEAST_OBJECTS:
            return trial
        if len(objects) > len(self.z) / 2:  # there is no background
            objects = np.arange(len(self.z))
        objects = objects[thin(len(objects), _MOST_OBJECTS)]

        def best(lights: list[tuple[float, float]]) -> Trial:
            trials = [trial._replace(light=light) for light in lights]
            return min(trials, key=lambda t: _Histogram.cost(*self.histogram(t, objects)))

        depth = max(float(np.ptp(trial.height)) / 2, -float(trial.height.min()), self.noise)
        steepest, around = (1 - DIMMEST) / depth, np.linspace(-reach, reach, count)
        contrasts = (trial.light[0] + steepest * (around + (reach == 1)) / 2).clip(0, steepest)
        trial = best([(contrast, trial.light[1]) for contrast in set(contrasts.tolist())])
        if self.z.any():
            fadings = trial.light[1] + _MOST_FADING * around
            trial = best([(trial.light[0], fading) for fading in fadings.tolist()])
        return trial
