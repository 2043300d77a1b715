"""Whatever a user calls an image, as an `Image`."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from ..errors import InputError
from ..files.lazy import lazy_array
from .image import Image, default_axes


def as_image(image: Any, axes: str | None = None, spacing: Any = None, level: int = 0) -> Image:
    """An array, a napari Image layer or an `Image`. `axes` and `spacing` override its own."""
    if is_layer(image):
        from .layers import image_from_layer

        return image_from_layer(image, axes, spacing, level)
    if level != 0:
        raise InputError(
            f"`level` is {level!r}, but only a multiscale layer has levels. For a file, pass the "
            "level to read_image."
        )
    if not isinstance(image, Image):
        data = as_array(image, "The image")
        return Image(data, default_axes(data.shape) if axes is None else axes, spacing)
    found = replace(image, data=as_array(image.data, "The image"))
    if axes is not None:
        found = replace(found, axes=axes, spacing=None)
        if image.spacing and set(found.space_axes) <= set(image.space_axes):
            sizes = dict(zip(image.space_axes, image.spacing, strict=True))
            found = replace(found, spacing=tuple(sizes[axis] for axis in found.space_axes))
        elif spacing is None:
            found = replace(found, unit=None)
    return found if spacing is None else replace(found, spacing=spacing)


def is_layer(thing: Any) -> bool:
    """Whether this is a napari layer, told without importing napari."""
    return hasattr(thing, "data_to_world")


def is_lazy(data: Any) -> bool:
    """Whether this is a dask array."""
    return hasattr(data, "__dask_graph__")


def as_array(data: Any, name: str) -> Any:
    """A NumPy or dask array of real numbers, without reading or copying pixels."""
    if isinstance(data, str | os.PathLike):
        raise InputError(f"{name} is a path, but it must be an array. Open it with read_image.")
    if isinstance(data, list | tuple) and any(hasattr(item, "ndim") for item in data[:1]):
        raise InputError(
            f"{name} is a list, but it must be one array. Join channels with stack_channels, or "
            "pass several images to fit."
        )
    if hasattr(data, "dims"):  # xarray
        data = data.data
    if getattr(data, "chunks", None) and not is_lazy(data):
        data = lazy_array(data.__getitem__, tuple(data.shape), data.dtype, "auto")
    elif not is_lazy(data) and not np.ma.isMaskedArray(data):
        try:
            data = np.asarray(data)
        except ValueError as error:
            raise InputError(f"{name} is not an array: its rows differ in length.") from error
    if data.dtype.kind not in "buif":
        raise InputError(
            f"{name} holds {data.dtype} values, but it needs real numbers. Convert it first, "
            "such as with np.abs for complex data."
        )
    if not all(n > 0 for n in data.shape):
        raise InputError(f"{name} has shape {data.shape}, so it has no pixels. Check the crop.")
    return data
