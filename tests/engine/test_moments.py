import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose

from napari_bayesseg.engine import moments

SHAPES = [(1, 1, 1), (1, 9, 1), (1, 7, 150), (5, 6, 7)]


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("block", [(1, 1, 1), (1, 4, 4), (2, 4, 8)])
def test_block_moments(rng, shape, block):
    planes = naive.planes(rng, 3, shape)
    expected = naive.per_block(naive.moments, planes, block)
    assert_allclose(moments.block_moments(planes, block), expected, atol=1e-9)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("count", [1, 4])
def test_class_moments(rng, shape, count):
    planes, weights = naive.planes(rng, count, shape), rng.random((3, *shape), np.float32)
    expected = [naive.moments(planes, weight) for weight in weights]
    assert_allclose(moments.class_moments(planes, weights), expected, atol=1e-9)


def test_terms_of_an_excluded_pixel_do_not_count(rng):
    planes = naive.planes(rng, 2, (1, 6, 6), gaps=0)
    planes[-1, :, :3] = np.nan
    found = moments.block_moments(planes, (1, 8, 8)).ravel()
    assert_allclose(found, naive.moments(planes[:, :, 3:]))


def test_label_moments(rng):
    values, labels = rng.normal(size=(3, 5, 7)), rng.choice(np.uint8([0, 3, 255]), (3, 5, 7))
    expected = [naive.moments(values[None], labels == k) for k in range(256)]
    assert_allclose(moments.label_moments(values.T, labels.T), expected, atol=1e-12)


def test_moments_as_matrices(rng):
    values = np.vstack([np.ones(20), rng.normal(size=(3, 20))])
    vector = naive.moments(values[1:])
    assert len(vector) == moments.n_moments(3)
    assert_allclose(moments.as_matrices(vector), values @ values.T)
