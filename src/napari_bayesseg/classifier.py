"""The numbers that decide every label: plain data to save, and their form for the engine."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .auto import rims
from .auto.foreground import ForegroundRule
from .engine.gaussians import Gaussians
from .inputs.features import Features
from .methods import hmrf, mdl
from .settings import MAX_CLASSES, MAX_LABEL, Settings

Matrix = tuple[tuple[float, ...], ...]
_LARGEST = 1e12  # of any parameter: far past a real one, and far short of overflow


@dataclass(frozen=True)
class Component:
    """One Gaussian. Several may share a `label`, after a merge or under one scribble.

    `mean` has a row for each dimension: a constant, then any facet coefficients. `strays` is the
    share of its pixels that lay far out when it was fitted.
    """

    label: int
    share: float
    mean: Matrix
    covariance: Matrix
    strays: float = 0.0


@dataclass(frozen=True)
class Classifier:
    """Features, times `mixing` if there is one, are what the components describe.

    `sweeps` of belief propagation run at strength `beta`. `blur` and `grain` describe edges.
    `spacing` is the relative voxel size of the fit, used for images that bring none.
    `drift` is how far the classes of a typical image of the fit lay from the pooled ones.
    """

    settings: Settings
    features: Features
    mixing: Matrix | None
    components: tuple[Component, ...]
    beta: float
    sweeps: int
    blur: float
    grain: float
    spacing: tuple[float, float, float]
    foreground: ForegroundRule
    drift: float = 0.0

    def __post_init__(self) -> None:
        if not 0 < len(self.components) <= 2 * MAX_CLASSES:
            raise ValueError(f"there must be 1 to {2 * MAX_CLASSES} components")
        if not all(0 < c.label <= MAX_LABEL and 0 < c.share <= 1 for c in self.components):
            raise ValueError("a component's label or share is out of range")
        if not (all(0 <= c.strays <= 1 for c in self.components) and 0 <= self.drift < _LARGEST):
            raise ValueError("the strays or the drift are out of range")
        if not (0 <= self.beta <= 10 and 0 <= self.sweeps <= hmrf.MOST_SWEEPS):
            raise ValueError("beta or the number of sweeps is out of range")
        if not (
            0 <= self.blur <= 10 and 0 <= self.grain < _LARGEST and (self.grain or not self.blur)
        ):
            raise ValueError("the blur or the grain is out of range")
        if not all(1e-3 <= step <= 1e3 for step in self.spacing):
            raise ValueError("the spacing is out of range")
        kept = len(self.features.kept)
        mixing = np.eye(kept) if self.mixing is None else np.array(self.mixing, ndmin=2)
        n_dimensions = self.gaussians.whiteners.shape[1]
        if mixing.shape != (n_dimensions, kept) or self.n_terms not in (0, 3, 7):
            raise ValueError("the components do not match the channels")
        if len(self.foreground.weights) != (3 if self.features.rgb else kept):
            raise ValueError("the foreground's weights do not match the channels")
        if self.n_terms and self.settings.method != "descent":
            raise ValueError("only the descent has facets")
        parts = self.gaussians.whiteners, self.gaussians.surfaces, self.gaussians.covariances
        if not all(np.abs(part).max() < _LARGEST for part in (*parts, mixing)):
            raise ValueError("a mean or a covariance is out of range")

    def relabelled(self, labels: list[int]) -> "Classifier":
        """The classifier with the first of these labels on its components, in order."""
        pairs = zip(self.components, labels, strict=False)
        return replace(self, components=tuple(replace(c, label=label) for c, label in pairs))

    @cached_property
    def gaussians(self) -> Gaussians:
        """The components as they were fitted."""
        means = np.array([component.mean for component in self.components], ndmin=3)
        covariances = np.array([component.covariance for component in self.components], ndmin=3)
        shares = np.array([component.share for component in self.components])
        return Gaussians.from_parameters(means, covariances, shares)

    @cached_property
    def deciding(self) -> Gaussians:
        """The components as the method weighs them when it labels."""
        if self.settings.method == "auto":
            return rims.tolerant(self.gaussians)
        return mdl.weighted(self.gaussians) if self.settings.method == "mdl" else self.gaussians

    @cached_property
    def mixing_matrix(self) -> np.ndarray | None:
        """`mixing` as an array."""
        return None if self.mixing is None else np.array(self.mixing)

    @cached_property
    def levels(self) -> np.ndarray:
        """Each component's mean in the scaled channels."""
        return unmixed(self.gaussians.means, self.mixing_matrix)

    @property
    def n_terms(self) -> int:
        """How many facet terms a mean has beside its constant."""
        _, n_channels, size = self.gaussians.whiteners.shape
        return size - n_channels - 1

    @cached_property
    def lookup(self) -> np.ndarray:
        """The label of each component's index, and 0 for any other uint8."""
        table = np.zeros(256, np.uint8)
        table[: len(self.components)] = [component.label for component in self.components]
        return table

    @cached_property
    def labels(self) -> list[int]:
        """The labels in use, ascending."""
        return sorted({component.label for component in self.components})


def unmixed(means: np.ndarray, mixing: np.ndarray | None) -> np.ndarray:
    """Means (component, dimension) taken back to the scaled channels."""
    return means if mixing is None else means @ np.linalg.pinv(mixing).T


def as_matrix(array: np.ndarray) -> Matrix:
    """A 2D array as plain data."""
    return tuple(map(tuple, array.tolist()))
