"""What the Objects widget does on the worker: from a Labels layer to objects and their table."""

import math
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ...files.blocks import compute_blocks
from ...inputs.channels import stack_channels
from ...inputs.image import Image
from ...inputs.layers import image_from_layer
from ...inputs.placement import label_dims
from ...inputs.regions import region_mask
from ...objects.measure import measure_objects
from ...objects.settings import ObjectSettings
from ...objects.split import label_objects
from ...progress import Progress
from ...result import Segmentation
from ..common.changes import LayerVersion, LayerVersions
from ..common.layer_input import LayerInput
from ..common.layer_spec import LayerSpec, paintable

OPACITY = 0.6
# Lazy objects are slow to find again at every pan, so up to a gigabyte of them stays in memory.
KEPT_PIXELS = 2**28


@dataclass(eq=False)
class MeasuredObjects:
    """Objects on the grid of `image`, and their table.

    Attributes
    ----------
    versions : LayerVersions
        The layers that they were made from.
    measured : LayerVersion or None
        The painting that `table` includes, if any.
    """

    image: Image
    labels: Any
    table: pd.DataFrame
    versions: LayerVersions = field(default_factory=LayerVersions)
    measured: LayerVersion | None = None


@dataclass(frozen=True, eq=False)
class ObjectRequest:
    """One press of Run.

    Attributes
    ----------
    layer : Labels layer
    result : Segmentation or None
        What `layer` shows, if it is a layer of classes. Otherwise all its labels count alike.
    painted : array or None
        The classes as the user has corrected them.
    classes : tuple of int, or None
        The classes that objects are made of, if not the model's own.
    also : tuple of Image layers
        More channels to measure in.
    """

    layer: Any
    source: LayerInput
    settings: ObjectSettings
    result: Segmentation | None = None
    painted: Any = None
    classes: tuple[int, ...] | None = None
    also: tuple[Any, ...] = ()

    def run(self, progress: Progress) -> tuple[MeasuredObjects, LayerSpec]:
        """Find and measure the objects."""
        image = self._measured_image()
        options = {**asdict(self.settings), "progress": progress.part(0, 0.5)}
        result = self.result
        if result is not None and self.painted is not None:
            result = result.with_labels(self.painted)
        # The layer may have been given another pixel size since it was segmented.
        if result is not None and result.spacing == image.spacing:
            labels = label_objects(result, classes=self.classes, **options)
        else:
            mask, axes = self._mask(result, image), image.label_axes
            labels = label_objects(mask, axes=axes, spacing=image.spacing, **options)
        if not isinstance(labels, np.ndarray) and labels.size <= KEPT_PIXELS:
            (labels,) = compute_blocks([labels], progress.part(0.5, 0.7), "Numbering the objects")
        table = measure_objects(labels, image, progress=progress.part(0.7, 1))
        # napari compiles code, on the GUI thread, to draw anything wider than 16 bits.
        if table.empty or table["label"].max() <= np.iinfo(np.uint16).max:
            labels = labels.astype(np.uint16)
        found = MeasuredObjects(image, labels, table)
        style = {"opacity": OPACITY, "features": features(found, frame=0)}
        return found, paintable("objects", image, _pyramid(labels, image), style)

    def _measured_image(self) -> Image:
        """Every channel, even those that were not segmented."""
        source = self.source
        plain = replace(source, channels=None, include=None, exclude=None, scribbles=None)
        more = [image_from_layer(x, source.axes, level=source.level) for x in self.also]
        return stack_channels([plain.read().image, *more])

    def _mask(self, result: Segmentation | None, image: Image) -> Any:
        if result is None:
            return region_mask(self.layer, image)
        return np.isin(result.labels, self.classes or result.model.object_labels)


def features(found: MeasuredObjects, frame: int) -> pd.DataFrame:
    """One frame's table as napari needs it: a row for every label from 0, in order."""
    table = found.table
    if "frame" in table:
        table = table[table["frame"] == frame]
    labels = pd.RangeIndex((table["label"].max() if len(table) else 0) + 1, name="index")
    return table.set_index(table["label"].to_numpy()).reindex(labels).reset_index()


def _pyramid(labels: Any, image: Image) -> list[Any]:
    """Over a pyramid, napari must be able to draw the whole field from few pixels."""
    shapes = image.layer.level_shapes[:, label_dims(image)]
    coarser = [shape for shape in shapes if math.prod(shape) < math.prod(labels.shape)]
    steps = [np.round(np.divide(labels.shape, shape)).astype(int) for shape in coarser]
    return [labels, *(labels[tuple(slice(None, None, n) for n in step)] for step in steps)]
