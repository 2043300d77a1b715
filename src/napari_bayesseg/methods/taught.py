"""Classes from strokes: the first paper's training samples.

A logistic model chooses a few combinations of the filter bank. On those, each class is a
Gaussian, and the Potts field labels the image as it does for any other method.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..engine.blocks import Spacing
from ..engine.costs import pixel_costs, to_likelihoods
from ..engine.gaussians import Gaussians
from ..engine.guided import guided_mean
from ..engine.moments import class_moments, pooled
from ..engine.sample import thin
from ..preprocessing.filter_bank import PIXELS, Bank, Responses, TaughtFeatures
from ..preprocessing.preprocessor import as_matrix
from .mixture import Mixture

RIDGE, SCALE_POWER = 0.08, 1.3
SURE = 0.998  # mean belief in the strokes' own classes, at which brightness needs no help
NEWTON_STEPS = 5
SPREAD_AXES, SPREAD_RIDGE = 4, 4.0  # combinations in whose spread the classes differ
POOLING, LEAST_VARIANCE = 0.3, 0.03  # the second is a share of the image's variance
BETA, SWEEPS, CAP = 1.0, 4, 6.0
PRIOR = 0.75  # the power of a class's share in its weight: under 1, for the sake of thin classes
NOVEL = 0.5  # deviations from the taught frames at which a frame's own pixels get half their say
TAUGHT_WEIGHT = 0.25  # of the taught frames, where a wholly new one has 1
RARE = 0.01  # a smaller class is held to its taught mean as firmly as one of this share
NEARBY, FLAT = 6.0, 0.1  # a deviation in pixels; a share of the grey's variance that is no edge
TEMPERATURE = 1.4


class Examples(NamedTuple):
    """The filters (filter, pixel) on strokes and elsewhere, the strokes' classes, and scales."""

    values: np.ndarray
    others: np.ndarray
    classes: np.ndarray
    scales: np.ndarray


