"""How well a model suits a frame, judged on a sample, and what the user should be told."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..auto import brightness
from ..auto.rims import tolerant
from ..classifier import Classifier
from ..engine.costs import cheapest, mix, pixel_costs, to_likelihoods
from ..engine.moments import as_matrices, class_moments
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
# Deviations. Fields of one plate of nuclei stay within this, and half the stain takes them past it.
_DRIFT = 1.1
_UNUSUAL = 2.0  # times the drift of a typical image of the fit, where those differ among themselves
_TIGHT = 0.06  # of the way to the next class: so narrow a background cannot hide dimmed objects
_SHARE_STEPS = 5
# A frame that is nearly all one class is searched for faint objects.
_VANISHED = 0.25  # of the usual share of the other classes
_FAINT = 0.45  # of the usual contrast


class Check(NamedTuple):
    """One frame's misfit, the share of it that was left out, and how it was read."""

    misfit: float
    left_out: float
    padded: bool
    gain: float | None


def check(labeller: Labeller) -> Check:
    """The misfit is the worse of two signs, each judged against what the fit itself showed.

    Strays are pixels that suit no class. Drift is a whole class that has moved, as in a weak stain.
    """
    classifier, conditions = labeller.classifier, labeller.conditions
    patches = frame_sample(labeller.frame.near())
    sample = conditions.sample(classifier.features, patches)
    values = _values(sample, classifier)
    pixels, strays = _strays(values, classifier)
    usual = np.array([component.strays for component in classifier.components])
    excess = (strays - usual * pixels) / np.maximum(pixels, _SMALLEST * pixels.sum() + 1)
    drift, shares = _drift(values, classifier)
    moved = drift / max(_DRIFT, _UNUSUAL * classifier.drift)
    main = shares.argmax()
    if 1 - shares[main] < _VANISHED * min(0.5, 1 - classifier.gaussians.proportions[main]):
        moved = max(moved, _faded(sample, classifier))
    size = sum(patch.raw[0].size for patch in patches)
    return Check(
        float(max(np.clip(excess / (1.001 - usual), 0, 1).max(), 1 - (1 - DOUBTFUL) ** moved**2)),
        float(1 - np.count_nonzero(~np.isnan(sample.planes[0])) / size),
        conditions.fill is not None,
        None if conditions.response is None else float(conditions.response[0].mean()),
    )


def calibrated(classifier: Classifier, samples: list[Sample]) -> Classifier:
    """The classifier with the strays and the drift that are usual in these, one for each frame."""
    frames = [_values(sample, classifier) for sample in samples]
    pixels, strays = np.sum([_strays(values, classifier) for values in frames], axis=0)
    rates = zip(classifier.components, (strays / np.maximum(pixels, 1)).tolist(), strict=True)
    return replace(
        classifier,
        components=tuple(replace(component, strays=rate) for component, rate in rates),
        drift=float(np.median([_drift(values, classifier)[0] for values in frames])),
    )


def _values(sample: Sample, classifier: Classifier) -> np.ndarray:
    """Some of the sample's pixels (variable, pixel), in the terms of the components."""
    index = np.flatnonzero(~np.isnan(sample.planes[0]))
    at = np.unravel_index(index[thin(len(index), _PIXELS)], sample.layout.shape)
    values = sample.planes[:, *at]
    if values.size and classifier.mixing_matrix is not None:
        values = mix(values, classifier.mixing_matrix)
    if classifier.n_terms:
        z, y, x = sample.layout.coordinates(*at)
        values = with_terms(values, z, y, x, classifier.n_terms)
    return values


def _strays(values: np.ndarray, classifier: Classifier) -> np.ndarray:
    """For each component, the pixels that it fits best, and how many of those lie far from it."""
    gaussians = classifier.deciding
    count, n_channels, _ = gaussians.whiteners.shape
    if not values.size:
        return np.zeros((2, count))
    costs = pixel_costs(values, gaussians)
    best, limit = cheapest(costs), (n_channels + _FAR * np.sqrt(2 * n_channels)) / 2
    far = costs.min(0) > gaussians.offsets[best] + limit
    return np.array([np.bincount(best, None, count), np.bincount(best, far, count)])


def _drift(values: np.ndarray, classifier: Classifier) -> tuple[float, np.ndarray]:
    """The farthest that a mean has moved, in tolerant deviations, and each component's share."""
    shares = np.ones(len(classifier.components), np.float32)
    if not values.size:
        return 0.0, shares
    tight = wide = classifier.gaussians
    if not classifier.n_terms:
        tight, wide = tolerant(tight, _TIGHT), tolerant(wide)
    likelihoods = pixel_costs(values, tight)
    to_likelihoods(likelihoods)
    # With this frame's own proportions, an absent class does not take the tail of its neighbour.
    for _ in range(_SHARE_STEPS):
        weights = likelihoods * shares[:, None]
        weights /= weights.sum(0)
        shares = weights.mean(1) + np.float32(1e-6)
    sums = as_matrices(class_moments(values, weights))[:, 0]
    moves = np.linalg.norm((wide.whiteners * sums[:, None]).sum(2), axis=1)
    return float((moves / np.maximum(sums[:, 0], 2 * _SMALLEST * values.shape[1])).max()), shares


def _faded(sample: Sample, classifier: Classifier) -> float:
    """Above 1 if the classes are all there, but so faint that one of them holds the others."""
    levels, shares = classifier.levels, classifier.gaussians.proportions
    best = [np.ptp(levels, axis=0).argmax()]
    floor = np.take(classifier.features.floors, best)
    gain = brightness.match(sample.planes[best], levels[:, best], shares, floor)[0, 0]
    return float(np.log(gain) / np.log(_FAINT))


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
