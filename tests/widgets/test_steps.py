"""Cells, spots and kinds in the Objects widget, and their way into code and batches."""

from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from plates import save
from viewing import choose_steps, click, copied_python, discs, dock, names, run, succeed, until

import napari_bayesseg as bs
from napari_bayesseg import samples
from napari_bayesseg.widgets.batch.channel_files import guessed_pattern
from napari_bayesseg.widgets.common import changes

STEPS = {"cell_channel": "actin", "spot_channel": "foci", "kinds_by": "marker"}


@pytest.fixture
def chain(viewer, qtbot):
    """The Objects widget after a run of every step, within a region."""
    image = samples.stained_cells().image
    for name, plane in zip(image.channel_names, image.data, strict=True):
        viewer.add_image(plane, name=name)
    segment = dock(viewer)
    segment.source.image.value = viewer.layers["dna"]
    segment.source.new_annotation("exclude").add_rectangles([[[-1, -1], [20, 520]]])
    run(qtbot, segment)
    widget = dock(viewer, "Objects")
    choose_steps(widget, **STEPS)
    run(qtbot, widget)
    return widget


def test_every_layer_and_table_follows_erasing_painting_and_undo(viewer, qtbot, chain, tmp_path):
    before = chain.found.table
    row = before.query("kind == 2 and n_children > 0").iloc[0]
    place = (round(row["centroid_y"]), round(row["centroid_x"]))
    kinds, cells, spots = (viewer.layers[f"dna {step}"] for step in ("kinds", "cells", "spots"))
    assert (kinds.data[place], cells.data[place], spots.data.max()) == (2, row["label"], 80)
    assert viewer.layers.selection.active is chain.layer and not cells.editable
    assert chain.results.views["kinds"].table["objects"].tolist() == [30, 10]

    spots.visible = False
    chain.layer.fill(place, 0)
    chain.results.step = "spots"
    chain.save_table(tmp_path / "spots.csv")
    succeed(qtbot, chain)
    assert len(pd.read_csv(tmp_path / "spots.csv")) == 80 - row["n_children"]
    until(qtbot, lambda: "39 objects" in chain.results.tally.text())
    assert kinds.data[place] == 0 and row["label"] not in cells.data and not spots.visible
    pd.testing.assert_frame_equal(copied_python(viewer, chain, "found").table, chain.found.table)

    chain.layer.brush_size = 22
    chain.layer.paint(place, 77)
    until(qtbot, lambda: "40 objects" in chain.results.tally.text())
    assert (kinds.data[place], cells.data[place]) == (2, 77)
    chain.results.step = "cells"
    chain.save_labels(tmp_path / "cells.ome.tif")
    succeed(qtbot, chain)
    assert np.array_equal(bs.read_image(tmp_path / "cells.ome.tif").data, cells.data)

    chain.layer.undo()
    chain.layer.undo()
    until(qtbot, lambda: chain.found.table.equals(before))


def test_steps_are_turned_off_and_follow_their_layers(viewer, qtbot, chain):
    viewer.show()
    for step, view in chain.results.views.items():
        chain.results.step = step
        qtbot.waitUntil(lambda v=view: v.horizontalHeader().length() <= v.viewport().width())
    viewer.layers["marker"].name = "it's <b>"
    assert chain.steps.choices["kinds_by"].native.currentText() == "it's <b>"
    chain.settings["spot_diameter"].value = "4"
    viewer.layers.remove("foci")
    choose_steps(chain, cell_channel="a fixed distance")
    click(chain, "Run")
    assert "Enter a Cell distance" in chain.status.text()
    chain.settings["cell_distance"].value = "3"
    run(qtbot, chain)
    assert "dna spots" not in names(viewer) and "mean_actin" not in chain.found.table
    pd.testing.assert_frame_equal(copied_python(viewer, chain, "found").table, chain.found.table)

    batch = dock(viewer, "Batch")
    click(batch, "Copy from Segment and Objects")
    assert "did not come from a file" in batch.status.text()


def test_kinds_may_go_by_the_cytoplasm(viewer, qtbot, chain):
    choose_steps(chain, kinds_by="actin")
    chain.settings["kinds_within"].value = "cytoplasm"
    chain.settings["n_kinds"].value = 2
    run(qtbot, chain)
    table = chain.found.table
    expected = bs.classify_objects(table, "cytoplasm_mean_actin", n_kinds=2)
    assert table["kind"].tolist() == expected.tolist()
    pd.testing.assert_frame_equal(copied_python(viewer, chain, "found").table, table)


