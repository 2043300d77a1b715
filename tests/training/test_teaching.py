"""Strokes on every class teach a model."""

import dask.array as da
import numpy as np
import pytest
import tifffile
from numpy.testing import assert_array_equal
from scenes import patches, photograph, spots, steps, strokes, textured, wrong
from scipy import ndimage

import napari_bayesseg as bs
from napari_bayesseg.methods.taught import adapted
from napari_bayesseg.preprocessing import filter_bank
from napari_bayesseg.training import teaching

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def lines(truth, every=40):
    """Ruled strokes that keep off the boundaries, numbered 3 and 7."""
    inner = ndimage.minimum_filter(truth, 5) == ndimage.maximum_filter(truth, 5)
    return (4 * truth - 1) * (inner & (np.indices(truth.shape)[-2] % every == every // 2))


def scene(seed, shape=(160, 180)):
    """An image, the numbers that it should get, and strokes."""
    rng = np.random.default_rng(seed)
    truth = patches(rng, shape, 2, 16)
    return textured(rng, truth), 4 * truth - 1, lines(truth)


@pytest.fixture(scope="module")
def taught():
    image, _, drawn = scene(0)
    return bs.segment(image, scribbles=drawn, n_classes=2)


@pytest.mark.parametrize("shape", [(160, 180), (8, 90, 100)], ids=str)
def test_the_numbers_that_are_drawn_are_the_classes(shape):
    image, truth, drawn = scene(0, shape)
    if len(shape) == 3:
        drawn[[0, 1, 3, 4, 6, 7]] = 0
    result = bs.segment(image, axes="ZYX"[-len(shape) :], scribbles=drawn, n_classes=2)
    assert result.features == "strokes" and result.classes.label.tolist() == [3, 7]
    assert_array_equal(result.labels[drawn > 0], drawn[drawn > 0])
    assert wrong(result.labels, truth) < 0.08 and not result.doubtful


def test_a_thin_class_survives(rng):
    truth = np.ones((128, 128), np.uint8)
    truth[10::20], truth[:, 15::30] = 2, 2
    image, drawn = steps(rng, truth, 0.2), np.zeros_like(truth)
    drawn[:50, :50] = truth[:50, :50]
    labels = bs.segment(image, scribbles=drawn, n_classes=2).labels
    assert min(np.mean(labels[truth == k] == k) for k in (1, 2)) > 0.9


@pytest.mark.parametrize("series", [False, True])
def test_each_class_may_be_drawn_on_another_image_or_frame(series):
    images, truths, drawn = map(list, zip(*map(scene, range(3)), strict=True))
    drawn = [drawn[0] * (drawn[0] == 3), 0 * drawn[1], drawn[2] * (drawn[2] == 7)]
    if series:
        model = bs.fit(np.array(images), axes="TYX", scribbles=np.array(drawn), n_classes=2)
    else:
        model = bs.fit(images, scribbles=[drawn[0], None, drawn[2]], n_classes=2)
    assert wrong(model.segment(images[1]).labels, truths[1]) < 0.1


def test_a_series_is_labelled_alike_by_the_fit_and_by_its_model():
    images, _, drawn = map(np.array, zip(*map(scene, range(2)), strict=True))
    drawn[0] = 0
    result = bs.segment(images, axes="TYX", scribbles=drawn, n_classes=2)
    assert_array_equal(result.labels[0], result.model.segment(images[0]).labels)


def test_a_lazy_image_is_taught_alike(taught):
    image, _, drawn = scene(0)
    lazy = bs.segment(da.from_array(image, 70), scribbles=da.from_array(drawn, 50), n_classes=2)
    assert isinstance(lazy.labels, da.Array) and lazy.model == taught.model
    assert_array_equal(lazy.labels, taught.labels)


def test_a_large_image_is_taught_from_the_windows_that_hold_strokes(monkeypatch):
    monkeypatch.setattr(teaching, "_WHOLE", 2**14)
    image, truth, drawn = scene(0, (200, 700))
    drawn[:, :400] = 0
    assert wrong(bs.segment(image, scribbles=drawn, n_classes=2).labels, truth) < 0.08


def test_a_saved_model_gives_the_labels_that_were_taught(tmp_path, taught):
    taught.model.save(path := tmp_path / "model.json")
    model, (image, _, drawn) = bs.load_model(path), scene(0)
    assert model == taught.model
    assert wrong(model.segment(image, scribbles=drawn).labels, taught.labels) < 2e-3


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.5, 0), (2, 300)])
def test_another_image_is_labelled_at_another_exposure(taught, gain, offset):
    image, truth, _ = scene(1)
    result = taught.model.segment(gain * image + offset)
    assert wrong(result.labels, truth) < 0.1 and not result.doubtful


