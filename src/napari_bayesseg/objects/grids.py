"""What every step needs to know of an array of labels, its pixels and its chunks."""

import math
from typing import Any

import numpy as np

from ..engine.grid import Shape, cuts
from ..errors import InputError
from ..inputs.convert import as_array, as_image, is_layer
from ..inputs.image import Image
from ..inputs.source import Source
from ..inputs.windows import Windows
from ..result import Segmentation
from ..tiling.chunks import Arrays, Chunk, Chunks

# About 4 million pixels: a task of a fraction of a second, whose margin is still a small part.
PLANE_CHUNK, VOLUME_CHUNK = (1, 2048, 2048), (64, 256, 256)
# Between chunks, distances and holes are followed for this many pixels, in a plane and a stack.
PLANE_REACH, VOLUME_REACH = 128, 48


def as_labels_image(labels: Any, axes: str | None, spacing: Any) -> Image:
    """A mask or labels, with axes and pixel size."""
    image = as_image(labels, axes, spacing)
    if image.axes != image.label_axes:
        raise InputError(
            f"The array of shape {image.data.shape} has axes {image.axes}, but a mask or labels "
            'have no channels. Segment the image first, or name the axes, such as "ZYX".'
        )
    return image


def grid_of(objects: Any, image: Any, axes: str | None, spacing: Any) -> Source:
    """The image, or else the objects, as what holds the axes and the pixel size."""
    if isinstance(image, Source):
        return image
    if isinstance(image, Segmentation):
        return Source.of(image.image, axes, spacing, mask=image.mask)
    if image is not None:
        return Source.of(image, axes, spacing)
    return Source(as_labels_image(_not_a_result(objects, "objects"), axes, spacing))


def on_grid(labels: Any, grid: Source, name: str) -> Windows:
    """Labels that lie over an image. `name` is the argument that they came in."""
    data = labels.data if isinstance(labels, Image) or is_layer(labels) else labels
    data = as_array(_not_a_result(data, name), f"`{name}`")
    if data.shape != grid.image.label_shape:
        raise InputError(
            f"The {name} have shape {data.shape}, but the image, with axes {grid.image.axes}, "
            f"needs {grid.image.label_shape}. Check `axes`, and that the two belong together."
        )
    return Windows.of(data, grid.image.label_axes)


def read_labels(chunk: Chunk, array: Windows) -> np.ndarray:
    """(z, y, x) in a chunk's outer box, with 0 for what a masked array hides."""
    return np.ma.filled(chunk.read(array)[0], 0)


def whole_numbers(labels: np.ndarray) -> np.ndarray:
    """Values of a user's labels as int64."""
    with np.errstate(invalid="ignore"):
        whole = labels.astype(np.int64)
    if (wrong := (whole != labels) | (whole < 0)).any():
        raise InputError(
            f"The objects hold the value {labels[wrong][0]}, but labels are whole numbers from 1, "
            "with 0 for the background. Pass the result of label_objects first, and then the image."
        )
    return whole


def as_int32(labels: np.ndarray) -> np.ndarray:
    """A window on a user's labels, checked, in the type that kernels take."""
    doubtful = labels.dtype.kind == "f" or labels.min() < 0
    top = (whole_numbers(labels) if doubtful else labels).max()
    if top >= 2**31:
        raise InputError(
            f"The labels run up to {top}, but the limit is {2**31 - 1}. Renumber them."
        )
    return labels.astype(np.int32)


def as_float32(channel: np.ndarray) -> np.ndarray:
    """Pixels less the lowest, so that none is rounded away, and NaN where one is missing."""
    data = np.asarray(channel)
    values = data.astype(np.result_type(data.dtype, np.float32))
    if data.dtype.kind == "f" or np.ma.is_masked(channel):
        values[~np.isfinite(data) | np.ma.getmaskarray(channel)] = np.nan
    values -= np.fmin.reduce(values, None)
    return values.astype(np.float32, copy=False)


def deviation(residuals: np.ndarray) -> np.ndarray:
    """The standard deviation about 0 along the last axis, from the median, so outliers aside."""
    return 1.4826 * np.median(np.abs(residuals), -1)


def chunks_of(grid: Source, arrays: Arrays, margin: Shape) -> Chunks:
    """The chunks, lazy if any array is. A short remainder joins the stretch before it."""
    sizes = np.maximum(VOLUME_CHUNK if grid.shape[0] > 1 else PLANE_CHUNK, margin).tolist()
    axes = zip(grid.shape, sizes, margin, strict=True)
    sides = [cuts(slice(0, n), size, max(m, size // 4, 1)) for n, size, m in axes]
    lazy = not all(isinstance(array.store, np.ndarray) for array in arrays.values())
    return Chunks(grid.n_frames, sides, margin, lazy)


def reach_between_chunks(grid: Source, at_least: float) -> float:
    """How far a task looks, in pixels. A frame that is one chunk has no limit."""
    whole = float(np.linalg.norm(np.multiply(grid.shape, grid.spacing)))
    reach = min(max(VOLUME_REACH if grid.shape[0] > 1 else PLANE_REACH, at_least), whole)
    return reach if chunks_of(grid, {}, margin_of(grid, reach)).per_frame > 1 else whole


def margin_of(grid: Source, reach: float) -> Shape:
    """The pixels along z, y and x that hold a reach, and the neighbours of its last pixel."""
    return tuple(math.ceil(reach / size) + 2 for size in grid.spacing)


def in_pixels(length: float, grid: Source) -> float:
    """A calibrated length, in units of the finer side of a pixel in a plane."""
    return length / min(grid.sizes[1:])


def pixel_size(source: Source) -> float:
    """The area of a pixel, or in a stack its volume."""
    return math.prod(source.sizes[int(source.shape[0] == 1) :])


def beside_excluded(chunk: Chunk, arrays: Arrays) -> np.ndarray | None:
    """Which pixels of a chunk's box lie on the edge of the region that was segmented, if any."""
    if "mask" not in arrays:
        return None
    from scipy.ndimage import binary_dilation

    return binary_dilation(~(read_labels(chunk, arrays["mask"]) > 0))[chunk.core]


def _not_a_result(labels: Any, name: str) -> Any:
    if isinstance(labels, Segmentation):
        raise InputError(f"The {name} are a result of `segment`. Pass it to label_objects first.")
    return labels
