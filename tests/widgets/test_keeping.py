"""No action loses a painting, stops a save, or passes an old result off as the current one."""

import subprocess
import sys
import threading

import numpy as np
import pandas as pd
import pytest
from napari.utils.notifications import notification_manager
from plates import plate
from qtpy.QtCore import Qt
from viewing import (
    PATIENCE_MS,
    bands,
    cell,
    click,
    discs,
    dock,
    headings,
    names,
    run,
    select_rows,
    set_tick,
    settle,
    succeed,
    toggle,
    until,
)

import napari_bayesseg as bs
from napari_bayesseg.widgets.segment import job, model_form, results

SPOT = (30, 10)


@pytest.fixture
def hold(monkeypatch):
    """`hold(module, name)` makes a function wait, on its thread, until the given event is set."""
    opened = threading.Event()

    def patch(module, name):
        real = getattr(module, name)

        def held(*arguments, **keywords):
            opened.wait()
            return real(*arguments, **keywords)

        monkeypatch.setattr(module, name, held)
        return opened

    yield patch
    opened.set()


@pytest.fixture
def labels(viewer, widget, qtbot):
    """The layer of a run with three classes, on which a spot of class 1 is painted as class 3."""
    widget.settings.set("n_classes", 3)
    run(qtbot, widget)
    layer = viewer.layers["bands labels"]
    layer.paint(SPOT, 3)
    return layer


def saved(qtbot, widget, save, path):
    save(path)
    succeed(qtbot, widget)
    return pd.read_csv(path) if path.suffix == ".csv" else bs.read_image(path).data


def pixels(widget):
    return widget.results.classes.table.table["pixels"].tolist()


def sizes(labels):
    return np.unique(labels, return_counts=True)[1].tolist()


def rename(widget):
    view = widget.results.classes.table
    view.model().setData(cell(view, 0, "name"), "glass")


def merge(widget):
    select_rows(widget.results.classes.table, [1, 2])
    click(widget, "Merge")


def pick_another_count(widget):
    view = widget.results.scores.table
    view.clicked.emit(cell(view, int(view.table["chosen"].to_numpy().argmin()), "n_classes"))


EDITS = {
    "rename": rename,
    "merge": merge,
    "object": lambda widget: toggle(widget.results.classes.table, 1, "object"),
    "total": lambda widget: set_tick(widget.results.classes.table, 0, "total", False),
}


@pytest.mark.parametrize("edit", EDITS)
def test_painting_outlasts_an_edit(viewer, widget, labels, qtbot, tmp_path, edit):
    before, expected = names(viewer), np.minimum(labels.data, 2 if edit == "merge" else 3)
    EDITS[edit](widget)
    succeed(qtbot, widget)
    assert names(viewer) == before and labels.visible and np.array_equal(labels.data, expected)
    assert pixels(widget) == sizes(expected)
    stored = saved(qtbot, widget, widget.results.save_labels, tmp_path / "a.ome.tif")
    assert np.array_equal(stored, expected)
    assert widget.source.new_annotation("scribbles").data[SPOT] == expected[SPOT]
    labels.undo()
    assert labels.data[SPOT] == (2 if edit == "merge" else 1)


def test_painting_on_the_foreground_outlasts_an_edit(viewer, widget, labels, qtbot):
    widget.results.extras["foreground"].value = True
    succeed(qtbot, widget)
    layer, before = viewer.layers["bands foreground"], names(viewer)
    layer.paint(SPOT, 5)
    middle = layer.data[60, 48]
    EDITS["object"](widget)
    succeed(qtbot, widget)
    assert names(viewer) == before and (layer.data[SPOT], layer.data[60, 48]) == (5, 1 - middle)


