"""Each cause of doubt, on an image that shows it."""

import numpy as np
import pytest
from scenes import levels, patches, photograph, spots, steps

import napari_bayesseg as bs
from napari_bayesseg.tiling.quality import CAUSES

FIELD = (180, 180)


def well(seed, *values):
    rng = np.random.default_rng(seed)
    return photograph(rng, levels(spots(rng, FIELD, 24, 10, len(values) - 1), *values))


def cases(cause):
    """A model, a retake of its image, and an image with that cause."""
    if cause == "strays":
        rng = np.random.default_rng(0)
        fitted, retake, noisy = (
            steps(rng, patches(rng, FIELD, 2), sd) for sd in (0.05, 0.05, 0.15)
        )
        return bs.fit(fitted, method="hmrf", n_classes=2), retake, noisy
    odd = {
        "blank": np.full(FIELD, 260, np.uint16),
        "moved": well(1, 30, 1000),
        "between": well(1, 30, 95, 85, 230),
        "groundless": well(1, 230, 30),
    }
    return bs.fit(well(0, 30, 230)), well(1, 30, 230), odd[cause]


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause_is_doubted_and_named(cause):
    model, retake, odd = cases(cause)
    usual, result = model.segment(retake), model.segment(odd)
    assert not usual.doubtful and usual.notes == []
    assert result.doubtful and CAUSES[cause] in " ".join(result.notes)


def test_a_specimen_that_fills_the_field_at_the_objects_level_is_doubted():
    rng = np.random.default_rng(0)
    grains = levels(spots(rng, FIELD, 24, 8, 2), 230, 150, 310)
    result = bs.fit(well(0, 30, 230)).segment(photograph(rng, grains))
    assert result.doubtful and CAUSES["groundless"] in " ".join(result.notes)


def test_no_valley_is_needed_between_classes_that_are_merged():
    image = bs.samples.immunohistochemistry().image
    result = bs.segment(image, n_classes=8, features="intensity", colour="density", shading=False)
    colours = result.classes.set_index("label")
    brown = colours.index[colours["mean_red"] > colours["mean_blue"] + 10].tolist()
    assert result.with_model(result.model.merge(brown, "DAB")).misfit < result.misfit / 2
