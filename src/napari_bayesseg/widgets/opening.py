"""Images as napari layers: the plugin's reader and its sample data."""

import os
import warnings
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..inputs.axes import arrange
from ..inputs.image import Image

LayerData = tuple[Any, dict[str, Any], str]

FILE_CHANNEL = "channel in file"
"""The key, in a layer's metadata, of the channel that it was split from."""
# Channels take these tints in turn, as in napari's own split of a stack.
CHANNEL_TINTS = ("magenta", "green", "cyan", "yellow", "red", "blue")


def layer_keywords(image: Image) -> dict[str, Any]:
    """The keywords of an Image layer that carry an image's name, axes, pixel size and place."""
    rgb = image.axes[-1] == "S" and image.data.shape[-1] > 1
    axes = image.axes[: -1 if rgb else None]
    sizes = dict(zip(image.space_axes, image.spacing or (), strict=False))
    return {
        "name": image.name,
        "rgb": rgb,
        "axis_labels": tuple(axes),
        "scale": [sizes.get(axis, 1) for axis in axes],
        "translate": [image.coordinates(axis).start if axis in sizes else 0 for axis in axes],
        "units": [image.unit if image.unit and axis in sizes else "pixel" for axis in axes],
    }


def layer_data(levels: Sequence[Image]) -> list[LayerData]:
    """A calibrated layer for each channel of an image, given as the levels of its pyramid."""
    image = levels[0]
    if "C" not in image.axes:
        return [_layer(levels, {})]
    names = image.channel_names or [f"c{n}" for n in range(image.data.shape[image.axes.index("C")])]
    layers = []
    for channel, name in enumerate(names):
        look: dict[str, Any] = {"name": f"{image.name} {name}", "metadata": {FILE_CHANNEL: channel}}
        if "S" not in image.axes:
            look["colormap"] = CHANNEL_TINTS[channel % len(CHANNEL_TINTS)]
            look["blending"] = "additive" if channel else "translucent_no_depth"
        layers.append(_layer([_channel(level, channel) for level in levels], look))
    return layers


def _channel(image: Image, channel: int) -> Image:
    data = image.data[(slice(None),) * image.axes.index("C") + (channel,)]
    return replace(image, data=data, axes=image.axes.replace("C", ""), channel_names=None)


def _layer(levels: Sequence[Image], look: dict[str, Any]) -> LayerData:
    # napari shows colour only from the last axis.
    order = levels[0].axes.replace("S", "") + "S" * ("S" in levels[0].axes)
    data = [arrange(level.data, level.axes, order) for level in levels]
    keywords = layer_keywords(replace(levels[0], data=data[0], axes=order))
    keywords |= {"multiscale": len(data) > 1, **look}
    return data if len(data) > 1 else data[0], keywords, "image"


def get_reader(path: str | list[str]) -> Callable[[Any], list[LayerData]] | None:
    """npe2's hook. The manifest lists the file types; a stack of files is left to napari."""
    return read_layers if isinstance(path, str) and os.path.exists(path) else None


def read_layers(path: str) -> list[LayerData]:
    """A file's first scene, with its axes, pixel size, place, channels and pyramid."""
    from ..files.reading import describe, read_image

    info = describe(path)
    if info.n_scenes > 1:
        warnings.warn(
            f"{path} holds {info.n_scenes} scenes, and the first is shown. Batch segments all.",
            stacklevel=2,
        )
    as_labels = (
        info.legend is not None and info.dtype.kind in "biu" and not {"C", "S"} & {*info.axes}
    )
    # napari cannot paint on a pyramid, so labels that fit in memory come without theirs.
    n_levels = 1 if as_labels and not info.is_large else info.n_levels
    levels = [read_image(path, level=n) for n in range(n_levels)]
    return [_labels_layer(levels, info.legend or {})] if as_labels else layer_data(levels)


def _labels_layer(levels: Sequence[Image], legend: dict[int, tuple[int, ...]]) -> LayerData:
    data, keywords, _ = _layer(levels, {})
    del keywords["rgb"]
    if legend:
        colours = {label: [part / 255 for part in rgba] for label, rgba in legend.items()}
        # A number that is painted later has no colour in the file, and must still show.
        keywords["colormap"] = {None: "white", 0: "transparent", **colours}
    return data, keywords, "labels"


def _sample(name: str) -> Callable[[], list[LayerData]]:
    def load() -> list[LayerData]:
        from .. import samples

        return layer_data([getattr(samples, name)().image])

    return load


cell = _sample("cell")
immunohistochemistry = _sample("immunohistochemistry")
microaneurysms = _sample("microaneurysms")
mosaic = _sample("mosaic")
shaded_nuclei = _sample("shaded_nuclei")
stack = _sample("stack")
stained_cells = _sample("stained_cells")
foam = _sample("foam")