def test_an_empty_well_stays_empty(rng):
    truth = spots(rng, (180, 180), 24, 10)
    cells = photograph(rng, np.where(truth > 1, 3000, 60))
    model = bs.fit(cells, scribbles=lines(truth), n_classes=2)
    assert (model.segment(photograph(rng, np.full(truth.shape, 20))).labels == 3).all()


def test_classes_follow_a_new_frame_only_as_far_as_it_shows_them(rng, taught):
    mixture = taught.model.classifier.mixture
    means, still = mixture.gaussians.means, np.zeros((mixture.n_features, 1))
    drift = np.eye(mixture.n_features)[0] * 0.2
    first_alone = (means[0] + drift)[:, None] + rng.normal(0, 0.01, (mixture.n_features, 500))
    moves = adapted(mixture, first_alone, still).gaussians.means - means
    assert 0.1 < moves[0, 0] < 0.2 and np.abs(moves[1]).max() < 1e-9
    as_taught = np.hstack([first_alone, -first_alone])
    assert np.abs(adapted(mixture, as_taught, still).gaussians.means - means).max() < 1e-9


def test_a_taught_model_runs_in_a_batch(tmp_path, taught):
    image, truth, _ = scene(1)
    tifffile.imwrite(tmp_path / "next.tif", image.astype(np.float32))
    taught.model.save(path := tmp_path / "model.json")
    bs.run_batch(tmp_path / "next.tif", tmp_path / "out", model=path)
    assert wrong(tifffile.imread(tmp_path / "out" / "next_labels.ome.tif"), truth) < 0.1


def test_dabs_that_show_little_of_their_classes_are_no_cause_for_doubt(rng):
    truth = patches(rng, (160, 180), 3, 8)
    image = textured(rng, truth)
    result = bs.segment(image, scribbles=strokes(truth, {1: 1, 2: 2, 3: 3}), n_classes=3)
    assert not result.doubtful and not result.model.segment(image).doubtful


def test_dabs_on_classes_that_brightness_parts_teach_them_up_to_their_edges(rng):
    truth = patches(rng, (128, 128), 3, 8)
    drawn = strokes(truth, {1: 1, 2: 2, 3: 3})
    result = bs.segment(steps(rng, truth, 0.1), scribbles=drawn, n_classes=3)
    assert result.features == "strokes" and wrong(result.labels, truth) < 0.03


def test_an_image_of_something_else_is_doubted(rng, taught):
    assert taught.model.segment(steps(rng, patches(rng, (160, 180), 3), 0.05)).doubtful


def test_a_teacher_filters_once_and_agrees_with_segment(monkeypatch, taught):
    (image, _, drawn), calls, respond = scene(0), [], filter_bank.Bank.respond
    monkeypatch.setattr(filter_bank.Bank, "respond", lambda *a: calls.append(1) or respond(*a))
    teacher, buffer = bs.Teacher(image), drawn * (np.arange(160) < 80)[:, None]
    first, fewer = teacher.segment(buffer), buffer.copy()
    image[:], buffer[:] = 0, drawn
    second = teacher.segment(buffer)
    assert len(calls) == 1 and first.model != second.model == taught.model
    assert_array_equal(second.labels, taught.labels)
    assert_array_equal(first.scribbles, fewer)


def test_strokes_that_cannot_teach_are_refused():
    image, truth, drawn = scene(0)
    for mask, marks, message in [
        (None, 0 * drawn, "hold 0 of the two"),
        (None, drawn > 0, "hold 1 of the two"),
        (None, drawn[1:], "has shape"),
        (None, None, "hold 0 of the two"),
        (truth == 3, drawn, "class 7 lie only on pixels that are left out"),
    ]:
        with pytest.raises(bs.InputError, match=message):
            bs.Teacher(image, mask=mask).segment(marks)


def test_uncertainty_marks_the_wrong_pixels_and_no_stroke(taught):
    _, truth, drawn = scene(0)
    uncertainty, mistaken = taught.uncertainty, taught.labels != truth
    assert not uncertainty[drawn > 0].any()
    assert uncertainty[mistaken].mean() > 2 * uncertainty[~mistaken].mean()
    assert 1 / 3 < uncertainty.mean() / mistaken.mean() < 3
