"""The channels that objects can be measured in, across the viewer's layers."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from ...inputs.channels import channel_names, stack_channels
from ...inputs.image import Image
from ...inputs.layers import image_from_layer
from ..common.layer_input import LayerInput
from ..opening import FILE_CHANNEL


@dataclass(frozen=True)
class Channel:
    """One channel of an Image layer. It is the same channel after the layer is renamed."""

    layer: Any
    index: int
    name: str = field(default="", compare=False)


def channels_of(source: LayerInput, also: Sequence[Any] = ()) -> list[Channel]:
    """Every channel of the source and of more layers, in the order of `measured_image`."""
    images = {x: image_from_layer(x, source.axes) for x in (*source.layers, *also)}
    if source.given is not None:
        images[source.layer] = source.given.image
    found = []
    for layer, image in images.items():
        names = channel_names(image)
        prefix = f"{layer.name} " * (len(names) > 1 and layer is not source.layer)
        found += [Channel(layer, index, prefix + name) for index, name in enumerate(names)]
    return found


def with_all_channels(source: LayerInput, also: Sequence[Any]) -> LayerInput:
    """The source with more layers, and with the channels that were not segmented."""
    return LayerInput(
        source.layer, source.axes, source.spacing, source.level, (*source.others, *also)
    )


def measured_image(source: LayerInput, also: Sequence[Any]) -> Image:
    """The image that objects are measured in."""
    if source.given is None:
        return with_all_channels(source, also).read().image
    more = [image_from_layer(layer, source.axes, level=source.level) for layer in also]
    return stack_channels([source.given.image, *more])


def counterpart(channel: Channel, old: Any, new: Any, offered: Sequence[Channel]) -> Channel | None:
    """What is to the layer `new` as `channel` is to `old`, if their files say so."""
    if channel.layer is old:
        return replace(channel, layer=new)
    number, path = channel.layer.metadata.get(FILE_CHANNEL), channel.layer.source.path
    if number is None or path != old.source.path:
        return None
    place = (new.source.path, number)
    same = (
        c for c in offered if (c.layer.source.path, c.layer.metadata.get(FILE_CHANNEL)) == place
    )
    return next(same, None)
