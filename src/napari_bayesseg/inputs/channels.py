"""Several layers or arrays as the channels of one image."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError, require_memory
from .convert import as_image
from .deferred import as_lazy
from .image import Image
from .placement import labels_to_layer

# Layers that lie further apart than this many pixels do not show the same points.
MOST_OFFSET = 0.5


def stack_channels(
    images: Sequence[Any],
    *,
    axes: str | None = None,
    spacing: Any = None,
    unit: str | None = None,
    level: int = 0,
    channels: Sequence[int] | None = None,
) -> Image:
    """Join images of one field as the channels of one image, or keep some channels of one.

    Parameters
    ----------
    images : list of arrays, layers or `Image`
        They have the same size. The first gives the name, the pixel size and the placement.
    axes, spacing, level : optional
        As in `segment`, for each of the images.
    unit : str, optional
        The unit of `spacing`, such as ``"um"``.
    channels : list of int, optional
        The channels to keep, counting from 0 through all the images.

    Returns
    -------
    Image
        Lazy if any of the images is.
    """
    if not isinstance(images, Sequence) or isinstance(images, str) or not images:
        raise InputError("`images` must be a list of one or more images, such as [dapi, gfp].")
    parts = [as_image(image, axes=axes, spacing=spacing, level=level) for image in images]
    first = replace(parts[0], unit=unit or parts[0].unit)
    if len(parts) == 1 and channels is None:
        return first
    for part in parts[1:]:
        _check_same_field(first, part)
    planes = [plane for part in parts for plane in _planes(part, alone=len(parts) == 1)]
    if channels is not None:
        if len(channels) == 0 or not all(index in range(len(planes)) for index in channels):
            raise InputError(
                f"`channels` is {channels!r}, but it needs one or more of 0 to {len(planes) - 1}."
            )
        planes = [planes[index] for index in channels]
    names, arrays = zip(*planes, strict=True)
    position = _channel_axis(first) or 0
    joined_axes = first.label_axes[:position] + "C" + first.label_axes[position:]
    return replace(first, data=_stacked(arrays, position), axes=joined_axes, channel_names=names)


def channel_names(image: Image) -> list[str]:
    """A name for each of the image's channels, as `stack_channels` counts them."""
    position = _channel_axis(image)
    if position is None:
        return [image.name]
    if image.axes[position] == "S":
        return ["red", "green", "blue"][: image.data.shape[position]]
    return list(image.channel_names or (f"c{n}" for n in range(image.data.shape[position])))


def _channel_axis(image: Image) -> int | None:
    positions = [position for position, axis in enumerate(image.axes) if axis in "CS"]
    if len(positions) > 1:
        raise InputError(
            f"{image.name!r} has axes {image.axes}, with both channels and colours. Split it into "
            "one image for each channel first."
        )
    return positions[0] if positions else None


def _planes(image: Image, alone: bool) -> list[tuple[str, Any]]:
    """The name and the pixels of each channel."""
    position = _channel_axis(image)
    if position is None:
        return [(image.name, image.data)]
    prefix = "" if alone else f"{image.name} "
    return [
        (prefix + name, image.data[(slice(None),) * position + (index,)])
        for index, name in enumerate(channel_names(image))
    ]


def _check_same_field(first: Image, other: Image) -> None:
    if (other.label_axes, other.label_shape) != (first.label_axes, first.label_shape):
        raise InputError(
            f"{other.name!r} has axes {other.label_axes} and shape {other.label_shape}, but a "
            f"channel of {first.name!r} needs {first.label_axes} and {first.label_shape}."
        )
    if first.layer is None or other.layer is None:
        return
    difference = labels_to_layer(first, first.layer) - labels_to_layer(other, first.layer)
    if np.any(np.abs(difference) @ [*first.label_shape, 1] > MOST_OFFSET):
        raise InputError(
            f"{other.name!r} does not lie exactly over {first.name!r}, so they cannot be channels "
            "of one image. Give both layers the same scale and position."
        )


def _stacked(arrays: Sequence[Any], position: int) -> Any:
    if len(arrays) == 1:
        return arrays[0][(slice(None),) * position + (None,)]
    if not all(isinstance(array, np.ndarray) for array in arrays):
        return np.stack([as_lazy(array) for array in arrays], position)
    require_memory(sum(array.nbytes for array in arrays), "Joining the channels")
    masked = any(isinstance(array, np.ma.MaskedArray) for array in arrays)
    return np.ma.stack(arrays, position) if masked else np.stack(arrays, position)
