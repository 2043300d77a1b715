import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from napari_bayesseg.engine.gaussians import DEAD, Gaussians

sizes = pytest.mark.parametrize(("n_channels", "n_terms"), [(1, 0), (3, 0), (1, 3), (2, 7)])


def fitted(values, floor):
    return Gaussians.from_moments(naive.moments(values)[None], np.array(floor, float))


@sizes
def test_the_fit_is_least_squares(rng, n_channels, n_terms):
    size = n_terms + n_channels
    values = rng.normal(size=(size, size)) @ rng.normal(1, 1, (size, 200))
    design = np.vstack([np.ones(200), values[:n_terms]])
    surface = np.linalg.lstsq(design.T, values[n_terms:].T)[0].T
    residuals = values[n_terms:] - surface @ design
    found = fitted(values, [1e-12] * n_channels)
    assert_allclose(found.surfaces[0], surface, atol=1e-8)
    assert_allclose(found.covariances[0], residuals @ residuals.T / 200, atol=1e-8)
    assert found.counts.tolist() == [200]


@sizes
def test_prices_times_moments_are_the_summed_costs(rng, n_channels, n_terms):
    surfaces, covariances = naive.gaussians(rng, 3, n_channels, n_terms)
    gaussians = Gaussians.from_parameters(surfaces, covariances, np.ones(3))
    values = rng.normal(size=(n_terms + n_channels, 50))
    expected = naive.costs(values, surfaces, covariances).sum(1)
    assert_allclose(gaussians.moment_prices() @ naive.moments(values), expected)
    assert_allclose(gaussians.surfaces, surfaces)
    assert_allclose(gaussians.covariances, covariances)


def test_the_floor_keeps_copied_and_constant_channels_invertible(rng):
    signal = rng.normal(size=100)
    found = fitted(np.array([signal, 2 * signal, np.full(100, 7.0)]), [0.01, 0.02, 0.03])
    variances = np.linalg.cholesky(found.covariances[0]).diagonal() ** 2
    assert_allclose(variances, [signal.var(), 0.02, 0.03])
    assert_allclose(found.means[0], [signal.mean(), 2 * signal.mean(), 7])


def test_a_channel_far_below_its_floor_does_not_inflate_the_next(rng):
    signal = rng.normal(size=100)
    found = fitted(np.array([1e-12 * signal, signal]), [0.01, 0.01])
    assert_allclose(found.covariances[0], np.diag([0.01, signal.var()]), atol=1e-9)


def test_a_term_that_never_varies_is_skipped(rng):
    values = np.array([np.full(50, 0.3), rng.normal(4, 1, 50)])
    assert_allclose(fitted(values, [1e-6]).surfaces[0, 0], [values[1].mean(), 0], atol=1e-9)


def test_a_class_without_pixels_is_dear_but_finite():
    found = Gaussians.from_moments(np.zeros((1, 6)), np.ones(2))
    assert found.offsets[0] >= DEAD and np.isfinite(found.moment_prices()).all()
