import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from napari_bayesseg.engine.lanes import WIDTH, filled, if_greater, load, store


@numba.njit(boundscheck=True)
def blend(values, flags, start, out, whole):
    one, other = load(values, start), load(flags, start)
    one += other
    store(out, start, if_greater(one, filled(1), one * one, other / one))
    store(whole, start, other + filled(254))


@pytest.mark.parametrize("start", [0, 3])
def test_lanes_compute_as_numpy_does_and_touch_nothing_else(rng, start):
    values, flags = rng.normal(size=WIDTH + 3).astype(np.float32), rng.random(WIDTH + 3) < 0.5
    out, whole = np.zeros_like(values), np.zeros(len(values), np.uint8)
    blend(values, flags, start, out, whole)
    inside, total = np.isin(range(len(values)), range(start, start + WIDTH)), values + flags
    assert_array_equal(out, inside * np.where(total > 1, total * total, flags / total))
    assert_array_equal(whole, inside * (254 + flags))


@pytest.mark.parametrize("start", [-1, 1])
def test_bounds_checks_see_lanes(start):
    values = np.ones(WIDTH, np.float32)
    with pytest.raises(IndexError):
        blend(values, values > 0, start, values, np.zeros(WIDTH, np.uint8))
