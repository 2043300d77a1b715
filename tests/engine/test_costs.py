import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp

from napari_bayesseg.engine import costs
from napari_bayesseg.engine.gaussians import Gaussians

# Kernels take pixels in runs of 1024.
lengths = pytest.mark.parametrize("length", [1, 1024, 2051])


@lengths
@pytest.mark.parametrize(("n_channels", "n_terms"), [(1, 0), (3, 0), (2, 3)])
def test_pixel_costs(rng, length, n_channels, n_terms):
    parameters = naive.gaussians(rng, 3, n_channels, n_terms)
    values = naive.planes(rng, n_terms + n_channels, (length,))
    found = costs.pixel_costs(values, Gaussians.from_parameters(*parameters, np.ones(3)))
    assert_allclose(found, naive.costs(values, *parameters), rtol=1e-4, atol=1e-4)


@lengths
def test_likelihoods_peak_at_one_and_are_flat_where_excluded(rng, length):
    values = 8 * naive.planes(rng, 4, (length,))
    least = values.min(0)
    expected = np.exp(-np.nan_to_num(values - least).clip(0, 40))
    assert_array_equal(costs.to_likelihoods(values), least)
    assert_allclose(values, expected, rtol=1e-5)


@lengths
@pytest.mark.parametrize("classes", [[0], [0, 0, 0], [0, 1, 2], [0, 0, 1, 2, 2, 2]], ids=str)
@pytest.mark.parametrize("cap", [7, np.inf])
def test_a_class_adds_the_likelihoods_of_its_gaussians(rng, length, classes, cap):
    values, classes = 8 * naive.planes(rng, len(classes), (length,)), np.array(classes)
    sums = np.array([-logsumexp(-values[classes == k], axis=0) for k in np.unique(classes)])
    expected = np.minimum(sums - sums.min(0), cap)
    assert_allclose(costs.class_costs(values, classes, cap), expected, atol=2e-4)


@lengths
def test_cheapest_takes_the_first_of_equals(rng, length):
    values = naive.planes(rng, 5, (length,)).round()
    expected = np.where(np.isnan(values[0]), naive.NONE, values.argmin(0))
    assert_array_equal(costs.cheapest(values), expected)


@lengths
def test_mix(rng, length):
    values, matrix = naive.planes(rng, 3, (length,)), rng.normal(size=(2, 3))
    assert_allclose(costs.mix(values, matrix), matrix @ values, atol=1e-5)


@lengths
@pytest.mark.parametrize("n_channels", [1, 3])
@pytest.mark.parametrize("size", [1e-3, 0.3, 50])
def test_compress_shortens_vectors_and_keeps_their_direction(rng, length, n_channels, size):
    values = size * naive.planes(rng, n_channels, (length,))
    norm = np.linalg.norm(values, axis=0)
    expected = values / norm * np.arcsinh(norm / 3)
    costs.compress(values, 3)
    assert_allclose(values, expected, rtol=1e-3)


@pytest.mark.parametrize("darkest", [0, 0.1])
def test_rescale(rng, darkest):
    values, (scales, offsets) = naive.planes(rng, 3, (99,)), rng.normal(size=(2, 3))
    seen = -np.log(np.maximum(values, darkest)) if darkest else values
    expected = ((seen - offsets[:, None]) * scales[:, None]).clip(-2, 2)
    costs.rescale(values, offsets, scales, darkest, 2)
    assert_allclose(values, expected, atol=1e-4)
