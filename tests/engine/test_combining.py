import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from napari_bayesseg.engine.combining import add_mixed


@pytest.mark.parametrize("count", [1, 2, 3, 7])
def test_combinations_are_added_and_excluded_pixels_stay_so(rng, count):
    planes, total = naive.planes(rng, count, (2, 30, 41)), naive.planes(rng, 4, (2, 30, 41), 0)
    matrix = rng.normal(size=(4, count))
    expected = total + np.tensordot(matrix, planes, 1)
    add_mixed(total, planes, matrix)
    assert_allclose(total, expected, atol=1e-5)
