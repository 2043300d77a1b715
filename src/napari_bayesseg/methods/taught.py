"""Classes from strokes: the first paper's training samples.

A logistic model chooses a few combinations of the filter bank. On those, each class is a
Gaussian, and the Potts field labels the image as it does for any other method.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..engine.blocks import Spacing
from ..engine.costs import to_likelihoods
from ..engine.filters import blur
from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments, pooled
from ..engine.sample import thin
from ..preprocessing.filter_bank import Responses, TaughtFeatures
from ..preprocessing.preprocessor import as_matrix
from .mixture import Mixture

PIXELS = 3000  # of strokes, and as many of the image
RIDGE, SCALE_POWER = 0.08, 1.3
SURE = 0.998  # mean belief in the strokes' own classes, at which brightness needs no help
NEWTON_STEPS = 5
SPREAD_AXES, SPREAD_RIDGE = 4, 4.0  # combinations in whose spread the classes differ
POOLING, LEAST_VARIANCE = 0.3, 0.03  # the second is a share of the image's variance
BETA, SWEEPS, CAP = 1.0, 4, 6.0
TEMPERATURE, SURROUNDINGS = 1.3, 8.0  # the second is a deviation in pixels


class Examples(NamedTuple):
    """The filters (filter, pixel) on strokes and elsewhere, the strokes' classes, and scales."""

    values: np.ndarray
    others: np.ndarray
    classes: np.ndarray
    scales: np.ndarray


def examples(responses: Responses, strokes: np.ndarray, n_windows: int) -> Examples:
    """What one of `n_windows` shows. `strokes` number the classes from 1."""
    index = np.flatnonzero(strokes)
    classes = strokes.ravel()[index].astype(int) - 1
    kept = _balanced(classes)
    values = responses.at(np.unravel_index(index[kept], strokes.shape))
    others = responses.sample(PIXELS // n_windows + 1)
    return Examples(values, others, classes[kept], responses.scales)


def teach(
    parts: list[Examples], grey: np.ndarray, beta: float | None
) -> tuple[TaughtFeatures, Mixture]:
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
    variances, turn = np.linalg.eigh(np.atleast_2d(np.cov(axes @ others)))
    axes = (turn / np.sqrt(np.maximum(variances, 1e-6 * max(variances[-1], 1)))).T @ axes * used
    mixture = _classes(axes @ values, members, axes @ others)
    matrix = np.hstack([axes / unit.T, -axes @ (centre / unit)])
    features = TaughtFeatures(tuple(grey.tolist()), as_matrix(matrix), tuple(centre[:, 0].tolist()))
    return features, replace(mixture, beta=BETA if beta is None else beta, sweeps=SWEEPS)


def calibrated(costs: np.ndarray, cap: float, spacing: Spacing) -> np.ndarray:
    """About how often each class (class, z, y, x) is the true one, and 0 at excluded pixels.

    Neighbours share their filters, so propagated beliefs count the same evidence many times.
    Here a pixel and its surroundings are heard once, with equal say.
    """
    own = np.minimum(costs, np.float32(cap))
    chances = own + blur(own, np.divide((0, SURROUNDINGS, SURROUNDINGS), spacing))
    chances *= np.float32(0.5 / TEMPERATURE)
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
        for k, belief in enumerate(beliefs):
            curvature = (terms * (weights * belief * (1 - belief)).astype(np.float32)) @ terms.T
            gradient = (
                terms @ (weights * (members[k] - belief)).astype(np.float32) - precision * found[k]
            )
            found[k] += (
                np.linalg.solve(curvature + np.diag(precision), gradient) * (count - 1) / count
            )
    return found[:, :-1]


def _spreading(values: np.ndarray, members: np.ndarray, ridge: np.ndarray) -> np.ndarray:
    """The directions (direction, filter) along which the classes differ most in their spread."""
    spreads = np.array([np.cov(values[:, own], bias=True) for own in members])
    inverse = np.linalg.inv(np.linalg.cholesky(spreads.mean(0) + SPREAD_RIDGE * np.diag(ridge)))
    changes = inverse @ (spreads - spreads.mean(0)) @ inverse.T
    return np.linalg.eigh((changes @ changes).sum(0))[1].T[::-1] @ inverse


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
    return Mixture.of(wider._replace(counts=shares), weights=shares, cap=CAP)
