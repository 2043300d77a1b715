"""Labels and Shapes layers brought onto an image's grid, as regions or as scribbles."""

import math
from collections.abc import Callable, Iterator
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from ..engine.grid import extent
from ..errors import InputError
from ..files.container import Window
from ..files.lazy import lazy_array
from .convert import as_image
from .image import Image
from .layers import unwrapped
from .placement import labels_to_layer, layer_axes

# The polygon then strays from an ellipse by under a pixel, up to a radius of 26,000.
ELLIPSE_CORNERS = 360
# Matrix entries below this are the rounding error of a rotation, not a slant.
NEGLIGIBLE = 1e-9

Sampler = Callable[[Window], np.ndarray]


def region_mask(layer: Any, image: Any, *, exclude: bool = False, through: bool = True) -> Any:
    """The pixels of an image that a Labels or Shapes layer covers, as a `mask` for `segment`.

    Parameters
    ----------
    layer : napari Labels or Shapes layer
        With any scale, position or rotation. A 2D layer covers every slice and frame.
    image : Image layer, `Image` or array
        For axes that need naming or a pyramid's level, pass the result of `stack_channels`.
    exclude : bool
        Keep the pixels outside the region instead.
    through : bool
        A shape covers every slice and frame, as in Fiji. If False, only the one it is drawn on.

    Returns
    -------
    array of bool
        With the labels' shape; a dask array if the image is lazy.
    """
    layer, image = unwrapped(layer), as_image(image)
    if hasattr(layer, "shape_type"):
        sampler, varies = _shapes_sampler(layer, image, through)
    else:
        sampler, varies, _ = _labels_sampler(layer, image)
    return _on_grid(partial(_covered, sampler, exclude), varies, bool, image)


def region_labels(layer: Any, image: Any) -> Any:
    """A Labels layer's values on an image's grid, as `scribbles` for `segment`.

    The arguments are those of `region_mask`. Pixels that the layer does not reach are 0.
    """
    image = as_image(image)
    return _on_grid(*_labels_sampler(unwrapped(layer), image), image)


def _covered(sampler: Sampler, exclude: bool, window: Window) -> np.ndarray:
    return (sampler(window) == 0) == exclude


def _on_grid(sampler: Sampler, varies: np.ndarray, dtype: Any, image: Image) -> Any:
    """The sampler's values, worked out only once along the axes where nothing `varies`."""
    if not isinstance(image.data, np.ndarray):
        return lazy_array(partial(_repeated, sampler, varies), image.label_shape, dtype)
    shape = tuple(np.where(varies, image.label_shape, 1).tolist())
    compact = lazy_array(sampler, shape, dtype).compute(scheduler="synchronous")
    return compact if shape == image.label_shape else np.broadcast_to(compact, image.label_shape)


def _repeated(sampler: Sampler, varies: np.ndarray, window: Window) -> np.ndarray:
    sides = zip(window, varies, strict=True)
    compact = sampler(tuple(side if needed else slice(0, 1) for side, needed in sides))
    return np.broadcast_to(compact, extent(window))


def _labels_sampler(layer: Any, image: Image) -> tuple[Sampler, np.ndarray, Any]:
    """The sampler, whether its values vary along each axis, and their type."""
    if not hasattr(layer, "selected_label"):
        raise InputError(
            f"A {type(layer).__name__} arrived, but scribbles need a Labels layer, and a region "
            "a Labels or Shapes layer."
        )
    data, matrix = _nearest_level(layer, labels_to_layer(image, layer)[:-1])
    # Strokes count whichever channel, or dimension that the image lacks, they were drawn in.
    axes = layer_axes(image).rjust(layer.ndim, "C")[-layer.ndim :]
    spare = tuple(dim for dim, axis in enumerate(axes) if axis in "CS")
    if spare:
        data, matrix = data.max(axis=spare), np.delete(matrix, spare, axis=0)
    elif isinstance(data, np.ndarray):
        data = data.copy()  # later painting must not change a lazy result
    matrix[np.abs(matrix) < NEGLIGIBLE] = 0
    varies = np.abs(matrix[:, :-1]).max(axis=0) > 0
    return partial(_sample_labels, data, matrix), varies, data.dtype


def _nearest_level(layer: Any, matrix: np.ndarray) -> tuple[Any, np.ndarray]:
    """The coarsest level that is as fine as the grid, and the matrix to its indices."""
    if not layer.multiscale:
        return layer.data, matrix
    steps = np.maximum(np.linalg.norm(matrix[:, :-1], axis=1), 1)
    level = np.flatnonzero((layer.downsample_factors <= steps + NEGLIGIBLE).all(axis=1))[-1]
    factors = layer.downsample_factors[level]
    matrix[:, -1] -= (factors - 1) / 2
    return layer.data[level], matrix / factors[:, None]


