"""What is estimated anew for each frame: its padding, its light and its overall brightness."""

import math
from dataclasses import dataclass, replace

import numpy as np

from ..classifier import Classifier
from ..engine.blocks import block_means
from ..engine.grid import Box, aligned, divide, extent, fitted_size, spread
from ..engine.threads import thread_map
from ..inputs.frame import SMALL, Frame, Patch
from ..methods.mixture import Mixture
from ..methods.taught import adapted
from ..preprocessing import exposure, flat_field, padding
from ..preprocessing.filter_bank import TaughtFeatures
from ..preprocessing.flat_field import Estimate, FlatField, Overview
from ..preprocessing.intensity import IntensityFeatures
from ..preprocessing.preprocessor import Preprocessor
from .sampling import spread_boxes

_CORNER = 4
_SLIGHT = 0.2  # deviations of the noise
WHOLE = 2**26  # pixels of a frame that is read whole for its overview
_PLANE_PART, _VOLUME_PART, _PARTS = (1, 256, 256), (16, 64, 64), 64  # of a larger frame
_PLANE_SLAB, _VOLUME_SLAB = (1, 256, 1024), (16, 64, 256)
RISING = 0.7  # a lean to the bright side that marks objects on a ground


@dataclass(frozen=True, eq=False)
class Correction:
    """How one frame differs from an ideal one.

    Attributes
    ----------
    fill : (channel,), or None
        The value of the padding.
    field : FlatField or None
    response : (2, plane), or None
        Gain and offset with which the frame shows the model's classes.
    shift : (feature, 1, 1, 1), or None
        By how much the frame's focus and noise have moved the features of a taught model.
    features : the whole frame's, if a fit has worked them out already
    mixture : a taught model's, as this frame's own pixels have moved it
    """

    fill: np.ndarray | None = None
    field: FlatField | None = None
    response: np.ndarray | None = None
    shift: np.ndarray | None = None
    features: np.ndarray | None = None
    mixture: Mixture | None = None

    @property
    def uneven(self) -> bool:
        """Whether the light is uneven."""
        return self.field is not None and self.field.height is not None

    @property
    def slight(self) -> bool:
        """Whether the correction is lost in the noise."""
        gain, offset = (1, 0) if self.response is None else self.response
        same = np.all(gain == 1) and np.all(np.abs(offset) < _SLIGHT)
        return bool(same) and self.fill is None and self.shift is None and not self.uneven

    def planes(self, preprocessor: Preprocessor, patch: Patch) -> np.ndarray:
        """The patch's planes as they would be under ideal conditions."""
        planes = preprocessor.planes(patch)
        if self.field is not None:
            self.field.correct(planes, patch.place.origin)
        if self.response is not None:
            gain, offset = self.response.astype(np.float32)[..., None, None, None]
            planes -= offset
            if (gain != 1).any():
                planes /= gain
        return planes

    def following(self, light: Estimate, classifier: Classifier) -> "Correction":
        """This correction, with the brightness that fits the frame to the classes."""
        levels, shares = classifier.levels, classifier.mixture.shares
        return replace(self, response=exposure.match(light.blocks, light.deviation, levels, shares))

    def exposed(self, light: Estimate, reference: np.ndarray) -> "Correction":
        """This correction, with any change of exposure or stain that the histogram shows."""
        return replace(self, response=exposure.match_histogram(light.blocks, reference))

    def grounded(self, ground: np.ndarray, preprocessor: Preprocessor) -> "Correction":
        """This correction, with the frame's ground moved to `ground` if objects rise from it."""
        if self.field is None or not rises(self.field, preprocessor):
            return self
        return replace(self, response=np.array([np.ones(len(ground)), self.field.level - ground]))


def bright_lean(field: FlatField, preprocessor: Preprocessor) -> float:
    """How surely edges lead from the commonest level to a brighter one, or below 0 to a darker."""
    return float(np.sign(preprocessor.brighter @ field.lean) * np.linalg.norm(field.lean))


def rises(field: FlatField, preprocessor: Preprocessor) -> bool:
    """Whether a frame shows bright objects on a ground, whose level is then mere offset or haze."""
    return not preprocessor.rgb and bright_lean(field, preprocessor) > RISING


