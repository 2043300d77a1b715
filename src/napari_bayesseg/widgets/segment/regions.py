"""Empty layers for the user to draw regions in."""

from typing import Any

from ...inputs.layers import image_from_layer
from ...inputs.placement import placement
from ..common.layer_input import LayerInput

REGION_COLOURS = {"include": "#3fbf7f", "exclude": "#e8705f"}
# An outline that can be seen with the whole image in view.
EDGES_ACROSS, WIDEST_EDGE = 500, 20


def new_shapes(viewer: Any, source: LayerInput, name: str) -> Any:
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
