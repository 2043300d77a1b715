"""Small generated images whose classes are known. Truth counts from 1, as labels do."""

import numpy as np
from scipy import ndimage
from scipy.optimize import linear_sum_assignment


def patches(rng, shape, count, size=10):
    """Classes of about equal area in rounded regions."""
    heights = ndimage.gaussian_filter(
        rng.normal(size=(count, *shape)), (0, *np.broadcast_to(size, len(shape)))
    )
    return (1 + heights.argmax(0)).astype(np.uint8)


def spots(rng, shape, count, radius, kinds=1):
    """Discs of classes 2 and up, one in each of `count` cells of a grid, on class 1."""
    pitch = int(2 * radius + 8)
    cells = np.argwhere(np.ones([n // pitch for n in shape]))
    truth, grid = np.ones(shape, np.uint8), np.ogrid[tuple(slice(pitch) for _ in shape)]
    for i, cell in enumerate(rng.permutation(cells)[:count]):
        centre = pitch / 2 + rng.uniform(-1.5, 1.5, len(shape))
        inside = sum((axis - c) ** 2 for axis, c in zip(grid, centre, strict=True)) < radius**2
        truth[tuple(slice(c * pitch, (c + 1) * pitch) for c in cell)][inside] = 2 + i % kinds
    return truth


def steps(rng, truth, noise):
    """The papers' model: levels 100 apart, in white noise of `noise` steps."""
    return rng.normal(900 + 100.0 * truth, 100 * noise).round().astype(np.uint16)


def photograph(rng, photons, blur=1.0):
    """Through a lens and a camera."""
    counts = rng.poisson(ndimage.gaussian_filter(np.asarray(photons, float), blur))
    return rng.normal(200 + 2 * counts, 2).round().astype(np.uint16)


def levels(truth, *values):
    """The value of each class, painted over the truth."""
    return np.array([0, *values], float)[truth]


def lamp(shape, depth):
    """Light that falls by `depth` from an off-centre peak to the farthest corner."""
    y, x = np.ogrid[-0.4 : 0.6 : shape[0] * 1j, -0.55 : 0.45 : shape[1] * 1j]
    return 1 - depth * (y**2 + x**2) / (0.6**2 + 0.55**2)


def textured(rng, truth):
    """Classes of one mean, each with a grain that is three times as strong as the last one's."""
    grain = ndimage.gaussian_filter(rng.normal(size=truth.shape), 1.2, axes=(-2, -1))
    return rng.normal(1000 + 30 * 3.0**truth * grain, 4).round().astype(np.uint16)


def strokes(truth, names, length=40):
    """A dab well inside each class of `names`, which maps it to its number."""
    drawn = np.zeros_like(truth)
    for k, name in names.items():
        depth = ndimage.distance_transform_edt(np.pad(truth == k, 1))[(slice(1, -1),) * truth.ndim]
        drawn.flat[np.argsort(-depth, axis=None)[:length]] = name
    return drawn


def wrong(labels, truth):
    """The share of pixels with the wrong number."""
    return np.mean(np.asarray(labels) != truth)


def class_error(labels, truth):
    """1 - mean intersection over union, under the best naming of the classes."""
    shared = np.zeros((int(truth.max()) + 1, int(labels.max()) + 1))
    np.add.at(shared, (truth.ravel(), labels.ravel()), 1)
    shared = shared[shared.any(1)]
    scores = shared / (shared.sum(1, keepdims=True) + shared.sum(0) - shared)
    return 1 - scores[linear_sum_assignment(scores, maximize=True)].sum() / len(shared)
