import itertools

import numpy as np
import pytest
from cells import waves
from scipy import ndimage

from napari_bayesseg.engine.basins import MergeRule, Passes, find_basins, merge_basins
from napari_bayesseg.engine.distance import distance
from napari_bayesseg.engine.runs import Runs

MOVES = [move for move in itertools.product((-1, 0, 1), repeat=3) if any(move)]


@pytest.mark.parametrize("shape", [(1, 1, 30), (1, 30, 1), (1, 50, 60), (14, 20, 25)])
@pytest.mark.parametrize("spacing", [(1, 1, 1), (2.5, 1, 1.3)])
@pytest.mark.parametrize("size", [0, 2])
@pytest.mark.parametrize("limit", [3, 99])
def test_distance_matches_scipy(shape, spacing, size, limit):
    mask = waves(shape, size) > -0.7
    mask.flat[7] = False
    expected = np.minimum(ndimage.distance_transform_edt(mask, spacing), limit)
    np.testing.assert_allclose(distance(mask, spacing, limit), expected, rtol=1e-4)
    box = tuple(slice(n // 3, n - n // 4) for n in shape)
    np.testing.assert_allclose(distance(mask, spacing, limit, box), expected[box], rtol=1e-4)


def test_basins_and_passes_match_a_slow_climb():
    spacing = np.array([2.0, 1, 1])
    heights = np.pad(waves((5, 14, 16), 0.8).clip(0), 1).astype(np.float32)
    basins, summits, passes = find_basins(heights, heights > 0, spacing)
    highest = {}
    for pixel in map(tuple, np.argwhere(heights)):
        around = [tuple(np.add(pixel, move)) for move in MOVES]
        slopes = [heights[near] - heights[pixel] for near in around] / np.linalg.norm(
            MOVES * spacing, axis=1
        )
        if slopes.max() > 0:
            assert basins[pixel] == basins[around[slopes.argmax()]]
        else:
            assert np.unravel_index(summits[basins[pixel] - 1], heights.shape) == pixel
        for near in around:
            if basins[near] > basins[pixel]:
                pair = (basins[pixel], basins[near])
                highest[pair] = max(highest.get(pair, 0), min(heights[pixel], heights[near]))
    order = np.argsort(passes.heights)
    found = dict(zip(map(tuple, np.sort(passes.pairs[order])), passes.heights[order], strict=True))
    assert found == highest


def test_no_pixel_climbs_out_of_its_zone():
    heights, zones = waves((1, 30, 40), 3).astype(np.float32), 1 + (waves((1, 30, 40), 2, 1) > 0)
    basins, summits, _ = find_basins(heights, zones, (1, 1, 1))
    assert np.array_equal(zones.flat[summits][basins - 1], zones)


def moments(masks):
    return np.array([Runs.of(mask).moments().sum(-1)[np.triu_indices(4)] for mask in masks])


def test_basins_merge_over_high_passes_and_when_tiny():
    passes = Passes(np.int32([[0, 1], [1, 2], [2, 3]]), np.float32([9, 5, 1]))
    rule = MergeRule(typical=100, depth=0.2, slope=0, least=0, shape=0, slack=0, fragment=0.1)
    sums = moments(np.ones((1, 1, n), bool) for n in (50, 50, 100, 5))
    assert merge_basins(passes, np.full(4, 10), sums, rule).tolist() == [0, 0, 2, 2]


@pytest.mark.parametrize("shape", [(1, 20, 30), (8, 9, 10)])
@pytest.mark.parametrize("seed", range(3))
def test_the_evidence_of_shape_matches_the_covariances(shape, seed):
    one, two = waves(shape, 2, seed) > 0.5, waves(shape, 2, seed) < -0.5

    def ellipse(mask):
        return np.linalg.det(np.cov(np.nonzero(mask), bias=True) + np.eye(3) / 12) ** 0.5

    evidence = 0.5 + np.log(ellipse(one | two) / (ellipse(one) + ellipse(two)))
    passes = Passes(np.int32([[0, 1]]), np.float32([5]))
    for margin, group in ((1e-4, [0, 0]), (-1e-4, [0, 1])):
        rule = MergeRule(1, evidence + margin, 0, -9, 1, 0, 0)
        assert merge_basins(passes, np.full(2, 10), moments([one, two]), rule).tolist() == group
