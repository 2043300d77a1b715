"""Cheng and Caelli's second stage: EM on a hidden Markov field, by belief propagation."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..engine.blocks import NONE, Spacing, boundary
from ..engine.costs import cheapest, pixel_costs, to_likelihoods
from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments
from ..engine.potts import Field, bethe_beta, couplings
from ..engine.sample import thin
from ..engine.threads import scratch, thread_map
from ..progress import Progress
from ..settings import Settings
from .base import Fit
from .mdl import Mdl
from .mixture import MOST_SWEEPS, Mixture
from .sample import Sample

# Real regions are smoother than draws from a Potts model with as many boundaries. In a plane,
# labels are best with this much more than the beta that matches the boundaries. With more
# neighbours the prior is stiffer by itself, and the addition shrinks.
_SMOOTHER = 0.8
_FIRST_BETA, _MOST_BETA = 2.0, 3.0  # for four neighbours; past the second, corners are rounded off
_ROWS, _SURE, _FINE = 48, 0.9, 0.2  # rows looked at; mean belief; share of neighbours that differ
_MOST_STEPS = 20
_SETTLED = 0.04  # deviations that any class may move in the last step
LEAST_SWEEPS = 2  # down the image and up it
# Sweeps stop when one more changes fewer labels than this share of the boundary. More may change
# in a volume, whose sweeps cost far more.
STILL = 0.035
_TINY = 2**16  # pixels: in a smaller image sweeps cost next to nothing, so fewer may change
_PART_PIXELS = 2**17  # whose messages stay in cache
_ALIGNED = 32  # rows: parts start with a block


class Hmrf(Mdl):
    """The proportions stay out of the costs here: fed back, they wipe out small classes."""

    def fit(self, sample: Sample, settings: Settings, progress: Progress) -> Fit:
        """The mixture of lowest MDL, and then its classes refined under the Potts prior."""
        start = super().fit(sample, settings, progress.part(0, 0.5))

        def estimate(moments: np.ndarray) -> Mixture:
            return Mixture.of(Gaussians.from_moments(moments, sample.floor))

        first = Mixture.of(start.mixture.gaussians)
        refinement = Refinement(sample.planes, sample.spacing, first, settings.beta, estimate)
        refinement.run(_MOST_STEPS, progress.part(0.5, 1))
        return replace(start, mixture=refinement.finish(), labels=refinement.labels)


class Refinement:
    """EM with beliefs as the weights. Messages are kept between steps.

    Parameters
    ----------
    planes, spacing : the sample's stacked features
    mixture : the classes to start from
    beta : is estimated if None
    estimate : the M step, from the moments of each component to a mixture
    counted : where pixels show their class, if not everywhere
    constrain : writes into a part's costs what is settled beforehand
    """

    def __init__(
        self,
        planes: np.ndarray,
        spacing: Spacing,
        mixture: Mixture,
        beta: float | None,
        estimate: Callable[[np.ndarray], Mixture],
        counted: np.ndarray | None = None,
        constrain: Callable[[np.ndarray, Mixture], None] | None = None,
    ) -> None:
        rows = math.ceil(planes.shape[2] / _ALIGNED)
        count = min(rows, 2 * math.ceil(planes[0].size / _PART_PIXELS / 2))
        cuts = [_ALIGNED * (rows * i // count) for i in range(1, count)]
        cuts *= planes[0].size > _TINY / 2
        weights = [None] * (len(cuts) + 1) if counted is None else np.split(counted, cuts, axis=1)
        self.parts = [
            _Part(np.ascontiguousarray(part), weight, mixture.n_classes, spacing)
            for part, weight in zip(np.split(planes, cuts, axis=2), weights, strict=True)
        ]
        self.degree = float(2 * couplings(spacing, planes.shape[1]).sum())
        self.estimate, self.constrain, self.fixed = estimate, constrain, beta is not None
        self.mixture = mixture
        self.beta = _first_beta(planes, mixture, self.degree) if beta is None else beta

    @property
    def labels(self) -> np.ndarray:
        """The sample's classes at the last step."""
        return np.concatenate([part.labels for part in self.parts], axis=1)

    def run(self, steps: int, progress: Progress) -> None:
        """Take at most `steps`. The objective need not fall, so it ends when the classes rest."""
        for taken in range(steps):
            progress(taken / steps, "Refining the classes")
            before = self.mixture.gaussians
            self._step()
            after = self.mixture.gaussians
            moved = np.einsum("kij,kj->ki", before.whiteners[..., 1:], after.means - before.means)
            widened = after.offsets - before.offsets
            if np.hypot(np.linalg.norm(moved, axis=1), widened).max() <= _SETTLED:
                break

    def finish(self) -> Mixture:
        """The classes with their beta, and the number of sweeps that their labels need.

        One number for every tile keeps the tiles alike, so that no seam shows.
        """
        sweeps = 0
        if self.mixture.n_classes > 1 and self.beta > 0:
            still = STILL * (self.degree / 4) ** 2
            still *= min(1, sum(part.labels.size for part in self.parts) / _TINY)
            edges = [np.count_nonzero(boundary(part.labels)) for part in self.parts]
            busiest = np.argsort(edges)[-2:]
            counts = thread_map(
                lambda i: self.parts[i].sweeps(self.beta, still * edges[i]), busiest
            )
            sweeps = max(counts)
        return replace(self.mixture, beta=self.beta, sweeps=sweeps)

    def _step(self) -> None:
        mixture, count = self.mixture, self.mixture.n_classes
        steps = thread_map(lambda part: part.step(mixture, self.beta, self.constrain), self.parts)
        moments, (differing, pairs) = (np.sum(terms, axis=0) for terms in zip(*steps, strict=True))
        if not self.fixed and count > 1:
            share = 4 / self.degree
            matched = bethe_beta(differing / max(pairs, 1), count, self.degree)
            self.beta = min((1 + _SMOOTHER * share**2) * matched, _MOST_BETA * share)
        self.mixture = self.estimate(moments)


