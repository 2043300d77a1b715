"""A napari Image layer as an `Image`, with what its source file knows and its reader dropped."""

import os
from dataclasses import replace
from functools import lru_cache
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import InputError
from .deferred import as_lazy
from .image import MICROMETRE, Coordinates, Image, default_axes
from .placement import data_to_world, label_dims, labels_to_data

# Fluorescence images seldom hold more channels than this, and stacks seldom fewer slices.
MOST_GUESSED_CHANNELS = 4

_AXIS_NAMES = {
    **{letter.lower(): letter for letter in "TZYXC"},
    **dict.fromkeys(("time", "frame", "frames"), "T"),
    **dict.fromkeys(("depth", "plane", "slice"), "Z"),
    **dict.fromkeys(("ch", "channel", "channels"), "C"),
    **dict.fromkeys(("row", "rows"), "Y"),
    **dict.fromkeys(("col", "column", "columns"), "X"),
}


def image_from_layer(
    layer: Any, axes: str | None = None, spacing: Any = None, level: int = 0
) -> Image:
    """The pixels of an Image layer, with their axes and size. No pixel is read or copied.

    Parameters
    ----------
    layer : napari Image layer
    axes : str, optional
        Replaces the axes that the layer's axis labels or source file name.
    spacing : tuple of float, optional
        Replaces the layer's pixel size, at full resolution and in the layer's unit.
    level : int
        The level of a pyramid; 0 is the finest. A pyramid's level is always a dask array.
    """
    layer = unwrapped(layer)
    if not hasattr(layer, "rgb"):
        raise InputError(
            f"{layer.name!r} is a {type(layer).__name__} layer, but an Image layer is needed."
        )
    data = _level_data(layer, level)
    image = Image(data, _axes(layer, axes), spacing, name=layer.name, layer=layer)
    own_spacing, unit = _calibration(image)
    spacing = image.spacing or own_spacing
    if spacing is not None:
        factors = labels_to_data(image)[:-1, :-1].sum(axis=0)
        spacing = tuple(np.multiply(spacing, factors[[a in "ZYX" for a in image.label_axes]]))
    return replace(image, spacing=spacing, unit=unit, grid=_grid(image))


def known_axes(layer: Any) -> str | None:
    """The axes that the layer's axis labels, source file or shape leave in no doubt."""
    samples = "S" * layer.rgb
    labelled = [_AXIS_NAMES.get(str(label).lower(), "?") for label in layer.axis_labels]
    if "?" not in labelled[:-2] and labelled[-2:] == ["?", "?"] and layer.ndim > 2:
        labelled[-2:] = "YX"
    if "?" not in labelled and len(set(labelled)) == layer.ndim and {"Y", "X"} <= set(labelled):
        return "".join(labelled) + samples
    if (source := _source(layer)) is not None:
        return source[0]
    try:
        axes = default_axes(tuple(layer.data.shape)[: layer.ndim])
    except InputError:
        return None
    return None if "S" in axes else axes + samples


def guess_axes(layer: Any) -> str:
    """The known axes, or else the likeliest ones, for the user to confirm."""
    if known := known_axes(layer):
        return known
    shape = tuple(layer.data.shape)[: layer.ndim]
    letters = ["Q" if size == 1 else "?" for size in shape]
    free = [dim for dim in range(layer.ndim) if shape[dim] > 1]
    shortest = min(free, key=shape.__getitem__)
    if not layer.rgb and (shape[shortest] <= MOST_GUESSED_CHANNELS or len(free) > 4):
        letters[shortest] = "C"
        free.remove(shortest)
    for dim, letter in zip(reversed(free), "XYZT", strict=False):
        letters[dim] = letter
    return "".join(letters) + "S" * layer.rgb


def unwrapped(item: Any) -> Any:
    """The object behind one of napari's proxies, which are neither thread-safe nor identical."""
    return getattr(item, "__wrapped__", item)


def _level_data(layer: Any, level: int) -> Any:
    levels = list(layer.data) if layer.multiscale else [layer.data]
    if not isinstance(level, Integral) or not 0 <= level < len(levels):
        raise InputError(
            f"`level` is {level!r}, but {layer.name!r} has levels 0 to {len(levels) - 1}."
        )
    data = levels[level]
    if hasattr(data, "coords"):  # xarray, whose axes and scale napari has already taken over
        data = data.data
    return data if isinstance(data, np.ndarray) and not layer.multiscale else as_lazy(data)


