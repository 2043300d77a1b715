"""How well a model suits a frame, judged on a sample, and what the user should be told."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..classifier import Classifier
from ..engine.costs import cheapest, mix, pixel_costs
from ..engine.sample import Sample, thin
from ..inputs.source import Source
from ..methods.descent import with_terms
from .conditions import frame_sample
from .labelling import Labeller
from .sampling import masked_boxes, sample_boxes

_PIXELS = 8192
_FAR = 2.0  # deviations of chi-squared: past a contour that holds 95% of a class, a pixel strays
DOUBTFUL = 0.3
_SMALLEST = 0.02  # of the pixels: a smaller class counts for less, since a few specks can fill it


class Check(NamedTuple):
    """One frame's misfit, the share of it that was left out, and how it was read."""

    misfit: float
    left_out: float
    padded: bool
    gain: float | None


def check(labeller: Labeller) -> Check:
    """The misfit is the share of the worst class that strays, beyond what strayed in the fit."""
    classifier, conditions = labeller.classifier, labeller.conditions
    patches = frame_sample(labeller.frame.near())
    sample = conditions.sample(classifier.features, patches)
    if classifier.mixing_matrix is not None:
        sample = sample._replace(planes=mix(sample.planes, classifier.mixing_matrix))
    pixels, strays = count_strays(sample, classifier)
    usual = np.array([component.strays for component in classifier.components])
    excess = (strays - usual * pixels) / np.maximum(pixels, _SMALLEST * pixels.sum() + 1)
    size = sum(patch.raw[0].size for patch in patches)
    return Check(
        float(np.clip(excess / (1.001 - usual), 0, 1).max()),
        float(1 - np.count_nonzero(~np.isnan(sample.planes[0])) / size),
        conditions.fill is not None,
        None if conditions.response is None else float(conditions.response[0].mean()),
    )


def count_strays(sample: Sample, classifier: Classifier) -> tuple[np.ndarray, np.ndarray]:
    """For each component, the pixels that it fits best, and how many of those lie far from it."""
    index = np.flatnonzero(~np.isnan(sample.planes[0]))
    at = np.unravel_index(index[thin(len(index), _PIXELS)], sample.layout.shape)
    values, gaussians = sample.planes[:, *at], classifier.deciding
    if not values.size:
        return np.zeros(len(gaussians.offsets)), np.zeros(len(gaussians.offsets))
    limit = (len(values) + _FAR * np.sqrt(2 * len(values))) / 2
    if classifier.n_terms:
        z, y, x = sample.layout.coordinates(*at)
        values = with_terms(values, z, y, x, classifier.n_terms)
    costs = pixel_costs(values, gaussians)
    best = cheapest(costs)
    far = costs.min(0) > gaussians.offsets[best] + limit
    return np.bincount(best, None, len(costs)), np.bincount(best, far, len(costs))


def sampled_pixels(labeller: Labeller, channel: int) -> tuple[np.ndarray, np.ndarray]:
    """Raw values of one channel and their labels, for a sample of the frame."""
    frame = labeller.frame.near()
    boxes = masked_boxes(frame, sample_boxes(frame))
    labels = np.concatenate([replace(labeller, frame=frame).labels(box).ravel() for box in boxes])
    values = np.concatenate([patch.raw[channel].ravel() for patch in frame.read(boxes)])
    counted = (labels > 0) & np.isfinite(values)
    return values[counted], labels[counted]


def notes(checks: list[Check], source: Source, left_out: float | None) -> list[str]:
    """Sentences on what was left out and on a poor fit. `left_out` is estimated if None."""
    found = []
    causes = ["masked"] * ("mask" in source.arrays or np.ma.isMaskedArray(source.image.data))
    causes += ["padding"] * any(check.padded for check in checks)
    share = np.mean([check.left_out for check in checks]) if left_out is None else left_out
    if share > 0 or "padding" in causes:
        other = "transparent" if source.frame(0).transparent else "NaN or infinite"
        amount = f"{share:.0%}" if share >= 0.01 else "Under 1%"
        amount = "Some" if left_out is None and "masked" in causes else amount
        found.append(
            f"{amount} of the pixels are {' or '.join(causes) or other} and were left out."
        )
    if poor := [index for index, check in enumerate(checks) if check.misfit > DOUBTFUL]:
        what = "The image is"
        if len(checks) > 1:
            what = f"{len(poor)} of {len(checks)} frames, from frame {poor[0]}, are"
        found.append(
            f"{what} unlike what the model was fitted on (misfit "
            f"{max(check.misfit for check in checks):.2f}). Check the stain, focus and exposure."
        )
    return found
