"""The layers of objects, and of the cells, spots and kinds that follow from them."""

import math
from typing import Any

import numpy as np
import pandas as pd
from napari.utils import CyclicLabelColormap

from ...inputs.image import Image
from ...inputs.placement import label_dims
from ...objects.analysis import Analysis
from ..common.layer_spec import LayerSpec, paintable
from ..segment.layer_specs import label_colormap
from .kinds import kind_colours, kind_labels

OPACITY = 0.6
KIND_OPACITY = 0.4
CANVAS_SIDE, WIDEST_OUTLINE = 500, 4
SPOT_COLOUR = "#ffff66"
# napari needs a row for every number up to the highest, and other tools' numbers may be sparse.
MOST_FEATURE_ROWS = 2**22


def objects_spec(image: Image, analysis: Analysis) -> LayerSpec:
    """The layer that is painted on."""
    style = {"opacity": OPACITY, "features": features(analysis.table, frame=0)}
    return _spec("objects", image, _narrowed(analysis.objects, analysis.table), style)


def derived_specs(image: Image, analysis: Analysis) -> list[LayerSpec]:
    """A layer for each of the kinds, cells and spots that were asked for, bottom first."""
    specs, table = [], analysis.table
    if "kind" in table:
        style = {"opacity": KIND_OPACITY, "colormap": label_colormap(kind_colours(table))}
        specs.append(_spec("kinds", image, kind_labels(analysis, image.label_axes), style))
    if analysis.cells is not None:
        specs.append(_spec("cells", image, _narrowed(analysis.cells, table), {"opacity": 1.0}))
    if analysis.spot_table is not None:
        colours = CyclicLabelColormap(colors=["transparent", SPOT_COLOUR])
        spots = _narrowed(analysis.spots, analysis.spot_table)
        specs.append(_spec("spots", image, spots, {"opacity": 0.8, "colormap": colours}))
    return specs


def outline_width(image: Image) -> int:
    """In pixels, so that outlines still show with the whole field in view."""
    return min(max(round(max(image.label_shape[-2:]) / CANVAS_SIDE), 1), WIDEST_OUTLINE)


def features(table: pd.DataFrame, frame: int) -> pd.DataFrame:
    """One frame's table as napari needs it: a row for every label from 0, in order."""
    if "frame" in table:
        table = table[table["frame"] == frame]
    count = min((table["label"].max() if len(table) else 0) + 1, MOST_FEATURE_ROWS)
    labels = pd.RangeIndex(count, name="index")
    return table.set_index(table["label"].to_numpy()).reindex(labels).reset_index()


def _spec(group: str, image: Image, labels: Any, style: dict[str, Any]) -> LayerSpec:
    return paintable(group, image, _pyramid(labels, image), style)


def _narrowed(labels: Any, table: pd.DataFrame) -> Any:
    """napari compiles code, on the GUI thread, to draw anything wider than 16 bits."""
    fits = table.empty or table["label"].max() <= np.iinfo(np.uint16).max
    return labels.astype(np.uint16) if fits else labels


def _pyramid(labels: Any, image: Image) -> list[Any]:
    """Over a pyramid, napari must be able to draw the whole field from few pixels."""
    shapes = image.layer.level_shapes[:, label_dims(image)]
    coarser = [shape for shape in shapes if math.prod(shape) < math.prod(labels.shape)]
    steps = [np.round(np.divide(labels.shape, shape)).astype(int) for shape in coarser]
    return [labels, *(labels[tuple(slice(None, None, n) for n in step)] for step in steps)]
