"""Cheng and Caelli's second stage: EM on a hidden Markov field, by belief propagation."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from ..engine.costs import pixel_costs, to_likelihoods
from ..engine.fitting import cycle
from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments
from ..engine.potts import Field, bethe_beta
from ..progress import Progress
from ..settings import Settings
from . import mdl
from .common import Data, Fit

Likelihoods = Callable[[Gaussians], np.ndarray]
"""The sample's likelihoods (class, z, y, x) under some classes."""

# Real regions are smoother than draws from a Potts model with as many boundaries, and labels are
# best at about this multiple of the beta that matches the boundaries.
_SMOOTHER = 1.6
_FIRST_BETA, _MOST_BETA = 1.5, 3.0  # for four neighbours; past the second, corners are rounded off
_MOST_STEPS = 20
_SETTLED = 3e-4  # of the mean cost of a pixel, in nats
LEAST_SWEEPS, MOST_SWEEPS = 4, 24
_STILL = 2e-3  # sweeps stop when two more change fewer than this share of the labels


def fit(data: Data, settings: Settings, progress: Progress) -> Fit:
    """The mixture, then its classes refined under the Potts prior."""

    def likelihoods(gaussians: Gaussians) -> np.ndarray:
        costs = pixel_costs(data.planes, gaussians)
        to_likelihoods(costs)
        return costs

    start = mdl.fit(data, settings, progress.part(0, 0.5))
    found = refine(data, start, settings.beta, likelihoods, progress.part(0.5, 1))
    return settle(data, found, likelihoods)[0]


def refine(
    data: Data,
    start: Fit,
    beta: float | None,
    likelihoods: Likelihoods,
    progress: Progress,
    weights: np.ndarray | None = None,
    steps: int = _MOST_STEPS,
) -> Fit:
    """EM with beliefs as the weights. `beta` is estimated if None. A class that dies is dropped.

    `weights` (z, y, x) say how far each pixel is trusted to show its class.
    """
    count = len(start.gaussians.counts)
    field, gaussians = Field(data.valid, count, data.spacing), start.gaussians
    degree = 2 * field.couplings.sum()
    strength = _FIRST_BETA * 4 / degree if beta is None else beta

    def step(current: Gaussians) -> tuple[np.ndarray, float]:
        nonlocal strength
        progress(field.sweeps / (2 * steps + 2), "Refining the classes")
        evidence = likelihoods(current)
        field.sweep(evidence, strength, 2 if field.sweeps else LEAST_SWEEPS)
        beliefs = field.beliefs(evidence)
        if beta is None and count > 1:
            matched = bethe_beta(field.disagreement(beliefs, strength), count, degree)
            strength = min(_SMOOTHER * matched, _MOST_BETA * 4 / degree)
        if weights is not None:
            beliefs *= weights
        moments = class_moments(data.planes, beliefs)
        return moments, float(np.vdot(current.moment_prices(), moments) / moments[:, 0].sum())

    gaussians = cycle(step(gaussians)[0], step, data.floor, steps - 1, _SETTLED).gaussians
    alive = np.flatnonzero(gaussians.counts >= min(0.5, gaussians.counts.max()))
    return replace(start, gaussians=gaussians.take(alive), beta=float(strength))


def settle(data: Data, found: Fit, likelihoods: Likelihoods) -> tuple[Fit, np.ndarray]:
    """The fit with the number of sweeps that its labels need, and the sample's labels.

    One number for every tile keeps the tiles alike, so that no seam shows.
    """
    evidence = likelihoods(found.gaussians)
    field = Field(data.valid, len(evidence), data.spacing)
    if len(evidence) == 1 or found.beta == 0:
        return replace(found, sweeps=0), field.labels(evidence)
    field.sweep(evidence, found.beta, LEAST_SWEEPS)
    labels = field.labels(evidence)
    while field.sweeps < MOST_SWEEPS:
        field.sweep(evidence, found.beta, 2)
        before, labels = labels, field.labels(evidence)
        if np.count_nonzero(labels != before) <= _STILL * np.count_nonzero(data.valid):
            return replace(found, sweeps=field.sweeps - 2), labels
    return replace(found, sweeps=MOST_SWEEPS), labels
