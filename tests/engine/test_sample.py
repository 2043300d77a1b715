import numpy as np
import pytest

from napari_bayesseg.engine.sample import weighted_median


@pytest.mark.parametrize("count", [1, 2, 7, 1000])
@pytest.mark.parametrize("unit", [1e-20, 1, 1e20])
def test_the_weighted_median_matches_numpy(rng, count, unit):
    values = (unit * rng.exponential(size=count)).astype(np.float32)
    weights = rng.integers(1, 9, count) * (np.arange(count) % 3 != 1)
    assert weighted_median(values, weights) == np.quantile(
        values, 0.5, weights=weights, method="inverted_cdf"
    )


@pytest.mark.parametrize("count", [0, 5])
def test_no_weight_gives_zero(count):
    assert weighted_median(np.ones(count), np.zeros(count)) == 0
