"""Cheng and Caelli's second stage: EM on a hidden Markov field, by belief propagation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..engine.blocks import boundary
from ..engine.costs import pixel_costs, to_likelihoods
from ..engine.fitting import cycle
from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments
from ..engine.potts import Field, bethe_beta
from ..engine.threads import scratch
from ..progress import Progress
from ..settings import Settings
from . import mdl
from .common import Data, Fit

Likelihoods = Callable[[Gaussians], np.ndarray]
"""The sample's likelihoods (class, z, y, x) under some classes."""

# Real regions are smoother than draws from a Potts model with as many boundaries. In a plane,
# labels are best with this much more than the beta that matches the boundaries. With more
# neighbours the prior is stiffer by itself, and the addition shrinks.
_SMOOTHER = 0.6
_FIRST_BETA, _MOST_BETA = 2.0, 3.0  # for four neighbours; past the second, corners are rounded off
_MOST_STEPS = 20
SETTLED = 0.04  # deviations that any class may move in the last step
LEAST_SWEEPS, MOST_SWEEPS = 3, 24
# Sweeps stop when one more changes fewer labels than this share of the boundary. A volume, whose
# sweeps cost far more, is allowed more.
_STILL = 0.015


def fit(data: Data, settings: Settings, progress: Progress) -> Fit:
    """The mixture, then its classes refined under the Potts prior."""
    start = mdl.fit(data, settings, progress.part(0, 0.5))
    refinement = Refinement(data, start, settings.beta, plain_likelihoods(data))
    refinement.run(_MOST_STEPS, progress.part(0.5, 1))
    return refinement.finish()


def plain_likelihoods(data: Data) -> Likelihoods:
    """The Gaussians' densities. The proportions stay out: fed back, they wipe out small classes."""

    def likelihoods(gaussians: Gaussians) -> np.ndarray:
        costs = pixel_costs(data.planes, gaussians)
        to_likelihoods(costs)
        return costs

    return likelihoods


class Refinement:
    """EM with beliefs as the weights. Messages are kept from step to step.

    `beta` is estimated if None. `weights` (z, y, x) say how far each pixel shows its class.
    `found`, `moments` and `labels` are those of the last step.
    """

    def __init__(
        self,
        data: Data,
        start: Fit,
        beta: float | None,
        likelihoods: Likelihoods,
        weights: np.ndarray | None = None,
    ) -> None:
        self.data, self.likelihoods, self.weights = data, likelihoods, weights
        self.field = Field(data.valid, len(start.gaussians.counts), data.spacing)
        self.degree, self.fixed = float(2 * self.field.couplings.sum()), beta is not None
        guess = start.beta or _FIRST_BETA * (4 / self.degree) ** 1.5
        self.found = replace(start, beta=guess if beta is None else beta)
        self.travelled = 0.0
        self.moments, _ = self._step(start.gaussians)

    def run(self, steps: int, progress: Progress, tolerance: float = SETTLED) -> None:
        """Take at most `steps` more steps, until no class moves by more than `tolerance`."""

        def step(gaussians: Gaussians) -> tuple[np.ndarray, float]:
            progress(min(1, self.field.sweeps / (2 * steps + 4)), "Refining the classes")
            return self._step(gaussians)

        if self.shift > tolerance:
            cycle(self.moments, step, self.data.floor, steps, tolerance, self.travelled)

    def finish(self) -> Fit:
        """The classes that kept pixels, and the number of sweeps that their labels need.

        One number for every tile keeps the tiles alike, so that no seam shows.
        """
        gaussians, beta = self.found.gaussians, self.found.beta
        alive = np.flatnonzero(gaussians.counts >= min(0.5, gaussians.counts.max()))
        found = replace(self.found, gaussians=gaussians.take(alive), sweeps=0)
        if len(alive) == 1 or beta == 0:
            return found
        field = Field(self.data.valid, len(self.evidence), self.data.spacing)
        labels = field.sweep(self.evidence, beta, LEAST_SWEEPS)
        still = _STILL * (self.degree / 4) ** 2 * np.count_nonzero(boundary(self.labels))
        while field.sweeps <= MOST_SWEEPS:
            before, labels = labels, field.sweep(self.evidence, beta, 1)
            if np.count_nonzero(labels != before) <= still:
                break
        return replace(found, sweeps=field.sweeps - 1)

    def _step(self, gaussians: Gaussians) -> tuple[np.ndarray, float]:
        """The objective need not improve, so the cycle is told how far the classes have moved."""
        field, beta, count = self.field, self.found.beta, len(gaussians.counts)
        self.evidence = self.likelihoods(gaussians)
        beliefs = scratch("beliefs", self.evidence.shape)
        self.labels = field.sweep(self.evidence, beta, 2, beliefs)
        if not self.fixed and count > 1:
            matched = bethe_beta(field.disagreement(beliefs, beta), count, self.degree)
            share = 4 / self.degree
            beta = min((1 + _SMOOTHER * share**2) * matched, _MOST_BETA * share)
        if self.weights is not None:
            beliefs *= self.weights
        self.moments = class_moments(self.data.planes, beliefs)
        fitted = Gaussians.from_moments(self.moments, self.data.floor)
        gains = ((gaussians.moment_prices() - fitted.moment_prices()) * self.moments).sum(1)
        shift = np.sqrt(2 * np.max(gains / (fitted.counts + 1), where=fitted.counts > 1, initial=0))
        self.travelled, self.shift = self.travelled + shift, shift
        self.found = replace(self.found, gaussians=fitted, beta=beta)
        return self.moments, self.travelled