def examples(
    responses: Responses, strokes: np.ndarray, numbers: list[int], n_windows: int
) -> Examples:
    """What one of `n_windows` shows. The classes are the ascending `numbers` of the strokes."""
    index = responses.usable(np.flatnonzero(strokes > 0))
    classes = np.searchsorted(numbers, strokes.ravel()[index])
    kept = _balanced(classes)
    values = responses.at(index[kept])
    others = responses.sample(PIXELS // n_windows + 1)
    return Examples(values, others, classes[kept], responses.scales)


def teach(parts: list[Examples], bank: Bank, beta: float | None) -> tuple[TaughtFeatures, Mixture]:
    """The features and classes that strokes teach."""
    classes = np.concatenate([part.classes for part in parts])
    kept = _balanced(classes)
    values, classes = np.hstack([part.values for part in parts])[:, kept], classes[kept]
    others = np.hstack([part.others for part in parts] + [values[:, :2]])
    centre, unit = others.mean(1, keepdims=True), np.maximum(others.std(1, keepdims=True), 1e-3)
    values, others = (values - centre) / unit, (others - centre) / unit
    count = classes.max() + 1
    members = np.equal.outer(range(count), classes)
    weights = (members / members.sum(1, keepdims=True)).sum(0) / count
    used = _needed(values, members, weights, parts[0].scales)
    values, others = values * used[:, None], others * used[:, None]
    ridge = _ridge(values, members, weights, parts[0].scales)
    slopes = _logistic(values, members, weights, ridge)
    axes = np.linalg.svd(slopes - slopes.mean(0), full_matrices=False)[2][: count - 1]
    axes = np.vstack([axes, _spreading(values, members, ridge)[:SPREAD_AXES]])
    grey = np.pad(bank.grey, (0, len(unit) - len(bank.grey))) * unit[:, 0]
    axes = _whitened(grey, axes * used, others)
    mixture = _classes(axes @ values, members, axes @ others)
    matrix = np.hstack([axes / unit.T, -axes @ (centre / unit)])
    features = TaughtFeatures(bank, as_matrix(matrix), tuple(centre[:, 0].tolist()))
    return features, replace(mixture, beta=BETA if beta is None else beta, sweeps=SWEEPS)


def adapted(mixture: Mixture, values: np.ndarray, shift: np.ndarray) -> Mixture:
    """The mixture with its means drawn towards a frame's own pixels, `values` (feature, pixel).

    Strokes are the best guide to the frames that they lie on, where the features have mean 0. So
    the pixels count only as far as their mean is another. A class that they hardly show stays put.
    `shift` is taken off the features before they are labelled.
    """
    if not values.size:
        return mixture
    squared = np.square(values.mean(1)).sum()
    gaussians, values, trust = mixture.gaussians, values - shift, squared / (squared + NOVEL**2)
    nearest = pixel_costs(values.astype(np.float32), gaussians).argmin(0)
    members = np.equal.outer(range(len(gaussians.counts)), nearest) * (trust / len(nearest))
    taught = TAUGHT_WEIGHT * np.maximum(gaussians.proportions, RARE)[:, None]
    means = (taught * gaussians.means + members @ values.T) / (taught + members.sum(1)[:, None])
    pairs = zip(mixture.components, means, strict=True)
    moved = (replace(component, mean=as_matrix(mean[:, None])) for component, mean in pairs)
    return replace(mixture, components=tuple(moved))


def smoothed(costs: np.ndarray, grey: np.ndarray, spacing: Spacing) -> np.ndarray:
    """The costs (class, z, y, x), averaged in place with those of like pixels nearby.

    The filters err together over many pixels, which a prior on next neighbours cannot outvote.
    The average stops at edges of the `grey`, so thin classes stay and outlines follow the image.
    """
    costs += guided_mean(costs, grey, np.divide((0, NEARBY, NEARBY), spacing), FLAT)
    costs *= np.float32(0.5)
    return costs


def calibrated(costs: np.ndarray, cap: float) -> np.ndarray:
    """About how often each class (class, z, y, x) is the true one, and 0 at excluded pixels.

    Neighbours share their filters, so propagated beliefs count the same evidence many times.
    Here the `smoothed` costs are heard once, and tempered.
    """
    chances = np.minimum(costs, np.float32(cap)) / np.float32(TEMPERATURE)
    counted = ~np.isnan(to_likelihoods(chances))
    return chances * (counted / chances.sum(0))


def _balanced(classes: np.ndarray) -> np.ndarray:
    """The indices of an even sample of each class."""
    groups = [np.flatnonzero(classes == k) for k in np.unique(classes)]
    return np.concatenate([np.arange(0)] + [i[thin(len(i), PIXELS // len(groups))] for i in groups])


def _needed(
    values: np.ndarray, members: np.ndarray, weights: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """Which filters to use: only the pixels' own brightness, if that parts the strokes.

    Strokes in the middle of their regions are parted by wide filters too, but those fail at edges.
    """
    finest = scales == scales.min()
    own = values[finest].astype(np.float32)
    moments = class_moments(own, members.astype(np.float32))
    fitted = Gaussians.from_moments(moments, np.full(len(own), 1e-3))
    likelihoods = np.exp(-Mixture.of(fitted).costs(own))
    right = (likelihoods * members).sum(0) / likelihoods.sum(0)
    return finest | (right @ weights < SURE)


def _ridge(
    values: np.ndarray, members: np.ndarray, weights: np.ndarray, scales: np.ndarray
) -> np.ndarray:
    """The prior's precision for each filter's weight. This is how strokes choose the features.

    A filter is trusted as far as it parts the classes on its own. A coarse one is trusted less,
    since a stroke holds few independent samples of it.
    """
    means = values @ (members / members.sum(1, keepdims=True)).T
    ratio = means.var(1) / (np.square(values - means @ members) @ weights + 0.02) + 1e-9
    return (
        RIDGE
        * (np.maximum(scales, 2) / 5) ** SCALE_POWER
        * ratio.mean()
        / (ratio + 0.1 * ratio.mean())
    )


def _logistic(
    values: np.ndarray, members: np.ndarray, weights: np.ndarray, ridge: np.ndarray
) -> np.ndarray:
    """The slopes (class, filter) of a multinomial logistic model, by Newton's method."""
    terms = np.vstack([values, np.ones(values.shape[1])], dtype=np.float32)
    count, precision = len(members), np.r_[ridge, 1e-6]
    found = np.zeros((count, len(terms)))
    for _ in range(NEWTON_STEPS):
        scores = found.astype(np.float32) @ terms
        beliefs = np.exp(scores - scores.max(0))
        beliefs /= beliefs.sum(0)
        gradients = (weights * (members - beliefs)).astype(np.float32) @ terms.T - precision * found
        for k in range(1 if count == 2 else count):
            rows = terms * np.sqrt(weights * beliefs[k] * (1 - beliefs[k])).astype(np.float32)
            step = np.linalg.solve(rows @ rows.T + np.diag(precision), gradients[k])
            found[k] += step * (count - 1) / count
        if count == 2:  # the second class mirrors the first
            found[1] = -found[0]
    return found[:, :-1]


def _spreading(values: np.ndarray, members: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """The directions (direction, filter) along which the classes differ most in their spread."""
    centred = (part - part.mean(1, keepdims=True) for part in (values[:, m] for m in members))
    spreads = np.array([part @ part.T / part.shape[1] for part in centred], float)
    inverse = np.linalg.inv(np.linalg.cholesky(spreads.mean(0) + SPREAD_RIDGE * np.diag(ridge)))
    changes = inverse @ (spreads - spreads.mean(0)) @ inverse.T
    return np.linalg.eigh((changes @ changes).sum(0))[1].T[::-1] @ inverse


def _whitened(first: np.ndarray, rest: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Axes that span these, and are uncorrelated with variance 1 on `others`. `first` stays."""
    first = first / max((first @ others).std(), 1e-3)
    rest = rest - np.outer(rest @ others @ (first @ others) / others.shape[1], first)
    variances, turn = np.linalg.eigh(np.cov(rest @ others))
    least = 1e-6 * max(variances[-1], 1)
    return np.vstack([first, (turn / np.sqrt(np.maximum(variances, least))).T @ rest])


def _classes(values: np.ndarray, members: np.ndarray, others: np.ndarray) -> Mixture:
    """A Gaussian for each class, on features that have variance 1 over the image.

    Strokes say nothing of how common a class is, so that is estimated from the other pixels.
    """
    floor = np.full(len(values), LEAST_VARIANCE)
    moments = pooled(class_moments(values.astype("f4"), members.astype("f4")), POOLING)
    fitted = Gaussians.from_moments(moments, floor * 1e-3)
    shares = np.ones(len(members))
    wider = Gaussians.from_parameters(fitted.surfaces, fitted.covariances + np.diag(floor), shares)
    likelihoods = np.exp(-Mixture.of(wider, cap=CAP).costs(others.astype("f4")))
    for _ in range(8):
        beliefs = likelihoods * shares[:, None]
        shares = (beliefs / beliefs.sum(0)).mean(1) + 1e-3
    return Mixture.of(wider._replace(counts=shares), weights=shares**PRIOR, cap=CAP)
