import numpy as np
import pytest
from scipy import ndimage

from napari_bayesseg.engine.runs import Runs, covariances, find_holes


def speckle(shape, share=0.45):
    return np.random.default_rng(1).random(shape) < share


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 30, 40), (9, 1, 14), (6, 11, 13)])
def test_parts_match_scipy(shape):
    mask = speckle(shape)
    runs, painted = Runs.of(mask), np.zeros(shape, int)
    painted.flat[runs.pixels()] = np.repeat(runs.parts(across_planes=True) + 1, runs.lengths)
    assert np.array_equal(painted, ndimage.label(mask)[0])


@pytest.mark.parametrize("in_planes", [True, False])
def test_holes_match_scipy(in_planes):
    mask = speckle((7, 20, 22), 0.7)
    expected = ndimage.binary_fill_holes(mask, axes=(1, 2) if in_planes else None) & ~mask
    holes, _ = find_holes(mask, 99, in_planes)
    assert np.array_equal(holes.pixels(), np.flatnonzero(expected))


def test_wide_gaps_are_not_holes():
    mask = np.ones((1, 9, 20), bool)
    mask[0, 2, 2:5] = mask[0, 5, 2:9] = False
    assert find_holes(mask, (1, 4, 4), True)[0].lengths.tolist() == [3]


def test_moments_give_the_covariance():
    mask = speckle((5, 8, 30), 0.8)
    found = covariances(Runs.of(mask).moments().sum(-1, keepdims=True))[0]
    np.testing.assert_allclose(found, np.cov(np.nonzero(mask), bias=True) + np.eye(3) / 12)
