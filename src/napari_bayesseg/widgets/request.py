"""What the Segment widget's controls ask for, as plain values that a worker can act on."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np

from ..errors import InputError
from ..inputs.channels import stack_channels
from ..inputs.image import MICROMETRE, Image
from ..inputs.regions import region_labels, region_mask
from ..model import Model
from ..progress import Progress
from ..result import Segmentation
from ..segmentation import fit, segment
from ..settings import Settings

# A lazy image up to this size is read whole, so that its labels can be painted on.
LOADED_BYTES = 2**27


def stays_lazy(image: Image) -> bool:
    """Whether a layer's image is labelled only as it is looked at."""
    lazy = not isinstance(image.data, np.ndarray)
    return lazy and (image.layer.multiscale or image.data.nbytes > LOADED_BYTES)


@dataclass(frozen=True, eq=False)
class Guided:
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
class Source:
    """An Image layer, and all that the user has said about it. A typed `spacing` is in um.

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
    given: Guided | None = None

    @property
    def layers(self) -> list[Any]:
        """The Image layers."""
        return [self.layer, *self.others]

    @property
    def guides(self) -> list[Any]:
        """The layers of regions and scribbles."""
        return [x for x in (self.include, self.exclude, self.scribbles) if x is not None]

    @property
    def keywords(self) -> dict[str, Any]:
        """The keywords of `stack_channels` that make the image."""
        unit = MICROMETRE if self.spacing else None
        names = ("axes", "spacing", "level", "channels")
        return {**{name: getattr(self, name) for name in names}, "unit": unit}

    def read(self) -> Guided:
        """Bring the channels, regions and scribbles onto one grid."""
        if self.given is not None:
            return self.given
        image = stack_channels(self.layers, **self.keywords)
        if not isinstance(image.data, np.ndarray) and not stays_lazy(image):
            image = replace(image, data=image.data.compute())
        scribbles = None if self.scribbles is None else region_labels(self.scribbles, image)
        if isinstance(scribbles, np.ndarray) and not scribbles.any():
            scribbles = None
        return Guided(image, self.mask(image), scribbles)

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


@dataclass(frozen=True)
class Request:
    """One press of Run.

    Attributes
    ----------
    model : Model or None
        The classes to keep. If None, they are fitted.
    fit_on : tuple of Source
        The images to fit, if not `source` itself.
    fit_frame : int or None
        The only time point to fit.
    """

    source: Source
    settings: Settings
    model: Model | None = None
    fit_on: Sequence[Source] = ()
    fit_frame: int | None = None

    @property
    def layers(self) -> list[Any]:
        """Every layer that the result depends on."""
        return [x for source in (self.source, *self.fit_on) for x in source.layers + source.guides]

    def segment(self, guided: Guided, progress: Progress) -> Segmentation:
        """The result. `guided` is what ``source.read()`` gave."""
        if self.model is None and not self.fit_on and self.fit_frame is None:
            # One call shares the estimate of the light between the fit and the labels.
            guides = {"mask": guided.mask, "scribbles": guided.scribbles}
            return segment(guided.image, progress=progress, **guides, **asdict(self.settings))
        model = self.fitted(guided, progress.part(0, 0.5))
        return guided.segment(model, self.settings.follow_intensity, progress.part(0.5, 1))

    def fitted(self, guided: Guided, progress: Progress) -> Model:
        """The model to apply. `guided` is what ``source.read()`` gave."""
        if self.model is not None:
            return self.model
        samples = [source.read() for source in self.fit_on] or [guided]
        if self.fit_frame is not None:
            samples = [sample.frame(self.fit_frame) for sample in samples]
        return fit(
            [sample.image for sample in samples],
            mask=[sample.mask for sample in samples],
            scribbles=[sample.scribbles for sample in samples],
            progress=progress,
            **asdict(self.settings),
        )
