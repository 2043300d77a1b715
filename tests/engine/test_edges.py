import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from napari_bayesseg.engine import edges

shapes = pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 9), (1, 13, 2), (4, 6, 19)])


def steps(planes):
    """To the neighbour behind and to the one ahead: (2, axis, channel, z, y, x). 0 if missing."""
    padded = np.pad(planes, [(0, 0), *[(1, 1)] * 3], constant_values=np.nan)
    moved = [[np.roll(padded, way, axis) for axis in (1, 2, 3)] for way in (1, -1)]
    return np.nan_to_num(np.array(moved)[..., 1:-1, 1:-1, 1:-1] - planes)


@shapes
@pytest.mark.parametrize("n_channels", [1, 3])
def test_slopes_and_largest_steps(rng, shape, n_channels):
    planes, spacing = naive.planes(rng, n_channels, shape), (3, 1, 1.5)
    (behind, ahead), excluded = steps(planes), 0 * planes[-1]
    gradient = (ahead - behind) / 2 / np.reshape(spacing, (3, 1, 1, 1, 1))
    expected = np.square(gradient).sum((0, 1)) ** 0.5 + excluded
    assert_allclose(edges.slopes(planes, spacing), expected, atol=1e-5)
    expected = np.maximum(behind**2, ahead**2).sum((0, 1)) ** 0.5 + excluded
    assert_allclose(edges.largest_steps(planes), expected, atol=1e-5)


@shapes
def test_slope_sums(rng, shape):
    planes, weights = naive.planes(rng, 2, shape), rng.random(shape, np.float32)
    cells = [np.arange(n) // size for n, size in zip(shape, (2, 4, 4), strict=True)]
    expected = np.zeros((3, 3, *(cell[-1] + 1 for cell in cells)))
    found = expected.copy()
    for axis, *at in np.ndindex(3, *shape):
        step = np.eye(3, dtype=int)[axis]
        behind, ahead = np.clip([at - step, at + step], 0, np.subtract(shape, 1))
        # Differences are one-sided at the borders, but the ends of a row are left out.
        if (run := (ahead - behind).sum()) >= (2 if axis == 2 else 1):
            slope = np.r_[(planes[:, *ahead] - planes[:, *behind]) / run, 1]
            cell = [cell[i] for cell, i in zip(cells, at, strict=True)]
            expected[axis, :, *cell] += 0 if np.isnan(slope).any() else weights[*at] * slope
    edges.slope_sums(planes, weights, cells, found)
    assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("length", [1, 1024, 2051])
@pytest.mark.parametrize("n_channels", [1, 3])
def test_sharpen_moves_steep_pixels_to_their_own_side(rng, length, n_channels):
    planes, smooth, low, rise = (naive.planes(rng, n_channels, (1, 1, length), 0) for _ in range(4))
    rise, slope = np.abs(rise), np.abs(naive.planes(rng, 1, (1, 1, length))[0])
    side = np.clip(((smooth - low) / rise - 0.5) / edges.RAMP + 0.5, 0, 1)
    crossing = np.minimum(2 * slope / np.linalg.norm(rise, axis=0), 1)
    share = np.nan_to_num(crossing * slope**4 / (slope**4 + 0.5**4))
    expected = planes + share * (low + side * rise - planes)
    edges.sharpen(planes, smooth, slope, low, low + rise, 2, 0.5)
    assert_allclose(planes, expected, atol=1e-4)


def test_fade_takes_what_is_far_below_the_top_nearby_to_zero(rng):
    planes = naive.planes(rng, 2, (1, 9, 30))
    smooth, top = naive.planes(rng, 2, (1, 9, 30), gaps=0)
    top = np.abs(top)
    above = np.clip((smooth / (0.4 * top) - 1) / edges.RAMP + 0.5, 0, 1)
    expected = planes * np.where(smooth > 0, above, np.clip(-smooth - 1, 0, 1))
    edges.fade(planes, smooth, top, 0.4)
    assert_allclose(planes, expected, atol=1e-4)
