"""How well a model suits a frame, judged on a sample, and what the user should be told."""

from typing import NamedTuple

import numpy as np

from ..inputs.source import Source
from ..inputs.windows import Box
from .grid import divide, tile_shape
from .labelling import Labeller
from .sampling import SURVEY, masked_boxes, sample_boxes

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
    labeller, boxes = _sampled(labeller)
    pixels, strays = sum((labeller.strays(box) for box in boxes), np.zeros((2, 1)))
    usual = np.array([component.strays for component in labeller.classifier.components])
    excess = (strays - usual * pixels) / np.maximum(pixels, _SMALLEST * pixels.sum() + 1)
    size = sum(np.prod([side.stop - side.start for side in box]) for box in boxes)
    response = labeller.conditions.response
    return Check(
        float(np.clip(excess / (1.001 - usual), 0, 1).max()),
        float(1 - pixels.sum() / size),
        labeller.conditions.fill is not None,
        None if response is None else float(response[0].mean()),
    )


def sampled_pixels(labeller: Labeller, channel: int) -> tuple[np.ndarray, np.ndarray]:
    """Raw values of one channel and their labels, for a sample of the frame."""
    labeller, boxes = _sampled(labeller)
    labels = np.concatenate([labeller.labels(box).ravel() for box in boxes])
    values = np.concatenate([patch.raw[channel].ravel() for patch in labeller.frame.read(boxes)])
    counted = (labels > 0) & np.isfinite(values)
    return values[counted], labels[counted]


def _sampled(labeller: Labeller) -> tuple[Labeller, list[Box]]:
    frame = labeller.frame
    boxes = masked_boxes(frame, sample_boxes(frame))
    if boxes == [frame.box]:
        boxes = divide(frame.box, tile_shape(frame.shape))
    if frame.size <= SURVEY:
        labeller = Labeller(labeller.classifier, frame.loaded(frame.box), labeller.conditions)
    return labeller, boxes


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
