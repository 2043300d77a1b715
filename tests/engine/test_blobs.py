import numpy as np
import pytest
from cells import balls, camera

from napari_bayesseg.engine.blobs import find_blobs


@pytest.mark.parametrize("radius", [4, 11, 45])
@pytest.mark.parametrize("sign", [1, -1])
def test_a_disc_gives_a_blob_of_its_size_and_contrast(radius, sign):
    disc = balls((8 * radius,) * 2, [(3.7 * radius, 4.2 * radius)], radius)
    blobs = find_blobs([np.float32(sign * 5 * disc[None])], noise=0.1)
    best = (blobs.response * blobs.roundness).argmax()
    assert blobs.sign[best] == sign
    assert blobs.radius[best] == pytest.approx(radius, rel=0.3)
    assert blobs.contrast[best] == pytest.approx(5, rel=0.15)
    assert blobs.roundness[best] > 0.5


def test_white_noise_gives_no_blob():
    assert len(find_blobs([np.float32(camera(np.full((1, 300, 300), 100)))], noise=10).sign) == 0
