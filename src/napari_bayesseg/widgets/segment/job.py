"""What the Segment widget does on the worker, so that the GUI thread only has to draw."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from ...inputs.image import Image
from ...inputs.layers import image_from_layer
from ...progress import Progress
from ...result import Segmentation
from ..common.changes import LayerVersion, LayerVersions
from ..common.layer_spec import LayerSpec
from ..common.layers import ClassEdit
from .layer_specs import layer_specs
from .request import ModelRecord, SegmentRequest

# The class table of a lazy image labels every pixel. Past this many that takes more than a few
# seconds, so it waits to be asked for.
MEASURED_PIXELS = 2**28


@dataclass(eq=False)
class Outcome:
    """A result as the Segment widget shows it.

    Attributes
    ----------
    image : Image
        The result's image, with the layer that shows it.
    results : list of Segmentation
        The result, then the same model on each coarser level of a pyramid.
    extras : set of str
        The groups of layers, other than the labels, that have been made.
    classes : DataFrame or None
        None until a large lazy image has been measured.
    measured : LayerVersion or None
        The painting that `classes` includes, if any.
    """

    request: SegmentRequest
    image: Image
    results: Sequence[Segmentation]
    record: ModelRecord
    extras: set[str]
    classes: pd.DataFrame | None = None
    notes: Sequence[str] = ()
    measured: LayerVersion | None = None

    @property
    def result(self) -> Segmentation:
        """The result at the level that was asked for."""
        return self.results[0]

    @property
    def versions(self) -> LayerVersions:
        """The layers that it was made from."""
        return self.request.versions

    @property
    def is_lazy(self) -> bool:
        """Whether labels are computed only as they are looked at."""
        return hasattr(self.result.labels, "dask")

    @property
    def is_quick(self) -> bool:
        """Whether the class table is worth computing unasked."""
        return not self.is_lazy or math.prod(self.result.labels.shape) <= MEASURED_PIXELS


def run_request(
    request: SegmentRequest, extras: Collection[str], progress: Progress
) -> tuple[Outcome, list[LayerSpec]]:
    """Segment the image, and work out the tables and the layers."""
    source, follow = request.source, request.settings.follow_intensity
    annotated = source.read()
    results = [request.segment(annotated, progress.part(0, 0.6))]
    model, labelling = results[0].model, progress.part(0.6, 0.6)
    if source.given is not None:
        results = with_coarser_levels(results[0])
    else:
        for level in range(source.level + 1, len(source.layer.level_shapes)):
            results.append(replace(source, level=level).read().segment(model, follow, labelling))
    outcome = Outcome(request, annotated.image, results, request.record(model), set(extras))
    return outcome, complete(outcome, progress.part(0.6, 1))


def run_edit(
    edit: ClassEdit, record: ModelRecord, extras: Collection[str], progress: Progress
) -> tuple[Outcome, list[LayerSpec]]:
    """An outcome under an edit of its model. No pixel is classified again."""
    before: Outcome = edit.owner
    results = [result.with_model(edit.model) for result in before.results]
    outcome = Outcome(before.request, before.image, results, record, set(extras))
    return outcome, complete(outcome, progress)


def complete(outcome: Outcome, progress: Progress) -> list[LayerSpec]:
    """Fill in an outcome's class table and notes, and return its layers."""
    groups = {"labels", *outcome.extras}
    specs = layer_specs(outcome.image, outcome.results, groups, progress.part(0, 0.7))
    if not outcome.is_lazy:
        outcome.classes = class_table(outcome.result, progress.part(0.7, 0.9))
    outcome.notes = outcome.result.compute("notes", progress=progress.part(0.9, 1)).notes
    return specs


def class_table(result: Segmentation, progress: Progress) -> pd.DataFrame:
    """The class table, computed with progress."""
    result.compute("classes", progress=progress)
    return result.classes


def with_coarser_levels(result: Segmentation) -> list[Segmentation]:
    """A result from the console, and its model on each coarser level of its layer's pyramid."""
    image, layer = result.image, result.image.layer
    is_pyramid = layer is not None and layer.multiscale
    shapes = [tuple(level.shape) for level in layer.data] if is_pyramid else []
    if tuple(image.data.shape) not in shapes:
        return [result]
    coarser = range(shapes.index(tuple(image.data.shape)) + 1, len(shapes))
    images = (image_from_layer(layer, image.axes, level=level) for level in coarser)
    return [result, *map(result.model.segment, images)]
