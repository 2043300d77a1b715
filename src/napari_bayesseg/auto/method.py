"""The default method: count classes on flat places, then refine them under the Potts prior."""

from dataclasses import replace

import numpy as np

from ..engine.blocks import neighbours
from ..engine.fitting import cheapest_merge, merged
from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments
from ..engine.sample import usable_pixels
from ..methods import descent, hmrf, mdl
from ..methods.common import Data, Fit, block_units
from ..progress import Progress
from ..settings import Settings
from . import grouping, review, rims
from .noise import remove_spikes
from .places import Places, flat_places

_LEAST_PLACES = 32  # an image with fewer is too small or too thin for windows
_SCORED_UNITS, _SCORE_STARTS = 2048, 3  # H_s is shown here, not decided by, so it is kept cheap
_STEPS = 3  # flat places start the classes close to where they end


def fit(data: Data, settings: Settings, progress: Progress) -> Fit:
    """Fit planes that are evenly lit and in units of the noise. Hot pixels are removed in place."""
    counts = data.counts(settings)
    units = block_units(data.planes, data.block(settings.block_size), _SCORED_UNITS)
    tried = [count for count in counts if count <= units.shape[1]]
    scores = descent.scores(data, units, tried, _SCORE_STARTS, progress.part(0, 0.3))
    table = {count: score for count, (score, _) in scores.items()}
    if (exact := _exact_classes(data, counts)) is not None:
        found = Fit(exact, reason="the image has no noise, and each value is a class")
        found = replace(found, beta=settings.beta or 0.0, sweeps=hmrf.LEAST_SWEEPS)
    else:
        remove_spikes(data.planes)
        progress(0.35, "Counting classes")
        found = refine(data, _start(data, settings), settings, progress.part(0.5, 1))
    return replace(found, scores={"H_s": table}, pixels=int(units[0].sum()))


def refine(data: Data, found: Fit, settings: Settings, progress: Progress) -> Fit:
    """EM on the hidden field, led by the pixels off the rims. Classes that prove false go."""
    slopes = rims.slopes(data.planes, found.blur, found.grain, data.spacing)
    weights = None if slopes is None else 1 / (1 + (slopes * slopes).sum(0) / found.grain)

    def likelihoods(gaussians: Gaussians) -> np.ndarray:
        return rims.likelihoods(data.planes, rims.tolerant(gaussians), slopes)

    while True:
        found = hmrf.refine(data, found, settings.beta, likelihoods, progress, weights, _STEPS)
        found, labels = hmrf.settle(data, found, likelihoods)
        if settings.n_classes is not None:
            return found
        false = review.false_class(data.planes, labels, found)
        if false is None:
            return found
        members = np.equal.outer(np.arange(len(found.gaussians.counts)), labels).astype("f4")
        moments = class_moments(data.planes, members if weights is None else members * weights)
        moments = merged(moments, false[1], false[0])
        found = replace(found, gaussians=Gaussians.from_moments(moments, data.floor))


def _start(data: Data, settings: Settings) -> Fit:
    """The classes of the flat places, brought to a count that the settings allow."""
    places = flat_places(data.planes)
    if len(places.weights) < _LEAST_PLACES:
        return Fit(mdl.fit(data, settings, Progress()).gaussians, reason="lowest MDL: tiny image")
    fewest, most = settings.counts[0], settings.counts[-1]
    pieces = grouping.clusters(places, 2 * max(most, 8) + 4)
    groups = grouping.join(places, pieces)
    moments = _moments(places, groups if len(groups) >= fewest else pieces)
    if len(moments) < fewest:
        return Fit(mdl.fit(data, settings, Progress()).gaussians)
    while len(moments) > (most if len(groups) >= fewest else fewest):
        moments = merged(moments, *cheapest_merge(moments, data.floor))
    grain = max(float(np.exp(group.noise)) for group in groups)
    return Fit(
        Gaussians.from_moments(moments, data.floor),
        reason="flat places form this many groups; other counts split a class or follow rims",
        blur=rims.edge_blur(data.planes, grain),
        grain=grain,
    )


def _moments(places: Places, groups: list[grouping.Cluster]) -> np.ndarray:
    return np.array([places.moments[:, group.members].sum(1) for group in groups])


def _exact_classes(data: Data, counts: list[int]) -> Gaussians | None:
    """One class for each value, if there are few and each forms regions: a mask or a drawing."""
    if data.n_distinct != counts[-1]:
        return None
    values = np.unique(usable_pixels(data.planes, data.valid.size), axis=1)
    members = (data.planes == values.T[:, :, None, None, None]).all(1)
    joined = np.zeros_like(members)
    for first, second in neighbours(members.shape):
        both = members[first] & members[second]
        joined[first] |= both
        joined[second] |= both
    sizes = members.sum((1, 2, 3))
    # Counts of a few photons have few values too, but their brighter pixels stand alone.
    if len(counts) > 1 and (joined.sum((1, 2, 3)) < 0.97 * sizes).any():
        return None
    return Gaussians.from_moments(class_moments(data.planes, members.astype("f4")), data.floor)
