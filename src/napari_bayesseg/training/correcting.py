"""Strokes on a classifier's own classes: they correct it, and may name its classes."""

from dataclasses import replace

import numpy as np

from ..classifier import Classifier, Population
from ..engine.blocks import NONE
from ..engine.costs import cheapest
from ..engine.filters import blur
from ..inputs.frame import Frame
from ..methods import scribbles
from ..methods.sample import stack
from ..progress import Progress
from ..tiling import sampling
from ..tiling.correction import estimate
from ..tiling.prediction import Predictor

_STAGE = "Reading the strokes"
_CALM = (0, 1.5, 1.5)  # pixels: a stroke is judged by its surroundings, not by each pixel's noise


def corrected(
    classifier: Classifier, frames: list[Frame], progress: Progress, naming: bool = False
) -> Classifier:
    """The classifier that also gets these frames' strokes right, and the places like them.

    If `naming`, the strokes may give its classes other numbers first.
    """
    features, found, known, levels = [], [], [], []
    step, mixture = classifier.features.step, classifier.mixture
    for done, frame in enumerate(frames):
        progress(done / len(frames), _STAGE)
        correction = estimate(frame.near(), classifier)
        predictor = Predictor(classifier, replace(frame, fill=correction.fill), correction)
        boxes = sampling.spread_boxes(frame)
        boxes += sampling.scribbled_boxes(frame) if boxes != [frame.box] else []
        for patch in predictor.frame.read(boxes):
            assert patch.known is not None
            features.append(predictor.features(patch))
            costs = (correction.mixture or mixture).costs(features[-1])
            found.append(cheapest(blur(costs, _CALM)))
            known.append(_largest(patch.known, step) * (found[-1] != NONE))
            planes = correction.planes(classifier.preprocessor, patch)[..., ::step, ::step]
            levels.append(planes[:, known[-1] > 0])
    progress(1, _STAGE)
    if not any(map(np.any, known)):
        return classifier
    seen = mixture, stack(features), stack(found, NONE), stack(known, 0)
    labels = [population.label for population in classifier.populations]
    labels = scribbles.name_classes(*seen, labels) if naming else labels
    mixture, labels = scribbles.correct(*seen, labels)
    populations = list(classifier.relabelled(labels).populations)
    numbers = np.concatenate([marks[marks > 0] for marks in known])
    for label in labels[len(populations) :]:
        level = np.nan_to_num(np.hstack(levels)[:, numbers == label]).mean(1)
        populations.append(Population(label, "object", tuple(level.tolist())))
    return replace(classifier, mixture=mixture, populations=tuple(populations)).in_order()


def _largest(marks: np.ndarray, step: int) -> np.ndarray:
    """The largest number in each cell of the features' grid."""
    for axis in (1, 2) * (step > 1):
        marks = np.maximum.reduceat(marks, np.arange(0, marks.shape[axis], step), axis)
    return marks