def test_painting_and_saving_during_an_edit_have_both(widget, labels, hold, qtbot, tmp_path):
    gate = hold(job, "run_edit")
    merge(widget)
    labels.paint((60, 10), 3)
    expected = np.minimum(labels.data, 2)
    widget.results.save_labels(tmp_path / "a.ome.tif")
    widget.results.save_classes(tmp_path / "a.csv")
    until(qtbot, (tmp_path / "a.csv").exists)
    gate.set()
    succeed(qtbot, widget)
    assert np.array_equal(labels.data, expected)
    assert np.array_equal(bs.read_image(tmp_path / "a.ome.tif").data, expected)
    assert pd.read_csv(tmp_path / "a.csv")["pixels"].tolist() == sizes(expected)


def test_saving_while_an_edit_is_half_shown_has_the_painting(widget, labels, qtbot, tmp_path):
    before = widget.result
    rename(widget)
    while widget.result is before:
        widget.runner._step()
    assert widget.runner.showing
    stored = saved(qtbot, widget, widget.results.save_labels, tmp_path / "a.ome.tif")
    assert stored[SPOT] == 3


def test_a_cancelled_edit_is_in_neither_the_table_nor_the_model(widget, labels, hold):
    hold(job, "run_edit")
    merge(widget)
    click(widget, "Cancel")
    assert widget.model.n_classes == len(pixels(widget)) == 3 and not widget.models.keep.value


def test_merge_does_not_take_the_place_of_a_run(widget, labels, hold, qtbot):
    gate, before = hold(job, "run_request"), widget.result
    click(widget, "Run")
    select_rows(widget.results.classes.table, [1, 2])
    widget.results.classes.merge()
    assert "Wait for the run" in widget.status.text()
    gate.set()
    settle(qtbot, widget)
    assert widget.result is not before and widget.model.n_classes == 3


def test_a_cancelled_choice_of_count_leaves_the_chosen_row_marked(widget, hold, qtbot):
    run(qtbot, widget)
    hold(job, "run_request")
    view = widget.results.scores.table
    chosen = view.selected()
    view.selectRow(int(view.table["chosen"].to_numpy().argmin()))
    pick_another_count(widget)
    click(widget, "Cancel")
    assert view.selected() == chosen


@pytest.mark.parametrize("way", ["select it", "delete the new layer", "reopen the widget"])
def test_a_painted_layer_can_be_saved_after_another_run(
    viewer, widget, labels, qtbot, tmp_path, way
):
    widget.settings.set("n_classes", 2)
    run(qtbot, widget)
    assert "kept and hidden" in widget.status.text()
    if way == "delete the new layer":
        del viewer.layers[-1]
    else:
        labels.visible, viewer.layers.selection.active = True, labels
    if way == "reopen the widget":
        viewer.window.remove_dock_widget(widget.native)
        widget = dock(viewer)
    stored = saved(qtbot, widget, widget.results.save_labels, tmp_path / "a.ome.tif")
    assert np.array_equal(stored, labels.data) and widget.model.n_classes == 3
    until(qtbot, lambda: pixels(widget) == sizes(labels.data))


def test_the_class_table_follows_painting_and_undo(widget, labels, qtbot):
    until(qtbot, lambda: pixels(widget) == sizes(labels.data))
    labels.undo()
    until(qtbot, lambda: pixels(widget) == sizes(widget.result.labels))


def test_measuring_does_not_throw_away_a_name_that_is_being_typed(widget, labels, qtbot):
    view = widget.results.classes.table
    view.edit(cell(view, 0, "name"))
    widget.refresh()
    until(qtbot, lambda: not widget.background.busy)
    assert view.is_editing
    qtbot.keyClick(view.indexWidget(cell(view, 0, "name")), Qt.Key.Key_Escape)
    until(qtbot, lambda: pixels(widget) == sizes(labels.data))


def load_a_model(viewer, widget, folder):
    widget.models.save(folder / "model.json")
    widget.models.load(folder / "model.json")


