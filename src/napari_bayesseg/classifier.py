"""The numbers that decide every label: plain data to save, and their form for the engine."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from .methods import METHODS
from .methods.base import Features, Method
from .methods.mixture import LARGEST, Mixture
from .methods.roles import Role
from .preprocessing.preprocessor import Matrix, Preprocessor
from .settings import MAX_LABEL, Settings


@dataclass(frozen=True)
class Population:
    """One class of the mixture. Several may share a `label`, after a merge.

    `level` is its mean in the preprocessor's planes.
    """

    label: int
    role: Role
    level: tuple[float, ...]


@dataclass(frozen=True)
class Classifier:
    """A preprocessor makes planes, features are made of those, and a mixture labels them.

    `spacing` is the relative voxel size of the fit, used for images that bring none. If the fit
    saw bright objects on a ground, `ground` is its level, to which that of other frames is moved.
    If it was taught, `exposure` holds the quantiles (plane, n) that other frames are matched to,
    and `usual_signs` the signs of a misfit that its own frames showed: see `quality.signs`.
    """

    settings: Settings
    preprocessor: Preprocessor
    features: Features
    mixture: Mixture
    populations: tuple[Population, ...]
    spacing: tuple[float, float, float]
    ground: tuple[float, ...] | None = None
    exposure: Matrix | None = None
    usual_signs: tuple[float, ...] | None = None

    def __post_init__(self) -> None:
        n_planes = len(self.preprocessor.matrix)
        if self.features.size(n_planes) != self.mixture.n_features:
            raise ValueError("the components do not match the channels")
        if len(self.populations) != self.mixture.n_classes:
            raise ValueError("the populations are not the mixture's classes")
        if not all(0 < population.label <= MAX_LABEL for population in self.populations):
            raise ValueError("a label is out of range")
        levels = [p.level for p in self.populations] + [self.ground] * (self.ground is not None)
        if any(len(level or ()) != n_planes for level in levels):
            raise ValueError("a level does not match the channels")
        if self.exposure and not (
            np.shape(self.exposure)[0] == n_planes and np.shape(self.exposure)[1] > 1
        ):
            raise ValueError("the exposure does not match the channels")
        if self.usual_signs is not None and len(self.usual_signs) != 3:
            raise ValueError("there must be three usual signs")
        numbers = [*levels, *(self.exposure or ()), self.usual_signs or ()]
        if not all(abs(number) < LARGEST for row in numbers for number in row or ()):
            raise ValueError("a level, the exposure or a usual sign is out of range")
        if not all(1e-3 <= step <= 1e3 for step in self.spacing):
            raise ValueError("the spacing is out of range")

    @property
    def method(self) -> Method:
        """The method that made the mixture, and that labels with it."""
        return METHODS[self.settings.method]

    def relabelled(self, labels: list[int]) -> "Classifier":
        """The classifier with the first of these labels on its populations, in order."""
        pairs = zip(self.populations, labels, strict=False)
        return replace(self, populations=tuple(replace(p, label=label) for p, label in pairs))

    def in_order(self) -> "Classifier":
        """The same classifier with its populations in the order of their labels."""
        order = np.argsort([population.label for population in self.populations], kind="stable")
        ranks = np.argsort(order).tolist()
        moved = (replace(c, member_of=ranks[c.member_of]) for c in self.mixture.components)
        components = tuple(sorted(moved, key=lambda component: component.member_of))
        populations = tuple(self.populations[k] for k in order)
        mixture = replace(self.mixture, components=components)
        return replace(self, mixture=mixture, populations=populations)

    def labels_of(self, role: Role) -> set[int]:
        """The labels of the populations that have this role."""
        return {population.label for population in self.populations if population.role == role}

    def nearest(self, level: np.ndarray) -> int:
        """The index of the population whose level is nearest to this one."""
        return int(np.square(self.levels - level).sum(1).argmin())

    @cached_property
    def levels(self) -> np.ndarray:
        """(population, plane)."""
        return np.array([population.level for population in self.populations])

    @cached_property
    def lookup(self) -> np.ndarray:
        """The label of each population's index, and 0 for any other uint8."""
        table = np.zeros(256, np.uint8)
        table[: len(self.populations)] = [population.label for population in self.populations]
        return table

    @cached_property
    def labels(self) -> list[int]:
        """The labels in use, ascending."""
        return sorted({population.label for population in self.populations})
