"""The default method: count classes on flat places, then refine them under the Potts prior."""

from dataclasses import replace
from functools import partial

import numpy as np

from ..engine.fitting import cheapest_merge, merged
from ..engine.gaussians import Gaussians
from ..methods import descent, hmrf
from ..methods.common import Data, Fit, block_units
from ..progress import Progress
from ..settings import Settings
from . import review, rims
from .noise import remove_spikes
from .start import counted_classes, exact_classes

_SCORED_UNITS, _SCORE_STARTS = 2048, 3  # H_s is shown here, not decided by, so it is kept cheap
# Steps of EM, and the deviations that a class may still move. Flat places start the classes close
# to where they end, but classes that were asked for and that no valley parts creep there.
_STEPS, _SETTLED = 2, 0.06
_CREEPING = 16, 0.01


def fit(data: Data, settings: Settings, progress: Progress) -> Fit:
    """Fit planes that are evenly lit and in units of the noise. Hot pixels are removed in place."""
    counts = data.counts(settings)
    units = block_units(data.planes, data.block(settings.block_size), _SCORED_UNITS)
    if (exact := exact_classes(data, counts)) is not None:
        found = Fit(exact, reason="the image has no noise, and each value is a class")
        found = replace(found, beta=settings.beta or 0.0, sweeps=hmrf.LEAST_SWEEPS)
    else:
        remove_spikes(data.planes)
        progress(0.1, "Counting classes")
        found = _refine(data, counted_classes(data, settings), settings, progress.part(0.4, 1))
    scores = partial(_scores, units, data.floor, data.unit_cost, counts)
    return replace(found, scores=scores, pixels=int(units[0].sum()))


def _scores(
    units: np.ndarray, floor: np.ndarray, unit_cost: float, counts: list[int]
) -> dict[int, float]:
    """The descent's H_s, which is shown beside the count but does not decide it."""
    counts = [count for count in counts if count <= units.shape[1]]
    found = descent.scores(units, floor, unit_cost, counts, _SCORE_STARTS, Progress())
    return {count: score for count, (score, _) in found.items()}


def evidence(data: Data, found: Fit) -> list[rims.Witness]:
    """What each of ``data.parts`` says about classes, allowing for the edges of this fit."""
    return [rims.Witness(planes, found.blur, found.grain, data.spacing) for planes in data.parts]


def _refine(data: Data, found: Fit, settings: Settings, progress: Progress) -> Fit:
    """EM on the hidden field, led by the pixels off the rims. Classes that prove false go."""
    parts = evidence(data, found)
    refinement = hmrf.Refinement(data, found, settings.beta, parts)
    while len(refinement.moments) > (settings.n_classes or 0):
        refinement.run(1, _SETTLED, progress.part(0, 0))
        found, labels = refinement.found, refinement.labels()
        false, count = review.false_class(data.planes, labels, found), len(refinement.moments)
        if false is None and count <= settings.counts[-1]:
            break
        gone, heir = false or cheapest_merge(refinement.moments, data.floor)
        moments = merged(refinement.moments, heir, gone)
        found = replace(found, gaussians=Gaussians.from_moments(moments, data.floor))
        refinement = hmrf.Refinement(data, found, settings.beta, parts)
    most = review.most_beta(refinement.labels(), len(refinement.moments))
    if settings.beta is None and most < refinement.found.beta:
        refinement = hmrf.Refinement(data, refinement.found, most, parts)
    refinement.run(*(_CREEPING if settings.n_classes else (_STEPS, _SETTLED)), progress)
    return refinement.finish()
