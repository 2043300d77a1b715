"""The Segment widget's layers and tables, from a script or napari's console."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..inputs.image import Image
from ..inputs.layers import unwrapped
from ..inputs.placement import label_dims, layer_axes
from ..progress import Progress
from ..result import Segmentation
from ..samples import Sample
from .common.layer_input import AnnotatedImage, LayerInput
from .common.layers import is_input_image, result_layers, show_layers
from .opening import layer_keywords
from .segment.job import Outcome, class_table, complete, with_coarser_levels
from .segment.layer_specs import GROUPS
from .segment.request import SegmentRequest

PLUGIN = "napari-bayesseg"


def add_to_viewer(viewer: Any, result: Segmentation) -> list[Any]:
    """Show a result as the Segment widget would: its Labels layers, and its tables in the widget.

    The image is added too if it is not in the viewer. Layers of an earlier result for the same
    image are updated, unless they have been painted on.

    Returns
    -------
    list of napari Labels layers
        The labels first, then the scales from coarse to fine.
    """
    if not isinstance(result, Segmentation):
        raise InputError(
            f"A {type(result).__name__} arrived, but add_to_viewer needs what `segment` returns."
        )
    viewer = unwrapped(viewer)
    layer = _image_layer(viewer, result.image)
    image = replace(result.image, layer=layer, name=layer.name)
    axes = layer_axes(image) + image.axes[-1] * image.layer.rgb
    shapes = image.layer.level_shapes[:, label_dims(image)].tolist()
    source = LayerInput(image.layer, axes, level=shapes.index(list(image.label_shape)))
    given = replace(source, given=AnnotatedImage(image, result.mask, result.scribbles))
    request = SegmentRequest(given, result.model.settings)
    results, record = with_coarser_levels(result), request.record(result.model)
    outcome = Outcome(request, image, results, record, {"scales"})
    layers = complete(outcome, Progress())
    if outcome.is_quick:
        outcome.classes = class_table(result, Progress())
    if hasattr(viewer, "window"):
        _, widget = viewer.window.add_plugin_dock_widget(PLUGIN, "Segment")
        widget.adopt(source, outcome)
        steps = widget.show_outcome(outcome, layers)
    else:
        steps = show_layers(viewer, image, layers, GROUPS, outcome)
    for _ in steps:
        pass
    found = result_layers(viewer, image.layer, ["labels", "scales"])
    shown = [item for item, made in found if made.owner is outcome]
    return shown[-1:] + shown[:-1]


def open_demo(sample: Sample) -> Any:
    """A new viewer with the Segment widget at work on a sample. Call ``napari.run()`` next."""
    import napari

    viewer = napari.Viewer(title="BayesSeg")
    viewer.add_image(sample.image.data, **layer_keywords(sample.image))
    _, widget = viewer.window.add_plugin_dock_widget(PLUGIN, "Segment")
    widget.run()
    return viewer


def _image_layer(viewer: Any, image: Image) -> Any:
    """The layer that shows the image, which is added if there is none."""
    if image.layer is not None:
        if image.layer not in viewer.layers:
            viewer.add_layer(image.layer)
        return image.layer
    for layer in viewer.layers:
        same = is_input_image(layer) and _holds(layer, image.data)
        if same and (not layer.rgb or image.axes[-1] in "SC"):
            return layer
    return viewer.add_image(image.data, **layer_keywords(image))


def _holds(layer: Any, pixels: Any) -> bool:
    """Whether a layer shows these pixels, of which a result may have taken a copy."""
    if not (isinstance(layer.data, np.ndarray) and isinstance(pixels, np.ndarray)):
        return layer.data is pixels
    return layer.data is pixels or np.array_equal(layer.data, pixels, equal_nan=True)
