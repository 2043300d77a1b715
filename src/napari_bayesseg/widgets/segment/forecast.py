"""A rough forecast of the time and memory that a large image will take."""

import math

import psutil

from ...engine.threads import thread_count
from ...inputs.image import Image
from ..common.words import duration

# Smaller images are done before a forecast could be read.
LARGE_PIXELS = 2**24
# Processor time for the labels, scales and class table: a part for each pixel, and one for each
# channel of it. Fitted to runs on the samples on one machine, so only a guide on others.
PIXEL_SECONDS = 50e-9
CHANNEL_SECONDS = 5e-9
# A voxel has more neighbours, and a tile of them more margin.
VOLUME_FACTOR = 2
# The labels, the layer's copy of them, three scales, and working space.
BYTES_PER_PIXEL = 8


def forecast(image: Image, n_channels: int, lazy: bool) -> str:
    """One sentence on what Run will cost, or nothing for a small image."""
    pixels = math.prod(image.label_shape)
    if pixels < LARGE_PIXELS:
        return ""
    seconds = pixels * (PIXEL_SECONDS + n_channels * CHANNEL_SECONDS) / thread_count()
    seconds *= VOLUME_FACTOR if "Z" in image.axes else 1
    size = f"{pixels / 1e6:,.0f} million pixels"
    if lazy:
        return f"{size}, labelled as you look. Measuring all takes about {duration(seconds)}."
    free = psutil.virtual_memory().available
    return (
        f"{size}: about {duration(seconds)}, and {pixels * BYTES_PER_PIXEL / 1e9:.1f} GB of "
        f"memory ({free / 1e9:.1f} GB is free)."
    )
