import threading

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from napari.settings import get_settings
from napari.utils.colormaps.standardize_color import transform_color
from qtpy.QtWidgets import QAbstractButton, QAbstractSpinBox, QApplication, QComboBox
from viewing import (
    PATIENCE_MS,
    bands,
    cell,
    choose_row,
    click,
    copied_python,
    dock,
    headings,
    names,
    run,
    select_rows,
    set_tick,
    settle,
    succeed,
    until,
)

import napari_bayesseg as bs
from napari_bayesseg.settings import Settings
from napari_bayesseg.widgets.segment import job, preview, results


def test_run_gives_labels_scales_and_tables_exactly_over_the_image(viewer, qtbot, tmp_path):
    pixels, truth = bands()
    affine = [[1, 0.2, 3], [0, 1, -4], [0, 0, 1]]
    where = {"scale": (0.5, 0.25), "translate": (9, 4), "rotate": 20, "affine": affine}
    image = viewer.add_image(pixels, name="a", units="um", **where)
    widget = dock(viewer)
    run(qtbot, widget)

    assert names(viewer) == ["a", "a scale 4", "a scale 2", "a scale 1", "a labels"]
    assert [layer.visible for layer in viewer.layers] == [True, False, False, False, True]
    labels = viewer.layers["a labels"]
    assert np.array_equal(labels.data, bs.segment(image).labels)
    assert np.mean(labels.data == truth) > 0.99
    for layer in viewer.layers:
        assert np.allclose(layer.data_to_world((7, 30)), image.data_to_world((7, 30)))
        assert layer.units == image.units
    for info in widget.result.model.classes:
        colour = "transparent" if info.label == widget.model.background_label else info.colour
        assert np.allclose(labels.get_color(info.label), transform_color(colour)[0])
    assert labels.features["index"].tolist() == [0, 1, 2, 3]

    assert "H_s" in headings(widget.results.scores.table)
    assert "area_um2" in headings(widget.results.classes.table)
    widget.results.scores.save(tmp_path / "scores.csv")
    succeed(qtbot, widget)
    widget.results.save_classes(tmp_path / "classes.csv")
    succeed(qtbot, widget)
    assert pd.read_csv(tmp_path / "scores.csv").query("chosen")["n_classes"].tolist() == [3]
    assert pd.read_csv(tmp_path / "classes.csv")["area_um2"].sum() == pytest.approx(72 * 96 / 8)


def test_at_first_it_is_simple_explained_and_fits_a_laptop(viewer, widget, qtbot):
    kinds = (QAbstractButton, QAbstractSpinBox, QComboBox)
    controls = [control for kind in kinds for control in widget.native.findChildren(kind)]
    shown = [control for control in controls if control.isVisibleTo(widget.native)]
    assert len(shown) <= 11
    named = [c for c in controls if hasattr(c, "_magic_widget")]
    assert len(named) > 25
    assert all(control.toolTip() for control in named)
    assert widget.settings.value == Settings()
    run(qtbot, widget)
    assert widget.native.minimumSizeHint().width() < 450
    assert widget.native.minimumSizeHint().height() < 300


def test_running_again_updates_the_layers_but_keeps_painted_ones(viewer, widget, qtbot):
    run(qtbot, widget)
    labels = viewer.layers["bands labels"]
    widget.settings["method"].value = "mdl"
    run(qtbot, widget)
    assert list(viewer.layers)[1:] == [labels]
    assert "MDL" in headings(widget.results.scores.table)

    labels.paint((30, 10), 3)
    painted = labels.data.copy()
    assert widget.result.labels[30, 10] == 1
    widget.settings["method"].value = "hmrf"
    run(qtbot, widget)
    assert np.array_equal(labels.data, painted)
    assert viewer.layers[-1].data[30, 10] == 1
    viewer.layers[-1].data[0, 0] = 7  # as from the console, with no event
    widget.settings["method"].value = "mdl"
    run(qtbot, widget)
    assert len(viewer.layers) == 4


def test_painted_corrections_are_saved_and_can_become_scribbles(viewer, widget, qtbot, tmp_path):
    run(qtbot, widget)
    labels = viewer.layers["bands labels"]
    labels.brush_size = 3
    labels.paint((30, 10), 2)
    widget.results.save_labels(tmp_path / "a.ome.tif")
    succeed(qtbot, widget)
    widget.results.save_classes(tmp_path / "a.csv")
    succeed(qtbot, widget)
    assert np.array_equal(bs.read_image(tmp_path / "a.ome.tif").data, labels.data)
    assert pd.read_csv(tmp_path / "a.csv")["pixels"][1] == np.sum(labels.data == 2)

    strokes = widget.source.new_annotation("scribbles")
    assert 0 < np.count_nonzero(strokes.data) < 20
    run(qtbot, widget)
    assert widget.result.labels[30, 10] == 2


