"""From images to a classifier: sample their frames, run a method, and number its classes."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .classifier import Classifier, Population
from .engine.blocks import NONE
from .engine.filters import shrink
from .engine.gaussians import Gaussians
from .engine.moments import class_moments
from .engine.sample import thin
from .engine.threads import thread_map, without_blas_threads
from .errors import InputError
from .inputs.frame import Frame, Patch
from .inputs.source import Source
from .methods import METHODS, scribbles
from .methods.base import Fit
from .methods.roles import assign_roles
from .methods.sample import Sample, Window, stack
from .preprocessing import flat_field
from .preprocessing.preprocessor import Preprocessor
from .progress import Progress
from .settings import Settings
from .tiling import sampling
from .tiling.correction import Correction, overview, rises, unpadded

_MOST_FRAMES, _MOST_OF_A_SERIES = 64, 12
_POOLED_WINDOWS = 48  # of several frames together
_SAME_BRIGHTNESS = 0.1  # deviations: classes this close are ordered by their variance


class Training(NamedTuple):
    """The classifier, the method's account of it, and the correction of a lone frame."""

    classifier: Classifier
    fit: Fit
    corrections: dict[int, Correction]


class _Reading(NamedTuple):
    """One frame of a fit: its light, and the patches that were taken from it."""

    light: flat_field.Estimate
    correction: Correction
    patches: list[Patch]


