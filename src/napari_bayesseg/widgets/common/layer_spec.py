"""What a result layer holds and looks like. It is built on the worker, where no layer can be."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ...inputs.image import Image

DERIVED_GROUPS = ("kinds", "cells", "spots")
"""The layers that follow from a layer of objects."""


@dataclass(frozen=True)
class LayerSpec:
    """One layer to lay over an image.

    Attributes
    ----------
    group : str
        What kind of thing it shows. A new run replaces whole groups.
    key : int
        Tells the layers of a group apart.
    levels : list of arrays
        On the labels' grid, and then coarser if the image is a pyramid.
    original : array or None
        What `levels[0]` is a copy of, for a layer that users are expected to paint on.
    """

    group: str
    key: int
    name: str
    kind: str
    levels: list[Any]
    style: dict[str, Any] = field(default_factory=dict)
    visible: bool = True
    original: Any = None


def paintable(group: str, image: Image, levels: list[Any], style: dict[str, Any]) -> LayerSpec:
    """A Labels layer with pixels of its own, so that painting leaves the result as it was."""
    name, original = f"{image.name} {group}", levels[0]
    if len(levels) > 1 or not isinstance(original, np.ndarray):
        return LayerSpec(group, 0, name, "labels", levels, style)
    return LayerSpec(group, 0, name, "labels", [original.copy()], style, original=original)