@pytest.mark.parametrize("method", ["auto", "mdl"])
def test_a_row_shows_its_classes_for_this_image_only(viewer, widget, qtbot, method):
    widget.settings.set("method", method)
    run(qtbot, widget)
    view, layers = widget.results.scores.table, list(viewer.layers)
    counts = view.table["n_classes"].tolist()
    choose_row(widget, 2)
    succeed(qtbot, widget)
    expected = bs.segment(viewer.layers["bands"], method=method, n_classes=2)
    assert list(viewer.layers) == layers and np.array_equal(layers[-1].data, expected.labels)
    for size, labels in expected.scales.items():
        assert np.array_equal(viewer.layers[f"bands scale {size}"].data, labels)
    assert view.table["n_classes"].tolist() == counts
    assert view.table.query("chosen")["n_classes"].tolist() == [2]
    assert "your choice" in widget.results.notes.text()
    click(widget, "Copy Python")
    assert "n_classes=2" in QApplication.clipboard().text()

    for keep in (True, False):
        widget.models.keep.value = keep
        assert widget.settings["n_classes"].value is None
    widget.source.image.value = viewer.add_image(bands(1)[0], name="next")
    run(qtbot, widget)
    assert widget.result.n_classes == 3


def test_a_row_that_was_pointed_at_is_ready_unless_the_image_changes(
    viewer, widget, qtbot, monkeypatch
):
    run(qtbot, widget)
    view, image = widget.results.scores.table, viewer.layers["bands"]
    view.entered.emit(cell(view, view.table["n_classes"].tolist().index(2), "H_s"))
    until(qtbot, lambda: not widget.rows.runner.busy)
    with monkeypatch.context() as patched:
        patched.delattr(job, "run_request")
        choose_row(widget, 2)
        succeed(qtbot, widget)
    assert np.array_equal(viewer.layers[-1].data, bs.segment(image, n_classes=2).labels)
    image.data = image.data[:, :50]
    choose_row(widget, 1)
    succeed(qtbot, widget)
    assert widget.result.labels.shape == image.data.shape


def test_no_scale_of_another_count_outlasts_a_cancel(viewer, widget, qtbot, monkeypatch):
    run(qtbot, widget)
    gate = threading.Event()
    monkeypatch.setattr(results, "layer_specs", lambda *_: gate.wait())
    choose_row(widget, 2)
    until(qtbot, lambda: widget.result.n_classes == 2 and not widget.runner.showing)
    click(widget, "Cancel")
    gate.set()
    assert names(viewer) == ["bands", "bands labels"]


@pytest.mark.parametrize("features", ["intensity", "texture"])
def test_what_the_classes_differ_in_is_chosen_and_said(viewer, qtbot, features):
    noise = np.random.default_rng(0).normal(size=(128, 192))
    viewer.add_image(np.where(np.arange(192) < 96, 100 + 2 * noise, 200 + 20 * noise), name="a")
    widget = dock(viewer)
    control = widget.settings["features"]
    assert control.label == "Classes differ in" and control.native.isVisibleTo(widget.native)
    control.value = features
    run(qtbot, widget)
    assert widget.result.features == features
    assert f"differ in {features}" in widget.results.notes.text()


def test_the_background_is_transparent_and_the_objects_are_ticked(viewer, qtbot):
    viewer.open_sample("napari-bayesseg", "shaded_nuclei")
    widget = dock(viewer)
    run(qtbot, widget)
    model, view = widget.model, widget.results.classes.table
    for layer in viewer.layers[1:]:
        clear = [c.label for c in model.classes if layer.get_color(c.label)[3] == 0]
        assert clear == [model.background_label]
    assert tuple(view.table.query("object")["label"]) == model.object_labels
    set_tick(view, model.background_label - 1, "object", True)
    succeed(qtbot, widget)
    assert all(layer.get_color(model.background_label)[3] for layer in viewer.layers[1:])


def test_tables_fit_the_dock_and_any_column_can_be_seen(make_napari_viewer, qtbot):
    viewer = make_napari_viewer(show=True)
    viewer.open_sample("napari-bayesseg", "immunohistochemistry")
    widget = dock(viewer)
    run(qtbot, widget)
    for tab in (widget.results.scores, widget.results.classes):
        widget.results.tabs.setCurrentWidget(tab.page.native)
        qtbot.wait(50)
        view = tab.table
        for position, name in enumerate(headings(view)):
            view.more.textActivated.emit(name)
            assert not view.isColumnHidden(position)
            assert view.horizontalHeader().length() <= view.viewport().width()


