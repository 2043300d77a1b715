import numpy as np
import pytest
from skimage.graph import MCP_Geometric

from napari_bayesseg.engine.fronts import spread_seeds


@pytest.mark.parametrize("shape", [(1, 1, 30), (1, 40, 50), (9, 12, 14)])
@pytest.mark.parametrize("seed", range(3))
def test_each_pixel_goes_to_its_cheapest_seed(shape, seed):
    rng, spacing = np.random.default_rng(seed), (2.5, 1, 1.2)
    costs, free = rng.lognormal(0, 1, shape), rng.random(shape) < 0.8
    seeds = np.zeros(shape, int)
    seeds.flat[rng.choice(seeds.size, 4, replace=False)] = [1, 2, 3, 4]
    totals = []
    for k in range(1, 5):
        open_costs = np.where((free & (seeds == 0)) | (seeds == k), costs, np.inf)
        paths = MCP_Geometric(open_costs, sampling=spacing)
        totals.append(paths.find_costs(np.argwhere(seeds == k))[0])
    expected = np.where(np.isfinite(totals).any(0), 1 + np.argmin(totals, 0), 0)
    assert np.array_equal(spread_seeds(seeds, costs, free, spacing), expected)
