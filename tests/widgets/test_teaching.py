"""Teaching by strokes, and correcting a result by painting on it."""

import numpy as np
import pytest
from viewing import (
    PATIENCE_MS,
    bands,
    cell,
    click,
    copied_python,
    discs,
    dock,
    names,
    run,
    select_rows,
    set_tick,
    settle,
    succeed,
    until,
)

import napari_bayesseg as bs

# A place in each band.
DARK, MIDDLE, BRIGHT = 16, 48, 80
CENTRES = [(20, 20), (20, 70), (65, 30), (70, 80)]


def draw(layer, label, column, *leading):
    layer.brush_size = 5
    with layer.block_history():
        for row in range(15, 55, 3):
            layer.paint((*leading, row, column), label)


def classes(labels):
    return labels[..., 64, [DARK, MIDDLE, BRIGHT]].tolist()


def rename(qtbot, widget, row, name):
    view = widget.results.classes.table
    view.model().setData(cell(view, row, "name"), name)
    succeed(qtbot, widget)


def teach_next(viewer, widget, pixels, name, **keywords):
    widget.source.image.value = viewer.add_image(pixels, name=name, **keywords)
    click(widget, "Teach")
    return viewer.layers[f"{name} strokes"]


@pytest.fixture
def strokes(viewer, widget, qtbot):
    """The stroke layer, after teaching that the outer bands are class 2 and the middle one 1."""
    click(widget, "Teach")
    layer = viewer.layers["bands strokes"]
    for label, column in [(2, DARK), (1, MIDDLE), (2, BRIGHT)]:
        draw(layer, label, column)
    run(qtbot, widget, "Teach")
    return layer


def test_teach_hands_over_a_brush_and_says_what_is_missing(viewer, widget, qtbot):
    click(widget, "Teach")
    layer = viewer.layers.selection.active
    assert (layer.name, layer.mode) == ("bands strokes", "paint")
    assert "press Teach again" in widget.status.text() and not widget.runner.busy
    draw(layer, 1, DARK)
    click(widget, "Teach")
    assert "Only label 1 is drawn" in settle(qtbot, widget)
    assert names(viewer) == ["bands", "bands strokes"]


def test_the_drawn_numbers_are_the_classes_and_drawing_goes_on(viewer, widget, strokes):
    assert classes(viewer.layers["bands labels"].data) == [2, 1, 2]
    assert widget.result.features == "strokes" and widget.settings["n_classes"].value is None
    assert "bands: 2 classes taught by strokes" in widget.results.notes.text()
    assert widget.results.tabs.tabText(widget.results.tabs.currentIndex()) == "Classes"
    assert viewer.layers[-1] is viewer.layers.selection.active is strokes
    assert strokes.mode == "paint" and all(strokes.get_color(n)[3] for n in (1, 2))


@pytest.mark.parametrize("button", ["Teach", "Run"])
def test_names_and_ticks_outlast_more_teaching(viewer, widget, strokes, qtbot, button):
    rename(qtbot, widget, 0, "it's <b>stroma")
    set_tick(widget.results.classes.table, 1, "total", False)
    succeed(qtbot, widget)
    before = widget.model.classes
    strokes.fill((30, BRIGHT), 4)
    until(qtbot, lambda: "Press Teach" in widget.results.outdated.text())
    run(qtbot, widget, button)
    assert classes(widget.result.labels) == [2, 1, 4]
    assert widget.model.classes[:2] == before and widget.model.denominator_labels == (1, 4)


def test_a_merge_outlasts_more_teaching(widget, strokes, qtbot):
    strokes.fill((30, BRIGHT), 3)
    run(qtbot, widget, "Teach")
    select_rows(widget.results.classes.table, [1, 2])
    run(qtbot, widget, "Merge")
    assert not widget.results.outdated.text()
    run(qtbot, widget, "Teach")
    assert classes(widget.result.labels) == [2, 1, 2]
    strokes.undo()
    assert strokes.data[30, BRIGHT] == 3


def test_strokes_on_several_images_teach_one_model(viewer, widget, strokes, qtbot):
    rename(qtbot, widget, 0, "stroma")
    more = teach_next(viewer, widget, bands(1, levels=(40, 110, 250))[0], "b")
    assert "same labels as on 'bands'" in widget.status.text()
    draw(more, 3, BRIGHT)
    run(qtbot, widget, "Teach")
    result = widget.result
    assert classes(result.labels) == [2, 1, 3] and result.model.classes[0].name == "stroma"
    assert "on 'bands' and 'b'" in widget.results.notes.text()
    assert "taught on 2 images" in widget.models.keep.text

    copied = copied_python(viewer, widget)
    assert copied.model is not result.model and copied.model.classes == result.model.classes
    assert np.array_equal(copied.labels, result.labels)


def test_a_result_from_before_more_teaching_says_so(viewer, widget, strokes, qtbot):
    draw(teach_next(viewer, widget, bands(1)[0], "b"), 3, BRIGHT)
    run(qtbot, widget, "Teach")
    widget.source.image.value = viewer.layers["bands"]
    assert "another model" in widget.results.outdated.text()
    run(qtbot, widget)
    assert widget.result.n_classes == 3 and not widget.results.outdated.text()