@without_blas_threads()
def train(sources: list[Source], settings: Settings, progress: Progress) -> Training:
    """Fit one classifier to all of the images."""
    method, frames = METHODS[settings.method], _frames(sources)
    count = min(sampling.WINDOWS, max(2, _POOLED_WINDOWS // len(frames)))

    def first_look(frame: Frame) -> tuple[Frame, list[Patch]]:
        frame = unpadded(frame.near()) if method.corrects else frame.near()
        return frame, frame.read(sampling.spread_boxes(frame, count))

    looks = _each(first_look, frames, progress.part(0, 0.1), "Reading a sample")
    patches = [patch for _, some in looks for patch in some]
    rgbs = [source.rgb for source in sources]
    preprocessor = Preprocessor.fit(patches, rgbs, settings.colour, method.rgb_colours)
    if method.corrects:
        preprocessor = preprocessor.in_noise_units(patches)
    readings = _each(
        lambda look: _read(*look, preprocessor, settings),
        looks,
        progress.part(0.1, 0.2),
        "Estimating the light",
    )
    spacing, progress = frames[0].spacing, progress.part(0.2, 1)
    if settings.follow_intensity and len(readings) > 1:
        # The first frame sets the brightness. The others join it once they are matched to it.
        free = replace(settings, n_classes=None)
        first = _learn(readings[:1], preprocessor, spacing, free, progress.part(0, 0.3))[0]
        readings[1:] = [
            reading._replace(correction=reading.correction.following(reading.light, first))
            for reading in readings[1:]
        ]
        progress = progress.part(0.3, 1)
    classifier, found = _learn(readings, preprocessor, spacing, settings, progress)
    alone = len(frames) == 1 and not settings.follow_intensity
    return Training(classifier, found, {0: readings[0].correction} if alone else {})


def _each(job: Callable, items: list, progress: Progress, stage: str) -> list:
    found = []
    for outcome in thread_map(job, items):
        found.append(outcome)
        progress(len(found) / len(items), stage)
    return found


def _frames(sources: list[Source]) -> list[Frame]:
    """Evenly spread frames of evenly spread images, the very first and scribbled ones included."""
    chosen, frames = thin(len(sources), _MOST_FRAMES), []
    for i, source in enumerate(sources):
        most = min(_MOST_OF_A_SERIES, _MOST_FRAMES // len(chosen)) if i in chosen else 0
        times = np.linspace(0, source.n_frames - 1, most).round().astype(int)
        if "scribbles" in source.arrays:
            marked = source.arrays["scribbles"].marked_frames()
            times = np.r_[times, marked[thin(len(marked), _MOST_FRAMES)]]
        frames += [source.frame(index) for index in np.unique(times).tolist()]
    return frames


def _read(
    frame: Frame, patches: list[Patch], preprocessor: Preprocessor, settings: Settings
) -> _Reading:
    """Estimate a frame's light, and trade half of its even windows for those that add most."""
    corrects, blocks = METHODS[settings.method].corrects, overview(frame, preprocessor)
    light = flat_field.estimate(blocks, corrects and settings.shading)
    if patches[0].box != frame.box:
        extra = []
        if corrects:
            wanted, patches = len(patches), patches[::2]
            taken = [patch.box for patch in patches]
            extra = sampling.varied_boxes(blocks, light, taken, wanted - len(taken))
        held = [patch.box for patch in patches] + extra
        extra += [box for box in sampling.scribbled_boxes(frame) if box not in held]
        patches = patches + frame.read(extra)
    return _Reading(light, Correction(frame.fill, light.field), patches)


def _learn(
    readings: list[_Reading],
    preprocessor: Preprocessor,
    spacing: tuple[float, float, float],
    settings: Settings,
    progress: Progress,
) -> tuple[Classifier, Fit]:
    method = METHODS[settings.method]
    fields = [reading.light.field for reading in readings]
    rising = [field for field in fields if rises(field, preprocessor)]
    floating = method.corrects and not settings.follow_intensity and 2 * len(rising) >= len(fields)
    levels = np.array([field.level for field in (rising if floating else fields)])
    origin = levels[np.square(levels - np.median(levels, axis=0)).sum(1).argmin()]
    origin = levels[0] if settings.follow_intensity else origin

    def window(pair: tuple[Correction, Patch]) -> Window:
        correction, patch = pair
        correction = correction.grounded(origin, preprocessor) if floating else correction
        return Window(correction.planes(preprocessor, patch), patch.known, patch.place)

    pairs = [(reading.correction, patch) for reading in readings for patch in reading.patches]
    windows = [w for w in thread_map(window, pairs) if not np.isnan(w.planes[-1]).all()]
    if not windows:
        raise InputError(
            "Almost every pixel is NaN or transparent, and the sample met none that counts. "
            "Crop the image to its data, or pass that part as `mask`."
        )
    lean = np.mean([field.lean for field in fields], axis=0)
    signal = float(np.linalg.norm(lean) * np.sign(preprocessor.unmixing.mean(0) @ lean))
    sample = Sample(windows, preprocessor.floor, spacing, preprocessor.unit_cost, origin, signal)
    found = method.fit(sample, settings, progress)
    populations = _populations(sample, found, preprocessor, settings)
    ground = tuple(origin.tolist()) if floating else None
    classifier = Classifier(
        settings, preprocessor, found.features, found.mixture, populations, spacing, ground
    )
    if sample.known is not None:
        classifier = _scribbled(classifier, sample, found)
    return classifier.in_order(), found


def _populations(
    sample: Sample, found: Fit, preprocessor: Preprocessor, settings: Settings
) -> tuple[Population, ...]:
    """Each class's label, darkest first and then by variance, and its role."""
    count, step = found.mixture.n_classes, found.features.step
    planes = stack([shrink(w.planes, step) for w in sample.windows]) if step > 1 else sample.planes
    members = np.equal.outer(np.arange(count, dtype=np.uint8), found.labels)
    fitted = Gaussians.from_moments(class_moments(planes, members.astype("f4")), sample.floor)
    levels, weights = fitted.means, preprocessor.brighter
    brightness, spread = levels @ weights, np.sqrt(weights @ fitted.covariances @ weights)
    order = np.argsort(brightness, kind="stable")
    wider = np.maximum(spread[order][1:], spread[order][:-1])
    tiers = np.r_[0, np.cumsum(np.diff(brightness[order]) > _SAME_BRIGHTNESS * wider)]
    labels = 1 + np.argsort(order[np.lexsort((spread[order], tiers))])

    side = {"auto": 0, "bright": 1, "dark": -1}[settings.polarity]
    common = int(np.square(levels - sample.origin).sum(1).argmin())
    if found.features.name == "texture" and not side:
        means = found.mixture.gaussians.means[np.searchsorted(found.mixture.classes, range(count))]
        energy = means[:, :3].sum(1)
        roles = assign_roles(found.labels, levels, energy, int(energy.argmin()), 1)
    else:
        sign = -1 if preprocessor.lit else 1
        roles = assign_roles(found.labels, levels, sign * brightness, common, sign * side)
    return tuple(map(Population, labels.tolist(), roles, map(tuple, levels.tolist())))


def _scribbled(classifier: Classifier, sample: Sample, found: Fit) -> Classifier:
    """The classifier with the classes that scribbles name, correct or add."""
    assert sample.known is not None
    step = found.features.step
    known = stack([_largest(marks, step) for marks in sample.known], 0) * (found.labels != NONE)
    scribbles.drawn_numbers(known, classifier.settings.n_classes)
    seen = found.mixture, found.planes, found.labels, known
    labels = scribbles.name_classes(*seen, [p.label for p in classifier.populations])
    mixture, labels = scribbles.correct(*seen, labels)
    populations = list(classifier.relabelled(labels).populations)
    for label in labels[len(populations) :]:
        pairs = zip(sample.windows, sample.known, strict=True)
        level = np.hstack([w.planes[:, marks == label] for w, marks in pairs]).mean(1)
        populations.append(Population(label, "object", tuple(level.tolist())))
    return replace(classifier, mixture=mixture, populations=tuple(populations))


def _largest(marks: np.ndarray, step: int) -> np.ndarray:
    """The largest number in each cell of the features' grid."""
    for axis in (1, 2):
        marks = np.maximum.reduceat(marks, np.arange(0, marks.shape[axis], step), axis)
    return marks
