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
    palette = np.zeros((256, 3), np.uint8)
    for info in classes:
        palette[info.label] = list(bytes.fromhex(info.colour[1:]))
    painted = PIL.Image.fromarray(_middle_plane(labels, axes, shape)[..., 0])
    painted.putpalette(palette.tobytes())
    tinted = PIL.Image.blend(plain, painted.convert("RGB"), _TINT)
    if objects is not None:
        outlines = _outlines(_middle_plane(objects, axes, shape)[..., 0])
        tinted.paste("white", mask=PIL.Image.fromarray(outlines))
    picture = PIL.Image.new("RGB", (2 * plain.width + _GAP, plain.height), "grey")
    picture.paste(plain)
    picture.paste(tinted, (plain.width + _GAP, 0))
    with atomic_write(path) as partial:
        picture.save(partial, quality=88)


def _middle_plane(data: Any, axes: str, shape: np.ndarray) -> np.ndarray:
    """YXC at `shape`, by nearest neighbour. A lazy array is thinned before it is read."""
    data = arrange(data, axes, "TZYXCS")
    data = data[data.shape[0] // 2, data.shape[1] // 2]
    # Twice the pixels that are needed, so that the second, uneven step shows no bands.
    step = max(1, data.shape[0] // (2 * shape[0]))
    plane = np.asarray(data[::step, ::step])
    rows, columns = (np.arange(n) * have // n for n, have in zip(shape, plane.shape, strict=False))
    return plane.take(rows, 0).take(columns, 1).reshape(*shape, -1)


def _colours(plane: np.ndarray, is_rgb: bool) -> PIL.Image.Image:
    """Stains keep their hues. Channels are each stretched, and then added."""
    count = plane.shape[-1]
    if count == 1:
        shown = _stretched(plane[..., 0])
    elif is_rgb and count >= 3:
        shown = plane[..., :3] if plane.dtype == np.uint8 else _stretched(plane[..., :3])
    else:
        channels = np.stack([_stretched(plane[..., c]) for c in range(count)], axis=-1)
        shown = (channels @ np.resize(_CHANNEL_COLOURS, (count, 3))).clip(0, 255)
    return PIL.Image.fromarray(shown.astype(np.uint8)).convert("RGB")


def _stretched(values: np.ndarray) -> np.ndarray:
    """From 0 to 255, with NaN as 0."""
    sample = values[::2, ::2]
    finite = np.sort(sample[np.isfinite(sample)]).astype(float)
    low, high = finite[np.multiply(_CONTRAST, finite.size).astype(int)] if finite.size else (0, 0)
    scaled = np.subtract(values, low, dtype=float)
    scaled *= 255 / (high - low or 1)
    return np.fmin(np.fmax(scaled, 0, out=scaled), 255, out=scaled)


def _outlines(objects: np.ndarray) -> np.ndarray:
    edges = np.zeros(objects.shape, bool)
    edges[1:] = objects[1:] != objects[:-1]
    edges[:, 1:] |= objects[:, 1:] != objects[:, :-1]
    return edges
