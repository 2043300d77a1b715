import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from napari_bayesseg.engine.derivatives import derivatives


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 9), (1, 13, 2), (3, 6, 19)])
def test_derivatives_are_those_of_each_pixel_s_neighbourhood(rng, shape):
    level, finer = naive.planes(rng, 2, shape, gaps=0)
    own, products = derivatives(level, finer, 0.1)
    padded = np.pad(level.astype(float), [(0, 0), (1, 1), (1, 1)], "edge")
    first, second = np.array([-0.5, 0, 0.5]), np.array([1, -2, 1])
    expected = np.empty((6, *shape))
    for z, y, x in np.ndindex(shape):
        near = padded[z, y : y + 3, x : x + 3]
        gy, gx, cross = first @ near[:, 1], first @ near[1], first @ near @ first
        low, high = np.linalg.eigvalsh([[second @ near[:, 1], cross], [cross, second @ near[1]]])
        assert_allclose(own[:, z, y, x], [high, low, (np.hypot(gy, gx) + 0.1) ** 0.5], atol=1e-5)
        detail = abs(finer[z, y, x] - near[1, 1])
        expected[:, z, y, x] = [detail, max(high, 0), max(-low, 0), gy * gy, gx * gx, gy * gx]
    even = np.pad(expected, [(0, 0), (0, 0), (0, shape[1] % 2), (0, shape[2] % 2)], "edge")
    means = sum(even[..., y::2, x::2] for y, x in np.ndindex(2, 2)) / 4
    assert_allclose(products, means, atol=1e-5)
