"""Each cause of doubt, on an image that shows it."""

import numpy as np
import pytest
from scenes import levels, patches, photograph, spots

import napari_bayesseg as bs
from napari_bayesseg.tiling.quality import CAUSES

FIELD = (180, 180)


def well(seed, *values):
    rng = np.random.default_rng(seed)
    return photograph(rng, levels(spots(rng, FIELD, 24, 10, len(values) - 1), *values))


def slide(seed, *colours):
    rng = np.random.default_rng(seed)
    truth = patches(rng, FIELD, len(colours))
    return rng.normal(np.array(colours)[truth - 1], 4).clip(0, 255).astype(np.uint8)


def cases(cause):
    """An image to fit, a retake of it, and an image with that cause."""
    if cause == "strays":
        usual = (130, 90, 60), (230, 230, 230)
        return (
            slide(0, *usual),
            slide(1, *usual),
            slide(1, *usual * 2, (60, 200, 60), (250, 20, 250)),
        )
    odd = {
        "blank": np.full(FIELD, 260, np.uint16),
        "moved": well(1, 30, 1500),
        "between": well(1, 30, 95, 85, 230),
        "inverted": well(1, 230, 30),
    }
    return well(0, 30, 230), well(1, 30, 230), odd[cause]


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_is_doubted_and_named(cause):
    fitted, retake, odd = cases(cause)
    model = bs.fit(fitted)
    usual, result = model.segment(retake), model.segment(odd)
    assert not usual.doubtful and usual.notes == []
    assert result.doubtful and CAUSES[cause] in " ".join(result.notes)
