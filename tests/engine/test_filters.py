import numpy as np
import pytest
from scipy import ndimage

from napari_bayesseg.engine import filters

SHAPES = [(1, 1, 1), (1, 1, 9), (1, 23, 2), (1, 30, 41), (7, 12, 19)]


def volume(shape):
    return np.random.default_rng(0).normal(size=shape).astype(np.float32)


@pytest.mark.parametrize("shape", SHAPES)
def test_blur_matches_scipy(shape):
    data, sigmas = volume(shape), (1.2, 0.8, 4.4)
    expected = ndimage.gaussian_filter(data, sigmas, truncate=filters.TRUNCATE)
    np.testing.assert_allclose(filters.blur(data, sigmas), expected, atol=1e-5)


def test_blur_ignores_excluded_pixels():
    data = np.where(volume((3, 20, 20)) > 0.5, np.float32("nan"), np.float32(7))
    np.testing.assert_allclose(filters.blur(data, (1, 2, 2)), data, rtol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("reaches", [(0, 1, 1), (2, 0, 5), (1, 50, 6)])
def test_extremes_match_scipy(shape, reaches):
    data, size = volume(shape), 2 * np.array(reaches) + 1
    assert np.array_equal(
        filters.erode(data, reaches), ndimage.minimum_filter(data, size, mode="nearest")
    )
    assert np.array_equal(
        filters.dilate(data, reaches), ndimage.maximum_filter(data, size, mode="nearest")
    )


def test_despike_removes_hot_pixels_and_keeps_lines():
    clean = np.zeros((1, 12, 12), np.float32)
    clean[0, range(6), range(6)] = 1
    clean[0, 9, 9] = np.nan
    hot = clean.copy()
    hot[0, 0, 11], hot[0, 9, 8], hot[0, 8, 2] = 99, 99, -99
    np.testing.assert_array_equal(filters.despike(hot), clean)


@pytest.mark.parametrize("shape", SHAPES)
def test_halve_takes_means_of_blocks(shape):
    data = volume(shape)
    expected = [
        [
            [plane[y : y + 2, x : x + 2].mean() for x in range(0, shape[2], 2)]
            for y in range(0, shape[1], 2)
        ]
        for plane in data
    ]
    np.testing.assert_allclose(filters.halve(data), expected, atol=1e-6)


@pytest.mark.parametrize("step", [1, 2, 8])
def test_exceeds_interpolates_the_surface(step):
    data, coarse = volume((2, 37, 45)), volume((2, -(-37 // step), -(-45 // step))) / 2
    surface = ndimage.zoom(coarse, (1, step, step), order=1, mode="nearest", grid_mode=True)
    assert np.array_equal(filters.exceeds(data, coarse, step), data > surface[:, :37, :45])