DURING_A_SAVE = {
    "pick a score": lambda viewer, widget, _: pick_another_count(widget),
    "run": lambda viewer, widget, _: click(widget, "Run"),
    "run and cancel": lambda viewer, widget, _: (click(widget, "Run"), click(widget, "Cancel")),
    "fit": lambda viewer, widget, _: (viewer.layers.select_all(), widget.fit_selected()),
    "rename": lambda viewer, widget, _: rename(widget),
    "merge": lambda viewer, widget, _: merge(widget),
    "measure": lambda viewer, widget, _: click(widget, "Measure"),
    "preview": lambda viewer, widget, _: widget.preview_box.native.click(),
    "paint": lambda viewer, widget, _: viewer.layers["bands labels"].paint((60, 10), 2),
    "load a model": load_a_model,
    "save again": lambda viewer, widget, folder: widget.results.scores.save(folder / "b.csv"),
    "console": lambda viewer, widget, _: bs.add_to_viewer(viewer, widget.result),
    "delete the layers": lambda viewer, widget, _: viewer.layers.clear(),
    "close": lambda viewer, widget, _: viewer.window.remove_dock_widget(widget.native),
}


@pytest.mark.parametrize("action", DURING_A_SAVE)
def test_a_save_holds_what_was_there_whatever_comes_next(
    viewer, widget, hold, qtbot, tmp_path, action
):
    run(qtbot, widget)
    layer, path = viewer.layers["bands labels"], tmp_path / "a.ome.tif"
    layer.paint(SPOT, 2)
    gate, expected = hold(results, "write_labels"), layer.data.copy()
    widget.results.save_labels(path)
    DURING_A_SAVE[action](viewer, widget, tmp_path)
    qtbot.wait(20)
    gate.set()
    until(qtbot, path.exists)
    assert np.array_equal(bs.read_image(path).data, expected)
    if action != "close":
        succeed(qtbot, widget)
    assert (tmp_path / "b.csv").exists() == (action == "save again")


def test_a_save_need_not_wait_for_a_run(widget, labels, hold, qtbot, tmp_path):
    hold(job, "run_request")
    click(widget, "Run")
    widget.results.save_labels(tmp_path / "a.ome.tif")
    until(qtbot, lambda: widget.status.text().startswith("Saved"))
    assert bs.read_image(tmp_path / "a.ome.tif").data[SPOT] == 3 and widget.runner.busy


def test_a_save_that_is_cancelled_or_fails_says_so(widget, labels, hold, qtbot, tmp_path):
    gate = hold(results, "write_labels")
    widget.results.save_labels(tmp_path / "a.ome.tif")
    click(widget, "Cancel")
    gate.set()
    assert settle(qtbot, widget) == "Cancelled, so a.ome.tif was not saved."
    widget.results.save_labels(tmp_path / "a.txt")
    assert settle(qtbot, widget).startswith("a.txt was not saved.")
    assert notification_manager.records[-1].message == widget.status.text()
    assert not list(tmp_path.glob("a.*"))


QUITTING = """
import sys, threading, napari, numpy as np, napari_bayesseg as bs
from napari_bayesseg.widgets.segment import results
from qtpy.QtCore import QTimer

viewer = napari.Viewer()
layer = viewer.add_image(np.random.default_rng(0).normal(np.arange(64) // 32 * 50, 3, (64, 64)))
bs.add_to_viewer(viewer, bs.segment(layer))
_, widget = viewer.window.add_plugin_dock_widget("napari-bayesseg", "Segment")

def late(*arguments, **keywords):
    threading.main_thread().join(3)  # returns early only if Python is shutting down
    return bs.write_labels(*arguments, **keywords)

results.write_labels = late
widget.results.save_labels(sys.argv[1])
QTimer.singleShot(0, viewer.close)
napari.run()
"""


def test_quitting_waits_for_a_save(tmp_path):
    subprocess.run([sys.executable, "-c", QUITTING, tmp_path / "a.ome.zarr"], check=True)
    assert bs.read_image(tmp_path / "a.ome.zarr").data.shape == (64, 64)