class _Part:
    """A piece of the sample that no message leaves, and so one thread's work."""

    def __init__(
        self, planes: np.ndarray, counted: np.ndarray | None, count: int, spacing: Spacing
    ) -> None:
        self.planes, self.counted, self.spacing = planes, counted, spacing
        self.field = Field(~np.isnan(planes[-1]), count, spacing)
        self.labels = np.full(planes.shape[1:], NONE, np.uint8)

    def step(
        self, mixture: Mixture, beta: float, constrain: Callable | None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The components' moments under the beliefs, and `Field.disagreement`."""
        self.likelihoods = mixture.costs(self.planes)
        if constrain:
            constrain(self.likelihoods, mixture)
        to_likelihoods(self.likelihoods)
        beliefs = scratch("beliefs", self.likelihoods.shape)
        self.labels = self.field.sweep(self.likelihoods, beta, 2, beliefs)
        pairs = self.field.disagreement(beliefs, beta)
        if self.counted is not None:
            beliefs *= self.counted
        if len(mixture.components) > len(beliefs):
            beliefs = beliefs[mixture.classes] * _responsibilities(self.planes, mixture)
        return class_moments(self.planes, beliefs), pairs

    def sweeps(self, beta: float, few: float) -> int:
        """How many sweeps bring fresh messages to rest: one more then changes `few` labels."""
        field = Field(self.field.valid, len(self.likelihoods), self.spacing, "messages")
        labels = field.sweep(self.likelihoods, beta, LEAST_SWEEPS)
        while field.sweeps <= MOST_SWEEPS:
            before, labels = labels, field.sweep(self.likelihoods, beta, 1)
            if np.count_nonzero(labels != before) <= few:
                break
        return field.sweeps - 1


def _responsibilities(planes: np.ndarray, mixture: Mixture) -> np.ndarray:
    """The share of each component in its own class's likelihood."""
    shares = pixel_costs(planes, mixture.gaussians)
    for part in np.split(shares, np.flatnonzero(np.diff(mixture.classes)) + 1):
        to_likelihoods(part)
        part /= part.sum(0)
    return shares


def _first_beta(planes: np.ndarray, mixture: Mixture, degree: float) -> float:
    """A usual beta, or a low one if pixels are sure of their classes and those form a fine pattern.

    The estimate begins from labels that are already smoothed, so it would never find that pattern.
    """
    rows = planes.reshape(len(planes), -1, planes.shape[3])
    likelihoods = mixture.costs(rows[:, thin(rows.shape[1], _ROWS)])
    labels, known = cheapest(likelihoods), ~np.isnan(to_likelihoods(likelihoods))
    pairs = known[:, 1:] & known[:, :-1]
    if pairs.any() and (1 / likelihoods.sum(0))[known].mean() >= _SURE:
        differing = np.mean((labels[:, 1:] != labels[:, :-1])[pairs])
        if differing >= _FINE:
            return bethe_beta(differing, len(likelihoods), degree)
    return _FIRST_BETA * (4 / degree) ** 1.5
