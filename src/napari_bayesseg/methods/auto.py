"""The default: MDL finds the Gaussians, the descent groups them, and EM-HMRF settles the edges."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..engine.blocks import Spacing, block_shape, block_sums, settle
from ..engine.costs import cheapest
from ..engine.filters import despike
from ..engine.gaussians import Gaussians
from ..engine.grid import Shape
from ..engine.moments import class_moments, pooled
from ..engine.sample import thin
from ..engine.threads import thread_map
from ..inputs.frame import Frame
from ..preprocessing import intensity, texture
from ..preprocessing.features import Places, RawFeatures
from ..progress import Progress
from ..settings import MAX_CLASSES, Settings
from . import counting
from .base import Features, Fit, Method
from .descent import block_sizes
from .hmrf import Refinement
from .mixture import Mixture
from .sample import Sample, Window, stack

PLACES = 3000  # from near the commonest level, and as many from far, so that rare classes show
STRAY_LIGHT = 0.33  # of the distance to the nearest class: the least deviation of a class
POOLING = 0.5
DIMMER = 0.6
CLEAR = 1.0  # nats a place below one class: brightness has a valley, beyond mere coherence
CAP = 7.0  # nats: less than four neighbours at the usual beta
STEPS = 2
_LONE = 0.01  # of a drawing's pixels, at the most, differ from all of their neighbours


class Auto(Method):
    """For microscope images. docs/methods.md follows its steps."""

    corrects = teachable = True
    rgb_colours = ("raw", "density")

    def fit(self, sample: Sample, settings: Settings, progress: Progress) -> Fit:
        """The classes of the lowest H_s, or of the count that is asked for."""
        most = max(settings.max_classes, sample.counts(settings)[-1])
        progress(0, "Choosing features")
        features, windows, seen, index, rows, start = _count(sample, settings, most, progress)
        scores = {count: rows[count].score for count in sorted(rows)}
        count = min(scores, key=scores.__getitem__)
        if settings.n_classes:
            count = max(found for found in rows if found <= settings.n_classes)
        parts = counting.class_gaussians(seen, rows[count].labels, start)
        classes = rows[count].labels[np.unique(parts, return_index=True)[1]].astype(int)

        if count == 2 and isinstance(features, intensity.IntensityFeatures) and features.width:
            features = _on_a_ground(features, seen, rows[count].labels)
            again = thread_map(partial(_transformed, features, sample.spacing), sample.windows)
            windows = [w._replace(planes=planes) for w, planes in zip(windows, again, strict=True)]
        planes = stack([window.planes for window in windows])
        values = np.hstack([_at(w.planes, at) for w, at in zip(windows, index, strict=True)])
        members = np.equal.outer(range(len(classes)), parts) * seen.weights
        first = class_moments(values, members.astype(np.float32))

        stray = STRAY_LIGHT * isinstance(features, intensity.IntensityFeatures)

        def estimate(moments: np.ndarray) -> Mixture:
            # The places keep a small say, so that no class that was counted can die.
            return _mixture(moments + first, classes, seen.floor, stray)

        spacing = _grid_spacing(sample.spacing, features.step)
        refinement = Refinement(
            planes,
            spacing,
            estimate(first),
            0.0 if settings.beta is None and isinstance(features, RawFeatures) else settings.beta,
            estimate,
            stack([window.interior for window in windows], False),
            lambda costs, mixture: self.constrain(
                costs, mixture, settings, spacing, len(planes[0])
            ),
        )
        refinement.run(STEPS, progress.part(0.6, 1))
        pixels = sum(int(window.interior.sum()) for window in windows) * features.step**2
        return Fit(refinement.finish(), refinement.labels, scores, pixels, features)

    def margin(self, mixture: Mixture, settings: Settings, frame: Frame) -> Shape:
        """That of the messages, or of a block's neighbours."""
        block = block_shape(settings.block_size, frame.spacing, frame.shape[0])
        return tuple(map(max, super().margin(mixture, settings, frame), block))

    def constrain(
        self, costs: np.ndarray, mixture: Mixture, settings: Settings, spacing: Spacing, depth: int
    ) -> None:
        """The descent's coarse step: a block on no boundary is settled, unless a pixel objects."""
        if mixture.beta and len(costs) > 1:
            block = block_shape(settings.block_size, spacing, depth)
            settle(costs, cheapest(block_sums(costs, block)), block, mixture.cap, mixture.cap)

    def scales(self, settings: Settings) -> list[int]:
        """From the coarsest block down to single pixels."""
        return block_sizes(settings.block_size)


class _Count(NamedTuple):
    """Features, the sample in their terms, some of its places and where those lie, and H_s."""

    features: Features
    windows: list[Places]
    seen: counting.Observations
    index_of_places: list[np.ndarray]
    rows: dict[int, counting.Row]
    start: np.ndarray


