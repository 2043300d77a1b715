import pickle
from types import SimpleNamespace

import dask.array as da
import numpy as np
import pandas as pd
import psutil
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scenes import patches, steps, wrong

import napari_bayesseg as bs
from napari_bayesseg.inputs import source

METHODS = ["auto", "descent", "mdl", "hmrf"]
either = pytest.mark.parametrize("hold", [np.asarray, da.from_array], ids=["eager", "lazy"])


@pytest.fixture
def truth(rng):
    return patches(rng, (90, 110), 3)


@pytest.fixture
def image(rng, truth):
    return steps(rng, truth, 0.2)


@either
@pytest.mark.parametrize("dtype", ["u2", "i4", "f4", "f8"])
def test_the_class_table_is_what_numpy_measures(rng, hold, dtype):
    truth = patches(rng, (2, 3, 300, 60), 2, (0, 1, 8, 8))
    truth[1] = 1
    data = np.array([steps(rng, truth, 0.2), 3 * steps(rng, truth, 0.3)], dtype)
    image = bs.Image(hold(data), "CTZYX", (2, 0.5, 0.25), "um", channel_names=("DAPI", "GFP"))
    result = bs.segment(image, mask=np.tri(300, 60))
    assert result.classes[["frame", "label"]].values.tolist() == [[0, 1], [0, 2], [1, 1], [1, 2]]
    labels, rows = np.asarray(result.labels), list(result.classes.itertuples())
    for row in rows[:3]:
        values = data[:, row.frame, labels[row.frame] == row.label].astype(float)
        assert row.pixels == values.shape[1] == 4 * row.volume_um3
        assert row.fraction == pytest.approx(row.pixels / (3 * np.tri(300, 60).sum()))
        assert_allclose([row.mean_DAPI, row.mean_GFP], values.mean(1))
        assert_allclose([row.sd_DAPI, row.sd_GFP], values.std(1))
    assert rows[3].pixels == 0 and np.isnan(rows[3].mean_GFP)


def test_a_size_is_given_only_as_far_as_it_is_calibrated(image):
    model = bs.fit(image)
    images = (
        bs.Image(image, "YX"),
        bs.Image(image, "YX", (2, 3)),
        bs.Image(image, "YX", (2, 3), "um"),
    )
    plain, scaled, known = (model.segment(image).classes for image in images)
    assert list(plain) == ["label", "name", "pixels", "fraction", "mean_intensity", "sd_intensity"]
    assert scaled.area.tolist() == known.area_um2.tolist() == (6 * known.pixels).tolist()


def test_a_huge_value_in_one_class_leaves_the_others_exact(image):
    model, hot = bs.fit(image), image.astype(np.float32)
    hot[:3, :3] = np.finfo(np.float32).max
    result = model.segment(hot)
    own = hot[result.labels == 2].astype(float)
    assert_allclose(
        result.classes.loc[1, ["mean_intensity", "sd_intensity"]].tolist(), [own.mean(), own.std()]
    )


def test_the_histogram_is_the_sum_of_its_classes(image):
    result = bs.segment(image)
    table = result.histogram()
    assert table.pixels.sum() == pytest.approx(image.size, rel=0.002)
    assert np.abs(table[[1, 2, 3]].sum(axis=1) - table.pixels).sum() < 0.1 * image.size
    assert_allclose(table.value[table[[1, 2, 3]].idxmax()], [1000, 1100, 1200], atol=5)
    for channel in (1, -1, "red"):
        with pytest.raises(bs.InputError, match="no channel"):
            result.histogram(channel)


@pytest.mark.parametrize("method", METHODS)
def test_the_scores_mark_the_chosen_count(image, method):
    result = bs.segment(image, method=method, max_classes=5)
    scores, column = result.scores, "MDL" if method in ("mdl", "hmrf") else "H_s"
    assert scores.n_classes.tolist() == [1, 2, 3, 4, 5] and scores[column].notna().all()
    assert (
        scores.query("chosen").n_classes.item() == result.n_classes == scores[column].argmin() + 1
    )
    assert scores.query("chosen").reason.item()
    given = bs.fit(image, method=method, n_classes=2).scores
    chosen = given.query("chosen")[["n_classes", "reason"]]
    assert chosen.values.tolist() == [[2, "the count was given"]]


