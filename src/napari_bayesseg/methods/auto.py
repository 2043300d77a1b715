"""The default: MDL finds the Gaussians, the descent groups them, and EM-HMRF settles the edges."""

from dataclasses import replace

import numpy as np

from ..engine.blocks import Spacing, block_shape, block_sums, settle
from ..engine.costs import cheapest
from ..engine.gaussians import Gaussians
from ..engine.grid import Shape
from ..engine.moments import pooled
from ..engine.threads import thread_map
from ..inputs.frame import Frame
from ..preprocessing.features import RawFeatures
from ..preprocessing.intensity import IntensityFeatures
from ..progress import Progress
from ..settings import Settings
from . import counting
from .base import Features, Fit, Method
from .choosing import Choice, choose
from .descent import block_sizes
from .hmrf import Refinement
from .mixture import Mixture
from .nesting import with_edges
from .sample import Sample, stack

STRAY_LIGHT = 0.35  # of the distance to the nearest class: the least deviation of a class
CAP = 7.0  # nats: less than four neighbours at the usual beta
STEPS = 2  # of EM. The places start the classes close to where they end


class Auto(Method):
    """For microscope images. docs/methods.md follows its steps."""

    corrects = teachable = True
    rgb_colours = ("raw", "density")

    def fit(self, sample: Sample, settings: Settings, progress: Progress) -> Fit:
        """The classes of the lowest H_s, or of the count that is asked for."""
        most = max(settings.max_classes, sample.counts(settings)[-1])
        progress(0, "Choosing features")
        found = choose(sample, settings, most, progress)
        scores = {count: found.rows[count].score for count in sorted(found.rows)}
        count = min(scores, key=scores.__getitem__)
        if settings.n_classes:
            count = max(reached for reached in scores if reached <= settings.n_classes)
        seen, labels = found.seen, found.rows[count].labels
        parts = counting.class_gaussians(seen, labels, found.start)
        classes = labels[np.unique(parts, return_index=True)[1]].astype(int)

        features, windows, values = _for_labels(found, labels, sample)
        planes, first = stack(windows), found.moments(values, parts)
        interior = stack([window.interior for window in found.windows], False)
        light = isinstance(features, IntensityFeatures)

        def estimate(moments: np.ndarray) -> Mixture:
            # The places keep a small say, so that no class that was counted can die.
            return _mixture(moments + first, classes, seen.floor, light)

        spacing = _grid_spacing(sample.spacing, features.step)
        refinement = Refinement(
            planes,
            spacing,
            estimate(first),
            0.0 if settings.beta is None and isinstance(features, RawFeatures) else settings.beta,
            estimate,
            interior,
            lambda costs, mixture: self.constrain(
                costs, mixture, settings, spacing, len(planes[0])
            ),
        )
        refinement.run(STEPS, progress.part(0.6, 1))
        pixels = int(np.count_nonzero(interior)) * features.step**2
        mixture = refinement.finish()
        if features.step > 1:  # the pixels' costs are drawn between cells, and are smooth already
            mixture = replace(mixture, sweeps=min(mixture.sweeps, 1))
        return Fit(mixture, refinement.labels, scores, pixels, features)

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
            settle(costs, cheapest(block_sums(costs, block)), block, mixture.cap / 2, mixture.cap)

    def scales(self, settings: Settings) -> list[int]:
        """From the coarsest block down to single pixels."""
        return block_sizes(settings.block_size)


def _for_labels(
    found: Choice, labels: np.ndarray, sample: Sample
) -> tuple[Features, list[np.ndarray], np.ndarray]:
    """The features that label pixels, those of each window, and those that the classes start at."""
    if not isinstance(found.features, IntensityFeatures):
        windows = [window.smooth for window in found.windows]
        return found.features, windows, found.at_places(windows)
    features, raw = with_edges(found.features, found, labels), [w.planes for w in sample.windows]
    windows = list(thread_map(lambda part: features.transform(part.copy(), sample.spacing), raw))
    # A class of objects starts at its own level, even if most of it fades as glare.
    ground = labels[found.cells] == labels[np.square(found.seen.values).sum(0).argmin()]
    own = features.scaled(found.at_places(raw))
    return features, windows, np.where(ground, found.at_places(windows), own)


def _grid_spacing(spacing: Spacing, step: int) -> Spacing:
    return spacing if step == 1 else (max(spacing[0] / step, 1), spacing[1], spacing[2])


def _mixture(moments: np.ndarray, classes: np.ndarray, floor: np.ndarray, light: bool) -> Mixture:
    """The classes as they label: as wide as their stray `light` reaches, or else alike in spread.

    Otherwise a quiet background would give up any faint halo to a class that is merely wide.
    """
    fitted = Gaussians.from_moments(moments if light else pooled(moments, counting.POOLING), floor)
    if light and classes[-1]:
        distances = np.square(fitted.means[:, None] - fitted.means).sum(2)
        distances[classes[:, None] == classes] = np.inf
        variances, axes = np.linalg.eigh(fitted.covariances)
        variances = np.maximum(variances, STRAY_LIGHT**2 * distances.min(1, keepdims=True))
        covariances = axes * variances[:, None] @ axes.mT
        fitted = Gaussians.from_parameters(fitted.surfaces, covariances, fitted.counts)
    return Mixture.of(fitted, classes, cap=CAP, beta=1.0)
