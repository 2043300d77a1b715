import itertools

import numpy as np
import pytest
from cells import waves
from scipy import ndimage

from napari_bayesseg.engine.basins import MergeRule, Passes, find_basins, merge_basins
from napari_bayesseg.engine.distance import distance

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


def test_basins_and_passes_match_a_slow_climb():
    spacing = np.array([2.0, 1, 1])
    heights = np.pad(waves((5, 14, 16), 0.8).clip(0), 1).astype(np.float32)
    basins, summits, passes = find_basins(
        heights, np.flatnonzero(heights), np.zeros(0, int), spacing
    )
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


def test_basins_merge_over_high_passes_and_when_tiny():
    passes = Passes(np.int32([[0, 1], [1, 2], [2, 3]]), np.float32([9, 5, 1]))
    rule = MergeRule(typical=100, share=0.8, slope=0, most=1, slack=0, fragment=0.1)
    group = merge_basins(passes, np.full(4, 10), np.array([50, 50, 100, 5]), rule)
    assert group.tolist() == [0, 0, 2, 2]
