"""The layers of a segmentation: labels, scales, and those that are made on request."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd
from napari.utils import Colormap, CyclicLabelColormap

from ...inputs.image import Image
from ...model import ClassInfo, Model
from ...progress import Progress
from ...result import Segmentation
from ...settings import MAX_CLASSES
from ..common.layer_spec import LayerSpec, paintable

# Classes may cover most of the image, which has to show through.
OPACITY = 0.4
FOREGROUND_COLOUR = "#ffd23f"
UNCERTAINTY_COLOURS = Colormap([[1, 0, 1, 0], [1, 0, 1, 1]], name="uncertainty")

EXTRAS = {
    "foreground": ("Foreground", "The classes that are ticked as objects, in one colour."),
    "probabilities": ("Probabilities", "For each class, how likely each pixel is to belong to it."),
    "uncertainty": ("Uncertainty", "Magenta where the class of a pixel is in doubt."),
    "shading": ("Flat field", "The uneven light that was estimated and allowed for."),
}
"""The layers that are made on request: a result's attribute, its title and its help."""


def class_colours(model: Model) -> dict[int, str]:
    """Each class's colour, by label."""
    return {info.label: info.colour for info in model.classes}


def label_colours(model: Model) -> dict[int, str]:
    """Each class's colour in a result layer, where the background is transparent."""
    background = model.background_label
    return class_colours(model) | ({} if background is None else {background: "transparent"})


def class_style(model: Model) -> dict[str, Any]:
    """The colours of a Labels layer of classes, and the names that the status bar shows."""
    names = {0: "left out"} | {info.label: info.name for info in model.classes}
    # napari's table finds a label by row position, so every number up to the last needs a row.
    labels = range(max(names) + 1)
    features = pd.DataFrame({"index": labels, "name": [names.get(n, "") for n in labels]})
    return {**_coloured(label_colours(model)), "features": features}


def layer_specs(
    image: Image, results: Sequence[Segmentation], groups: Collection[str], progress: Progress
) -> list[LayerSpec]:
    """The layers of the given groups, bottom first. `results` has one for each pyramid level."""
    wanted = [group for group in ("scales", *EXTRAS) if group in groups]
    results[0].compute(*wanted, progress=progress)

    def levels(part: Callable[[Segmentation], Any]) -> list[Any]:
        return [part(result) for result in results]

    return [
        item
        for group in _BUILDERS
        if group in groups
        for item in _BUILDERS[group](image, results[0], levels)
    ]


Levels = Callable[[Callable[[Segmentation], Any]], list[Any]]


def _scales(image: Image, result: Segmentation, levels: Levels) -> Iterator[LayerSpec]:
    style = class_style(result.model)
    for size in result.scales or ():
        data = levels(lambda result, size=size: result.scales[size])  # type: ignore[misc]
        name = f"{image.name} scale {size}"
        yield LayerSpec("scales", size, name, "labels", data, style, visible=False)


def _labels(image: Image, result: Segmentation, levels: Levels) -> Iterator[LayerSpec]:
    data = levels(lambda result: result.labels)
    yield paintable("labels", image, data, class_style(result.model))


def _foreground(image: Image, result: Segmentation, levels: Levels) -> Iterator[LayerSpec]:
    yield foreground_spec(image, levels(lambda result: result.foreground))


def foreground_spec(image: Image, masks: list[Any]) -> LayerSpec:
    """The object classes in one colour."""
    levels = [mask.astype(np.uint8) for mask in masks]
    return paintable("foreground", image, levels, _coloured({1: FOREGROUND_COLOUR}))


def _probabilities(image: Image, result: Segmentation, levels: Levels) -> Iterator[LayerSpec]:
    # A layer for each class: a class slider would add a dimension to every layer drawn later.
    every = levels(lambda result: result.probabilities)
    for row, info in enumerate(result.model.classes):
        name = f"{image.name} probability of {info.name}"
        # The first hides the image, so that the rest add up to a blend of the classes' colours.
        blending = "additive" if row else "translucent_no_depth"
        style = {"colormap": info.colour, "contrast_limits": (0, 1), "blending": blending}
        yield LayerSpec("probabilities", row, name, "image", [level[row] for level in every], style)


def _uncertainty(image: Image, result: Segmentation, levels: Levels) -> Iterator[LayerSpec]:
    yield uncertainty_spec(image, levels(lambda result: result.uncertainty))


def uncertainty_spec(image: Image, levels: list[Any]) -> LayerSpec:
    """Clear where the class is certain, so that the image can be drawn on through it."""
    # A toss-up between two classes is 0.5.
    style = {"colormap": UNCERTAINTY_COLOURS, "contrast_limits": (0, 0.5), "opacity": 0.8}
    return LayerSpec("uncertainty", 0, f"{image.name} uncertainty", "image", levels, style)


def _shading(image: Image, result: Segmentation, levels: Levels) -> Iterator[LayerSpec]:
    every = [level for level in levels(lambda result: result.shading) if level is not None]
    for channel in range(0 if result.shading is None else len(result.shading)):
        data = [level[channel] for level in every]
        style = {"colormap": "viridis", "contrast_limits": _limits(data[-1])}
        name = f"{image.name} flat field" + f" {channel}" * (len(every[0]) > 1)
        yield LayerSpec("shading", channel, name, "image", data, style, visible=channel == 0)


def _limits(smooth: Any) -> tuple[float, float]:
    """The range of a smooth field, from its corners and middle."""
    sample = np.asarray(
        smooth[tuple(slice(None, None, max((n - 1) // 2, 1)) for n in smooth.shape)]
    )
    low, high = float(sample.min()), float(sample.max())
    return low, high if high > low else low + 1


def label_colormap(colours: dict[int, str]) -> CyclicLabelColormap:
    """These colours, and for any other label that is painted the colour its class would have."""
    # A direct colormap would have napari compile code on the GUI thread for about a second.
    labels = range(1, max([MAX_CLASSES, *colours]) + 1)
    cycle = [colours.get(label) or ClassInfo.default(label).colour for label in labels]
    return CyclicLabelColormap(colors=["transparent", *cycle])


def _coloured(colours: dict[int, str]) -> dict[str, Any]:
    return {"colormap": label_colormap(colours), "opacity": OPACITY}


_BUILDERS = {
    "scales": _scales,
    "labels": _labels,
    "shading": _shading,
    "probabilities": _probabilities,
    "uncertainty": _uncertainty,
    "foreground": _foreground,
}
GROUPS = tuple(_BUILDERS)