@either
@pytest.mark.parametrize("missing", [np.nan, np.inf, np.finfo(float).min])
def test_missing_values_are_left_out_and_noted(image, hold, missing):
    holed = np.where(np.arange(110) < 11, missing, image)
    result = bs.segment(hold(holed))
    assert not np.asarray(result.labels)[:, :11].any()
    assert wrong(result.labels[:, 11:], bs.segment(image[:, 11:]).labels) < 0.005
    assert result.notes == ["10% of the pixels are NaN or infinite and were left out."]


def test_notes_say_what_else_was_left_out(image):
    outside = np.broadcast_to(np.arange(110) < 22, image.shape)
    for arguments, note in [
        ({"image": image, "mask": ~outside}, "20% of the pixels are masked"),
        ({"image": np.ma.array(image, mask=outside)}, "20% of the pixels are masked"),
        ({"image": np.dstack([image] * 3 + [255 * ~outside])}, "20% of the pixels are transparent"),
        ({"image": np.array([image, 0 * image]), "axes": "CYX"}, "left out: c1."),
    ]:
        (found,) = bs.segment(**arguments).notes
        assert note in found
    assert "at its limit of 2" in bs.segment(image, max_classes=2).notes[0]


@pytest.mark.parametrize("method", METHODS)
def test_progress_rises_to_one_and_any_call_can_cancel(rng, method):
    series, calls = steps(rng, patches(rng, (2, 40, 700), 2, (0, 6, 6)), 0.2), []

    def run(progress):
        return bs.segment(series, axes="TYX", method=method, max_classes=3, progress=progress)

    first = run(lambda done, stage: calls.append(done))
    assert calls[0] == 0 and calls[-1] == 1 and np.diff(calls).min() > -1e-9
    for count in range(0, len(calls), 3):
        answers = iter([True] * count + [False])
        with pytest.raises(bs.Cancelled):
            run(lambda *_, answers=answers: next(answers))
    assert_array_equal(run(None).labels, first.labels)


@pytest.mark.parametrize("name", ["scales", "probabilities", "uncertainty", "classes", "misfit"])
def test_a_cancelled_attribute_can_be_asked_for_again_and_is_then_kept(image, name):
    result, calls = bs.segment(image), []
    with pytest.raises(bs.Cancelled):
        result.compute(name, progress=lambda *_: False)
    result.compute(name, progress=lambda done, _: calls.append(done))
    assert calls[-1] == 1 and result.compute(name, progress=lambda *_: False) is result
    with pytest.raises(bs.InputError, match="no attribute 'area'"):
        result.compute("area")


def test_what_memory_cannot_hold_is_refused_with_the_lazy_way(image, monkeypatch):
    model, vast = bs.fit(image), np.broadcast_to(image, (10**6, *image.shape))
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=2e9))
    with pytest.raises(bs.InputError, match=r"9\.9 GB of memory, and 2\.0 GB is free.*dask"):
        model.segment(vast, axes="TYX")


@either
@pytest.mark.parametrize("method", METHODS)
def test_labels_in_a_window_are_that_part_of_the_labels(rng, hold, method):
    image = steps(rng, patches(rng, (60, 2, 12, 70), 2, (6, 0, 3, 6)), 0.4)
    result = bs.segment(hold(image), axes="YTZX", method=method, n_classes=2)
    labels = np.asarray(result.labels)
    for window in (
        np.s_[13:50, 1:2, 5:6, -30:],
        np.s_[:, :, :, :],
        np.s_[50:999, :, 3:, 5:5],
        np.s_[::-2, :, 1::3, 40:9],
        np.s_[::-2, :, 1::3],
    ):
        found = result.labels_in(window)
        assert found.shape == labels[window].shape
        assert np.count_nonzero(found != labels[window]) <= 0.001 * found.size


