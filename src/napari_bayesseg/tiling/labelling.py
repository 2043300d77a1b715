"""What a frozen classifier makes of one tile. Each tile is read with a margin that hides seams."""

import math
from dataclasses import dataclass

import numpy as np

from ..auto import rims
from ..auto.foreground import find_foreground
from ..classifier import Classifier
from ..engine.blocks import enlarge
from ..engine.costs import mix, pixel_costs, to_likelihoods
from ..engine.moments import label_moments
from ..engine.potts import Field
from ..engine.sample import Place, whole_vectors
from ..engine.threads import scratch
from ..inputs.frame import Frame, Patch, as_labels
from ..inputs.windows import Box
from ..methods import descent
from ..methods.scribbles import pin
from .conditions import Conditions
from .grid import Shape, extent, grow, within


def margin(classifier: Classifier, frame: Frame) -> Shape:
    """How far a label can depend on other pixels, in effect: evidence fades within a few."""
    reach = max(8, classifier.sweeps) if frame.shape[0] == 1 else max(2, classifier.sweeps - 1)
    return math.ceil(reach / max(1, frame.spacing[0] ** 0.5)), reach, max(reach, 8)


def scales_margin(classifier: Classifier) -> Shape:
    """Two of the coarsest blocks, which is as far as a boundary and the vote reach."""
    return (max(4, 2 * classifier.settings.block_size),) * 3


