"""Texture as features: local means, the energy of each octave of detail, and its alignment.

All are averaged over a window, on a coarser grid. None depends on how the specimen is turned.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, Literal

import numpy as np

from ..engine.blocks import Spacing, shifted
from ..engine.costs import mix
from ..engine.edges import slopes
from ..engine.filters import TRUNCATE, blur, shrink
from ..engine.sample import quantile, usable_pixels
from ..engine.threads import thread_map
from .features import FeatureSet, Places

f32 = np.float32
OCTAVES = (1, 2, 4, 8)  # deviations in pixels of the Gaussians whose differences are the detail
_FAINT = 0.1  # of an octave's mean energy: less counts as none
MEAN_WEIGHT, ALIGNMENT_WEIGHT = 0.7, 1.5  # beside the logarithm of an energy
_NEAR, _FAR = 12, 32  # pixels, over which a change of texture must last
# The window grows from cells to tissues as the texture persists from near to far.
PERSISTENCE, WINDOWS = (0.5, 0.7), (3.5, 10.0)
DRIFTS = (1.6, 0.55)  # of the usual change over three windows: the least spread of a class
LEAST_SPREAD = 0.04
CHANCE = 0.1  # ln of energy by which one even texture varies from place to place
PLAIN = 0.42  # a larger change is no surer a sign
LEAST_EVIDENCE = 0.025
_PAIRS = 2**15


@dataclass(frozen=True)
class TextureFeatures(FeatureSet):
    """Features of the detail in one weighted sum of the planes, and the planes' local means.

    Attributes
    ----------
    weights : of each plane in that sum
    window : the deviation in pixels of the Gaussian that all is averaged over
    faint : for each octave, the energy below which there is none
    spread : the unit of the local means
    """

    weights: tuple[float, ...]
    window: float
    faint: tuple[float, ...]
    spread: float
    kind: Literal["texture"] = "texture"
    name: ClassVar[str] = "texture"

    def __post_init__(self) -> None:
        if not (1 <= self.window <= 32 and 3 <= len(self.faint) <= len(OCTAVES)):
            raise ValueError("the texture's window or octaves are out of range")
        if not all(abs(weight) < 1e12 for weight in self.weights):
            raise ValueError("the texture's weights are out of range")
        if not all(1e-12 < value < 1e12 for value in (self.spread, *self.faint)):
            raise ValueError("the texture's units are out of range")

    @property
    def step(self) -> int:
        """Pixels to a cell of the features' grid, along y and x."""
        return 2 if self.window < 6 else 4

    def size(self, n_planes: int) -> int:
        """The number of features."""
        return len(self.faint) + 2 + n_planes if n_planes == len(self.weights) else 0

    def margin(self, spacing: Spacing) -> np.ndarray:
        """How many pixels along z, y and x a feature depends on, each way."""
        detail = np.array([0, 1, 1]) * (OCTAVES[len(self.faint) - 1] + self.step)
        return TRUNCATE * (self.window + detail) / np.array(spacing)

    def energies(self, means: np.ndarray) -> np.ndarray:
        """How rough each of these means (class, feature) is."""
        return means[:, : len(self.faint)].sum(1)

    def transform(self, planes: np.ndarray, spacing: Spacing) -> np.ndarray:
        """The features (feature, z, y, x) on their grid, the energies first."""
        sigmas = self.window / np.multiply(spacing, (1, self.step, self.step))
        levels = _levels(mix(planes, np.array([self.weights]))[0], len(self.faint), spacing)
        parts = [_energies(levels, self.step), shrink(planes, self.step)]
        parts += [_tensor(levels[1], self.step), _tensor(levels[3], self.step // 2)]
        energies, means, *tensors = (blur(part, sigmas, fill=True) for part in parts)
        faint = np.array(self.faint, f32)[:, None, None, None]
        alignments = [
            np.hypot(yy - xx, 2 * xy) * f32(ALIGNMENT_WEIGHT) / (yy + xx + least**2)
            for (yy, xx, xy), least in zip(tensors, faint[1:3], strict=True)
        ]
        means *= f32(MEAN_WEIGHT / self.spread)
        return np.concatenate([np.log(energies + faint), alignments, means])

    def places(self, planes: np.ndarray, spacing: Spacing) -> Places:
        """The features of a window of a sample. The half that changes least is interior."""
        found = self.transform(planes, spacing)
        found[:, np.isnan(shrink(planes[-1], self.step)) | np.isnan(found).any(0)] = np.nan
        slope = slopes(found, (max(spacing[0] / self.step, 1), 1, 1))
        return Places(found, slope <= quantile(slope, 0.5))


def fit(
    windows: list[np.ndarray], spacing: Spacing, cancels: float | None
) -> TextureFeatures | None:
    """The features of these planes' texture, or None if it is not what tells their regions apart.

    It is if the detail's energy changes from region to region, and if enough `cancels`: see
    `cancelling`. Otherwise the energy only repeats the brightness. With None, it is taken to be.
    """
    if cancels is not None and cancels * (PLAIN - CHANCE) < LEAST_EVIDENCE:
        return None
    pixels = np.hstack([usable_pixels(planes, 8192 // len(windows)) for planes in windows])
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(pixels, bias=True)))

    def energies_of(planes: np.ndarray) -> np.ndarray:
        levels = _levels(mix(planes, axes[:, -1:].T)[0], len(OCTAVES), spacing)
        return blur(_energies(levels, 4), 4 / np.multiply(spacing, (1, 4, 4)))

    energies = list(thread_map(energies_of, windows))
    faint = _FAINT * np.hstack([usable_pixels(part, 4096) for part in energies]).mean(1) + 1e-6
    logs = [np.log(part + faint.astype(f32)[:, None, None, None])[:-1] for part in energies]
    near, far = (_autocovariance(logs, lag // 4) for lag in (_NEAR, _FAR))
    change = min(math.sqrt(max(far, 0)), PLAIN) - CHANCE
    if cancels is not None and cancels * change < LEAST_EVIDENCE:
        return None
    window = float(np.interp(far / max(near, 1e-9), PERSISTENCE, WINDOWS))
    octaves = tuple(faint.tolist())[: len(OCTAVES) - (window < 6)]
    spread = math.sqrt(max(variances.sum(), 1e-12))
    return TextureFeatures(tuple(axes[:, -1].tolist()), window, octaves, spread)


def class_floor(windows: list[Places], lag: float, step: int) -> np.ndarray:
    """The least variance of a class: it drifts as much as most places do over three windows."""
    pairs = _pairs([window.smooth for window in windows], round(lag / step))
    changes = np.array([quantile(row, 0.5) for row in np.abs(pairs[0] - pairs[1])])
    return LEAST_SPREAD**2 + (np.interp(lag / 3, WINDOWS, DRIFTS) * changes) ** 2


def _levels(grey: np.ndarray, count: int, spacing: Spacing) -> list[np.ndarray]:
    """The image under ever wider Gaussians within each plane. From the third on, it is halved."""
    levels, before = [grey], 0
    for i, sigma in enumerate(OCTAVES[:count]):
        added = math.sqrt(sigma**2 - before**2) / (1 + (i >= 2)) * np.array([0, 1, 1]) / spacing
        levels, before = [*levels, blur(shrink(levels[-1], 1 + (i == 2)), added)], sigma
    return levels


def _energies(levels: list[np.ndarray], step: int) -> np.ndarray:
    """The mean size of each octave's detail in each cell."""
    details = (shrink(levels[i], 1 + (i == 2)) - levels[i + 1] for i in range(len(levels) - 1))
    return np.array([shrink(np.abs(d), step // (1 + (i >= 2))) for i, d in enumerate(details)])


def _tensor(level: np.ndarray, step: int) -> np.ndarray:
    """The products yy, xx and xy of the gradient within each plane, averaged over cells."""
    padded = np.pad(level, ((0, 0), (1, 1), (1, 1)), "edge")
    y = (padded[:, 2:, 1:-1] - padded[:, :-2, 1:-1]) / 2
    x = (padded[:, 1:-1, 2:] - padded[:, 1:-1, :-2]) / 2
    return np.array([shrink(a * b, step) for a, b in ((y, y), (x, x), (x, y))])


def cancelling(windows: list[np.ndarray], origin: np.ndarray, spacing: Spacing) -> float:
    """The share of the departures from the ground that averaging over a window cancels out."""
    centre = origin.astype(f32)[:, None, None, None]
    smooth = [blur(shrink(w, 2) - centre, np.divide((1, 0.4, 0.4), spacing)) for w in windows]
    usual = np.hstack([usable_pixels(cells, 4096 // len(smooth)) for cells in smooth])
    limit, sums = np.median(np.abs(usual), axis=1)[:, None, None, None], np.zeros(2)
    for cells in smooth:
        cells -= cells.clip(-limit, limit)  # the noise of a calm ground cancels too
        for i, part in enumerate((cells, np.abs(cells))):
            pooled = blur(shrink(part, 2), 16 / np.multiply(spacing, (1, 4, 4)))
            sums[i] += np.nansum(np.square(pooled), dtype=float)
    return float(1 - sums[0] / sums[1]) if sums[1] else 0.0


def _pairs(windows: list[np.ndarray], lag: int) -> np.ndarray:
    """Values (2, feature, pair) of some cells that lie `lag` apart within a plane."""
    found = [np.empty((2, len(windows[0]), 0), f32)]
    for planes in windows:
        every = 1 + math.isqrt(planes[0].size * len(windows) // _PAIRS)
        for sides in map(shifted, (1, 2), (lag, lag)):
            both = np.array(
                [planes[side][..., every // 2 :: every, every // 2 :: every] for side in sides]
            )
            found.append(both.reshape(2, len(planes), -1))
    pairs = np.concatenate(found, axis=2)
    return pairs.compress(~np.isnan(pairs.sum((0, 1))), axis=2)


def _autocovariance(windows: list[np.ndarray], lag: int) -> float:
    pairs = _pairs(windows, lag)
    if not pairs.size:
        return 0.0
    first, second = pairs - pairs.mean((0, 2), keepdims=True)
    return float(np.mean(first * second))
