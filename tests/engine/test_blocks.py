import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from napari_bayesseg.engine import blocks

shapes = pytest.mark.parametrize("shape", [(1, 1, 1), (1, 1, 9), (1, 13, 18), (5, 6, 7)])


def random_labels(rng, shape):
    return rng.choice(np.uint8([0, 1, 1, 2, 2, blocks.NONE]), shape)


@shapes
@pytest.mark.parametrize("block", [(1, 1, 1), (1, 4, 4), (2, 4, 2)])
def test_sums_cover_partial_blocks_and_means_only_whole_ones(rng, shape, block):
    planes = naive.planes(rng, 2, shape, gaps=0.02)
    sums = naive.per_block(lambda part: part.sum((1, 2, 3)), planes, block)
    assert_allclose(blocks.block_sums(planes, block), sums, atol=1e-4)
    z, y, x = np.floor_divide(shape, block)
    means = sums[:, :z, :y, :x] / np.prod(block)
    assert_allclose(blocks.block_means(planes, block), means, atol=1e-5)


@shapes
def test_boundary(rng, shape):
    labels = random_labels(rng, shape)
    assert_array_equal(blocks.boundary(labels), naive.boundary(labels))


@shapes
@pytest.mark.parametrize("reach", [(0, 2, 2), (1, 0, 2), (2, 2, 2)])
def test_box_sum_and_majority(rng, shape, reach):
    labels = random_labels(rng, shape)
    sums = [naive.window(labels, at, reach).sum() for at in np.ndindex(shape)]
    assert_array_equal(blocks.box_sum(labels.astype(int), reach).ravel(), sums)
    assert_array_equal(blocks.majority(labels, 3, reach), naive.majority(labels, 3, reach))


def test_a_unanimous_vote_of_125_does_not_overflow():
    labels = np.ones((5, 5, 5), np.uint8)
    labels[0, 0, 0] = 0
    assert (blocks.majority(labels, 2, (2, 2, 2)) == 1).all()


def test_enlarge(rng):
    labels = random_labels(rng, (2, 3, 4))
    expected = np.kron(labels, np.ones((1, 4, 2), np.uint8))[:, :10, :7]
    assert_array_equal(blocks.enlarge(labels, (1, 4, 2), (2, 10, 7)), expected)


@pytest.mark.parametrize(
    ("spacing", "depth", "expected"),
    [
        ((1, 1, 1), 1, (1, 8, 8)),
        ((1, 1, 1), 20, (8, 8, 8)),
        ((3.5, 1, 2), 20, (2, 8, 4)),
        ((100, 1, 1), 20, (1, 8, 8)),
    ],
)
def test_blocks_are_about_cubic(spacing, depth, expected):
    assert blocks.block_shape(8, spacing, depth) == expected


@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 29, 38), (7, 14, 19)])
@pytest.mark.parametrize("block", [(1, 1, 1), (1, 4, 4), (2, 4, 2)])
def test_settle_fixes_the_blocks_that_no_boundary_and_no_pixel_doubts(rng, shape, block):
    costs, grid = np.abs(naive.planes(rng, 3, shape, gaps=0.02)), blocks.grid_shape(shape, block)
    labels = (3 * np.indices(grid)[2] // grid[2]).astype(np.uint8)
    labels[rng.random(grid) < 0.05] = blocks.NONE
    expected = costs.copy()
    for at in np.argwhere(~naive.boundary(labels) & (labels != blocks.NONE)):
        part = expected[:, *map(slice, at * block, (at + 1) * block)]
        if not (part[labels[*at]] >= 2).any():
            part[:] = 0 * part + 9 * (np.arange(3) != labels[*at])[:, None, None, None]
    blocks.settle(costs, labels, block, 2, 9)
    assert_array_equal(costs, expected)


@shapes
@pytest.mark.parametrize("lag", [1, 3])
def test_contacts_count_each_pair_of_unlike_classes(rng, shape, lag):
    labels, expected = random_labels(rng, shape), np.zeros((3, 3))
    for at in np.ndindex(shape):
        for there in at + lag * np.eye(3, dtype=int):
            if (there < shape).all() and blocks.NONE != labels[at] != labels[*there] != blocks.NONE:
                expected[labels[at], labels[*there]] += 1
    assert_array_equal(blocks.contacts(labels, 3, lag), expected + expected.T)
