"""Classes from strokes: the first paper's training samples.

A logistic model chooses a few combinations of the filter bank. On those, each class is a sum of
Gaussians, and the Potts field labels the image as it does for any other method.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..engine.filters import blur_each, interpolate, shrink
from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments
from ..engine.sample import thin
from ..preprocessing.filter_bank import Responses, TaughtFeatures
from ..preprocessing.preprocessor import as_matrix
from . import counting
from .mixture import Mixture

PIXELS = 3000  # of strokes, and as many of the image
RIDGE, SCALE_POWER = 0.05, 1.0
NEWTON_STEPS = 5
PARTS = 2  # Gaussians of a class
POOLING, SPREAD = 0.3, 0.03
BETA, SWEEPS, CAP = 1.5, 4, 6.0
EXTRA = 4
_CELL, REACH, PULL, NEAR, LIKE = 4, 16.0, 6.0, 0.03, 0.3
PRIOR = 0.0
TEMPER = 1.0


class Examples(NamedTuple):
    """The filters (filter, pixel) on strokes and elsewhere, the strokes' classes, and the scales."""

    values: np.ndarray
    others: np.ndarray
    classes: np.ndarray
    scales: np.ndarray


def examples(responses: Responses, strokes: np.ndarray, n_windows: int) -> Examples:
    """What one of `n_windows` shows. `strokes` number the classes from 1."""
    index, anywhere = np.flatnonzero(strokes), thin(strokes.size, PIXELS // n_windows + 1)
    classes = strokes.ravel()[index].astype(int) - 1
    kept = _balanced(classes)
    values, others = (
        responses.at(np.unravel_index(i, strokes.shape)) for i in (index[kept], anywhere)
    )
    return Examples(values, others[:, ~np.isnan(others).any(0)], classes[kept], responses.scales)


def teach(
    parts: list[Examples], grey: np.ndarray, beta: float | None
) -> tuple[TaughtFeatures, Mixture]:
    """The features and classes that strokes teach."""
    classes = np.concatenate([part.classes for part in parts])
    kept = _balanced(classes)
    values, classes = np.hstack([part.values for part in parts])[:, kept], classes[kept]
    others = np.hstack([part.others for part in parts] + [values[:, ::16]])
    centre, unit = others.mean(1, keepdims=True), others.std(1, keepdims=True) + 1e-6
    values, others = (values - centre) / unit, (others - centre) / unit
    count = classes.max() + 1
    members = np.equal.outer(range(count), classes)
    weights = (members / members.sum(1, keepdims=True)).sum(0) / count
    ridge = _ridge(values, members, weights, parts[0].scales)
    slopes = _logistic(values, members, weights, ridge)
    axes = np.linalg.svd(slopes - slopes.mean(0), full_matrices=False)[2][: count - 1]
    if EXTRA:
        axes = np.vstack([axes, _spreading(values, members, ridge)[:EXTRA]])
    variances, turn = np.linalg.eigh(np.atleast_2d(np.cov(axes @ others)))
    axes = (turn / np.sqrt(np.maximum(variances, 1e-6 * variances[-1] + 1e-12))).T @ axes
    mixture = _classes(axes @ values, classes, weights, axes @ others)
    matrix = np.hstack([axes / unit.T, -axes @ (centre / unit)])
    features = TaughtFeatures(tuple(grey.tolist()), as_matrix(matrix))
    return features, replace(
        mixture, beta=BETA if beta is None else beta, sweeps=SWEEPS, reach=REACH
    )


def spread_strokes(
    costs: np.ndarray,
    features: np.ndarray,
    known: np.ndarray,
    labels: np.ndarray,
    reach: np.ndarray,
) -> None:
    """Favour each stroke's class, in place, at the pixels within `reach` that look like it.

    A correction thus mends the whole of a wrong patch, even where the classes cannot tell it.
    """
    cell, sigmas = (1, _CELL, _CELL), reach / (1, _CELL, _CELL)
    coarse = np.nan_to_num(shrink(features, _CELL))
    marks = known.ravel()[index := np.flatnonzero(known)]
    z, y, x = np.unravel_index(index, known.shape)
    pulls = np.zeros((len(labels), *coarse.shape[1:]), np.float32)
    for k, label in enumerate(labels):
        own = (z[marks == label], y[marks == label] // _CELL, x[marks == label] // _CELL)
        if len(own[0]):
            drawn = np.zeros(coarse.shape[1:], np.float32)
            drawn[own] = 1
            sums = blur_each(np.concatenate([coarse * drawn, drawn[None]]), sigmas)
            unlike = np.square(coarse - sums[:-1] / (sums[-1] + 1e-9)).mean(0)
            pulls[k] = PULL * sums[-1] / (sums[-1] + NEAR) / (1 + unlike / LIKE)
    costs += interpolate(pulls.max(0) - pulls, cell, costs.shape[1:])


def _balanced(classes: np.ndarray) -> np.ndarray:
    """The indices of an even sample of each class."""
    groups = [np.flatnonzero(classes == k) for k in np.unique(classes)]
    return np.concatenate([np.arange(0)] + [i[thin(len(i), PIXELS // len(groups))] for i in groups])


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
    inverse = np.linalg.inv(np.linalg.cholesky(spreads.mean(0) + SPREADING * np.diag(ridge)))
    changes = inverse @ (spreads - spreads.mean(0)) @ inverse.T
    return np.linalg.eigh((changes @ changes).sum(0))[1].T[::-1] @ inverse


SPREADING = 4.0


def _classes(
    values: np.ndarray, classes: np.ndarray, weights: np.ndarray, others: np.ndarray
) -> Mixture:
    """A few Gaussians for each class, on features that have variance 1 over the image."""
    floor, parts, owners = np.full(len(values), SPREAD), np.zeros(len(classes), int), []
    for k in range(classes.max() + 1):
        own = classes == k
        seen = counting.Observations(values[:, own], weights[own], floor, 0)
        found = counting.clusters(seen, PARTS)
        parts[own] = len(owners) + found
        owners += [k] * (found.max() + 1)
    members = np.equal.outer(range(len(owners)), parts) * weights
    moments = counting.pooled(class_moments(values.astype("f4"), members.astype("f4")), POOLING)
    fitted = Gaussians.from_moments(moments * len(classes), floor * 1e-3)
    covariances = TEMPER * (fitted.covariances + np.diag(floor))
    wider = Gaussians.from_parameters(fitted.surfaces, covariances, fitted.counts)
    mixture = Mixture.of(wider, np.array(owners), cap=CAP)
    if PRIOR:
        likelihoods = np.exp(-mixture.costs(others.astype("f4")))
        shares = np.ones(len(likelihoods))
        for _ in range(8):
            beliefs = likelihoods * shares[:, None]
            shares = (beliefs / beliefs.sum(0)).mean(1) + 1e-3
        factors = np.array([c.weight for c in mixture.components]) * shares[owners] ** PRIOR
        mixture = Mixture.of(wider, np.array(owners), factors, cap=CAP)
    return mixture
