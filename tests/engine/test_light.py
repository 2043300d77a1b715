import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from napari_bayesseg.engine.light import DEGREE, DEPTH_DEGREE, even_out
from napari_bayesseg.engine.sample import Place, Sample


@pytest.mark.parametrize("shape", [(1, 20, 37), (5, 20, 37)], ids=str)
@pytest.mark.parametrize(("contrast", "fading"), [(0.0, 0.0), (0.9, -0.4)])
def test_tiles_are_evened_out_as_their_part_of_the_frame(rng, shape, contrast, fading):
    frame = naive.planes(rng, 1, shape)
    coefficients = rng.normal(size=(DEPTH_DEGREE + 1, DEGREE + 1, DEGREE + 1))
    light = coefficients, -1.0, 1.5, 0.3, contrast, fading, 0.2
    boxes = [np.s_[0:, 0:8, 0:8], np.s_[shape[0] // 2 :, 9:20, 14:37], np.s_[0:1, 19:20, 3:4]]
    places = [Place(tuple(side.start for side in box), shape) for box in boxes]
    sample = Sample.of([frame[:, *box] for box in boxes], places)
    even_out(sample.planes[0], sample.layout.table, *light)
    whole = naive.evened(frame[0], *light)[None]
    expected = Sample.of([whole[:, *box] for box in boxes], places)
    assert_allclose(sample.planes, expected.planes, atol=2e-4)
