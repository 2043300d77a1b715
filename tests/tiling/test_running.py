"""However an image is divided or held, the result is the same."""

import pickle

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from scenes import lamp, levels, patches, photograph, spots, steps, strokes, textured, wrong

import napari_bayesseg as bs
from napari_bayesseg.engine import grid

METHODS = ["auto", "descent", "mdl", "hmrf"]
ARRAYS = ["labels", "probabilities", "uncertainty", "foreground", "shading"]
HOLDERS = {
    "dask": lambda array: da.from_array(array, 50),
    "graph": lambda array: da.from_array(array, 70).map_blocks(np.copy),
    "zarr": lambda array: zarr.array(array, chunks=[min(n, 64) for n in array.shape]),
}


@pytest.fixture
def small_tiles(monkeypatch):
    """Many tiles and chunks in a small image."""
    monkeypatch.setattr(grid, "_PLANE_TILE", (1, 32, 64))
    monkeypatch.setattr(grid, "_VOLUME_TILE", (16, 16, 32))
    monkeypatch.setattr(grid, "_PLANE_CHUNK", (1, 64, 64))
    monkeypatch.setattr(grid, "_VOLUME_CHUNK", (16, 32, 32))
    monkeypatch.setattr(grid, "_WIDE_MARGIN", 999)


def assert_same(one, other):
    assert one.model == other.model and one.scales.keys() == other.scales.keys()
    for name in ARRAYS:
        mine, theirs = getattr(one, name), getattr(other, name)
        assert (mine is None) == (theirs is None)
        if mine is not None:
            assert mine.dtype == theirs.dtype
            assert_allclose(np.asarray(mine, float), np.asarray(theirs, float), 1e-6, 1e-6, name)
    for size, labels in one.scales.items():
        assert_array_equal(np.asarray(labels), other.scales[size])
    pd.testing.assert_frame_equal(one.classes, other.classes)
    pd.testing.assert_frame_equal(one.histogram(), other.histogram())
    assert one.misfit == other.misfit


def shaded(rng, shape):
    truth = spots(rng, shape, shape[0] // 6, 10, kinds=2)
    return photograph(rng, levels(truth, 100, 170, 290) * lamp(shape, 0.5)), truth


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("axes", ["YX", "TYX", "ZYX"])
def test_the_thread_count_changes_nothing(rng, method, axes):
    image = shaded(rng, (600, 700))[0]
    image = image if axes == "YX" else image.reshape(6, 100, 700)
    results = []
    try:
        for count in (1, 3):
            bs.set_threads(count)
            result = bs.segment(image, axes=axes, method=method, max_classes=4)
            results.append(result.compute(*ARRAYS, "scales", "classes", "misfit"))
            assert len(result.scores) == 4
    finally:
        bs.set_threads(None)
    assert_same(*results)
    assert_array_equal(*(result.probabilities for result in results))


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("method", METHODS)
def test_a_lazy_image_gives_the_same_products(rng, holder, method):
    image = shaded(rng, (150, 203))[0]
    lazy, eager = (
        bs.segment(i, method=method, n_classes=3) for i in (HOLDERS[holder](image), image)
    )
    assert isinstance(lazy.labels, da.Array) and lazy.labels.npartitions > 4
    assert isinstance(lazy.probabilities, da.Array) and isinstance(lazy.foreground, da.Array)
    assert_same(lazy, eager)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("holder", HOLDERS)
@pytest.mark.parametrize("axes", ["XCY", "YTX", "XZY", "CYTXZ"])
def test_so_it_does_with_any_axes_a_mask_and_scribbles(rng, holder, axes):
    sizes, hold = {"T": 2, "C": 2, "Z": 25, "Y": 50, "X": 99}, HOLDERS[holder]
    shape = [1 if axis == "C" else sizes[axis] for axis in axes]
    truth = patches(rng, shape, 2, [5 * (axis in "ZYX") for axis in axes])
    image = steps(rng, np.broadcast_to(truth, [sizes[axis] for axis in axes]), 0.3)
    truth = truth.squeeze()
    overlays = {
        "mask": patches(rng, truth.shape, 4, 5) > 1,
        "scribbles": (rng.random(truth.shape) < 0.01) * (9 - truth),
    }
    held = {name: hold(overlay) for name, overlay in overlays.items()}
    eager = bs.segment(image, axes=axes, **overlays)
    assert wrong(eager.labels, (9 - truth) * overlays["mask"]) < 0.02
    assert_same(bs.segment(hold(image), axes=axes, **held), eager)
    for pixels, given in ((hold(image), overlays), (image, held)):
        assert_array_equal(eager.model.segment(pixels, axes=axes, **given).labels, eager.labels)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(200, 250), (40, 50, 100)], ids=str)
