"""A `LayerInput` for layers that the user has said nothing about, and a `LayerInput` in words."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ...errors import InputError
from ...inputs.channels import channel_names
from ...inputs.image import Image
from ...inputs.layers import guess_axes, image_from_layer, known_axes
from ..common.layer_input import LayerInput, stays_lazy
from .forecast import forecast

_WORDS = {"T": "time", "Z": "Z", "Y": "Y", "X": "X", "C": "channels", "S": "RGB"}


def first_guess(layer: Any) -> LayerInput:
    """The whole layer, with its likeliest axes."""
    return LayerInput(layer, guess_axes(layer))


def read_like(example: LayerInput, source: LayerInput, spacing: bool = True) -> LayerInput:
    """`source` with the axes, level and channels of another of its kind, but its own regions."""
    ours, theirs = source.layer, example.layer
    axes = known_axes(ours) or example.axes
    if (ours.ndim, ours.rgb, axes) != (theirs.ndim, theirs.rgb, example.axes):
        return source
    counts = {layer.data.shape[axes.index("C")] for layer in (ours, theirs) if "C" in axes}
    return replace(
        source,
        axes=axes,
        level=min(example.level, len(ours.level_shapes) - 1),
        channels=None if len(counts) > 1 or example.others else example.channels,
        spacing=source.spacing or (example.spacing if spacing else None),
    )


def kind_of(source: LayerInput) -> tuple[int, bool]:
    """The number of channels, and whether there is depth: what images of one model must share."""
    image = image_from_layer(source.layer, source.axes)
    offered = len(channel_names(image)) * len(source.layers)
    return len(source.channels or range(offered)), "Z" in image.axes


def same_channels_by_file(
    current: LayerInput, selected: Sequence[Any], images: Sequence[Any]
) -> list[LayerInput]:
    """For each file among the selected layers, the channel layers that match those of `current`."""

    def of_file(path: Any) -> list[Any]:
        return sorted((x for x in images if x.source.path == path), key=lambda x: x.name)

    ours, sources = of_file(current.layer.source.path), []
    for path in dict.fromkeys(layer.source.path for layer in selected):
        theirs = of_file(path)
        if path is None or len(theirs) != len(ours) or not set(current.layers) <= set(ours):
            raise InputError(
                "With several layers as channels, each selected image must come from one file "
                "with the same channels. Or fit in the console, with stack_channels."
            )
        first, *others = (theirs[ours.index(layer)] for layer in current.layers)
        alike = LayerInput(
            first, current.axes, current.spacing, current.level, tuple(others), current.channels
        )
        sources.append(current if first is current.layer else alike)
    return sources


def summary(source: LayerInput, images: Sequence[Any]) -> str:
    """How the image will be read, for the user to check. `images` are the viewer's Image layers."""
    layer, path = source.layer, source.layer.source.path
    image = image_from_layer(layer, source.axes, source.spacing, source.level)
    parts = [", ".join(_WORDS[axis] for axis in image.axes if axis in _WORDS)]
    parts.append(_pixel_size(image, typed=source.spacing is not None))
    offered = len(channel_names(image)) * len(source.layers)
    used = kind_of(source)[0]
    available = max(offered, sum(path is not None and x.source.path == path for x in images))
    if available > 1 and ("S" not in image.axes or used != 3):
        parts.append(f"{used} of {available} channels")
    parts += ["a region"] * (source.include is not None or source.exclude is not None)
    parts += ["strokes"] * (source.scribbles is not None)
    text = "; ".join(parts) + "."
    if known_axes(layer) is None and source.axes == guess_axes(layer):
        text += " The axes are a guess: Z is depth, T time, C channels."
    return f"{text} {forecast(image, used, stays_lazy(image))}".strip()


def _pixel_size(image: Image, typed: bool) -> str:
    if image.spacing is None:
        return "pixel size not known"
    sizes = image.spacing[:1] if len(set(image.spacing)) == 1 else image.spacing
    unit = " µm" if typed or image.unit else " (no unit)"
    return "pixels of " + " x ".join(f"{size:.4g}" for size in sizes) + unit