def _sample_labels(data: Any, matrix: np.ndarray, window: Window) -> np.ndarray:
    """The nearest pixel of `data` to each pixel of the window."""
    grid = np.ogrid[window]
    indices, box, inside = [], [], np.ones(extent(window), bool)
    for row, size in zip(matrix, data.shape, strict=True):
        place = sum(step * along for step, along in zip(row, grid, strict=False) if step) + row[-1]
        index = np.floor(place + 0.5 + NEGLIGIBLE).astype(np.intp)
        inside &= (index >= 0) & (index < size)
        index = np.clip(index, 0, size - 1)
        box.append(slice(index.min(), index.max() + 1))
        indices.append(index - index.min())
    if not inside.any():
        return np.zeros(inside.shape, data.dtype)
    return np.asarray(data[tuple(box)])[tuple(indices)] * inside


def _shapes_sampler(layer: Any, image: Image, through: bool) -> tuple[Sampler, np.ndarray]:
    to_layer = labels_to_layer(image, layer)
    # Dimensions that either side lacks drop out of the pseudo-inverse.
    to_grid, origin = np.linalg.pinv(to_layer[:-1, :-1]), to_layer[:-1, -1]
    reached = np.abs(to_grid).max(axis=1) > NEGLIGIBLE
    polygons, varies = [], np.zeros(len(reached), bool)
    for outline in _outlines(layer):
        corners = (outline - origin) @ to_grid.T
        plane = _plane(corners)
        others = [] if through else [a for a in np.flatnonzero(reached) if a not in plane]
        fixed = {int(axis): round(corners[:, axis].mean()) for axis in others}
        polygons.append((plane, corners[:, plane], fixed))
        varies[[*plane, *fixed]] = True
    return partial(_sample_polygons, polygons), varies


def _plane(corners: np.ndarray) -> list[int]:
    """The two axes that a flat shape extends along; the last ones win a tie."""
    extents = np.round(np.ptp(corners, axis=0), 3)
    return sorted(np.argsort(extents, kind="stable")[-2:].tolist())


def _outlines(layer: Any) -> Iterator[np.ndarray]:
    """Polygons that cover the layer's shapes. A line covers what its edge width shows."""
    for points, kind, width in zip(layer.data, layer.shape_type, layer.edge_width, strict=True):
        points = np.asarray(points, float)
        if kind == "ellipse":  # stored as the corners of its bounding box
            angles = np.linspace(0, 2 * math.pi, ELLIPSE_CORNERS, endpoint=False)[:, None]
            first, second = (points[1] - points[0]) / 2, (points[3] - points[0]) / 2
            yield points.mean(axis=0) + np.cos(angles) * first + np.sin(angles) * second
        elif kind in ("line", "path"):
            yield from _strokes(points, width)
        else:
            yield points


def _strokes(points: np.ndarray, width: float) -> Iterator[np.ndarray]:
    """A rectangle round each segment, lengthened by half the width to close the joints."""
    plane = _plane(points)
    for start, stop in pairwise(points):
        if length := np.linalg.norm(stop - start):
            along, across = (stop - start) * width / (2 * length), np.zeros(len(start))
            across[plane] = along[plane[1]], -along[plane[0]]
            start, stop = start - along, stop + along
            yield np.array([start + across, stop + across, stop - across, start - across])


def _sample_polygons(polygons: list[Any], window: Window) -> np.ndarray:
    covered = np.zeros(extent(window), bool)
    for plane, corners, fixed in polygons:
        part = list(window)
        lows, highs = np.ceil(corners.min(axis=0)), np.ceil(corners.max(axis=0))
        spans = [*zip(plane, lows, highs, strict=True), *((a, i, i + 1) for a, i in fixed.items())]
        for axis, low, high in spans:
            part[axis] = slice(max(int(low), window[axis].start), min(int(high), window[axis].stop))
        if all(side.start < side.stop for side in part):
            filled = _fill(corners, part[plane[0]], part[plane[1]])
            ends = zip(part, window, strict=True)
            local = tuple(slice(p.start - w.start, p.stop - w.start) for p, w in ends)
            others = tuple(axis for axis in range(len(window)) if axis not in plane)
            covered[local] |= np.expand_dims(filled, others)
    return covered


def _fill(corners: np.ndarray, rows: slice, columns: slice) -> np.ndarray:
    """Pixels whose centres lie inside a polygon, by counting edge crossings along each row.

    `skimage.draw.polygon` tests every pixel against every edge, which takes hours on a slide.
    """
    (y0, x0), (y1, x1) = corners.T, np.roll(corners, -1, axis=0).T
    y = np.arange(rows.start, rows.stop)
    row, edge = np.nonzero((y0 <= y[:, None]) != (y1 <= y[:, None]))
    x = x0[edge] + (y[row] - y0[edge]) * (x1 - x0)[edge] / (y1 - y0)[edge]
    width = columns.stop - columns.start
    flips = np.zeros((len(y), width + 1), bool)
    np.logical_xor.at(flips, (row, np.clip(np.ceil(x) - columns.start, 0, width).astype(int)), True)
    return np.logical_xor.accumulate(flips[:, :-1], axis=1)
