import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from napari_bayesseg.engine import costs
from napari_bayesseg.engine.gaussians import Gaussians

# Kernels take pixels in runs of 1024.
lengths = pytest.mark.parametrize("length", [1, 1024, 2051])


@lengths
@pytest.mark.parametrize(("n_channels", "n_terms"), [(1, 0), (3, 0), (2, 3)])
@pytest.mark.parametrize("widened", [False, True])
def test_pixel_costs(rng, length, n_channels, n_terms, widened):
    parameters = naive.gaussians(rng, 3, n_channels, n_terms)
    values = naive.planes(rng, n_terms + n_channels, (length,))
    slopes = 3 * naive.planes(rng, n_channels, (length,), gaps=0) if widened else None
    found = costs.pixel_costs(values, Gaussians.from_parameters(*parameters, np.ones(3)), slopes)
    assert_allclose(found, naive.costs(values, *parameters, slopes), rtol=1e-4, atol=1e-4)


@lengths
def test_likelihoods_peak_at_one_and_are_flat_where_excluded(rng, length):
    values = 8 * naive.planes(rng, 4, (length,))
    least = values.min(0)
    expected = np.exp(-np.nan_to_num(values - least).clip(0, 40))
    assert_array_equal(costs.to_likelihoods(values), least)
    assert_allclose(values, expected, rtol=1e-5)


def test_a_pixel_far_from_every_class_has_a_weak_vote():
    values = np.float32([[1, 30], [21, 50], [2, 31]])
    costs.to_likelihoods(values, stray=20, trust=3)
    assert_allclose(-np.log(values), [[0, 0], [20, 3], [1, 1]], atol=1e-5)


@lengths
def test_cheapest_takes_the_first_of_equals(rng, length):
    values = naive.planes(rng, 5, (length,)).round()
    expected = np.where(np.isnan(values[0]), naive.NONE, values.argmin(0))
    assert_array_equal(costs.cheapest(values), expected)


@lengths
def test_mix(rng, length):
    values, matrix = naive.planes(rng, 3, (length,)), rng.normal(size=(2, 3))
    assert_allclose(costs.mix(values, matrix), matrix @ values, atol=1e-5)