def test_a_run_that_ends_under_the_dialog_does_not_pass_for_the_saved_model(
    widget, labels, qtbot, tmp_path, monkeypatch
):
    def slow_dialog(*_):
        settle(qtbot, widget)
        return tmp_path / "model.json"

    monkeypatch.setattr(model_form, "ask_save_path", slow_dialog)
    widget.settings.set("n_classes", 2)
    click(widget, "Run")
    click(widget, "Save model…")
    assert bs.load_model(tmp_path / "model.json").n_classes == 3
    assert widget.model.n_classes == 2 and widget.models.record.path is None


def test_the_model_is_that_of_the_image_on_show(viewer, widget, labels, hold, qtbot):
    widget.source.image.value = viewer.add_image(bands(1)[0], name="other")
    gate = hold(job, "run_request")
    widget.settings.set("n_classes", 2)
    click(widget, "Run")
    widget.source.image.value = viewer.layers["bands"]
    gate.set()
    succeed(qtbot, widget)
    assert widget.model.n_classes == widget.result.n_classes == 3


def test_save_region_holds_what_is_drawn_now(widget, qtbot, tmp_path):
    widget.source.spacing.value = "0.5"
    shapes = widget.source.new_annotation("exclude")
    shapes.add_rectangles([[[-1, -1], [9.5, 100]]])
    run(qtbot, widget)
    shapes.add_rectangles([[[59.5, -1], [80, 100]]])
    mask = saved(qtbot, widget, widget.results.save_region, tmp_path / "mask.tif")
    assert np.flatnonzero(mask.any(axis=1)).tolist() == list(range(10, 60))
    assert bs.read_image(tmp_path / "mask.tif").spacing == (0.5, 0.5)
    until(qtbot, lambda: "'bands exclude' has changed" in widget.results.outdated.text())


@pytest.mark.parametrize("way", ["row", "setting"])
def test_scores_of_other_pixels_are_not_reused(viewer, widget, qtbot, way):
    run(qtbot, widget)
    image = viewer.layers["bands"]
    image.data = bands(1, levels=(40, 180))[0]
    until(qtbot, lambda: "'bands' has changed" in widget.results.outdated.text())
    if way == "row":
        widget.choose_count(2)
    else:
        widget.settings.set("n_classes", 2)
        widget.run()
    succeed(qtbot, widget)
    fresh = bs.segment(image, n_classes=2).scores
    pd.testing.assert_frame_equal(widget.results.scores.table.table, fresh)
    assert not widget.results.outdated.text()


def test_a_new_scale_during_a_run_drops_the_result(viewer, widget, hold, qtbot):
    gate = hold(job, "run_request")
    click(widget, "Run")
    viewer.layers["bands"].scale = (2, 2)
    gate.set()
    assert "changed during the run" in settle(qtbot, widget)


def test_the_preview_follows_undo_in_the_scribbles(viewer, widget, qtbot):
    viewer.layers["bands"].corner_pixels = np.array([[0, 0], [71, 95]])
    strokes = widget.source.new_annotation("scribbles")
    strokes.paint(SPOT, 5)
    with qtbot.waitSignal(widget.preview.updated, timeout=PATIENCE_MS):
        widget.preview_box.value = True
    assert viewer.layers["preview"].data[SPOT] == 5
    strokes.undo()
    until(qtbot, lambda: viewer.layers["preview"].data[SPOT] != 5)


def test_a_preview_that_was_painted_on_is_not_taken_away(viewer, widget, qtbot):
    viewer.layers["bands"].corner_pixels = np.array([[0, 0], [71, 95]])
    with qtbot.waitSignal(widget.preview.updated, timeout=PATIENCE_MS):
        widget.preview_box.value = True
    viewer.layers["preview"].paint(SPOT, 5)
    widget.preview_box.value = False
    assert viewer.layers["preview"].data[SPOT] == 5


@pytest.fixture
def objects(viewer, qtbot):
    """The Objects widget, with three discs found in the image "a"."""
    mask = discs([(20, 20), (20, 70), (65, 30)], (96, 100), 9)
    viewer.add_image(np.random.default_rng(0).normal(100 + 200 * mask, 10), name="a")
    dock(viewer).settings.set("n_classes", 2)
    run(qtbot, dock(viewer))
    widget = dock(viewer, "Objects")
    run(qtbot, widget)
    return widget


