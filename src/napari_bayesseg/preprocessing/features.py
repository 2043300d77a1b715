"""Features: the values that a class's Gaussians describe, made from evenly lit planes."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from ..engine.blocks import Spacing


class Places(NamedTuple):
    """A window's features, on their own grid, and the part of them that shows the classes.

    Attributes
    ----------
    planes : (feature, z, y, x), as pixels are labelled by them
    smooth : the same with the noise averaged out, as the classes are counted on them
    interior : bool (z, y, x), off the edges
    """

    planes: np.ndarray
    smooth: np.ndarray
    interior: np.ndarray


@dataclass(frozen=True)
class RawFeatures:
    """The planes themselves, as in the papers. Other features build on this interface."""

    kind: Literal["raw"] = "raw"
    name: ClassVar[str] = "intensity"

    @property
    def step(self) -> int:
        """Pixels to a cell of the features' grid, along y and x."""
        return 1

    def size(self, n_planes: int) -> int:
        """The number of features."""
        return n_planes

    def margin(self, spacing: Spacing) -> np.ndarray:
        """How many pixels along z, y and x a feature depends on, each way."""
        return np.zeros(3)

    def transform(self, planes: np.ndarray, spacing: Spacing) -> np.ndarray:
        """The features (feature, z, y, x). The planes may be overwritten."""
        return planes

    def places(self, planes: np.ndarray, spacing: Spacing) -> Places:
        """The features of a window of a sample."""
        return Places(planes, planes, ~np.isnan(planes[-1]))
