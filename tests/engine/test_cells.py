"""Gathering points into cells, against a dictionary of rounded points."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from napari_bayesseg.engine.cells import gather


def moments_of(points, weights):
    extended = np.vstack([np.ones(len(weights)), points])
    return ((extended * weights) @ extended.T)[np.tril_indices(len(extended))]


@pytest.mark.parametrize("size", [1, 2, 5])
def test_points_share_a_cell_if_they_round_alike_and_it_has_their_moments(rng, size):
    points, weights = rng.normal(size=(size, 600)).astype("f4"), rng.random(600)
    moments, cells = gather(points, weights, np.full(size, 0.5), 600)
    numbers = {}
    rounded = map(tuple, np.floor(2.0 * points.T.astype(float) + 0.5))
    assert cells.tolist() == [numbers.setdefault(key, len(numbers)) for key in rounded]
    expected = [moments_of(points[:, cells == k], weights[cells == k]) for k in numbers.values()]
    assert_allclose(moments.T, expected, atol=1e-9)


@pytest.mark.parametrize("most", [1, 7, 50])
def test_cells_grow_until_they_are_few_enough_and_lose_nothing(rng, most):
    points, weights = rng.normal(3, 1, (3, 2000)).astype("f4"), rng.random(2000)
    moments, cells = gather(points, weights, np.full(3, 1e-3), most)
    assert cells.max() + 1 == moments.shape[1] <= most
    assert_allclose(moments.sum(1), moments_of(points, weights))