def test_a_taught_model_applies_to_the_next_image_even_without_its_strokes(
    viewer, widget, strokes, qtbot
):
    model = widget.model
    viewer.layers.clear()
    viewer.add_image(bands(1)[0], name="b")
    run(qtbot, widget)
    assert classes(widget.result.labels) == [2, 1, 2] and widget.model == model
    assert np.array_equal(copied_python(viewer, widget).labels, viewer.layers["b labels"].data)


@pytest.mark.parametrize("axes", ["tyx", "zyx"])
def test_strokes_may_lie_on_several_planes(viewer, widget, qtbot, axes):
    layer = teach_next(viewer, widget, bands(shape=(6, 72, 96))[0], "b", axis_labels=axes)
    for label, column, plane in [(2, DARK, 0), (1, MIDDLE, 2), (2, BRIGHT, 5)]:
        viewer.dims.set_point(0, plane)
        draw(layer, label, column, plane)
    run(qtbot, widget, "Teach")
    assert classes(widget.result.labels) == [[2, 1, 2]] * 6


@pytest.mark.parametrize("name", ["s.ome.tif", "s.ome.zarr"])
def test_teaching_goes_on_another_day(viewer, widget, strokes, qtbot, tmp_path, name):
    rename(qtbot, widget, 0, "stroma")
    labels = widget.result.labels
    widget.models.save(tmp_path / "model.json")
    widget.teaching.save(tmp_path / name)
    succeed(qtbot, widget)
    viewer.window.remove_dock_widget(widget.native)
    viewer.layers.clear()

    viewer.add_image(bands()[0], name="again")
    widget = dock(viewer)
    widget.models.load(tmp_path / "model.json")
    click(widget, "Teach")
    widget.teaching.open(tmp_path / name)
    assert len(viewer.layers) == 2 and np.array_equal(viewer.layers[1].data, strokes.data)
    run(qtbot, widget, "Teach")
    assert np.array_equal(widget.result.labels, labels)
    assert widget.model.classes[0].name == "stroma"

    teach_next(viewer, widget, bands(shape=(40, 48))[0], "small")
    widget.teaching.open(tmp_path / name)
    assert "not the size of 'small'" in widget.status.text()


def test_the_uncertainty_is_offered_under_the_strokes(viewer, widget, strokes, qtbot):
    assert widget.teaching.where_next.native.isVisibleTo(widget.native)
    widget.teaching.where_next.value = True
    succeed(qtbot, widget)
    assert np.array_equal(viewer.layers[-2].data, widget.result.uncertainty)
    assert viewer.layers[-1] is viewer.layers.selection.active is strokes


def test_the_preview_follows_strokes_with_one_teacher(viewer, widget, strokes, qtbot, monkeypatch):
    made, real = [], bs.Teacher.__init__
    monkeypatch.setattr(bs.Teacher, "__init__", lambda *a, **k: made.append(real(*a, **k)))
    viewer.layers["bands"].corner_pixels = np.array([[0, 0], [71, 95]])
    widget.teaching.where_next.value = True
    succeed(qtbot, widget)
    with qtbot.waitSignal(widget.preview.updated, timeout=PATIENCE_MS):
        widget.preview_box.value = True
    for label in (3, 1):
        with qtbot.waitSignal(widget.preview.updated, timeout=PATIENCE_MS):
            strokes.fill((30, BRIGHT), label)
        assert classes(viewer.layers["preview"].data) == [2, 1, label]
    assert len(made) == 1 and viewer.layers.selection.active is strokes
    assert viewer.layers["preview uncertainty"].visible
    assert not viewer.layers["bands uncertainty"].visible
    previewed = viewer.layers["preview"].data
    run(qtbot, widget, "Teach")
    assert np.mean(widget.result.labels == previewed) > 0.99


@pytest.mark.parametrize("label", [0, 1], ids=["erased", "painted"])
def test_a_nucleus_painted_as_background_goes_and_nothing_is_renumbered(viewer, qtbot, label):
    pixels = 100 + 200 * discs(CENTRES, (96, 100), 9)
    viewer.add_image(np.random.default_rng(0).normal(pixels, 10), name="a")
    widget, objects = dock(viewer), dock(viewer, "Objects")
    run(qtbot, widget)
    if label:
        rename(qtbot, widget, 1, "nuclei")
    layer, before = viewer.layers["a labels"], widget.model.classes
    layer.fill(CENTRES[0], label)
    for _ in range(2):
        run(qtbot, widget)
        assert widget.model.classes == before and layer.visible
        assert [layer.data[centre] for centre in CENTRES] == [1, 2, 2, 2]
        assert np.array_equal(layer.data, widget.result.labels)
    assert viewer.layers["a strokes"].data[CENTRES[0]] == 1
    run(qtbot, objects)
    assert len(objects.found.table) == 3
    assert np.array_equal(copied_python(viewer, widget).labels, layer.data)


def test_painting_on_a_taught_result_joins_the_strokes(viewer, widget, strokes, qtbot):
    layer = viewer.layers["bands labels"]
    layer.brush_size = 3
    layer.paint((64, DARK), 1)
    run(qtbot, widget)
    assert strokes.data[64, DARK] == widget.result.labels[64, DARK] == 1
    assert widget.result.features == "strokes" and layer.visible