OUTDATING = {
    "paint": lambda viewer: viewer.layers["a labels"].fill((20, 20), 1),
    "run": lambda viewer: dock(viewer).run(),
    "foreground": lambda viewer: set_tick(dock(viewer).results.classes.table, 0, "object", True),
    "scale": lambda viewer: setattr(viewer.layers["a"], "scale", (2, 2)),
}


@pytest.mark.parametrize("change", OUTDATING)
def test_objects_of_earlier_labels_are_not_saved(viewer, objects, qtbot, tmp_path, change):
    OUTDATING[change](viewer)
    succeed(qtbot, dock(viewer))
    until(qtbot, objects.results.outdated.text)
    objects.save_table(tmp_path / "a.csv")
    objects.save_labels(tmp_path / "a.ome.tif")
    assert "Nothing was saved" in settle(qtbot, objects) and not list(tmp_path.glob("a.*"))
    run(qtbot, objects)
    table = saved(qtbot, objects, objects.save_table, tmp_path / "a.csv")
    assert len(table) == objects.layer.data.max() and not objects.results.outdated.text()


def test_a_new_name_for_a_class_leaves_the_objects_in_use(viewer, objects, qtbot, tmp_path):
    rename(dock(viewer))
    succeed(qtbot, dock(viewer))
    assert objects.layer.visible
    assert len(saved(qtbot, objects, objects.save_table, tmp_path / "a.csv")) == 3


def test_old_labels_are_not_measured_in_new_pixels(viewer, objects):
    viewer.layers["a"].data = viewer.layers["a"].data[::-1]
    click(objects, "Run")
    assert "'a' has changed since Segment ran" in objects.status.text()


def test_the_table_follows_painted_objects_and_stays_sorted(objects, qtbot):
    view = objects.table
    view.sortByColumn(headings(view).index("label"), Qt.SortOrder.DescendingOrder)
    objects.layer.fill((20, 20), 0)
    until(qtbot, lambda: objects.results.tally.text() == "a: 2 objects.")
    assert int(cell(view, 0, "label").data()) > int(cell(view, 1, "label").data())
    assert objects.layer.features["pixels"].count() == 2


@pytest.mark.parametrize("then", ["Segment", "Objects", "reopen"])
def test_painted_objects_can_still_be_saved(viewer, objects, qtbot, tmp_path, then):
    layer = objects.layer
    layer.fill((20, 20), 0)
    if then == "reopen":
        viewer.window.remove_dock_widget(objects.native)
        objects = dock(viewer, "Objects")
    else:
        run(qtbot, dock(viewer, then))
        assert ("kept and hidden" in objects.status.text()) == (then == "Objects")
    layer.visible, viewer.layers.selection.active = True, layer
    assert len(saved(qtbot, objects, objects.save_table, tmp_path / "a.csv")) == 2
    stored = saved(qtbot, objects, objects.save_labels, tmp_path / "a.ome.tif")
    assert np.array_equal(stored, layer.data)


def test_a_batch_keeps_saved_corrections_and_shows_no_earlier_table(viewer, qtbot, tmp_path):
    wells, batch = plate(tmp_path / "plate", {"A01": 5}), dock(viewer, "Batch")
    batch.text["inputs"].value, batch.text["out"].value = str(wells), str(tmp_path / "out")
    run(qtbot, batch)
    viewer.open(wells / "A01.tif", plugin="napari-bayesseg")
    widget, path = dock(viewer), tmp_path / "out/A01_labels.ome.tif"
    run(qtbot, widget)
    viewer.layers[-1].paint(SPOT, 7)
    saved(qtbot, widget, widget.results.save_labels, path)
    batch.batch_settings.set("restart", True)
    click(batch, "Run")
    assert "A01_labels.ome.tif" in settle(qtbot, batch)
    assert bs.read_image(path).data[SPOT] == 7
    assert batch.result is None and not batch.table.isVisibleTo(batch.native)
