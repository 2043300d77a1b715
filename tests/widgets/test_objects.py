import numpy as np
import pandas as pd
import pytest
from qtpy.QtCore import Qt
from viewing import (
    cell,
    choose_row,
    click,
    discs,
    dock,
    headings,
    run,
    select_rows,
    set_tick,
    succeed,
)

import napari_bayesseg as bs

CENTRES = [(20, 20), (20, 70), (65, 30), (70, 80)]


def nuclei(centres=CENTRES, seed=0):
    return np.random.default_rng(seed).normal(100 + 200 * discs(centres, (96, 100), 9), 10)


def test_objects_are_measured_attached_found_and_saved(viewer, qtbot, tmp_path):
    where = {"scale": (0.5, 0.5), "translate": (100, 0), "units": "um"}
    other = viewer.add_image(np.full((96, 100), 7.0), name="gfp", **where)
    viewer.add_image(nuclei(), name="dapi", **where)
    widget = dock(viewer, "Objects")
    click(widget, "Run")
    assert "Run Segment first" in widget.status.text()
    run(qtbot, dock(viewer))
    widget.steps.also.ticked = [other]
    run(qtbot, widget)

    layer, table = viewer.layers["dapi objects"], widget.found.table
    assert widget.results.tally.text() == "dapi: 4 objects."
    assert table["area_um2"].tolist() == pytest.approx([np.pi * 4.5**2] * 4, rel=0.1)
    assert table["mean_gfp"].tolist() == [7] * 4
    assert layer.features["index"].tolist() == [0, 1, 2, 3, 4]
    assert layer.features["area_um2"].tolist()[1:] == table["area_um2"].tolist()

    view = widget.table
    view.sortByColumn(headings(view).index("centroid_y"), Qt.SortOrder.DescendingOrder)
    view.clicked.emit(cell(view, 0, "label"))
    assert viewer.scene.camera.center[1:] == pytest.approx((135, 40), abs=0.3)
    assert layer.selected_label == layer.data[70, 80]

    layer.fill((70, 80), 0)
    widget.save_table(tmp_path / "objects.csv")
    succeed(qtbot, widget)
    widget.save_labels(tmp_path / "objects.ome.tif")
    succeed(qtbot, widget)
    assert len(pd.read_csv(tmp_path / "objects.csv")) == 3
    assert np.array_equal(bs.read_image(tmp_path / "objects.ome.tif").data, layer.data)


def test_objects_follow_chosen_classes_and_painted_corrections(viewer, qtbot):
    viewer.add_image(nuclei(), name="a")
    run(qtbot, dock(viewer))
    widget = dock(viewer, "Objects")
    viewer.layers["a labels"].fill((20, 20), 1)
    run(qtbot, widget)
    assert len(widget.found.table) == 3
    widget.classes.ticked = [1]
    widget.settings["split_touching"].value = False
    run(qtbot, widget)
    assert len(widget.found.table) == 1


def test_a_series_carries_the_rows_of_the_frame_on_show(viewer, qtbot):
    frames = np.stack([nuclei(CENTRES[:count], seed=count) for count in (4, 2, 3)])
    viewer.add_image(frames, name="a", axis_labels="tyx")
    run(qtbot, dock(viewer))
    widget = dock(viewer, "Objects")
    run(qtbot, widget)
    assert len(widget.layer.features) == 1 + 2
    widget.find(len(widget.found.table) - 1)
    assert viewer.dims.point[0] == 2
    assert len(widget.layer.features) == 1 + 3


def test_any_labels_layer_serves_and_may_hold_very_many_objects(viewer, qtbot):
    dots = np.zeros((520, 520), np.uint8)
    dots[::2, ::2] = 1
    viewer.add_image(dots * 9, name="a")
    viewer.add_labels(dots)
    widget = dock(viewer, "Objects")
    widget.settings["split_touching"].value = False
    run(qtbot, widget)
    assert widget.layer.data.max() == widget.table.model().rowCount() == 260**2


def test_every_count_tick_and_merge_reaches_the_objects(viewer, qtbot):
    dim, bright = (discs(centres, (96, 100), 9) for centres in (CENTRES[:1], CENTRES[1:]))
    viewer.add_image(np.random.default_rng(0).normal(100 + 200 * dim + 400 * bright, 10), name="a")
    segment, widget = dock(viewer), dock(viewer, "Objects")
    segment.settings.set("n_classes", 3)
    view = segment.results.classes.table

    def count():
        succeed(qtbot, segment)
        run(qtbot, widget)
        shown = np.isin(viewer.layers["a labels"].data, view.table.query("object")["label"])
        assert np.mean((widget.layer.data > 0) == shown) > 0.999
        return len(widget.found.table)

    click(segment, "Run")
    assert count() == 4
    set_tick(view, 1, "object", False)
    assert count() == 3
    select_rows(view, [1, 2])
    click(segment, "Merge")
    assert count() == 4
    choose_row(segment, 1)
    succeed(qtbot, segment)
    click(widget, "Run")
    assert "No class of 'a labels' is ticked" in widget.status.text()
    choose_row(segment, 3)
    assert count() == 4


def test_saved_objects_keep_their_place(viewer, qtbot, tmp_path):
    viewer.add_image(nuclei(), scale=(0.5, 0.5), translate=(100, 30), units="um")
    run(qtbot, dock(viewer))
    widget = dock(viewer, "Objects")
    run(qtbot, widget)
    widget.save_labels(tmp_path / "objects.ome.zarr")
    succeed(qtbot, widget)
    (saved,) = viewer.open(tmp_path / "objects.ome.zarr", plugin="napari-bayesseg")
    assert np.allclose(saved.data_to_world((5, 7)), widget.layer.data_to_world((5, 7)))
