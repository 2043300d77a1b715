import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from napari_bayesseg.engine.gaussians import Gaussians
from napari_bayesseg.engine.partition import Partition, spread_labels


def units_of(pixels):
    """Moments of `pixels` (channel, unit, pixel)."""
    return np.array([naive.moments(unit) for unit in pixels.swapaxes(0, 1)]).T


@pytest.mark.parametrize("count", [40, 256, 600])
def test_a_step_moves_each_unit_to_its_cheapest_class(rng, count):
    parameters = naive.gaussians(rng, 3, 2)
    pixels = rng.normal(0, 2, (2, count, 1)) + rng.normal(size=(2, count, 4))
    units, fixed = units_of(pixels), units_of(rng.normal(size=(2, 3, 5))).T.copy()
    partition = Partition(units, rng.integers(0, 3, count), 3, fixed)
    moments, _ = partition.step(Gaussians.from_parameters(*parameters, np.ones(3)))
    costs = naive.costs(pixels.reshape(2, -1), *parameters).reshape(3, count, 4).sum(2)
    assert_array_equal(partition.labels, costs.argmin(0))
    assert_allclose(partition.costs, costs.min(0))
    assert_allclose(moments, fixed + np.eye(3)[partition.labels].T @ units.T, atol=1e-9)


def test_a_unit_keeps_its_class_on_a_tie(rng):
    twins = Gaussians.from_parameters(np.zeros((2, 1, 1)), np.ones((2, 1, 1)), np.ones(2))
    partition = Partition(units_of(rng.normal(size=(1, 10, 4))), np.arange(10) % 2, 2)
    partition.step(twins)
    assert_array_equal(partition.labels, np.arange(10) % 2)


def test_an_emptied_class_restarts_from_the_worst_fitted_unit(rng):
    pixels = rng.normal(size=(1, 10, 4))
    pixels[0, 6] += 9
    means = np.reshape([0.0, -1000], (2, 1, 1))
    partition = Partition(units_of(pixels), np.arange(10) % 2, 2)
    partition.step(Gaussians.from_parameters(means, np.ones((2, 1, 1)), np.ones(2)))
    assert partition.complete and np.flatnonzero(partition.labels).tolist() == [6]


@pytest.mark.parametrize("seed", range(3))
def test_seeds_are_drawn_as_in_k_means_plus_plus(rng, seed):
    points, (first, *draws) = rng.normal(size=(2, 300)), np.random.default_rng(seed).random(5)
    distances = [((points.T - points[:, int(first * 300)]) ** 2).sum(1)]
    for draw in draws:
        odds = np.min(distances, 0).cumsum()
        distances.append(((points.T - points[:, odds.searchsorted(draw * odds[-1])]) ** 2).sum(1))
    found = spread_labels(points, 5, np.random.default_rng(seed))
    assert_array_equal(found, np.argmin(distances, 0))
