"""Where an image's labels lie in napari's world, given the layer that the image came from."""

from typing import Any

import numpy as np

from ..files.container import Window
from .image import Image


def layer_axes(image: Image) -> str:
    """One letter for each dimension of the image's layer."""
    if image.layer is None:
        return image.label_axes
    # napari does not count an RGB axis, and `stack_channels` may have added a first one.
    return image.axes[: -1 if image.layer.rgb else None][-image.layer.ndim :]


def label_dims(image: Image) -> list[int]:
    """The layer's dimension for each axis of the labels."""
    return [dim for dim, axis in enumerate(layer_axes(image)) if axis not in "CS"]


def labels_to_data(image: Image) -> np.ndarray:
    """The homogeneous matrix from a label's index to the layer's full-resolution coordinates."""
    dims = label_dims(image)
    full = image.label_shape if image.layer is None else image.layer.level_shapes[0][dims]
    factors = np.divide(full, image.label_shape)
    matrix = np.zeros((len(layer_axes(image)) + 1, len(dims) + 1))
    matrix[dims, range(len(dims))] = factors
    # A coarse pixel's centre is the middle of the fine pixels that it covers.
    matrix[dims, -1] = (factors - 1) / 2
    matrix[-1, -1] = 1
    return matrix


def data_to_world(layer: Any) -> np.ndarray:
    """The homogeneous matrix of all of a layer's transforms."""
    origin = np.array(layer.data_to_world(np.zeros(layer.ndim)))
    matrix = np.eye(layer.ndim + 1)
    matrix[:-1, :-1] = np.transpose([layer.data_to_world(s) - origin for s in np.eye(layer.ndim)])
    matrix[:-1, -1] = origin
    return matrix


def labels_to_layer(image: Image, layer: Any) -> np.ndarray:
    """The homogeneous matrix from a label's index to another layer's coordinates.

    As in napari, layers share their last dimensions, and units are converted where they can be.
    An image that came from no layer lies at the origin, with the other layer's pixel size.
    """
    ndim = len(layer_axes(image))
    shared = np.eye(layer.ndim + 1, ndim + 1, ndim - layer.ndim)
    if image.layer is None:
        return shared @ labels_to_data(image)
    for dim in range(1, min(ndim, layer.ndim) + 1):
        ours, theirs = image.layer.units[-dim], layer.units[-dim]
        if ours.is_compatible_with(theirs):
            shared[-dim - 1, -dim - 1] = (1 * ours).to(theirs).magnitude
    to_world = shared @ data_to_world(image.layer) @ labels_to_data(image)
    return np.linalg.solve(data_to_world(layer), to_world)


def placement(image: Image, window: Window | None = None) -> dict[str, Any]:
    """Keywords that lay a new layer, holding `as_shown` data, exactly over the image's layer."""
    from napari.utils.transforms import CompositeAffine

    layer, to_data = image.layer, labels_to_data(image)
    own = CompositeAffine(layer.scale, layer.translate, rotate=layer.rotate, shear=layer.shear)
    start = [part.start for part in window] if window else [0] * len(image.label_shape)
    scale = np.array(layer.scale, dtype=float)
    scale[label_dims(image)] *= to_data[:-1, :-1].sum(axis=0)
    first = _first_shown(image)
    shown = own.set_slice(list(range(first, layer.ndim)))
    return {
        "scale": scale[first:],
        "translate": np.array(own((to_data @ [*start, 1])[:-1]))[first:],
        "rotate": shown.rotate,
        "shear": shown.shear,
        "affine": layer.affine.affine_matrix[first:, first:].copy(),
        "units": layer.units[first:],
        "axis_labels": layer.axis_labels[first:],
    }


def as_shown(labels: Any, image: Image) -> Any:
    """Labels repeated, without a copy, along a channel slider that lies between their axes."""
    first = _first_shown(image)
    axes = layer_axes(image)[first:]
    if len(axes) == labels.ndim:
        return labels
    labels = labels[tuple(None if axis in "CS" else slice(None) for axis in axes)]
    sizes = zip(axes, image.layer.level_shapes[0][first:], labels.shape, strict=True)
    shape = tuple(int(channels) if axis in "CS" else size for axis, channels, size in sizes)
    if isinstance(labels, np.ndarray):
        # Unlike a broadcast, this view can be painted on; a stroke then shows in every channel.
        strides = [0 if a in "CS" else step for a, step in zip(axes, labels.strides, strict=True)]
        return np.lib.stride_tricks.as_strided(labels, shape, strides)
    return np.broadcast_to(labels, shape)


def as_labels(shown: Any, image: Image) -> Any:
    """Undo `as_shown`."""
    axes = layer_axes(image)[_first_shown(image) :]
    return shown[tuple(0 if axis in "CS" else slice(None) for axis in axes)]


def _first_shown(image: Image) -> int:
    """Leading channel axes need no place: napari repeats a layer along dimensions it lacks."""
    return label_dims(image)[0]
