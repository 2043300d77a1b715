"""Cheng and Caelli's second stage: EM on a hidden Markov field, by belief propagation."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

import numpy as np

from ..engine.blocks import Spacing, boundary
from ..engine.costs import cheapest, pixel_costs, to_likelihoods
from ..engine.fitting import cycle
from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments
from ..engine.potts import Field, bethe_beta, couplings
from ..engine.sample import thin
from ..engine.threads import scratch, thread_map
from ..progress import Progress
from ..settings import Settings
from . import mdl
from .common import Data, Fit


class Evidence(Protocol):
    """What some planes say about any classes."""

    weights: np.ndarray | None
    """How far each pixel (z, y, x) shows its class, or None if all do."""

    def likelihoods(self, gaussians: Gaussians) -> np.ndarray:
        """(class, z, y, x)."""


# Real regions are smoother than draws from a Potts model with as many boundaries. In a plane,
# labels are best with this much more than the beta that matches the boundaries. With more
# neighbours the prior is stiffer by itself, and the addition shrinks.
_SMOOTHER = 0.6
_FIRST_BETA, _MOST_BETA = 2.0, 3.0  # for four neighbours; past the second, corners are rounded off
_ROWS, _SURE, _FINE = 48, 0.9, 0.2  # rows looked at; mean belief; share of neighbours that differ
_MOST_STEPS = 20
_SETTLED = 0.04  # deviations that any class may move in the last step
LEAST_SWEEPS, MOST_SWEEPS = 3, 24
# Sweeps stop when one more changes fewer labels than this share of the boundary. More may change
# on blurred edges, whose place is in doubt anyway, and in a volume, whose sweeps cost far more.
_STILL, _STILL_IF_BLURRED = 0.02, 0.045
_TINY = 2**16  # pixels: in a smaller image sweeps cost next to nothing, so fewer may change


def fit(data: Data, settings: Settings, progress: Progress) -> Fit:
    """The mixture, then its classes refined under the Potts prior."""
    start = with_first_beta(data, mdl.fit(data, settings, progress.part(0, 0.5)))
    refinement = Refinement(data, start, settings.beta, list(map(Densities, data.parts)))
    refinement.run(_MOST_STEPS, _SETTLED, progress.part(0.5, 1))
    return refinement.finish()


class Densities:
    """The Gaussians' densities. The proportions stay out: fed back, they wipe out small classes."""

    weights: np.ndarray | None = None

    def __init__(self, planes: np.ndarray) -> None:
        self.planes = planes

    def likelihoods(self, gaussians: Gaussians) -> np.ndarray:
        """(class, z, y, x)."""
        costs = pixel_costs(self.planes, gaussians)
        to_likelihoods(costs)
        return costs


class _Part:
    """A piece of the sample that no message leaves, and so one thread's work."""

    def __init__(
        self, planes: np.ndarray, evidence: Evidence, count: int, spacing: Spacing, buffer: str
    ) -> None:
        self.planes, self.evidence, self.spacing = planes, evidence, spacing
        self.field = Field(~np.isnan(planes[-1]), count, spacing, buffer)

    def step(self, gaussians: Gaussians, beta: float) -> tuple[np.ndarray, np.ndarray]:
        """The moments under the beliefs, and `Field.disagreement`."""
        self.likelihoods = self.evidence.likelihoods(gaussians)
        beliefs = scratch("beliefs", self.likelihoods.shape)
        self.labels = self.field.sweep(self.likelihoods, beta, 2, beliefs)
        pairs = self.field.disagreement(beliefs, beta)
        if self.evidence.weights is not None:
            beliefs *= self.evidence.weights
        return class_moments(self.planes, beliefs), pairs

    def sweeps(self, beta: float, still: float) -> int:
        """How many sweeps bring fresh messages to rest."""
        field = Field(self.field.valid, len(self.likelihoods), self.spacing, "messages")
        labels = field.sweep(self.likelihoods, beta, LEAST_SWEEPS)
        few = still * np.count_nonzero(boundary(self.labels))
        while field.sweeps <= MOST_SWEEPS:
            before, labels = labels, field.sweep(self.likelihoods, beta, 1)
            if np.count_nonzero(labels != before) <= few:
                break
        return field.sweeps - 1


