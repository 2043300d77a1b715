"""Classes as sums of Gaussians, and the field that joins their pixels: plain data to save."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..engine.costs import DEEPEST, class_costs, pixel_costs
from ..engine.gaussians import Gaussians
from ..engine.sample import Place
from ..preprocessing.preprocessor import Matrix, as_matrix
from ..settings import MAX_CLASSES

MOST_SWEEPS = 24
LARGEST = 1e12  # of any parameter: far past a real one, and far short of overflow


@dataclass(frozen=True)
class Component:
    """One Gaussian of the class with the index `member_of`.

    `mean` has a row for each feature: a constant, then any facet coefficients. `share` is its part
    of the sample's pixels, and `weight` the factor on its likelihood.
    """

    member_of: int
    share: float
    weight: float
    mean: Matrix
    covariance: Matrix


@dataclass(frozen=True)
class Mixture:
    """The components, class by class, and the Potts prior.

    `sweeps` of belief propagation run at strength `beta`. No pixel counts for more than `cap` nats
    against a class, so that a hot one cannot outvote its neighbours.
    """

    components: tuple[Component, ...]
    beta: float = 0.0
    sweeps: int = 0
    cap: float = DEEPEST

    def __post_init__(self) -> None:
        if not 0 < len(self.components) <= 8 * MAX_CLASSES:
            raise ValueError(f"there must be 1 to {8 * MAX_CLASSES} components")
        if self.classes[0] or not set(np.diff(self.classes)) <= {0, 1}:
            raise ValueError("the components must be listed class by class, from 0")
        if self.n_classes > 2 * MAX_CLASSES:
            raise ValueError("there are too many classes")
        if not all(0 < c.share <= 1 and 0 < c.weight <= 1 for c in self.components):
            raise ValueError("a component's share or weight is out of range")
        if not (0 <= self.beta <= 10 and 0 <= self.sweeps <= MOST_SWEEPS and 0 < self.cap <= 80):
            raise ValueError("beta, the number of sweeps or the cap is out of range")
        if self.n_terms not in (0, 3, 7):
            raise ValueError("a mean must be a constant or a facet")
        parts = self.gaussians.whiteners, self.gaussians.surfaces, self.gaussians.covariances
        if not all(np.abs(part).max() < LARGEST for part in parts):
            raise ValueError("a mean or a covariance is out of range")

    @classmethod
    def of(
        cls,
        gaussians: Gaussians,
        classes: np.ndarray | None = None,
        weights: np.ndarray | None = None,
        beta: float = 0.0,
        cap: float = DEEPEST,
    ) -> "Mixture":
        """From fitted Gaussians: each a class of its own, unless `classes` groups them."""
        count = len(gaussians.counts)
        classes = np.arange(count) if classes is None else classes
        if weights is None:
            weights = gaussians.counts / (np.bincount(classes, gaussians.counts)[classes] + 1e-30)
        shares, factors = np.clip([gaussians.proportions, weights], 1e-9, 1).tolist()
        matrices = map(as_matrix, gaussians.surfaces), map(as_matrix, gaussians.covariances)
        components = map(Component, classes.tolist(), shares, factors, *matrices)
        return cls(tuple(sorted(components, key=lambda c: c.member_of)), beta, 0, cap)

    @cached_property
    def classes(self) -> np.ndarray:
        """The class of each component."""
        return np.array([component.member_of for component in self.components])

    @property
    def n_classes(self) -> int:
        """The number of classes."""
        return self.components[-1].member_of + 1

    @cached_property
    def gaussians(self) -> Gaussians:
        """The components for the engine, with their weights in their costs."""
        means = np.array([component.mean for component in self.components], ndmin=3)
        covariances = np.array([component.covariance for component in self.components], ndmin=3)
        shares, weights = np.transpose([(c.share, c.weight) for c in self.components])
        plain = Gaussians.from_parameters(means, covariances, shares)
        return plain._replace(offsets=plain.offsets - np.log(weights))

    @cached_property
    def gaps(self) -> np.ndarray:
        """How much more each class costs than the cheapest at each mean: (class, component)."""
        at_means = pixel_costs(self.gaussians.means.T.astype(np.float32), self.gaussians)
        return class_costs(at_means, self.classes, np.inf)

    @property
    def shares(self) -> np.ndarray:
        """Each class's part of the sample."""
        return np.bincount(self.classes, self.gaussians.proportions)

    @property
    def n_features(self) -> int:
        """The length of a mean."""
        return self.gaussians.whiteners.shape[1]

    @property
    def n_terms(self) -> int:
        """How many facet terms a mean has beside its constant."""
        return self.gaussians.whiteners.shape[2] - self.n_features - 1

    def costs(self, planes: np.ndarray, out: np.ndarray | None = None) -> np.ndarray:
        """How much more each class costs than the cheapest: (class, ...). See `with_terms`."""
        return class_costs(pixel_costs(planes, self.gaussians, out), self.classes, self.cap)


def with_terms(planes: np.ndarray, place: Place, n_terms: int) -> np.ndarray:
    """The planes behind the terms of a facet, equation (12): 3 of them in 2D and 7 in 3D."""
    if not n_terms:
        return planes
    z, y, x = place.coordinates(planes.shape[1:])
    out = np.empty((n_terms + len(planes), *planes.shape[1:]), np.float32)
    out[:3], out[n_terms:] = np.broadcast_arrays(y, x, y * x, planes[0])[:3], planes
    if n_terms > 3:
        out[3], out[4:7] = z, z * out[:3]
    return out