@dataclass(frozen=True, eq=False)
class Labeller:
    """One frame, whose methods each give a result (..., z, y, x) for a box."""

    classifier: Classifier
    frame: Frame
    conditions: Conditions

    def labels(self, box: Box) -> np.ndarray:
        """The classes, from 1, and 0 where pixels are excluded."""
        if "labels" in self.frame.arrays:
            stored = self.frame.arrays["labels"].read(self.frame.index, [box])[0][0]
            return as_labels(stored, "`labels`")
        patch, inner, components = self._components(box)
        return self._named(components, patch)[inner]

    def scales(self, box: Box) -> np.ndarray:
        """The descent's labels (scale, z, y, x), coarsest first."""
        patch, inner = self._read_blocks(box)
        found = self._scales(patch)
        return np.array([self._named(components, patch)[inner] for components in found])

    def probabilities(self, box: Box) -> np.ndarray:
        """Beliefs (class, z, y, x). The descent has none, and gives 1 to its label."""
        names = np.array(self.classifier.labels)
        if self.classifier.settings.method == "descent":
            return np.equal.outer(names, self.labels(box)).astype(np.float32)
        patch, inner = self._read(box, margin(self.classifier, self.frame))
        count = len(self.classifier.components)
        beliefs = scratch("beliefs", (count, *whole_vectors(patch.raw.shape[1:])))
        self._propagate(patch, beliefs)
        return mix(beliefs, np.equal.outer(names, self.classifier.lookup[:count]))[:, *inner]

    def uncertainty(self, box: Box) -> np.ndarray:
        """The belief in all classes but the likeliest."""
        beliefs = self.probabilities(box)
        return np.maximum(beliefs.sum(0) - beliefs.max(0), 0)

    def foreground(self, box: Box) -> np.ndarray:
        """What stands out from its surroundings."""
        rule, spacing = self.classifier.foreground, self.frame.spacing
        patch, inner = self._read(box, rule.margin(spacing))
        features = self.classifier.features
        light = self.conditions.followed(features.light(patch), features)
        return find_foreground(light, rule, spacing)[inner]

    def shading(self, box: Box) -> np.ndarray:
        """How a sample of even brightness would look in this light: (kept channel, z, y, x)."""
        features, place = (
            self.classifier.features,
            Place(tuple(side.start for side in box), self.frame.shape),
        )
        out = np.zeros((len(features.kept), *extent(box)), np.float32)
        for plane, field in zip(out, self.conditions.fields, strict=False):
            if field is not None:
                plane[...] = field.brightness(place.table(plane.shape))
        scales, offsets = np.reshape([features.scales, features.offsets], (2, -1, 1, 1, 1))
        return (out * scales + offsets).astype(np.float32)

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

    def _read(self, box: Box, reach: Shape) -> tuple[Patch, Box]:
        outer = grow(box, reach, self.frame.shape)
        return self.frame.read([outer])[0], within(box, outer)

    def _read_blocks(self, box: Box) -> tuple[Patch, Box]:
        """Like `_read`, but from the start of a block, so that all tiles share one grid."""
        size, reach = self.classifier.settings.block_size, scales_margin(self.classifier)
        whole = tuple(
            slice(side.start // size * size, -(-side.stop // size) * size) for side in box
        )
        outer = grow(whole, reach, self.frame.shape)
        return self.frame.read([outer])[0], within(box, outer)

    def _planes(self, patch: Patch) -> np.ndarray:
        planes = self.conditions.planes(self.classifier.features, patch)
        if self.classifier.mixing_matrix is not None:
            planes = mix(planes, self.classifier.mixing_matrix)
        if n_terms := self.classifier.n_terms:
            z, y, x = patch.place.coordinates(planes.shape[1:])
            planes = descent.with_terms(planes, z, y, x, n_terms)
        return planes

    def _components(self, box: Box) -> tuple[Patch, Box, np.ndarray]:
        if self.classifier.settings.method == "descent":
            patch, inner = self._read_blocks(box)
            found = self._scales(patch, finest=True)[0]
            if self.classifier.settings.clean_up:
                found = descent.clean_up(found, len(self.classifier.components), self.frame.spacing)
            return patch, inner, found
        patch, inner = self._read(box, margin(self.classifier, self.frame))
        return patch, inner, self._propagate(patch)

    def _scales(self, patch: Patch, finest: bool = False) -> list[np.ndarray]:
        costs = pixel_costs(self._planes(patch), self.classifier.deciding)
        size, depth = self.classifier.settings.block_size, self.frame.shape[0]
        return [
            enlarge(labels, block, costs.shape[1:])
            for scale, block, labels in descent.label_scales(costs, size, self.frame.spacing, depth)
            if scale == 1 or not finest
        ]

    def _propagate(self, patch: Patch, beliefs: np.ndarray | None = None) -> np.ndarray:
        model, spacing, width = self.classifier, self.frame.spacing, patch.raw.shape[3]
        planes = _widened(self._planes(patch), np.nan)
        likelihoods = scratch("likelihoods", (len(model.components), *planes.shape[1:]))
        if model.settings.method == "auto":
            edges = rims.Edges(planes, model.blur, model.grain, spacing)
            edges.deciding(model.deciding, likelihoods)
        else:
            to_likelihoods(pixel_costs(planes, model.deciding, out=likelihoods))
        if patch.known is not None:
            pin(likelihoods, _widened(patch.known, 0), model.lookup[: len(likelihoods)])
        field = Field(planes[0] == planes[0], len(likelihoods), spacing, "messages")
        return field.sweep(likelihoods, model.beta, model.sweeps, beliefs)[..., :width]

    def _named(self, components: np.ndarray, patch: Patch) -> np.ndarray:
        """Components as labels, with scribbles and exclusions in force."""
        lookup = self.classifier.lookup
        in_order = lookup[: len(self.classifier.components)].tolist()
        if in_order == list(range(1, len(in_order) + 1)):
            labels = components + np.uint8(1)  # NONE wraps round to 0
        else:
            labels = lookup[components]
        if patch.known is not None:
            np.copyto(labels, patch.known, where=np.isin(patch.known, in_order))
        return labels if patch.valid is None else labels * patch.valid


def _widened(array: np.ndarray, fill: float) -> np.ndarray:
    """The array with its rows filled out to `whole_vectors`."""
    if (shape := whole_vectors(array.shape)) == array.shape:
        return array
    out = np.full(shape, fill, array.dtype)
    out[..., : array.shape[-1]] = array
    return out
