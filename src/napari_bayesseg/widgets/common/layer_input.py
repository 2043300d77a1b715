"""An Image layer with its channels, regions and strokes, as plain values for a worker."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from ...errors import InputError
from ...files.formats import stem
from ...inputs.channels import stack_channels
from ...inputs.image import MICROMETRE, Image
from ...inputs.regions import region_labels, region_mask
from ...model import Model
from ...progress import Progress
from ...result import Segmentation

# A lazy image up to this size is read whole, so that its labels can be painted on.
LOADED_BYTES = 2**27


def stays_lazy(image: Image) -> bool:
    """Whether a layer's image is labelled only as it is looked at."""
    lazy = not isinstance(image.data, np.ndarray)
    return lazy and (image.layer.multiscale or image.data.nbytes > LOADED_BYTES)


@dataclass(frozen=True, eq=False)
class AnnotatedImage:
    """An image with its mask and scribbles, each on the labels' grid or None."""

    image: Image
    mask: Any = None
    scribbles: Any = None

    def frame(self, index: int) -> Self:
        """One time point, still with its T axis. An image without one is returned as it is."""
        if "T" not in self.image.axes:
            return self

        def cut(array: Any, axes: str) -> Any:
            before = (slice(None),) * axes.index("T")
            return None if array is None else array[(*before, slice(index, index + 1))]

        image, axes = self.image, self.image.label_axes
        image = replace(image, data=cut(image.data, image.axes))
        return type(self)(image, cut(self.mask, axes), cut(self.scribbles, axes))

    def segment(self, model: Model, follow: bool, progress: Progress) -> Segmentation:
        """Apply a model."""
        return model.segment(
            self.image,
            mask=self.mask,
            scribbles=self.scribbles,
            follow_intensity=follow,
            progress=progress,
        )


@dataclass(frozen=True)
class LayerInput:
    """An Image layer, and all that the user has said about it. A typed `spacing` is in um.

    With `teach`, the numbers drawn in `scribbles` are the only classes.
    For a result from the console, `given` holds what it was made from, in place of the rest.
    """

    layer: Any
    axes: str
    spacing: tuple[float, ...] | None = None
    level: int = 0
    others: tuple[Any, ...] = ()
    channels: tuple[int, ...] | None = None
    include: Any = None
    exclude: Any = None
    through: bool = True
    scribbles: Any = None
    teach: bool = False
    given: AnnotatedImage | None = None

    @property
    def layers(self) -> list[Any]:
        """The Image layers."""
        return [self.layer, *self.others]

    @property
    def annotations(self) -> list[Any]:
        """The layers of regions and scribbles."""
        return [x for x in (self.include, self.exclude, self.scribbles) if x is not None]

    @property
    def keywords(self) -> dict[str, Any]:
        """The keywords of `stack_channels` that make the image."""
        unit = MICROMETRE if self.spacing else None
        names = ("axes", "spacing", "level", "channels")
        return {**{name: getattr(self, name) for name in names}, "unit": unit}

    def has_pixels_of(self, other: "LayerInput") -> bool:
        """Whether both read the same channels of the same layers onto the same grid."""
        names = ("layers", "axes", "level", "channels")
        return all(getattr(self, name) == getattr(other, name) for name in names)

    def read(self) -> AnnotatedImage:
        """Bring the channels, regions and scribbles onto one grid."""
        if self.given is not None:
            return self.given
        image = stack_channels(self.layers, **self.keywords)
        if not isinstance(image.data, np.ndarray) and not stays_lazy(image):
            image = replace(image, data=image.data.compute())
        scribbles = None if self.scribbles is None else region_labels(self.scribbles, image)
        if isinstance(scribbles, np.ndarray) and not scribbles.any():
            scribbles = None
        return AnnotatedImage(image, self.mask(image), scribbles)

    def mask(self, image: Image) -> Any:
        """The pixels that Include and Exclude let through, or None if there are neither."""
        mask = None
        if self.include is not None:
            mask = region_mask(self.include, image, through=self.through)
            if len(self.include.data) == 0 or (isinstance(mask, np.ndarray) and not mask.any()):
                raise InputError(
                    f"{self.include.name!r} covers none of {image.name!r}. Draw the region to "
                    "segment in that layer, or set Include to none."
                )
        if self.exclude is not None:
            kept = region_mask(self.exclude, image, exclude=True, through=self.through)
            mask = kept if mask is None else mask & kept
        return mask


def file_stem(layer: Any) -> str:
    """What to call files made from a layer: the name that a batch would use."""
    return stem(Path(layer.source.path)) if layer.source.path else layer.name