def estimate(frame: Frame, classifier: Classifier) -> Correction:
    """The correction of a frame under a frozen model."""
    settings, corrects = classifier.settings, classifier.method.corrects
    features = classifier.features
    # Strokes decide what is a class, and may have taught a black surround as one.
    frame = unpadded(frame) if corrects and not classifier.exposure else frame
    uneven = corrects and settings.shading
    if not (uneven or settings.follow_intensity or classifier.ground or classifier.exposure):
        return Correction(frame.fill)
    light = flat_field.estimate(overview(frame, classifier.preprocessor), uneven)
    found = Correction(frame.fill, light.field)
    if classifier.exposure and isinstance(features, TaughtFeatures):
        found = found.exposed(light, np.array(classifier.exposure))
        windows = [
            found.planes(classifier.preprocessor, p) for p in frame.read(spread_boxes(frame))
        ]
        values, shift = features.survey(windows, frame.spacing)
        mixture = adapted(classifier.mixture, values, shift)
        return replace(found, shift=shift.astype(np.float32)[..., None, None], mixture=mixture)
    if settings.follow_intensity:
        return found.following(light, classifier)
    # Where classes nest, a frame may be so full of one, such as cytoplasm, that the rest rise.
    order = np.argsort(classifier.levels @ classifier.preprocessor.brighter)
    nearest = classifier.nearest(light.field.level)
    nested = not (isinstance(features, IntensityFeatures) and features.objects)
    if classifier.ground is None or (nested and nearest in order[1:-1]):
        return found
    return found.grounded(np.array(classifier.ground), classifier.preprocessor)


def overview(frame: Frame, preprocessor: Preprocessor) -> Overview:
    """The means of the frame's blocks."""
    block = flat_field.overview_block(frame.shape, frame.spacing)

    def means(box: Box) -> np.ndarray:
        patch = frame.read([box])[0]
        # Two rows of a large block say as much of it as all of a small one.
        rows = np.s_[..., 1::4, :] if block[1] == 8 else np.s_[...]
        patch = patch._replace(
            raw=patch.raw[rows], valid=None if patch.valid is None else patch.valid[rows]
        )
        found = block_means(
            preprocessor.planes(patch),
            (block[0], block[1] // 4 if block[1] == 8 else block[1], block[2]),
        )
        return found[:, :, : extent(box)[1] // block[1]]

    def first_block(box: Box) -> tuple[int, ...]:
        return tuple(side.start // n for side, n in zip(box, block, strict=True))

    if frame.size > WHOLE:
        boxes = [aligned(box, block, frame.shape) for box in _parts(frame)]
        parts = list(zip(thread_map(means, boxes), map(first_block, boxes), strict=True))
        return Overview(parts, block, frame.shape, frame.spacing)
    slabs = divide(frame.box, _VOLUME_SLAB if frame.shape[0] > 1 else _PLANE_SLAB)
    whole = np.empty((len(preprocessor.matrix), *np.floor_divide(frame.shape, block)), np.float32)
    for box, part in zip(slabs, thread_map(means, slabs), strict=True):
        sides = zip(first_block(box), part.shape[1:], strict=True)
        whole[:, *(slice(start, start + n) for start, n in sides)] = part
    return Overview([(whole, (0, 0, 0))], block, frame.shape, frame.spacing)


def unpadded(frame: Frame) -> Frame:
    """The frame with its padding, if it has any, excluded."""
    depth, height, width = frame.shape
    if min(height, width) < 4 * _CORNER:
        return frame
    ends = [(slice(0, _CORNER), slice(n - _CORNER, n)) for n in (height, width)]
    corners: list[Box] = [
        (slice(z, z + 1), y, x) for z in {0, depth - 1} for y in ends[0] for x in ends[1]
    ]
    boxes = [frame.box] if frame.size <= SMALL else _parts(frame)
    fill = padding.find_fill(frame.read(boxes), frame.read(corners))
    return frame if fill is None else replace(frame, fill=fill)


def _parts(frame: Frame) -> list[Box]:
    size = fitted_size(_VOLUME_PART if frame.shape[0] > 1 else _PLANE_PART, frame.shape)
    return spread(frame.shape, size, min(_PARTS, math.ceil(frame.size / math.prod(size))))
