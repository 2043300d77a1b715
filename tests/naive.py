"""Slow, obvious versions of the kernels, in float64. Planes are (variable, z, y, x)."""

import itertools

import numpy as np
from scipy.stats import multivariate_normal

NONE = 255


def planes(rng, count, shape, gaps=0.1):
    """Random float32 planes with a share `gaps` of their pixels excluded."""
    values = rng.normal(0.5, 2, (count, *shape)).astype(np.float32)
    values[:, rng.random(shape) < gaps] = np.nan
    return values


def gaussians(rng, n_classes, n_channels, n_terms=0):
    """Random surfaces and covariances."""
    roots = rng.normal(size=(n_classes, n_channels, n_channels))
    return rng.normal(size=(n_classes, n_channels, 1 + n_terms)), roots @ roots.mT + np.eye(
        n_channels
    )


def moments(values, weights=1.0):
    """The moments of `values` (variable, ...), less the pixels whose last variable is NaN."""
    rows = values.reshape(len(values), -1).astype(float)
    weights = np.broadcast_to(weights, values.shape[1:]).ravel()
    kept = ~np.isnan(rows[-1])
    v = np.vstack([np.ones(kept.sum()), rows[:, kept]])
    return np.array(
        [(weights[kept] * v[i] * v[j]).sum() for i, j in np.c_[np.tril_indices(len(v))]]
    )


def per_block(function, values, block):
    """`function` of each block of `values` (variable, z, y, x), as (result, z, y, x)."""
    (a, b, c), (depth, height, width) = block, values.shape[1:]
    found = [
        [
            [function(values[:, z : z + a, y : y + b, x : x + c]) for x in range(0, width, c)]
            for y in range(0, height, b)
        ]
        for z in range(0, depth, a)
    ]
    return np.moveaxis(found, -1, 0)


def window(values, at, reach):
    """The part of `values` within `reach` of a pixel."""
    return values[tuple(slice(max(0, i - r), i + r + 1) for i, r in zip(at, reach, strict=True))]


def pairs(shape):
    """Every pair of face neighbours, and its axis."""
    for at, axis in itertools.product(np.ndindex(shape), range(3)):
        if at[axis] + 1 < shape[axis]:
            yield at, tuple(i + (a == axis) for a, i in enumerate(at)), axis


def boundary(labels):
    found = np.zeros(labels.shape, bool)
    for one, other, _ in pairs(labels.shape):
        if NONE != labels[one] != labels[other] != NONE:
            found[one] = found[other] = True
    return found


def majority(labels, n_classes, reach):
    out = labels.copy()
    for at in zip(*np.nonzero(labels != NONE), strict=True):
        votes = np.bincount(window(labels, at, reach).ravel(), minlength=n_classes)[:n_classes]
        out[at] = labels[at] if votes[labels[at]] == votes.max() else votes.argmax()
    return out


def costs(values, surfaces, covariances):
    """-ln p (class, pixel) of `values` (term + channel, pixel)."""
    n_terms = surfaces.shape[2] - 1
    residuals = values[n_terms:] - surfaces @ np.vstack([values[:1] * 0 + 1, values[:n_terms]])
    classes = zip(residuals, covariances, strict=True)
    found = [-multivariate_normal(cov=c).logpdf(r.T) for r, c in classes]
    return np.reshape(found, (len(surfaces), -1))


def enumerated(likelihoods, beta):
    """Exact marginals (class, pixel) of a Potts chain, and its expected share of unlike pairs."""
    n_classes, length = likelihoods.shape
    states = np.array(list(itertools.product(range(n_classes), repeat=length)))
    alike = states[:, 1:] == states[:, :-1]
    weights = likelihoods[states, np.arange(length)].prod(1, float) * np.exp(beta * alike.sum(1))
    weights /= weights.sum()
    marginals = np.array([weights @ (states == k) for k in range(n_classes)])
    return marginals, (weights @ ~alike).sum() / max(length - 1, 1)


def propagated(likelihoods, valid, betas, rounds):
    """Loopy beliefs, with one message for each direction of each edge. `betas` is (z, y, x)."""
    edges = [(a, b, betas[axis]) for a, b, axis in pairs(valid.shape) if valid[a] and valid[b]]
    edges += [(b, a, beta) for a, b, beta in edges]
    inbox = {at: {} for at in np.ndindex(valid.shape)}

    def belief(at, without=None):
        heard = [message for sender, message in inbox[at].items() if sender != without]
        product = np.prod([likelihoods[:, *at], *heard], axis=0, dtype=float)
        return product / product.sum()

    for _, (sender, receiver, beta) in itertools.product(range(rounds), edges):
        potential = np.exp(beta * np.eye(len(likelihoods)))
        inbox[receiver][sender] = potential @ belief(sender, receiver)
    return np.transpose([belief(at) for at in inbox]).reshape(likelihoods.shape) * valid
