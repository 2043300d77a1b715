"""Stroke layers: making, opening and saving them, and moving painted corrections into them."""

import math
from typing import Any
from weakref import WeakKeyDictionary, ref

import numpy as np

from ...errors import InputError
from ...files.reading import read_image
from ...inputs.axes import arrange
from ...inputs.image import Image
from ...inputs.layers import image_from_layer
from ...inputs.placement import as_labels, as_shown, placement
from ...inputs.regions import region_labels
from ...settings import MAX_LABEL
from ..common.layer_input import LayerInput
from ..common.layers import ClassEdit, bring_forward, in_use, is_edited, labels_of, record_of
from .layer_specs import class_colours, label_colormap

# A stroke layer lies in memory, and is copied for each run.
MOST_PIXELS = 2**30
# napari cannot draw a larger plane in one piece on every graphics card.
LONGEST_SIDE = 8192
# A brush that can be seen with the whole image in view.
BRUSHES_ACROSS = 120

# For each stroke layer that was made here, the Image layer whose grid it has.
_image_layers: WeakKeyDictionary[Any, ref[Any]] = WeakKeyDictionary()


def has_strokes(layer: Any) -> bool:
    """Whether anything may be drawn in a Labels layer. A lazy one is not read to find out."""
    return layer is not None and (not isinstance(layer.data, np.ndarray) or bool(layer.data.any()))


def stroke_layers(viewer: Any, image_layer: Any) -> list[Any]:
    """The stroke layers that were made for an Image layer, from the bottom up."""
    return [x for x in viewer.layers if x in _image_layers and _image_layers[x]() is image_layer]


def stroke_grid(source: LayerInput) -> Image:
    """The image at the finest level that can be drawn on."""
    shapes = source.layer.level_shapes
    fine = [n for n in range(source.level, len(shapes)) if max(shapes[n]) <= LONGEST_SIDE]
    image = image_from_layer(source.layer, source.axes, level=fine[0] if fine else len(shapes) - 1)
    if math.prod(image.label_shape) > MOST_PIXELS:
        raise InputError(
            f"{image.name!r} is too large for a stroke layer. Choose a coarser level, or teach a "
            "model on a part of it."
        )
    return image


def new_strokes(viewer: Any, source: LayerInput) -> Any:
    """A Labels layer over the image, holding any corrections painted on its labels."""
    image = stroke_grid(source)
    painted = corrections(in_use(viewer, source.layer, "labels", None)[0])
    fits = painted is not None and painted.shape == image.label_shape
    return _add_layer(viewer, image, painted if fits else np.zeros(image.label_shape, np.uint8))


def open_strokes(viewer: Any, source: LayerInput, path: Any) -> Any:
    """A stroke layer from a file of labels with the shape of the image, or of one of its levels."""
    stored = read_image(path)
    sizes = _long_axes(stored.axes, stored.data.shape)
    for level in range(len(source.layer.level_shapes)):
        image = image_from_layer(source.layer, source.axes, level=level)
        if _long_axes(image.label_axes, image.label_shape) == sizes:
            strokes = np.asarray(arrange(stored.data, stored.axes, image.label_axes))
            if strokes.dtype.kind not in "biu" or strokes.min() < 0 or strokes.max() > MAX_LABEL:
                raise InputError(f"{path} does not hold strokes: whole numbers up to {MAX_LABEL}.")
            return _add_layer(viewer, image, np.array(strokes, np.uint8, order="C"))
    raise InputError(
        f"{path} has axes {stored.axes} and shape {tuple(stored.data.shape)}, which is not the "
        f"size of {source.layer.name!r}. Choose the image that the strokes were drawn on."
    )


def start_drawing(viewer: Any, source: LayerInput) -> None:
    """Raise and select the source's stroke layer, with the brush in hand."""
    layer = source.scribbles
    bring_forward(viewer, [*source.layers, *source.annotations])
    if layer is not viewer.layers[-1]:
        viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))
    layer.visible, viewer.layers.selection.active = True, layer
    if layer.mode == "pan_zoom":
        layer.mode = "paint"


def corrections(layer: Any) -> Any:
    """What was painted on a layer of classes, as strokes. None if nothing was.

    The background is transparent, so what was erased counts as painted background.
    """
    record = record_of(layer)
    if record is None or record.spec.original is None or not is_edited(layer):
        return None
    labels, original = labels_of(layer), record.spec.original
    if labels.shape != original.shape:
        return None
    background = record.owner.result.model.background_label or 0
    strokes = np.where(labels != original, np.where(labels == 0, background, labels), 0)
    return strokes.astype(np.uint8) if strokes.any() and strokes.max() <= MAX_LABEL else None


def with_corrections(viewer: Any, source: LayerInput, image: Image, painted: Any) -> Any:
    """A stroke layer with the source's strokes and `painted`, which is on the grid of `image`."""
    layer = source.scribbles
    is_ours = layer in stroke_layers(viewer, source.layer)
    if is_ours and as_labels(layer.data, image).shape == painted.shape:
        shown = as_shown(painted, image)
        _repaint(layer, np.where(shown > 0, shown, layer.data))
        return layer
    if layer is not None:
        painted = np.where(painted > 0, painted, np.asarray(region_labels(layer, image)))
    selection = set(viewer.layers.selection)
    layer = _add_layer(viewer, image, painted.astype(np.uint8))
    # Shown, it would cover the very places that were corrected.
    layer.visible, viewer.layers.selection = False, selection
    return layer


def renumber(layer: Any, edit: ClassEdit) -> None:
    """Give the strokes of merged classes their new number."""
    if isinstance(layer.data, np.ndarray):
        _repaint(layer, edit.relabelled(layer.data))


def _repaint(layer: Any, strokes: np.ndarray) -> None:
    """Change a layer's pixels as one step that Undo can take back."""
    changed = np.nonzero(strokes != layer.data)
    if len(changed[0]):
        layer.data_setitem(changed, strokes[changed])


def _add_layer(viewer: Any, image: Image, strokes: np.ndarray) -> Any:
    outcome = in_use(viewer, image.layer, "labels", None)[1]
    layer = viewer.add_labels(
        as_shown(strokes, image),
        name=f"{image.name} strokes",
        opacity=1,
        # A stroke has the colour of the class that it stands for.
        colormap=label_colormap(class_colours(outcome.result.model) if outcome else {}),
        **placement(image),
    )
    layer.brush_size = max(3, round(max(image.label_shape[-2:]) / BRUSHES_ACROSS))
    layer.mode, _image_layers[layer] = "paint", ref(image.layer)
    return layer


def _long_axes(axes: str, shape: tuple[int, ...]) -> dict[str, int]:
    return {axis: size for axis, size in zip(axes, shape, strict=True) if size > 1}