def with_first_beta(data: Data, start: Fit) -> Fit:
    """The start with a low beta, if pixels are sure of their classes and those form a fine pattern.

    The estimate begins from labels that are already smoothed, so it would never find that pattern.
    """
    rows = data.planes.reshape(len(data.planes), -1, data.planes.shape[3])
    likelihoods = pixel_costs(rows[:, thin(rows.shape[1], _ROWS)], start.gaussians)
    labels, known = cheapest(likelihoods), ~np.isnan(to_likelihoods(likelihoods))
    pairs = known[:, 1:] & known[:, :-1]
    if not pairs.any() or (1 / likelihoods.sum(0))[known].mean() < _SURE:
        return start
    if (differing := np.mean((labels[:, 1:] != labels[:, :-1])[pairs])) < _FINE:
        return start
    degree = 2 * couplings(data.spacing, len(data.valid)).sum()
    return replace(start, beta=bethe_beta(differing, len(likelihoods), degree) + 1e-6)


class Refinement:
    """EM with beliefs as the weights, begun with one step. Messages are kept between steps.

    `beta` is estimated if None. `evidence` is that of each of ``data.parts``. `found` and
    `moments` are those of the last step.
    """

    def __init__(
        self, data: Data, start: Fit, beta: float | None, evidence: Sequence[Evidence]
    ) -> None:
        count, pairs = len(start.gaussians.counts), zip(data.parts, evidence, strict=True)
        self.parts = [
            _Part(*pair, count, data.spacing, f"part {i}" * (i < 2)) for i, pair in enumerate(pairs)
        ]
        self.floor, self.fixed, self.travelled = data.floor, beta is not None, 0.0
        self.degree = float(2 * self.parts[0].field.couplings.sum())
        guess = start.beta or _FIRST_BETA * (4 / self.degree) ** 1.5
        self.found = replace(start, beta=guess if beta is None else beta)
        self._step(start.gaussians)

    def run(self, steps: int, tolerance: float, progress: Progress) -> None:
        """Take at most `steps` more, until no class moves by more than `tolerance` deviations."""
        taken = itertools.count()

        def step(gaussians: Gaussians) -> tuple[np.ndarray, float]:
            progress(next(taken) / steps, "Refining the classes")
            return self._step(gaussians)

        if self.shift > tolerance:
            cycle(self.moments, step, self.floor, steps, tolerance, self.travelled)

    def labels(self) -> np.ndarray:
        """The sample's labels at the last step."""
        return np.concatenate([part.labels for part in self.parts], axis=1)

    def finish(self) -> Fit:
        """The classes that kept pixels, and the number of sweeps that their labels need.

        One number for every tile keeps the tiles alike, so that no seam shows.
        """
        gaussians, beta, sweeps = self.found.gaussians, self.found.beta, 0
        alive = np.flatnonzero(gaussians.counts >= min(0.5, gaussians.counts.max()))
        if len(alive) > 1 and beta > 0:
            still = max(_STILL * (self.degree / 4) ** 2, _STILL_IF_BLURRED * (self.found.blur > 1))
            still *= min(1, sum(part.labels.size for part in self.parts) / _TINY)
            sweeps = max(thread_map(lambda part: part.sweeps(beta, still), self.parts))
        return replace(self.found, gaussians=gaussians.take(alive), sweeps=sweeps)

    def _step(self, gaussians: Gaussians) -> tuple[np.ndarray, float]:
        """The objective need not improve, so the cycle is told how far the classes have moved."""
        beta, count = self.found.beta, len(gaussians.counts)
        sums = zip(*thread_map(lambda part: part.step(gaussians, beta), self.parts), strict=True)
        self.moments, (differing, pairs) = (np.sum(terms, axis=0) for terms in sums)
        if not self.fixed and count > 1:
            matched, share = (
                bethe_beta(differing / max(pairs, 1), count, self.degree),
                4 / self.degree,
            )
            beta = min((1 + _SMOOTHER * share**2) * matched, _MOST_BETA * share)
        fitted = Gaussians.from_moments(self.moments, self.floor)
        gains = ((gaussians.moment_prices() - fitted.moment_prices()) * self.moments).sum(1)
        gain = np.max(gains / (fitted.counts + 1), where=fitted.counts > 1, initial=0)
        self.shift = float(np.sqrt(2 * gain))
        self.travelled += self.shift
        self.found = replace(self.found, gaussians=fitted, beta=beta)
        return self.moments, self.travelled
