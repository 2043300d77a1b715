import numpy as np
from numpy.testing import assert_allclose, assert_array_equal

from napari_bayesseg.engine.guided import guided_mean

SIGMAS = (0, 6, 6)


def lines():
    guide = np.zeros((1, 70, 90), np.float32)
    guide[..., 10::17] = 1
    return guide


def test_noise_goes_and_the_lines_of_the_guide_stay(rng):
    clean = np.array([3 * lines() + 1, -lines()])
    noisy = clean + rng.normal(0, 1, clean.shape).astype(np.float32)
    assert np.abs(guided_mean(noisy, lines(), SIGMAS, 1e-4) - clean).mean() < 0.06


def test_lines_that_the_guide_lacks_are_blurred():
    assert guided_mean(lines()[None], 0 * lines(), SIGMAS, 1e-4).max() < 0.1


def test_excluded_pixels_neither_count_nor_spread():
    guide = lines()
    guide[:, 21:, 33:] = np.nan
    found = guided_mean(2 * guide[None] + 5, guide, SIGMAS, 1e-7)
    assert_array_equal(np.isnan(found[0]), np.isnan(guide))
    assert_allclose(found[0], 2 * guide + 5, atol=0.01)
