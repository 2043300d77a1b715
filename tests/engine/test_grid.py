import numpy as np
import pytest

from napari_bayesseg.engine import grid


def covered(shape, boxes):
    counts = np.zeros(shape, int)
    for box in boxes:
        counts[box] += 1
    return counts


@pytest.mark.parametrize("seed", range(20))
def test_tiles_cover_a_frame_once_and_samples_are_whole_distinct_tiles(seed):
    rng = np.random.default_rng(seed)
    shape, size = (tuple(rng.integers(1, most, 3).tolist()) for most in (40, 12))
    tiles = grid.divide(tuple(slice(0, n) for n in shape), size)
    assert (covered(shape, tiles) == 1).all()
    assert (np.array([grid.extent(tile) for tile in tiles]) < 2 * np.array(size)).all()
    samples = grid.spread(shape, size, 8)
    assert len(set(map(str, samples))) == len(samples) >= min(8, len(tiles))
    assert all(grid.extent(box) == tuple(np.minimum(size, shape)) for box in samples)
    whole = tuple(np.multiply(shape, size).tolist())  # no tile is moved in from the border
    assert covered(whole, grid.spread(whole, size, 8)).max() == 1
