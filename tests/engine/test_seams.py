import numpy as np
import pytest

from napari_bayesseg.engine.seams import squared_change


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 9, 21), (4, 5, 6)])
@pytest.mark.parametrize("weights", [(1, 0, 0), (0, 4, 0), (1, 2, 3)])
def test_change_is_the_slope_and_the_hessian_s_extremes(shape, weights):
    volume, spacing = np.random.default_rng(0).normal(size=shape).astype("f4"), (2.5, 1, 1.2)
    padded, (slope, valley, crest), expected = np.pad(volume, 1, "edge"), weights, np.empty(shape)
    for z, y, x in np.ndindex(shape):
        near = padded[z : z + 3, y : y + 3, x : x + 3]
        lines = np.array([near[:, 1, 1], near[1, :, 1], near[1, 1]])
        zz, yy, xx = lines @ (1, -2, 1) / np.square(spacing)
        xy = (1, 0, -1) @ near[1] @ (1, 0, -1) / (4 * spacing[1] * spacing[2])
        bends = np.array([zz, *np.linalg.eigvalsh([[yy, xy], [xy, xx]])])
        gradient = slope * (lines @ (-0.5, 0, 0.5)) / spacing
        expected[z, y, x] = gradient @ gradient + max(0, *valley * bends, *-crest * bends) ** 2
    np.testing.assert_allclose(squared_change(volume, spacing, *weights), expected, 1e-3, 1e-5)
