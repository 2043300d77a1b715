"""Features: the values that a class's Gaussians describe, made from evenly lit planes."""

from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

import numpy as np

from ..engine.blocks import Spacing


class Places(NamedTuple):
    """A window's features, on their own grid, and the part of them that shows the classes.

    Attributes
    ----------
    smooth : (feature, z, y, x), with the noise averaged out, as the classes are counted on them
    interior : bool (z, y, x), off the edges
    steepest : (z, y, x), the steepest slope near each place, if the features have edges
    """

    smooth: np.ndarray
    interior: np.ndarray
    steepest: np.ndarray | None = None


class FeatureSet:
    """What all features offer. Unless a kind says otherwise, they are the planes themselves."""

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

    def energies(self, means: np.ndarray) -> np.ndarray | None:
        """How rough each of these means (class, feature) is, if the features tell."""
        return None

    def transform(self, planes: np.ndarray, spacing: Spacing) -> np.ndarray:
        """The features (feature, z, y, x). The planes may be overwritten."""
        return planes

    def places(self, planes: np.ndarray, spacing: Spacing) -> Places:
        """The features of a window of a sample."""
        found = self.transform(planes, spacing)
        return Places(found, ~np.isnan(found[-1]))


@dataclass(frozen=True)
class RawFeatures(FeatureSet):
    """The planes themselves, as in the papers."""

    kind: Literal["raw"] = "raw"