def test_tiles_leave_no_seams(rng, request, monkeypatch, method, shape):
    image, axes = steps(rng, patches(rng, shape, 3, 6), 0.7), "ZYX"[-len(shape) :]
    monkeypatch.setattr(grid, "_PLANE_TILE", (1, 999, 999))
    monkeypatch.setattr(grid, "_VOLUME_TILE", (999, 999, 999))
    whole = bs.segment(image, axes=axes, method=method, n_classes=3).compute("scales")
    request.getfixturevalue("small_tiles")
    tiled = whole.model.segment(image, axes=axes)
    # Belief propagation reaches without end, but too faintly to move more than a tie.
    assert wrong(tiled.labels, whole.labels) <= (1e-3 if whole.beta else 0)
    for size, labels in whole.scales.items():
        assert wrong(tiled.scales[size], labels) <= (1e-3 if method == "auto" else 0)


@pytest.mark.parametrize("kind", ["intensity", "texture", "strokes"])
@pytest.mark.parametrize("shape", [(100, 700), (10, 40, 600)], ids=str)
def test_features_leave_no_seams_between_tiles_or_chunks(rng, request, kind, shape):
    truth, axes = patches(rng, shape, 2, 14), "ZYX"[-len(shape) :]
    image = photograph(rng, 90 * truth, 2) if kind == "intensity" else textured(rng, truth)
    how = {"scribbles": strokes(truth, {1: 1, 2: 2})} if kind == "strokes" else {"features": kind}
    model = bs.fit(image, axes=axes, n_classes=2, **how)
    whole = model.segment(image, axes=axes).compute("uncertainty")
    request.getfixturevalue("small_tiles")
    tiled, lazy = (model.segment(i, axes=axes) for i in (image, HOLDERS["dask"](image)))
    assert model.features == kind and lazy.labels.npartitions > 1
    assert wrong(tiled.labels, whole.labels) <= 1e-3
    assert np.abs(tiled.uncertainty - whole.uncertainty).mean() <= 1e-3
    assert_array_equal(lazy.labels, tiled.labels)


class Counted:
    """A vast array of stripes that counts the pixels read from it."""

    shape, ndim, dtype, read = (40_000, 40_000), 2, np.dtype(np.float32), 0

    def __getitem__(self, key):
        y, x = (np.arange(*side.indices(40_000)) for side in key)
        self.read += y.size * x.size
        return np.random.default_rng(0).normal(y[:, None] // 50 % 2 + 0 * x, 0.1).astype("f4")


def test_a_vast_image_is_fitted_and_viewed_from_a_few_of_its_pixels():
    store = Counted()
    result = bs.segment(da.from_array(store, 2048, name=False))
    part = result.labels_in(np.s_[20_000:20_100, 300:400])
    assert part[:, 0].tolist() == [1] * 50 + [2] * 50 and not result.doubtful
    assert store.read < 0.01 * 40_000**2


def test_lazy_labels_can_be_sent_to_another_process(rng):
    result = bs.segment(HOLDERS["dask"](shaded(rng, (120, 120))[0]))
    assert_array_equal(pickle.loads(pickle.dumps(result.labels)).compute(), result.labels.compute())


def test_lazy_results_of_two_models_do_not_share_tasks(rng):
    image = HOLDERS["dask"](shaded(rng, (120, 120))[0])
    labels = da.compute(*(bs.segment(image, n_classes=count).labels for count in (2, 3)))
    assert [part.max() for part in labels] == [2, 3]
