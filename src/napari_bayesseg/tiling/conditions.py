"""What is estimated anew for each frame: its padding, its light and, on request, its brightness."""

from dataclasses import dataclass, replace

import numpy as np

from ..auto import brightness, padding, shading
from ..auto.light_field import LightField
from ..classifier import Classifier
from ..engine.sample import Sample
from ..inputs.features import Features
from ..inputs.frame import Frame, Patch
from ..settings import Settings
from .sampling import masked_boxes, sample_boxes

_CORNER = 4


@dataclass(frozen=True, eq=False)
class Conditions:
    """How one frame differs from an ideal one.

    Attributes
    ----------
    fill : (channel,), or None
        The value of the padding.
    fields : one `LightField` or None for each kept channel
    response : (2, kept channel), or None
        Gain and offset with which the frame shows the model's classes.
    """

    fill: np.ndarray | None = None
    fields: tuple[LightField | None, ...] = ()
    response: np.ndarray | None = None

    def planes(self, features: Features, patch: Patch) -> np.ndarray:
        """The patch's features as they would be under ideal conditions."""
        planes = features.planes(patch)
        for plane, field in zip(planes, self.fields, strict=False):
            if field is not None:
                field.correct(plane, patch.place)
        if self.response is not None:
            gain, offset = self.response.astype(np.float32)[..., None, None, None]
            planes -= offset
            planes /= gain
        return planes

    def followed(self, light: np.ndarray, features: Features) -> np.ndarray:
        """`Features.light` with the gain undone. The foreground's local levels undo the rest."""
        if self.response is None:
            return light
        gains = self.response[0].astype(np.float32)
        return light / (gains.mean() if features.rgb else gains[:, None, None, None])

    def following(self, patches: list[Patch], classifier: Classifier) -> "Conditions":
        """These conditions, with the brightness that matches a frame's sample to the classes."""
        features = classifier.features
        planes = lay_out([self.planes(features, patch) for patch in patches], patches).planes
        shares, floors = classifier.gaussians.proportions, np.array(features.floors)
        return replace(self, response=brightness.match(planes, classifier.levels, shares, floors))


def lay_out(tiles: list[np.ndarray], patches: list[Patch], gap: int = 4) -> Sample:
    """The planes of some patches as one sample."""
    return Sample(tiles, [patch.place for patch in patches], gap)


def frame_sample(frame: Frame) -> list[Patch]:
    """The parts of a frame that its conditions are estimated from."""
    return frame.read(masked_boxes(frame, sample_boxes(frame)))


def observe(frame: Frame, classifier: Classifier) -> Conditions:
    """The conditions of a frame under a frozen model."""
    settings, frame = classifier.settings, unpadded(frame, classifier.settings)
    if settings.method != "auto" and not settings.follow_intensity:
        return Conditions()
    patches = frame_sample(frame)
    found = light(frame, patches, classifier.features, settings)
    return found.following(patches, classifier) if settings.follow_intensity else found


def light(frame: Frame, patches: list[Patch], features: Features, settings: Settings) -> Conditions:
    """The conditions that do not depend on the classes, for a frame that is `unpadded`."""
    if settings.method != "auto" or not settings.shading:
        return Conditions(frame.fill)
    sample = lay_out([features.planes(patch) for patch in patches], patches)
    return Conditions(frame.fill, shading.estimate(sample, np.array(features.floors)))


def unpadded(frame: Frame, settings: Settings) -> Frame:
    """The frame with its padding, if it has any, excluded."""
    if settings.method != "auto":
        return frame
    depth, height, width = frame.shape
    ends = [
        [(slice(0, min(n, _CORNER)), 1), (slice(max(0, n - _CORNER), n), -1)]
        for n in (height, width)
    ]
    corners = [(z, y, x) for z in {0, depth - 1} for y in ends[0] for x in ends[1]]
    read = frame.read([(slice(z, z + 1), y[0], x[0]) for z, y, x in corners])
    views = [
        patch.raw[:, 0, :: y[1], :: x[1]]
        for patch, (_, y, x) in zip(read, corners, strict=True)
        if patch.valid is None
    ]
    if fills := padding.corner_fills(views):
        patches = frame.read(sample_boxes(frame))
        for fill in fills:
            if padding.is_padding(lay_out([_distance(p, fill) for p in patches], patches)):
                return replace(frame, fill=fill.astype(patches[0].raw.dtype))
    return frame


def _distance(patch: Patch, fill: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        distance = np.abs(patch.raw - fill.astype(float)[:, None, None, None]).max(0, keepdims=True)
    return distance if patch.valid is None else np.where(patch.valid, distance, np.nan)