def test_an_undo_is_noticed_in_labels_too_large_to_sum(viewer, qtbot, chain, monkeypatch):
    monkeypatch.setattr(changes, "MOST_SUMMED_BYTES", 0)
    for row in chain.found.table[:2].itertuples():
        chain.layer.fill((round(row.centroid_y), round(row.centroid_x)), 0)
    until(qtbot, lambda: len(chain.found.table) == 38)
    chain.layer.undo()
    until(qtbot, lambda: len(chain.found.table) == 39)
    chain.layer.redo()
    until(qtbot, lambda: len(chain.found.table) == 38)


def test_a_kept_painting_comes_back_with_its_own_cells(viewer, qtbot, chain):
    painted = chain.layer
    painted.fill(tuple(np.argwhere(painted.data == 5)[0]), 0)
    run(qtbot, chain)
    assert 5 in viewer.layers["dna cells"].data
    painted.visible, viewer.layers.selection.active = True, painted
    until(qtbot, lambda: 5 not in viewer.layers["dna cells"].data)
    assert len(chain.found.table) == 39


@pytest.mark.parametrize("lazy", [False, True])
def test_labels_of_another_tool_keep_their_numbers_and_outlines(viewer, qtbot, lazy):
    labels = np.zeros((2, 40, 60), np.int32)
    labels[:, 5:30, 5:20], labels[:, 5:30, 20:40], labels[1, 35, 50] = 7, 70_000, 3
    labels[:, 10:14, 10:14] = 0
    pixels = np.where(labels == 7, 500.0, 50.0)
    viewer.add_image(da.from_array(pixels) if lazy else pixels, name="a", axis_labels="tyx")
    viewer.add_labels(da.from_array(labels) if lazy else labels)
    widget = dock(viewer, "Objects")
    choose_steps(widget, kinds_by="a")
    widget.settings["n_kinds"].value = 2
    run(qtbot, widget)
    assert np.array_equal(widget.layer.data, labels)
    assert widget.found.table["label"].tolist() == [7, 70_000, 3, 7, 70_000]
    assert np.array_equal(viewer.layers["a kinds"].data, (labels > 0) * 1 + (labels == 7))
    pd.testing.assert_frame_equal(copied_python(viewer, widget, "found").table, widget.found.table)
    widget.layer.data = np.where(labels == 3, labels, 0)
    until(qtbot, lambda: len(widget.found.table) == 1)
    widget.layer.data = 0 * labels
    until(qtbot, lambda: widget.found.table.empty)


def test_channels_of_one_file_go_on_to_the_next_file_and_to_a_batch(viewer, qtbot, tmp_path):
    nuclei = 100 + 300 * discs([(20, 20), (20, 70), (65, 30)], (96, 100), 9)
    segment, widget = dock(viewer), dock(viewer, "Objects")
    for seed, name in enumerate("ab"):
        pixels = np.random.default_rng(seed).poisson([nuclei // 2, nuclei]).astype(np.uint16)
        path = save(tmp_path / "plate" / f"{name}.tif", pixels, "CYX")
        marker, segment.source.image.value = viewer.open(path, plugin="napari-bayesseg")
        run(qtbot, segment)
        if name == "a":
            choose_steps(widget, kinds_by=marker.name)
    assert widget.steps.chosen["kinds_by"].layer is marker
    batch = dock(viewer, "Batch")
    click(batch, "Copy from Segment and Objects")
    batch.text["inputs"].value, batch.text["out"].value = str(path.parent), str(tmp_path / "out")
    assert (batch.keywords()["channels"], batch.keywords()["kinds_by"]) == ([1], (0,))
    batch.text["kinds_by"].value = "pixels, 1"
    assert batch.keywords()["kinds_by"] == ("pixels", 1)


@pytest.mark.parametrize(
    ("stems", "pattern"),
    [
        (["AS_09125_D03f00d0", "AS_09125_D03f00d1"], "*d{channel}"),
        (["A01_gfp_s1_t2", "A01_rfp_s1_t2"], "*_{channel}_*_*"),
        (["dapi-A01", "dna-A01"], "{channel}-*"),
    ],
)
def test_a_pattern_is_guessed_from_the_names_of_a_field(stems, pattern):
    assert guessed_pattern([Path(f"{name}.tif") for name in stems]) == pattern


def test_names_that_share_no_pattern_are_refused():
    with pytest.raises(bs.InputError, match="Enter a Name pattern"):
        guessed_pattern([Path("a/foci.tif"), Path("b/foci.tif")])
