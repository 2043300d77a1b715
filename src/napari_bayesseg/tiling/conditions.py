"""What is estimated anew for each frame: its padding, its light and, on request, its brightness."""

from dataclasses import dataclass, replace

import numpy as np

from ..auto import brightness, padding, shading
from ..auto.light_field import LightField
from ..classifier import Classifier
from ..engine.sample import Layout, Sample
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
        self.correct(planes, patch.place.table(planes.shape[1:]))
        return planes

    def sample(self, features: Features, patches: list[Patch]) -> Sample:
        """The same for many patches, laid out together and converted at once."""
        layout = Layout([p.raw.shape[1:] for p in patches], [p.place for p in patches])
        raw = layout.arrange([patch.raw for patch in patches], 0, patches[0].raw)
        tests = [True if patch.valid is None else patch.valid for patch in patches]
        valid = layout.arrange(tests, False, np.empty(0, bool))
        planes = features.planes(Patch(raw, valid, None, patches[0].place))
        self.correct(planes, layout.table)
        return Sample(planes, layout)

    def correct(self, planes: np.ndarray, table: np.ndarray) -> None:
        """Undo these conditions, in place, on the tiles that a `Layout.table` lists."""
        for plane, field in zip(planes, self.fields, strict=False):
            if field is not None:
                field.correct(plane, table)
        if self.response is not None:
            gain, offset = self.response.astype(np.float32)[..., None, None, None]
            planes -= offset
            planes /= gain

    def followed(self, light: np.ndarray, features: Features) -> np.ndarray:
        """`Features.light` with the gain undone. The foreground's local levels undo the rest."""
        if self.response is None:
            return light
        gains = self.response[0].astype(np.float32)
        return light / (gains.mean() if features.rgb else gains[:, None, None, None])

    def following(self, sample: Sample, classifier: Classifier) -> "Conditions":
        """These conditions, with the brightness that fits an evenly lit sample to the classes."""
        shares, floors = classifier.gaussians.proportions, np.array(classifier.features.floors)
        response = brightness.match(sample.planes, classifier.levels, shares, floors)
        return replace(self, response=response)


def frame_sample(frame: Frame) -> list[Patch]:
    """The parts of a frame that its conditions are estimated from."""
    return frame.read(masked_boxes(frame, sample_boxes(frame)))


def observe(frame: Frame, classifier: Classifier, evenly_lit: bool = False) -> Conditions:
    """The conditions of a frame under a frozen model. If `evenly_lit`, no field is looked for."""
    settings, frame = classifier.settings, unpadded(frame, classifier.settings)
    if evenly_lit or settings.method != "auto" or not settings.shading:
        if not settings.follow_intensity:
            return Conditions(frame.fill)
        settings = replace(settings, shading=False)
    found, sample = light(frame, frame_sample(frame), classifier.features, settings)
    return found.following(sample, classifier) if settings.follow_intensity else found


def light(
    frame: Frame, patches: list[Patch], features: Features, settings: Settings
) -> tuple[Conditions, Sample]:
    """The conditions that need no classes, and the patches under even light.

    The frame is already `unpadded`.
    """
    found = Conditions(frame.fill)
    sample = found.sample(features, patches)
    if settings.method == "auto" and settings.shading:
        found = replace(found, fields=shading.estimate(sample, np.array(features.floors)))
        found.correct(sample.planes, sample.layout.table)
    return found, sample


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
            distances = [_distance(patch, fill) for patch in patches]
            if padding.is_padding(Sample.of(distances, [patch.place for patch in patches])):
                return replace(frame, fill=fill.astype(patches[0].raw.dtype))
    return frame


def _distance(patch: Patch, fill: np.ndarray) -> np.ndarray:
    with np.errstate(all="ignore"):
        distance = np.abs(patch.raw - fill.astype(float)[:, None, None, None]).max(0, keepdims=True)
    return distance if patch.valid is None else np.where(patch.valid, distance, np.nan)