def _count(sample: Sample, settings: Settings, most: int, progress: Progress) -> _Count:
    """Score each count on the features that tell the regions apart."""
    planes, spacing = [window.planes for window in sample.windows], sample.spacing
    shares = [window.weight for window in sample.windows]

    def scored(
        features: Features, floor: np.ndarray | None, coherence: float, area: float
    ) -> _Count:
        progress(0.3, "Counting classes")
        windows = list(thread_map(lambda part: features.places(part, spacing), planes))
        index, weights = _spread(windows, shares)
        values = np.hstack([_at(w.smooth, at) for w, at in zip(windows, index, strict=True)])
        if floor is None:
            floor = texture.class_floor(windows, 3 * math.sqrt(area), features.step)
        seen = counting.Observations(values, weights * features.step**2 / area, floor, coherence)
        return _Count(features, windows, seen, index, *counting.score_counts(seen, most))

    if _is_drawing(sample):
        return scored(RawFeatures(), sample.floor * 1e-3, math.inf, 1)
    grain, cancels = None, settings.features == "texture"
    if settings.features != "intensity":
        grain, cancels = texture.fit(planes, sample.origin, spacing, cancels)
    if grain is None or not cancels:
        features, floor, contrast = intensity.fit(
            planes, shares, sample.origin, sample.rising, spacing
        )
        found = scored(features, floor, contrast.coherence, (2 * features.sigma) ** 2)
        saved = found.rows[1].score - min(row.score for row in found.rows.values())
        if grain is None or saved > CLEAR * found.seen.weights.sum():
            return found
    return scored(grain, None, math.inf, grain.window**2)


def _on_a_ground(
    features: intensity.IntensityFeatures, seen: counting.Observations, labels: np.ndarray
) -> intensity.IntensityFeatures:
    """The features, told the direction of the one of two classes that is further from the origin."""
    means = [np.average(seen.values[:, labels == k], 1, seen.weights[labels == k]) for k in (0, 1)]
    near, far = sorted(means, key=lambda mean: mean @ mean)
    direction = tuple(((far - near) / np.linalg.norm(far - near)).tolist())
    # With the glare gone, dimmer objects can be told from the ground.
    knee = min(features.knee, max(DIMMER * features.knee, intensity.KNEE_NOISES))
    return replace(features, objects=direction, knee=knee)


def _transformed(features: Features, spacing: Spacing, window: Window) -> np.ndarray:
    return features.transform(window.planes.copy(), spacing)


def _is_drawing(sample: Sample) -> bool:
    """Whether the image has no noise: a few values, each in regions, as in a mask."""
    if sample.n_distinct > MAX_CLASSES:
        return False
    plane = sample.planes[-1]
    known = plane[~np.isnan(plane)]
    # Counts of a few photons have few values too, but their brighter pixels stand alone.
    lone = np.count_nonzero(np.abs(despike(plane) - plane) > 0)
    return lone <= _LONE * np.count_nonzero(known != np.median(known))


def _spread(windows: Sequence[Places], shares: list[float]) -> tuple[list[np.ndarray], np.ndarray]:
    """The flat indices of some interior places in each window, and how many each stands for."""
    index = [np.flatnonzero(window.interior) for window in windows]
    values = np.hstack([_at(window.smooth, at) for window, at in zip(windows, index, strict=True)])
    centre = np.median(values[:, thin(values.shape[1], PLACES)], axis=1, keepdims=True)
    distance = np.square(values - centre).sum(0)
    far = distance > distance.max() / 9
    weights = np.zeros(len(far))
    for stratum in map(np.flatnonzero, (far, ~far)):
        weights[stratum[thin(len(stratum), PLACES)]] = max(len(stratum) / PLACES, 1)
    weights *= np.repeat(shares, list(map(len, index)))
    taken = np.split(weights > 0, np.cumsum([len(at) for at in index[:-1]], dtype=int))
    return [at[some] for at, some in zip(index, taken, strict=True)], weights[weights > 0]


def _at(planes: np.ndarray, index: np.ndarray) -> np.ndarray:
    return planes.reshape(len(planes), -1).take(index, axis=1)


def _grid_spacing(spacing: Spacing, step: int) -> Spacing:
    return spacing if step == 1 else (max(spacing[0] / step, 1), spacing[1], spacing[2])


def _mixture(moments: np.ndarray, classes: np.ndarray, floor: np.ndarray, stray: float) -> Mixture:
    """The classes as they label: alike in spread, and each as wide as its stray light reaches.

    Otherwise a quiet background would give up any faint halo to a class that is merely wide.
    """
    fitted = Gaussians.from_moments(pooled(moments, POOLING), floor)
    means, covariances = fitted.means, fitted.covariances
    if classes[-1]:
        distances = np.square(means[:, None] - means).sum(2)
        distances[classes[:, None] == classes] = np.inf
        variances, axes = np.linalg.eigh(covariances)
        variances = np.maximum(variances, stray**2 * distances.min(1, keepdims=True))
        covariances = axes * variances[:, None] @ axes.mT
    wider = Gaussians.from_parameters(means[..., None], covariances, fitted.counts)
    return Mixture.of(wider, classes, cap=CAP, beta=1.0)