def test_edits_are_kept_in_a_model_that_saves_and_loads(viewer, widget, qtbot, tmp_path):
    run(qtbot, widget)
    view = widget.results.classes.table
    view.model().setData(cell(view, 0, "name"), "<b>=glass")
    succeed(qtbot, widget)
    set_tick(view, 0, "total", False)
    succeed(qtbot, widget)
    select_rows(view, [1, 2])
    run(qtbot, widget, "Merge")
    for row in (1, 0):
        set_tick(view, row, "object", row == 1)
        succeed(qtbot, widget)
    run(qtbot, widget)
    assert view.table["name"][0] == "<b>=glass"
    assert view.table["fraction"][1] == 1
    assert widget.model.foreground_labels == widget.model.denominator_labels == (2,)
    assert not widget.settings["method"].enabled

    widget.models.save(tmp_path / "model.json")
    widget.models.keep.value = False
    widget.source.image.value = viewer.add_image(bands(1, levels=(40,))[0], name="empty")
    widget.models.load(tmp_path / "model.json")
    run(qtbot, widget)
    assert np.all(viewer.layers["empty labels"].data == 1)
    (tmp_path / "model.json").write_text("{")
    widget.models.load(tmp_path / "model.json")
    assert "model.json" in widget.status.text()


def test_each_image_has_its_own_entries_and_result(viewer, widget, qtbot):
    widget.source.spacing.value = "0,5"
    run(qtbot, widget)
    first = widget.result
    assert (first.spacing, first.unit) == ((0.5, 0.5), "um")
    widget.source.image.value = viewer.add_image(np.zeros((9, 20, 20)), name="stack")
    assert (widget.source.axes.value, widget.source.spacing.value) == ("ZYX", "")
    assert "guess" in widget.source.summary.text()
    assert widget.result is None
    viewer.layers["stack"].name = "renamed"
    assert widget.source.image.value.name == "renamed"
    widget.source.image.value = viewer.layers["bands"]
    assert widget.result is first
    assert widget.source.spacing.value == "0.5, 0.5"
    run(qtbot, widget)
    assert names(viewer)[0] == "renamed"  # it no longer covers the image that was segmented


def test_regions_channels_and_scribbles_match_the_copied_python(viewer, qtbot):
    first = viewer.add_image(bands(levels=(40, 40, 180))[0], name="it's")
    second = viewer.add_image(bands(1, levels=(40, 180, 180))[0], name='"b"\n')
    viewer.layers.selection.active = first
    widget = dock(viewer)
    widget.source.channels.ticked = [second]
    widget.source.new_annotation("include").add_rectangles([[[-1, -1], [59.5, 100]]])
    widget.source.new_annotation("exclude").add_rectangles([[[-1, -1], [9.5, 100]]])
    widget.source.new_annotation("scribbles").data[30, 5:20] = 5
    widget.settings["beta"].value = "1,5"
    run(qtbot, widget)
    labels = widget.result.labels
    assert np.flatnonzero(labels.any(axis=1)).tolist() == list(range(10, 60))
    assert (widget.result.n_classes, labels[50, 3], widget.result.beta) == (3, 5, 1.5)

    for keep in (False, True):
        widget.models.keep.value = keep
        assert np.array_equal(copied_python(viewer, widget).labels, labels)


def test_layers_on_request_come_and_go(viewer, qtbot):
    viewer.open_sample("napari-bayesseg", "shaded_nuclei")
    widget = dock(viewer)
    run(qtbot, widget)
    plain = names(viewer)
    for box in widget.results.extras.values():
        box.value = True
    succeed(qtbot, widget)
    result = widget.result
    assert np.array_equal(viewer.layers["shaded nuclei foreground"].data, result.foreground)
    assert np.array_equal(viewer.layers["shaded nuclei uncertainty"].data, result.uncertainty)
    assert np.array_equal(viewer.layers["shaded nuclei flat field"].data, result.shading[0])
    assert sum("probability" in name for name in names(viewer)) == result.n_classes
    assert len(widget.source.image.choices) == 1
    labels, foreground = (viewer.layers[f"shaded nuclei {x}"] for x in ("labels", "foreground"))
    spot = tuple(np.argwhere(result.foreground)[0])
    labels.fill(spot, result.model.background_label)
    until(qtbot, lambda: not foreground.data[spot])
    for box in widget.results.extras.values():
        box.value = False
    succeed(qtbot, widget)
    assert names(viewer) == plain


