"""Strokes on a model's own classes mend it."""

import numpy as np
import pytest
from scenes import levels, photograph, spots, strokes, wrong

import napari_bayesseg as bs


def well(seed):
    """Cells, a few of which are far brighter than the rest."""
    rng = np.random.default_rng(seed)
    truth = levels(spots(rng, (180, 180), 24, 10, kinds=6), 1, 3, 2, 2, 2, 2, 2).astype(np.uint8)
    return photograph(rng, levels(truth, 30, 200, 500)), truth


@pytest.fixture(scope="module")
def model():
    """It has met only the dim kind, and takes the bright one for that."""
    rng = np.random.default_rng(0)
    return bs.fit(photograph(rng, levels(spots(rng, (180, 180), 24, 10), 30, 200))).rename(
        2, "cell"
    )


@pytest.mark.parametrize("number", [1, 9], ids=["corrects", "adds"])
def test_a_stroke_reaches_the_places_like_it_and_classes_keep_their_names(tmp_path, model, number):
    (image, truth), (other, expected) = well(1), well(2)
    assert wrong(model.segment(other).labels, np.minimum(expected, 2)) < 0.02
    mended = model.corrected(image, scribbles=strokes(truth, {3: number}))
    assert mended.classes[:2] == model.classes and mended.n_classes == 2 + (number == 9)
    labels = mended.segment(other).labels
    for k, name in {1: 1, 2: 2, 3: number}.items():
        assert np.mean(labels[expected == k] == name) > 0.8
    mended.save(path := tmp_path / "model.json")
    assert bs.load_model(path) == mended


def test_strokes_that_agree_or_are_empty_change_nothing(model):
    image, truth = well(1)
    for drawn in (None, 0 * truth, strokes(truth, {1: 1, 2: 2})):
        assert model.corrected(image, scribbles=drawn) == model


def test_one_cell_painted_as_background_goes_and_its_like_stay():
    image, truth = well(1)
    drawn, plain = strokes(truth, {2: 1}, 9), bs.segment(image)
    result = bs.segment(image, scribbles=drawn)
    assert (result.labels[drawn > 0] == 1).all() and wrong(result.labels, plain.labels) < 0.02


def test_correcting_reports_progress_and_can_be_cancelled(model):
    (image, truth), calls = well(1), []
    drawn = strokes(truth, {3: 1})
    model.corrected(image, scribbles=drawn, progress=lambda done, _: calls.append(done))
    assert calls[0] == 0 and calls[-1] == 1 and calls == sorted(calls)
    with pytest.raises(bs.Cancelled):
        model.corrected(image, scribbles=drawn, progress=lambda *_: False)
    with pytest.raises(bs.InputError, match="1 channel, but the image has 2"):
        model.corrected(np.array([image, image]), axes="CYX", scribbles=drawn)
