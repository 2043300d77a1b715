import naive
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


@pytest.mark.parametrize("shape", [*SHAPES, (2, 16, 24)])
@pytest.mark.parametrize("step", [1, 2, 4, 8])
def test_shrink_takes_means_of_blocks(shape, step):
    data = volume((2, *shape))
    expected = naive.per_block(lambda part: part.mean((1, 2, 3)), data, (1, step, step))
    found = filters.shrink(data, step)
    assert found.shape == expected.shape
    # Halving again and again weighs the pixels of a partial block unequally.
    whole = np.s_[..., : shape[1] // step, : shape[2] // step] if step > 2 else ...
    np.testing.assert_allclose(found[whole], expected[whole], atol=1e-6)
    np.testing.assert_allclose(filters.shrink(0 * data + 3, step), 3)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("steps", [(1, 1, 1), (1, 2, 2), (1, 8, 8), (3, 4, 5)])
def test_interpolate_joins_the_centres_of_cells_in_any_box(shape, steps):
    grid = volume((2, *shape))
    whole = ndimage.zoom(grid, (1, *steps), order=1, mode="nearest", grid_mode=True)
    np.testing.assert_allclose(filters.interpolate(grid, steps, whole.shape[1:]), whole, atol=1e-5)
    origin = tuple(n // 3 for n in whole.shape[1:])
    part = whole[:, *(slice(start, 2 * start + 1) for start in origin)]
    found = filters.interpolate(grid, steps, part.shape[1:], origin)
    np.testing.assert_allclose(found, part, atol=1e-5)
