import numpy as np
from numpy.testing import assert_allclose
from skimage.color import rgb2luv

from napari_bayesseg.inputs.features import luv


def test_luv_is_scikit_image_s(rng):
    corners = np.indices((2, 2, 2)).reshape(3, -1)
    rgb = np.c_[corners, rng.random((3, 2000)), 0.06 * rng.random((3, 200))]
    assert_allclose(luv(rgb.astype(np.float32)), rgb2luv(rgb.T).T, atol=0.02)
