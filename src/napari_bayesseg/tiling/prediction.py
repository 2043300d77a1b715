"""What a frozen classifier makes of one tile. Each tile is read with a margin that hides seams."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..classifier import Classifier
from ..engine.blocks import block_shape, enlarge
from ..engine.costs import mix
from ..engine.filters import interpolate
from ..engine.grid import Box, Shape, aligned, extent, grow, within
from ..engine.moments import label_moments
from ..engine.threads import scratch
from ..inputs.frame import Frame, Patch, as_labels
from ..methods.descent import label_scales
from ..methods.mixture import with_terms
from ..methods.scribbles import pin
from ..methods.taught import calibrated, smoothed
from ..preprocessing.filter_bank import TaughtFeatures
from .correction import Correction

_CELL = 8  # pixels along y and x: no feature has a coarser grid


def _grid(classifier: Classifier, frame: Frame) -> Shape:
    """The cell that tiles are aligned to, so that they share their blocks and grids."""
    block = block_shape(classifier.settings.block_size, frame.spacing, frame.shape[0])
    return block[0], max(block[1], _CELL), max(block[2], _CELL)


def margin(classifier: Classifier, frame: Frame) -> Shape:
    """The pixels round a tile that are read with it."""
    reach = classifier.features.margin(frame.spacing)
    reach = reach + classifier.method.margin(classifier.mixture, classifier.settings, frame)
    cell = np.array(_grid(classifier, frame))
    return tuple((np.ceil(reach / cell) * cell).astype(int).tolist())


@dataclass(frozen=True, eq=False)
class Predictor:
    """One frame, whose methods each give a result (..., z, y, x) for a box."""

    classifier: Classifier
    frame: Frame
    correction: Correction

    def labels(self, box: Box) -> np.ndarray:
        """The classes, from 1, and 0 where pixels are excluded."""
        if "labels" in self.frame.arrays:
            stored = self.frame.arrays["labels"].read(self.frame.index, [box])[0][0]
            return as_labels(stored, "`labels`")
        patch, inner, costs = self._costs(box)
        model = self.classifier
        found = model.method.predict(costs, inner, model.mixture, model.settings, self.frame)
        return self._named(found, patch, inner)

    def scales(self, box: Box) -> np.ndarray:
        """The descent's labels (scale, z, y, x), coarsest first."""
        patch, inner, costs = self._costs(box)
        size, depth = self.classifier.settings.block_size, self.frame.shape[0]
        return np.array(
            [
                self._named(enlarge(labels, block, costs.shape[1:])[inner], patch, inner)
                for _, block, labels in label_scales(costs, size, self.frame.spacing, depth)
            ]
        )

    def probabilities(self, box: Box) -> np.ndarray:
        """Beliefs (label, z, y, x)."""
        model, (patch, inner, costs) = self.classifier, self._costs(box)
        beliefs = model.method.beliefs(costs, inner, model.mixture, model.settings, self.frame)
        return self._by_label(beliefs, patch, inner)

    def uncertainty(self, box: Box) -> np.ndarray:
        """The belief in all classes but the likeliest. If taught, the chance of a wrong label."""
        model = self.classifier
        if not isinstance(model.features, TaughtFeatures):
            beliefs = self.probabilities(box)
            return np.maximum(beliefs.sum(0) - beliefs.max(0), 0)
        patch, inner, costs = self._costs(box)
        chances = calibrated(costs, model.mixture.cap)[:, *inner]
        found = model.method.predict(costs, inner, model.mixture, model.settings, self.frame)
        others = np.not_equal.outer(model.labels, self._named(found, patch, inner))
        return (self._by_label(chances, patch, inner) * others).sum(0)

    def shading(self, box: Box) -> np.ndarray:
        """How a sample of even brightness would look in this light: (kept channel, z, y, x)."""
        preprocessor, field = self.classifier.preprocessor, self.correction.field
        assert field is not None
        light = np.zeros((len(field.level), *extent(box)), np.float32)
        if field.height is not None:
            light += interpolate(field.height, field.cell, extent(box), tuple(s.start for s in box))
        light = mix(light + field.level.astype("f4")[:, None, None, None], preprocessor.unmixing)
        scales, offsets = np.reshape([preprocessor.scales, preprocessor.offsets], (2, -1, 1, 1, 1))
        return (light * scales + offsets).astype(np.float32)

    def sums(self, box: Box) -> np.ndarray:
        """Count, mean and summed squared deviation of raw values: (class, channel, 3)."""
        labels, patch = self.labels(box), self.frame.read([box])[0]
        if patch.valid is not None:
            labels = labels * patch.valid
        names = self.classifier.labels
        out = np.zeros((len(names), len(patch.raw), 3))
        for channel, raw in enumerate(patch.raw):
            centres = np.zeros(256)
            with np.errstate(all="ignore"):  # excluded pixels may hold anything
                if raw.dtype.itemsize > 2:  # their squares are exact only near their class's value
                    centres[labels] = raw
                    raw = np.subtract(raw, centres[labels], dtype=float)
                count, total, squares = label_moments(raw, labels)[names].T
            mean = total / np.maximum(count, 1)
            out[:, channel] = np.c_[count, centres[names] + mean, squares - total * mean]
        return out

    def features(self, patch: Patch) -> np.ndarray:
        """What the mixture describes, on the features' own grid."""
        model = self.classifier
        if self.correction.features is not None:
            return self.correction.features[:, *patch.box]
        planes = self.correction.planes(model.preprocessor, patch)
        planes = model.features.transform(planes, self.frame.spacing)
        if self.correction.shift is not None:
            planes -= self.correction.shift
        return with_terms(planes, patch.place, model.mixture.n_terms)

    @cached_property
    def _margin(self) -> Shape:
        return margin(self.classifier, self.frame)

    def _costs(self, box: Box) -> tuple[Patch, Box, np.ndarray]:
        """The patch round a box, the box's place in it, and each class's cost at its pixels."""
        model, frame = self.classifier, self.frame
        outer = grow(aligned(box, _grid(model, frame), frame.shape), self._margin, frame.shape)
        patch = frame.read([outer])[0]
        planes, step = self.features(patch), model.features.step
        room = scratch("costs", (len(model.mixture.components), *planes.shape[1:]))
        mixture = self.correction.mixture or model.mixture
        costs = interpolate(mixture.costs(planes, room), (1, step, step), extent(outer))
        if step > 1 and patch.valid is not None:
            costs[:, ~patch.valid] = np.nan
        if isinstance(model.features, TaughtFeatures):
            costs = smoothed(costs, planes[0], frame.spacing)
        if patch.known is not None:
            pin(costs, patch.known, model.lookup[: len(costs)])
        return patch, within(box, outer), costs

    def _by_label(self, beliefs: np.ndarray, patch: Patch, inner: Box) -> np.ndarray:
        """Beliefs in the classes as beliefs in the labels, with scribbles in force."""
        labels, lookup = self.classifier.labels, self.classifier.lookup
        beliefs = mix(beliefs, np.equal.outer(labels, lookup[: len(beliefs)]))
        if patch.known is not None:
            drawn = np.equal.outer(labels, patch.known[inner])
            np.copyto(beliefs, drawn, where=drawn.any(0) & beliefs.any(0))
        return beliefs

    def _named(self, classes: np.ndarray, patch: Patch, inner: Box) -> np.ndarray:
        """Classes as labels, with scribbles and exclusions in force."""
        lookup = self.classifier.lookup
        in_order = lookup[: self.classifier.mixture.n_classes].tolist()
        if in_order == list(range(1, len(in_order) + 1)):
            labels = classes + np.uint8(1)  # NONE wraps round to 0
        else:
            labels = lookup[classes]
        if patch.known is not None:
            np.copyto(labels, patch.known[inner], where=np.isin(patch.known[inner], in_order))
        return labels if patch.valid is None else labels * patch.valid[inner]
