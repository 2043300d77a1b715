import naive
import numpy as np
from numpy.testing import assert_allclose

from napari_bayesseg.engine.tones import tones


def test_a_tone_peaks_at_its_knot_and_ends_at_the_next(rng):
    (level,), knots = naive.planes(rng, 1, (2, 9, 21), gaps=0), np.array([-3, -1, 0, 0.5, 4])
    expected = [np.interp(level, knots, peak) for peak in np.eye(5)[1:-1]]
    assert_allclose(tones(level, knots), expected, atol=1e-6)


def test_the_knots_of_a_blank_image_give_no_tone():
    assert not tones(np.ones((1, 3, 4), np.float32), np.ones(5)).any()
