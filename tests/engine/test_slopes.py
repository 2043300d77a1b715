import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from napari_bayesseg.engine.slopes import soften_and_slope


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 9), (1, 9, 1), (1, 8, 19), (4, 5, 6)], ids=str)
@pytest.mark.parametrize("n_channels", [1, 3])
def test_against_one_pixel_at_a_time(rng, shape, n_channels):
    arguments = naive.planes(rng, n_channels, shape), 0.6, 2.5, 0.7, 0.3
    assert_allclose(soften_and_slope(*arguments), naive.soften_and_slope(*arguments), atol=1e-4)


def test_a_ramp_keeps_its_values_and_gives_its_gradient():
    y, x = np.indices((7, 7), np.float32)
    ramp = (3 * y + 4 * x)[None, None]
    soft, slopes = soften_and_slope(ramp, 1, 100, 1, 0)
    assert_allclose(soft[..., 1:-1, 1:-1], ramp[..., 1:-1, 1:-1], rtol=1e-6)
    assert_allclose(slopes[..., 1:-1, 1:-1], 5, rtol=1e-5)
