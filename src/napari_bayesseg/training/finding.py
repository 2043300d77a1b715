"""Finding classes without examples: run a method on a sample, and number what it found."""

from dataclasses import replace

import numpy as np

from ..classifier import Classifier, Population
from ..engine.filters import despike, shrink
from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments
from ..engine.threads import thread_map
from ..errors import InputError
from ..inputs.frame import Patch
from ..methods import METHODS
from ..methods.base import Fit
from ..methods.roles import assign_roles
from ..methods.sample import Sample, Window, stack
from ..preprocessing.preprocessor import Preprocessor
from ..progress import Progress
from ..settings import Settings
from ..tiling.correction import Correction, rises
from .reading import Reading

_SAME_BRIGHTNESS = 0.1  # deviations: classes this close are ordered by their variance


def find_classes(
    readings: list[Reading], preprocessor: Preprocessor, settings: Settings, progress: Progress
) -> tuple[Classifier, Fit]:
    """One classifier for all of the frames, and the method's account of it."""
    if settings.follow_intensity and len(readings) > 1:
        # The first frame sets the brightness. The others join it once they are matched to it.
        free = replace(settings, n_classes=None)
        first = _learn(readings[:1], preprocessor, free, progress.part(0, 0.3))[0]
        matched = [r._replace(correction=r.correction.following(r.light, first)) for r in readings]
        readings, progress = readings[:1] + matched[1:], progress.part(0.3, 1)
    return _learn(readings, preprocessor, settings, progress)


def _learn(
    readings: list[Reading], preprocessor: Preprocessor, settings: Settings, progress: Progress
) -> tuple[Classifier, Fit]:
    method, spacing = METHODS[settings.method], readings[0].frame.spacing
    fields = [reading.light.field for reading in readings]
    rising = [field for field in fields if rises(field, preprocessor)]
    floating = method.corrects and not settings.follow_intensity and 2 * len(rising) >= len(fields)
    levels = np.array([field.level for field in (rising if floating else fields)])
    origin = levels[np.square(levels - np.median(levels, axis=0)).sum(1).argmin()]
    origin = levels[0] if settings.follow_intensity else origin

    def window(correction: Correction, patch: Patch, weight: float) -> Window:
        correction = correction.grounded(origin, preprocessor) if floating else correction
        return Window(correction.planes(preprocessor, patch), patch.place, weight)

    jobs = [
        (r.correction, *pair) for r in readings for pair in zip(r.patches, r.weights, strict=True)
    ]
    windows = list(thread_map(lambda job: window(*job), jobs))
    windows = [window for window in windows if not np.isnan(window.planes[-1]).all()]
    if not windows:
        raise InputError(
            "Almost every pixel is NaN or transparent, and the sample met none that counts. "
            "Crop the image to its data, or pass that part as `mask`."
        )
    lean = np.mean([field.lean for field in fields], axis=0)
    more = preprocessor.matrix.sum(1)
    signal = float(lean @ more / np.linalg.norm(more))
    sample = Sample(windows, preprocessor.floor, spacing, preprocessor.unit_cost, origin, signal)
    found = method.fit(sample, settings, progress)
    step, count = found.features.step, found.mixture.n_classes
    planes = stack([shrink(w.planes, step) for w in windows]) if step > 1 else sample.planes
    energy = found.features.energies(found.mixture.gaussians.means)
    energy = (
        None if energy is None else energy[np.searchsorted(found.mixture.classes, range(count))]
    )
    classes = populations(planes, found.labels, count, preprocessor, settings, energy)
    ground = tuple(origin.tolist()) if floating else None
    classifier = Classifier(
        settings, preprocessor, found.features, found.mixture, classes, spacing, ground
    )
    return classifier.in_order(), found


def populations(
    planes: np.ndarray,
    classes: np.ndarray,
    count: int,
    preprocessor: Preprocessor,
    settings: Settings,
    energy: np.ndarray | None = None,
) -> tuple[Population, ...]:
    """Each class's label, darkest first and then by variance, its role and its level.

    `classes` are those of the pixels of `planes`. Of textures, the one of least `energy` is ground.
    """
    planes = np.array([despike(plane) for plane in planes])
    members = np.equal.outer(np.arange(count, dtype=np.uint8), classes)
    fitted = Gaussians.from_moments(class_moments(planes, members.astype("f4")), preprocessor.floor)
    levels, weights = fitted.means, preprocessor.brighter
    brightness, spread = levels @ weights, np.sqrt(weights @ fitted.covariances @ weights)
    order = np.argsort(brightness, kind="stable")
    wider = np.maximum(spread[order][1:], spread[order][:-1])
    tiers = np.r_[0, np.cumsum(np.diff(brightness[order]) > _SAME_BRIGHTNESS * wider)]
    labels = 1 + np.argsort(order[np.lexsort((spread[order], tiers))])

    side = {"auto": 0, "bright": 1, "dark": -1}[settings.polarity]
    if energy is not None and not side:
        roles = assign_roles(classes, levels, spread, energy, 1)
    else:
        sign = -1 if preprocessor.lit else 1
        roles = assign_roles(classes, levels, spread, sign * brightness, sign * side)
    return tuple(map(Population, labels.tolist(), roles, map(tuple, levels.tolist())))
