import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scenes import patches, steps, strokes, wrong

import napari_bayesseg as bs

methods = pytest.mark.parametrize("method", ["auto", "descent", "mdl", "hmrf"])


@pytest.fixture
def truth(rng):
    """Regions of whole blocks, since to the descent the blocks on a border are a class."""
    return patches(rng, (30, 33), 3, 2.5).repeat(4, 0).repeat(4, 1)


@methods
@pytest.mark.parametrize("n_classes", [None, 3])
@pytest.mark.parametrize(
    ("names", "expected"),
    [({1: 9, 2: 200, 3: 4}, [9, 200, 4]), ({2: 8}, [1, 8, 2]), ({1: 2, 2: 7}, [2, 7, 1])],
    ids=["all", "one", "two"],
)
def test_scribbles_name_classes_and_the_rest_is_found(
    rng, truth, method, n_classes, names, expected
):
    image, drawn = steps(rng, truth, 0.15), strokes(truth, names)
    result = bs.segment(image, method=method, scribbles=drawn, n_classes=n_classes)
    assert result.classes.label.tolist() == sorted(expected)
    assert wrong(result.labels, np.take(expected, truth - 1)) < 0.03
    assert wrong(result.model.segment(image).labels, result.labels) < 1e-3


@methods
def test_a_pixel_keeps_its_scribble_against_the_evidence(rng, truth, method):
    drawn = strokes(truth, {1: 1, 3: 3})
    drawn[strokes(truth, {2: 1}, length=3) > 0] = 3
    result = bs.segment(steps(rng, truth, 0.15), method=method, scribbles=drawn)
    assert_array_equal(result.labels[drawn > 0], drawn[drawn > 0])
    assert_array_equal(result.probabilities.argmax(0)[drawn > 0] + 1, drawn[drawn > 0])
    assert wrong(result.labels, truth) < 0.03


@methods
def test_one_label_can_cover_two_classes(rng, truth, method):
    drawn = strokes(truth, {1: 5, 2: 6, 3: 5})
    result = bs.segment(steps(rng, truth, 0.15), method=method, scribbles=drawn)
    assert result.n_classes == 2 and wrong(result.labels, 5 + (truth == 2)) < 0.02


@methods
@pytest.mark.parametrize("length", [30, 200])
def test_two_labels_split_what_would_be_one_class(rng, truth, method, length):
    image = rng.normal(np.take([0, 10, 14], truth - 1))
    assert (
        wrong(bs.segment(image, method=method, max_classes=2).labels, np.minimum(truth, 2)) < 0.02
    )
    drawn = strokes(truth, {2: 2, 3: 3}, length)
    result = bs.segment(image, method=method, max_classes=2, scribbles=drawn)
    assert result.n_classes == 3 and wrong(result.labels, truth) < 0.03


@methods
def test_a_dab_makes_a_class_of_something_too_rare_to_be_sampled(rng, method):
    truth = np.tile(np.uint8([1, 2]).repeat(448), (900, 1))
    truth[100:112, 700:712] = truth[803:815, 41:53] = 9
    drawn = np.zeros_like(truth)
    drawn[103:108, 703:708] = 9
    labels = bs.segment(steps(rng, truth.clip(0, 3), 0.1), method=method, scribbles=drawn).labels
    assert wrong(labels, truth) < 1e-4 and (labels[803:815, 41:53] == 9).mean() > 0.9


@methods
def test_a_given_count_leaves_no_room_for_unnamed_classes(rng, truth, method):
    drawn = strokes(truth, {2: 1, 3: 2})
    result = bs.segment(steps(rng, truth, 0.15), method=method, scribbles=drawn, n_classes=2)
    assert result.n_classes == 2
    assert wrong(result.labels[truth > 1], truth[truth > 1] - 1) < 0.03


def test_scribbles_on_one_late_frame_name_the_whole_series(rng, truth):
    series = steps(rng, np.array([truth] * 30), 0.2)
    drawn = np.zeros(series.shape, np.int64)
    drawn[17] = strokes(truth, {1: 3, 3: 1})
    assert wrong(bs.segment(series, axes="TYX", scribbles=drawn).labels, 4 - truth) < 0.01


def test_scribbles_that_are_empty_or_masked_out_change_nothing(rng, truth):
    image, drawn = steps(rng, truth, 0.3), strokes(truth, {1: 7})
    plain = bs.segment(image, mask=drawn == 0).labels
    for scribbles in (0 * drawn, drawn):
        assert_array_equal(bs.segment(image, mask=drawn == 0, scribbles=scribbles).labels, plain)


@pytest.mark.parametrize("value", [-1, 256, 1.5, np.nan])
def test_a_scribble_that_is_no_class_number_is_refused(rng, truth, value):
    with pytest.raises(bs.InputError, match="whole numbers from 1 to 255"):
        bs.segment(steps(rng, truth, 0.3), scribbles=np.where(truth == 1, value, 0))


def test_more_labels_than_classes_are_refused(rng, truth):
    with pytest.raises(bs.InputError, match="name 3 classes, and at most 2"):
        bs.segment(steps(rng, truth, 0.3), scribbles=truth, n_classes=2)
