"""What splitting and measuring both need to know of an array and its pixels."""

import math
from typing import Any

from ..errors import InputError
from ..inputs.convert import as_image
from ..inputs.image import Image
from ..inputs.source import Source
from ..inputs.windows import Windows


def as_labels_image(labels: Any, axes: str | None, spacing: Any) -> Image:
    """A mask or labels, with axes and pixel size."""
    image = as_image(labels, axes, spacing)
    if image.axes != image.label_axes:
        raise InputError(
            f"The array of shape {image.data.shape} has axes {image.axes}, but a mask or labels "
            'have no channels. Segment the image first, or name the axes, such as "ZYX".'
        )
    return image


def canonical(image: Image) -> Any:
    """The pixels as (t, channel, z, y, x)."""
    return Windows(image.data, image.axes).canonical()


def pixel_size(source: Source) -> float:
    """The area of a pixel, or in a stack its volume."""
    return math.prod(source.sizes[int(source.shape[0] == 1) :])