@either
def test_an_edited_model_gives_the_same_without_labelling_again(image, hold):
    result = bs.segment(hold(image)).compute("scales", "foreground", "classes", "notes")
    model = result.model.merge([1, 3], "outer").with_foreground([2]).with_denominator([1])
    edited, fresh = result.with_model(model), model.segment(image)
    for name in ("labels", "foreground", "probabilities"):
        assert_array_equal(np.asarray(getattr(edited, name)), getattr(fresh, name))
    assert_array_equal(np.asarray(edited.scales[4]), fresh.scales[4])
    pd.testing.assert_frame_equal(edited.classes, fresh.classes)
    with pytest.raises(bs.InputError, match="not an edit"):
        result.with_model(bs.fit(image, n_classes=2))


@either
def test_undoing_a_merge_brings_the_classes_back(image, hold):
    result = bs.segment(hold(image))
    undone = (
        result.with_model(result.model.merge([1, 2])).compute("scales").with_model(result.model)
    )
    assert_array_equal(np.asarray(undone.labels), np.asarray(result.labels))
    assert_array_equal(np.asarray(undone.scales[2]), np.asarray(result.scales[2]))


@either
def test_corrected_labels_are_what_the_tables_measure(image, truth, hold):
    result, painted = bs.segment(hold(image)), truth.astype(np.int64)
    painted[:30], painted[30:40] = 2, 0
    corrected = result.with_labels(painted)
    assert corrected.classes.pixels.tolist() == np.bincount(painted.ravel())[1:].tolist()
    assert corrected.classes.mean_intensity[1] == pytest.approx(image[painted == 2].mean())
    assert_array_equal(corrected.labels_in(np.s_[20:50, :]), painted[20:50])
    merged = corrected.with_model(result.model.merge([2, 3]))
    assert merged.classes.pixels.tolist() == [np.sum(painted == 1), np.sum(painted > 1)]
    with pytest.raises(bs.InputError, match="has shape"):
        result.with_labels(painted[1:])


def test_a_result_can_be_pickled(image):
    result = bs.segment(image)
    assert pickle.loads(pickle.dumps(result)).classes.equals(result.classes)


def test_an_empty_class_and_a_constant_image_are_noted(rng, truth, image):
    model = bs.fit(image).rename(3, "bright")
    assert model.segment(steps(rng, np.minimum(truth, 2), 0.2)).notes == ["No pixel is in bright."]
    for result in (bs.segment(0 * image + 7), model.segment(0 * image + 1000)):
        assert np.ptp(result.labels) == 0 and not result.foreground.any() and result.doubtful
        assert "one value throughout" in " ".join(result.notes)


def test_a_refilled_buffer_does_not_change_a_result(image, truth):
    buffer, mask = image.copy(), truth > 0
    result, expected = bs.segment(buffer, mask=mask), bs.segment(image)
    buffer[:], mask[:40] = image[::-1], False
    assert_array_equal(result.probabilities, expected.probabilities)
    assert result.classes.equals(expected.classes)


@pytest.mark.parametrize("name", ["classes", "probabilities", "scales", "misfit", "histogram"])
def test_a_buffer_too_large_to_copy_is_watched(image, monkeypatch, name):
    monkeypatch.setattr(source, "_MOST_COPIED", image.nbytes - 1)
    result = bs.segment(image).compute("uncertainty")
    kept, edited = result.uncertainty, result.with_model(result.model.merge([1, 2]))
    image[:] = image[::-1]
    for stale in (result, edited, result.with_labels(result.labels)):
        with pytest.raises(bs.InputError, match="has changed since"):
            stale.histogram() if name == "histogram" else getattr(stale, name)
    assert result.uncertainty is kept
    assert_array_equal(result.foreground, np.isin(result.labels, result.model.object_labels))
