"""Between the viewer's sliders and camera, and the grid of an image's labels."""

from typing import Any

import numpy as np

from ...inputs.image import Image
from ...inputs.placement import Window, data_to_world, label_dims, labels_to_data


def slider_position(viewer: Any, image: Image) -> np.ndarray:
    """The index, along each axis of the labels, that the sliders stand at."""
    point = np.divide(viewer.dims.point[-image.layer.ndim :], _world_units(viewer, image.layer))
    index = np.floor(_on_grid(image, image.layer.world_to_data(point)) + 0.5)
    return np.clip(index, 0, np.subtract(image.label_shape, 1)).astype(int)


def current_frame(viewer: Any, image: Image) -> int:
    """The time point on show; 0 for an image without time."""
    axis = image.label_axes.find("T")
    return 0 if axis < 0 else int(slider_position(viewer, image)[axis])


def visible_window(viewer: Any, image: Image, most_pixels: int) -> Window:
    """The box of labels on the canvas, cut down about its centre to at most `most_pixels`."""
    layer = image.layer
    hidden = viewer.dims.ndim - layer.ndim
    shown = np.array([dim + hidden in viewer.dims.displayed for dim in label_dims(image)])
    shown &= [axis != "T" for axis in image.label_axes]
    edges = np.add(layer.corner_pixels, [[0], [1]]) * layer.downsample_factors[layer.data_level]
    low, high = (_on_grid(image, edge - 0.5) + 0.5 for edge in edges)
    if viewer.dims.ndisplay == 3:
        low, high = np.zeros(len(shown)), np.array(image.label_shape)
    sizes = np.maximum(high - low, 1)
    sizes *= min(1, most_pixels / sizes[shown].prod()) ** (1 / max(shown.sum(), 1))
    here = slider_position(viewer, image)
    starts = np.where(shown, np.round((low + high - sizes) / 2), here)
    starts = np.clip(starts, 0, np.subtract(image.label_shape, 1))
    stops = np.minimum(starts + np.where(shown, np.ceil(sizes), 1), image.label_shape)
    return tuple(slice(int(a), int(b)) for a, b in zip(starts, stops, strict=True))


def look_at(viewer: Any, image: Image, index: Any) -> None:
    """Move the sliders and the camera to a point on the labels' grid."""
    layer = image.layer
    world = (data_to_world(layer) @ labels_to_data(image) @ [*index, 1])[:-1]
    world *= _world_units(viewer, layer)
    point, hidden = list(viewer.dims.point), viewer.dims.ndim - layer.ndim
    for dim in label_dims(image):
        point[hidden + dim] = world[dim]
    viewer.dims.point = point
    viewer.scene.camera.center = [point[dim] for dim in viewer.dims.displayed]


def _on_grid(image: Image, coordinates: Any) -> np.ndarray:
    matrix = labels_to_data(image)[label_dims(image)]
    return (np.take(coordinates, label_dims(image)) - matrix[:, -1]) / matrix[:, :-1].diagonal()


def _world_units(viewer: Any, layer: Any) -> np.ndarray:
    """The length of each of the layer's units in the viewer's."""
    world = viewer.layers.extent.units
    if world is None:
        return np.ones(layer.ndim)
    pairs = zip(layer.units, world[-layer.ndim :], strict=True)
    return np.array([(1 * ours).to(theirs).magnitude for ours, theirs in pairs], float)