def test_the_histogram_has_a_curve_for_each_class(widget, qtbot):
    run(qtbot, widget)
    tab = widget.results.histogram
    widget.results.tabs.setCurrentWidget(tab.page.native)
    qtbot.waitUntil(lambda: not tab.runner.busy, timeout=PATIENCE_MS)
    peaks = [curve.xData[curve.yData.argmax()] for curve in tab.plot.listDataItems()[1:]]
    assert peaks == pytest.approx([40, 110, 180], abs=4)


def test_the_preview_follows_the_settings_and_the_view(viewer, widget, qtbot):
    def after(action):
        with qtbot.waitSignal(widget.preview.updated, timeout=PATIENCE_MS):
            action()
        return viewer.layers["preview"]

    image = viewer.layers["bands"]
    image.corner_pixels = np.array([[0, 0], [71, 95]])
    whole = bs.segment(image).labels
    assert np.array_equal(after(widget.preview_box.native.click).data, whole)
    part = after(lambda: setattr(image, "corner_pixels", np.array([[10, 20], [39, 69]])))
    assert np.array_equal(part.data, whole[10:40, 20:70])
    assert tuple(part.translate) == (10, 20)
    assert after(lambda: widget.settings.set("n_classes", 1)).data.max() == 1
    assert viewer.layers.selection.active is image
    run(qtbot, widget)
    assert "preview" not in names(viewer)


def test_the_preview_of_a_large_series_of_stacks_is_what_run_gives(viewer, qtbot, monkeypatch):
    monkeypatch.setattr(preview, "WHOLE_PIXELS", 100)
    image = viewer.add_image(bands(shape=(2, 9, 40, 48), noise=25)[0], axis_labels="tzyx")
    viewer.dims.point = (1, 6, 0, 0)
    image.corner_pixels = np.array([[0, 0, 5, 8], [0, 0, 29, 47]])
    widget = dock(viewer)
    with qtbot.waitSignal(widget.preview.updated, timeout=PATIENCE_MS):
        widget.preview_box.value = True
    part = viewer.layers["preview"]
    assert tuple(part.translate) == (1, 6, 5, 8)
    assert np.mean(part.data == bs.segment(image).labels[1:, 6:7, 5:30, 8:]) > 0.995


def test_a_pyramid_gives_a_lazy_pyramid_from_the_chosen_level(viewer, qtbot):
    pixels, truth = bands(shape=(288, 384))
    image = viewer.add_image([pixels[::n, ::n] for n in (1, 2, 4)], name="slide", units="um")
    widget = dock(viewer)
    widget.source.level.value = 1
    run(qtbot, widget)
    labels = viewer.layers["slide labels"]
    assert labels.level_shapes.tolist() == [[144, 192], [72, 96]]
    assert isinstance(labels.data[0], da.Array)
    assert np.mean(labels.data[1].compute() == truth[::4, ::4]) > 0.99
    assert np.allclose(labels.data_to_world((-0.5, -0.5)), image.data_to_world((-0.5, -0.5)))
    assert widget.results.classes.table.table["area_um2"].sum() == pytest.approx(288 * 384)
    run(qtbot, widget)
    assert len(viewer.layers) == 5
    objects = dock(viewer, "Objects")
    objects.classes.ticked = [2]
    objects.settings["split_touching"].value = False
    run(qtbot, objects)
    assert objects.layer.level_shapes.tolist() == labels.level_shapes.tolist()
    assert objects.found.table["area_um2"].tolist() == pytest.approx([288 * 128], rel=0.01)
    assert not get_settings().experimental.async_


def test_a_large_image_gets_a_forecast(viewer):
    viewer.add_image(np.zeros((80, 512, 512), np.uint8), name="stack")
    assert "21 million pixels: about" in dock(viewer).source.summary.text()


def test_problems_appear_as_a_sentence(viewer, qtbot):
    widget = dock(viewer)
    click(widget, "Run")
    assert "no image" in widget.status.text()
    viewer.add_image(np.full((20, 20), np.nan), contrast_limits=(0, 1))
    for control, text, expected in [
        (widget.source.axes, "ZYX", "needs 2 letters"),
        (widget.source.spacing, "wide", "needs a number"),
        (widget.settings["beta"], "99", "from 0 to 10"),
    ]:
        before, control.value = control.value, text
        click(widget, "Run")
        assert expected in settle(qtbot, widget)
        control.value = before
    click(widget, "Run")
    with pytest.raises(bs.InputError) as raised:
        bs.segment(viewer.layers[0])
    assert settle(qtbot, widget) == str(raised.value)
    assert len(viewer.layers) == 1


def test_notes_are_shown(viewer, widget, qtbot):
    viewer.layers["bands"].data[:20] = np.nan
    run(qtbot, widget)
    assert widget.result.notes[0] in widget.results.notes.text()
