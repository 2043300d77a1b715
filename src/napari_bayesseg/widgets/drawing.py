"""Empty layers for the user to draw regions and scribbles in."""

import math
from typing import Any

import numpy as np

from ..errors import InputError
from ..inputs.layers import image_from_layer
from ..inputs.placement import as_shown, placement
from .layers import is_edited, labels_of, ours
from .overlays import class_colours, label_colormap
from .request import Source

REGION_COLOURS = {"include": "#3fbf7f", "exclude": "#e8705f"}
# A scribble layer lies in memory, and is copied for each run.
MOST_SCRIBBLE_PIXELS = 2**30
# napari cannot draw a larger plane in one piece on every graphics card.
MOST_SCRIBBLE_SIDE = 8192
# Brush and outline widths that can be seen with the whole image in view.
BRUSHES_ACROSS, EDGES_ACROSS, WIDEST_EDGE = 120, 500, 20


def new_shapes(viewer: Any, source: Source, name: str) -> Any:
    """A Shapes layer over the image, ready for drawing freehand."""
    image = image_from_layer(source.layer, source.axes)
    where = placement(image)
    layer = viewer.add_shapes(
        name=f"{image.name} {name}",
        ndim=len(where["scale"]),
        face_color=REGION_COLOURS[name] + "40",
        edge_color=REGION_COLOURS[name],
        edge_width=min(max(1, max(image.label_shape[-2:]) / EDGES_ACROSS), WIDEST_EDGE),
        **where,
    )
    layer.mode = "add_polygon_lasso"
    return layer


def new_scribbles(viewer: Any, source: Source) -> Any:
    """A Labels layer over the image, holding any corrections painted on its labels."""
    shapes = source.layer.level_shapes
    fine = [n for n in range(source.level, len(shapes)) if max(shapes[n]) <= MOST_SCRIBBLE_SIDE]
    image = image_from_layer(source.layer, source.axes, level=fine[0] if fine else len(shapes) - 1)
    if math.prod(image.label_shape) > MOST_SCRIBBLE_PIXELS:
        raise InputError(
            f"{image.name!r} is too large for a scribble layer. Choose a coarser level, or fit a "
            "model with scribbles on a part of it."
        )
    strokes, colours = np.zeros(image.label_shape, np.uint8), {}
    for layer, record in ours(viewer, source.layer, ["labels"]):
        colours = class_colours(record.about.result.model)
        original = record.overlay.original
        if original is not None and original.shape == strokes.shape and is_edited(layer):
            np.copyto(strokes, labels_of(layer), "unsafe", where=labels_of(layer) != original)
    layer = viewer.add_labels(
        as_shown(strokes, image), name=f"{image.name} scribbles", opacity=1, **placement(image)
    )
    # A stroke has the colour of the class that it stands for.
    layer.colormap = label_colormap(colours)
    layer.brush_size = max(3, round(max(image.label_shape[-2:]) / BRUSHES_ACROSS))
    layer.mode = "paint"
    return layer
