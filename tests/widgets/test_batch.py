import shlex

import numpy as np
import pandas as pd
import tifffile
from qtpy.QtWidgets import QApplication
from typer.testing import CliRunner
from viewing import bands, click, dock, run, settle, succeed

import napari_bayesseg as bs


def write_plate(folder):
    folder.mkdir()
    for seed, name in enumerate(["A01", "it's =B02"]):
        channels = np.stack([bands(seed, levels=(50,))[0], bands(seed)[0]])
        metadata = {"axes": "CYX", "unit": "um"}
        path = folder / f"{name}_s1.tif"
        tifffile.imwrite(path, channels, imagej=True, resolution=(2, 2), metadata=metadata)
    return folder


def test_the_widget_gives_what_python_gives_and_lists_failures_first(viewer, qtbot, tmp_path):
    plate = write_plate(tmp_path / "plate")
    (plate / "Z09_s1.tif").write_bytes(b"II*\0broken")
    widget = dock(viewer, "Batch")
    click(widget, "Run")
    assert "Choose both" in widget.status.text()
    entries = {"inputs": plate, "out": tmp_path / "out", "pattern": "{well}_s{field}"}
    for name, text in entries.items():
        widget.text[name].value = str(text)
    click(widget, "Run")
    assert "2 of 3" in settle(qtbot, widget)
    assert widget.table.table["well"].iloc[0] == "Z09"
    python = bs.run_batch(plate, tmp_path / "python", pattern="{well}_s{field}")
    pd.testing.assert_frame_equal(widget.result.classes, python.classes)


def test_segment_s_choices_carry_over_to_a_batch_and_to_the_shell(
    viewer, qtbot, tmp_path, monkeypatch
):
    from napari_bayesseg.cli.main import app

    monkeypatch.chdir(tmp_path)
    plate = write_plate(tmp_path / "plate")
    layers = viewer.open(plate / "it's =B02_s1.tif", plugin="napari-bayesseg")
    segment = dock(viewer)
    segment.source.image.value = layers[1]
    segment.settings["clean_up"].value = False
    segment.source.new_annotation("exclude").add_rectangles([[[-1, -1], [9.5, 100]]])
    run(qtbot, segment)
    segment.results.save_region("it's =B02_s1_mask.tif")
    succeed(qtbot, segment)

    click(segment, "Copy command")
    ran = CliRunner().invoke(app, shlex.split(QApplication.clipboard().text())[1:])
    assert ran.exit_code == 0, ran.output
    (saved,) = (tmp_path / "results").glob("*_labels.ome.tif")
    assert np.array_equal(bs.read_image(saved).data, segment.result.labels)

    widget = dock(viewer, "Batch")
    click(widget, "Copy from Segment and Objects")
    widget.text["inputs"].value, widget.text["out"].value = str(plate), "out"
    run(qtbot, widget)
    assert widget.text["channels"].value == "1"
    assert widget.result.model.to_json() == segment.model.to_json()