def _axes(layer: Any, axes: str | None) -> str:
    axes = known_axes(layer) if axes is None else axes
    if axes is None:
        raise InputError(
            f"{layer.name!r} has shape {tuple(layer.data.shape)}, and its extra axes could be "
            f'depth, time or channels. Name them with `axes`, such as "{guess_axes(layer)}".'
        )
    if layer.rgb and isinstance(axes, str) and axes[-1:].upper() not in "SC":
        if len(axes) == layer.ndim:
            return axes + "S"
        raise InputError(
            f"`axes` is {axes!r}, but napari shows {layer.name!r} as a colour image, so its last "
            "axis must be S or C. Otherwise add the image again with rgb=False."
        )
    return axes


def _calibration(image: Image) -> tuple[tuple[float, ...] | None, str | None]:
    """The size of a full-resolution pixel, and its unit."""
    layer = image.layer
    dims = [d for d, a in zip(label_dims(image), image.label_axes, strict=True) if a in "ZYX"]
    # Each step is measured at right angles to the later axes, so a shear leaves volumes right.
    steps = data_to_world(layer)[:-1, dims[::-1]]
    sizes = np.abs(np.linalg.qr(steps).R.diagonal())[::-1]
    units = [layer.units[dim] for dim in dims]
    if all(unit.is_compatible_with(MICROMETRE) for unit in units):
        lengths = zip(sizes, units, strict=True)
        return _tidy((size * unit).to(MICROMETRE).magnitude for size, unit in lengths), MICROMETRE
    if not np.allclose(sizes, 1):
        return _tidy(sizes), None
    if (source := _source(layer)) is not None:
        info = source[1]
        by_axis = dict(zip([a for a in info.axes if a in "ZYX"], info.spacing or (), strict=False))
        if set(image.space_axes) <= set(by_axis):
            return tuple(by_axis[axis] for axis in image.space_axes), info.unit
    return None, None


def _grid(image: Image) -> dict[str, Coordinates]:
    """Where the layer puts the labels, or its file where the layer leaves an axis as it is.

    A layer that is turned or mirrored has a place that no scale and translation can give.
    """
    layer, dims, source = image.layer, label_dims(image), _source(image.layer)
    to_world, to_data = data_to_world(layer), labels_to_data(image)
    linear = to_world[np.ix_(dims, dims)]
    if not np.allclose(
        linear, np.diag(np.abs(linear.diagonal())), atol=1e-9 * np.abs(linear).max()
    ):
        return {}
    grid = {}
    for i, (axis, dim) in enumerate(zip(image.label_axes, dims, strict=True)):
        step, start, unit = to_world[dim, dim], to_world[dim, -1], layer.units[dim]
        if unit.is_compatible_with(MICROMETRE):
            step, start = ((size * unit).to(MICROMETRE).magnitude for size in (step, start))
            name: str | None = MICROMETRE
        elif (step, start) == (1, 0) and source is not None:
            step, start, name = source[1].grid.get(axis, Coordinates())
        else:
            name = str(unit) if unit.is_compatible_with("second") else None
        step, start = _tidy((step * to_data[dim, i], start + step * to_data[dim, -1]))
        grid[axis] = Coordinates(step, start, name)
    return grid


def _tidy(sizes: Any) -> tuple[float, ...]:
    """Without the rounding error of the transforms, so that 0.2 stays 0.2."""
    return tuple(float(f"{size:.10g}") for size in sizes)


def _source(layer: Any) -> tuple[str, Any] | None:
    """The layer's axes and its file's `FileInfo`, if the two still agree in shape."""
    path = layer.source.path
    if not path or not os.path.exists(path):
        return None
    info = _described(path, os.stat(path).st_mtime_ns)
    if info is None or info.axes_assumed or "Q" in info.axes:
        return None
    shape = tuple(layer.data.shape)
    # Readers differ in whether they keep axes of length 1, and split channels into layers.
    for dropped in ("", "C"):
        kept = [(a, n) for a, n in zip(info.axes, info.shape, strict=True) if a not in dropped]
        if [n for _, n in kept if n > 1] == [n for n in shape if n > 1]:
            letters = iter(a for a, n in kept if n > 1)
            axes = "".join(next(letters) if n > 1 else "Q" for n in shape)
            usable = "Y" in axes and "X" in axes and (not layer.rgb or axes[-1] in "SC")
            return (axes, info) if usable else None
    return None


@lru_cache(maxsize=64)
def _described(path: str, modified: int) -> Any:
    from ..files.reading import describe

    try:
        return describe(path)
    except InputError:  # napari's plugins open formats that we do not
        return None
