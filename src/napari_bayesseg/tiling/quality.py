"""How well a model suits a frame, judged on a sample, and what the user should be told."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..classifier import Classifier
from ..engine.costs import class_costs, pixel_costs
from ..engine.sample import thin
from ..inputs.source import Source
from ..methods.mixture import Mixture, with_terms
from ..preprocessing.flat_field import FlatField
from .correction import bright_lean, rises
from .prediction import Predictor
from .sampling import spread_boxes

DOUBTFUL = 0.3
_WINDOWS, _PLACES = 4, 4096
# Each sign is doubtful from its limit on. The limits part right from wrong labels on real images.
_BETWEEN = 0.3  # places half way between two classes, for each that is not of the commonest class
_MOVED = 1.8  # deviations by which a class has moved
_STRAYS = 0.1  # of the places suit no class
_VALLEY = 0.22  # of the way from the middle between two classes to either
_FLOODED = 1.5  # of the limit, if the commonest level is an object's and edges lead both ways
_RARE = 0.01  # of the places: a smaller class counts for less, since a few specks can fill it
CAUSES = {
    "blank": "the image has one value throughout",
    "between": "many pixels lie half way between two classes",
    "moved": "a class is brighter, darker or of another colour than in the fit",
    "strays": "many pixels suit no class",
    "groundless": "the fit had bright objects on a ground, and this image shows no such ground",
}


class Check(NamedTuple):
    """One frame's misfit and its main cause, the share that was left out, and how it was read."""

    misfit: float
    cause: str
    left_out: float
    padded: bool
    gain: float | None


def check(predictor: Predictor) -> Check:
    """The misfit is the worst of the signs in `CAUSES`, judged on places off the edges."""
    model, correction, frame = predictor.classifier, predictor.correction, predictor.frame.near()
    values, size, left_out, varies = [], 0, 0, False
    patches = frame.read(spread_boxes(frame, _WINDOWS))
    for patch in patches:
        planes = correction.planes(model.preprocessor, patch)
        size, left_out = size + planes[0].size, left_out + int(np.isnan(planes[0]).sum())
        raw = (
            patch.raw.reshape(len(patch.raw), -1)
            if patch.valid is None
            else patch.raw[:, patch.valid]
        )
        varies |= bool((raw != raw[:, :1]).any())
        if model.usual_signs is None:
            places = model.features.places(planes, frame.spacing)
            smooth = with_terms(places.smooth, patch.place, model.mixture.n_terms)
            index = np.flatnonzero(places.interior)
        else:  # taught features are smooth as they are, and may be at hand
            smooth = predictor.features(patch)
            index = np.flatnonzero(~np.isnan(smooth[-1]))
        values.append(
            smooth.reshape(len(smooth), -1)[:, index[thin(len(index), _PLACES // len(patches))]]
        )
    excess = signs(np.hstack(values), model.mixture, model.lookup, model.method.corrects)
    excess = np.maximum(excess - (model.usual_signs or 0), 0)
    found = dict(zip(("strays", "moved", "between"), excess.tolist(), strict=True))
    found["blank"] = 0 if varies or left_out == size else np.inf
    if model.ground and correction.field and not rises(correction.field, model.preprocessor):
        found["groundless"] = _groundless(model, correction.field)
    cause = max(found, key=found.__getitem__)
    gain = None if correction.response is None else float(correction.response[0].mean())
    misfit = 1 - (1 - DOUBTFUL) ** min(float(found[cause]), 100) ** 2
    return Check(misfit, cause, left_out / size, correction.fill is not None, gain)


def _groundless(model: Classifier, field: FlatField) -> float:
    """How surely edges lead down from the commonest level, plus whether that is an object's."""
    flooded = model.populations[model.nearest(field.level)].role == "object"
    return max(_FLOODED * flooded - 2 * bright_lean(field, model.preprocessor), 0)


def signs(values: np.ndarray, mixture: Mixture, labels: np.ndarray, smooth: bool) -> np.ndarray:
    """How far strays, moved classes and places between classes have gone towards their limits.

    Only `smooth` values can show a valley, and none is needed between classes of the same `labels`.
    Strokes show part of each class, and may cut where there is no valley, so a taught model is
    judged by what a frame shows beyond its own frames.
    """
    if not (total := values.shape[1]):
        return np.zeros(3)
    gaussians, size = mixture.gaussians, mixture.n_features
    costs = pixel_costs(values, gaussians)
    best = costs.argmin(0)
    far = 2 * (costs.min(0) - gaussians.offsets[best]) > size + 4 * np.sqrt(2 * size)
    counts = np.bincount(best, minlength=len(costs))
    sums = np.array([counts, *(np.bincount(best, row, len(costs)) for row in values)])
    moves = np.linalg.norm(np.einsum("kfv,vk->kf", gaussians.whiteners, sums), axis=1)
    moved = (moves / np.maximum(counts, 2 * _RARE * total)).max()
    halfway = 0.0
    if smooth and mixture.n_classes > 1:
        gaps = class_costs(costs, mixture.classes, np.inf)
        rivals = labels[: len(gaps), None] != labels[gaps.argmin(0)]
        between = ((gaps < _VALLEY * mixture.gaps[:, best]) & rivals).any(0)
        others = total - np.bincount(mixture.classes, counts).max()
        halfway = between.sum() / max(others, _RARE * total)
    return np.array([far.mean() / _STRAYS, moved / _MOVED, halfway / _BETWEEN])


def sampled_pixels(predictor: Predictor, channel: int) -> tuple[np.ndarray, np.ndarray]:
    """Raw values of one channel and their labels, for a sample of the frame."""
    near = replace(predictor, frame=predictor.frame.near())
    boxes = spread_boxes(near.frame)
    labels = np.concatenate([near.labels(box).ravel() for box in boxes])
    values = np.concatenate([patch.raw[channel].ravel() for patch in near.frame.read(boxes)])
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
        worst = max(checks, key=lambda check: check.misfit)
        what = "The labels are doubtful"
        if len(checks) > 1:
            what += f" in {len(poor)} of {len(checks)} frames, from frame {poor[0]}"
        found.append(
            f"{what} (misfit {worst.misfit:.2f}): {CAUSES[worst.cause]}. Look at them, and check "
            "the stain, focus and exposure."
        )
    return found
