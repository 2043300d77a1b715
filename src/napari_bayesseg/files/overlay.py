"""A picture of an image beside its labels, for checking a result at a glance."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import PIL.Image

from ..inputs.axes import arrange
from ..inputs.image import Image
from .atomic import PathLike, atomic_write

# Enough colour to tell the classes apart, with the image still showing through.
_TINT = 0.45
# Shares of the pixels shown as black and as white. Bright objects may be rare.
_CONTRAST = (0.005, 0.999)
# Channels after the first three repeat these: blue, green and magenta suit most colour vision.
_CHANNEL_COLOURS = np.array([[0.2, 0.4, 1], [0, 1, 0], [1, 0, 0.8]], np.float32)
_GAP = 4


def write_overlay(
    path: PathLike, image: Image, labels: Any, classes: Iterable[Any], objects: Any, side: int
) -> None:
    """Save the middle plane, plain and tinted by class, as PNG or JPEG.

    Parameters
    ----------
    image : Image
        Any level of the pyramid that was labelled.
    labels : NumPy or dask array
    classes : iterable of ClassInfo
    objects : array like `labels`, or None
        Instances to outline.
    side : int
        The longer side of each half, in pixels.
    """
    axes = image.label_axes
    lengths = np.array([labels.shape[axes.index(axis)] for axis in "YX"])
    shape = np.maximum(1, lengths * side // lengths.max())
    plain = _colours(_middle_plane(image.data, image.axes, shape), "S" in image.axes)
    palette = np.zeros((256, 3), np.float32)
    for info in classes:
        palette[info.label] = list(bytes.fromhex(info.colour[1:]))
    tinted = (1 - _TINT) * plain + _TINT * palette[_middle_plane(labels, axes, shape)[..., 0]]
    if objects is not None:
        tinted[_outlines(_middle_plane(objects, axes, shape)[..., 0])] = 255
    picture = np.hstack([plain, np.full((shape[0], _GAP, 3), 128, np.float32), tinted])
    with atomic_write(path) as partial:
        PIL.Image.fromarray(picture.astype(np.uint8)).save(partial, quality=88)


def _middle_plane(data: Any, axes: str, shape: np.ndarray) -> np.ndarray:
    """YXC at `shape`, by nearest neighbour. A lazy array is thinned before it is read."""
    data = arrange(data, axes, "TZYXCS")
    data = data[data.shape[0] // 2, data.shape[1] // 2]
    # Twice the pixels that are needed, so that the second, uneven step shows no bands.
    step = max(1, data.shape[0] // (2 * shape[0]))
    plane = np.asarray(data[::step, ::step])
    rows, columns = (np.arange(n) * have // n for n, have in zip(shape, plane.shape, strict=False))
    return plane[rows][:, columns].reshape(*shape, -1)


def _colours(plane: np.ndarray, is_rgb: bool) -> np.ndarray:
    """RGB from 0 to 255. Stains keep their hues; channels are each stretched and added."""
    if is_rgb and plane.dtype == np.uint8 and plane.shape[-1] >= 3:
        return plane[..., :3].astype(np.float32)
    if is_rgb and plane.shape[-1] >= 3:
        return _stretched(plane[..., :3])
    channels = np.stack([_stretched(plane[..., c]) for c in range(plane.shape[-1])], axis=-1)
    if plane.shape[-1] == 1:
        return channels.repeat(3, axis=-1)
    return (channels @ np.resize(_CHANNEL_COLOURS, (plane.shape[-1], 3))).clip(0, 255)


def _stretched(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float64)
    finite = np.sort(values[np.isfinite(values)])
    low, high = finite[np.multiply(_CONTRAST, finite.size).astype(int)] if finite.size else (0, 0)
    scaled = (values - low) * (255 / (high - low or 1))
    return np.fmin(np.fmax(scaled, 0), 255).astype(np.float32)


def _outlines(objects: np.ndarray) -> np.ndarray:
    edges = np.zeros(objects.shape, bool)
    edges[1:] = objects[1:] != objects[:-1]
    edges[:, 1:] |= objects[:, 1:] != objects[:, :-1]
    return edges
