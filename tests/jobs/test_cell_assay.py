"""From a file for each channel to a row for each cell, in the viewer and then as a batch."""

import numpy as np
import pandas as pd
import pytest
from plates import save
from viewing import choose_steps, click, copied_python, dock, run, succeed

from napari_bayesseg import samples

STAINS = ("dna", "actin", "foci")


def write_well(folder, well, seed, positive, channels):
    """Three files. The marker and the foci share the last."""
    dna, actin, foci, marker = samples.stained_cells(seed, positive).image.data
    planes = zip(channels, (dna, actin, foci + marker // 2), strict=True)
    return [save(folder / f"{well}_{name}.tif", plane) for name, plane in planes]


@pytest.mark.parametrize(
    ("channels", "reader", "guess", "pattern"),
    [
        (STAINS, "napari-bayesseg", "*_{channel}", "{well}_{channel}"),
        (("w1", "w2", "w3"), "napari", "*w{channel}", "{well}_w{channel}"),
    ],
)
def test_three_files_give_the_same_cells_in_the_viewer_in_python_and_in_a_batch(
    make_napari_viewer, qtbot, tmp_path, channels, reader, guess, pattern
):
    viewer, plate = make_napari_viewer(), tmp_path / "plate"
    files = write_well(plate, "A01", 0, 10, channels)
    write_well(plate, "B01", 1, 0, channels)
    dna, actin, foci = (viewer.open(path, plugin=reader)[0] for path in files)
    segment = dock(viewer)
    segment.source.image.value = dna
    run(qtbot, segment)
    objects = dock(viewer, "Objects")
    choose_steps(objects, cell_channel=actin.name, spot_channel=foci.name, kinds_by=foci.name)
    run(qtbot, objects)
    assert objects.results.tally.text() == (
        f"{dna.name}: 40 objects and 80 spots. 25.0% are positive (above kind 1)."
    )
    objects.save_table(tmp_path / "cells.csv")
    succeed(qtbot, objects)
    cells = pd.read_csv(tmp_path / "cells.csv")
    assert np.bincount(cells["n_children"]).tolist() == [8] * 5
    truth = samples.stained_cells().truth
    assert cells["cell_pixels"].sum() == pytest.approx(np.sum(truth > 1), rel=0.1)
    pd.testing.assert_frame_equal(
        copied_python(viewer, objects, "found").table, objects.found.table
    )

    batch = dock(viewer, "Batch")
    click(batch, "Copy from Segment and Objects")
    assert batch.text["pattern"].value == guess
    batch.text["inputs"].value, batch.text["out"].value = str(plate), str(tmp_path / "out")
    batch.text["pattern"].value = "{well}_*"
    click(batch, "Run")
    assert "needs {channel}" in batch.status.text()
    batch.text["pattern"].value = pattern
    run(qtbot, batch)
    wells = batch.result.images.set_index("well")
    assert wells["percent_positive"].to_dict() == {"A01": 25, "B01": 0}
    rows = pd.read_csv(tmp_path / "out" / "objects.csv").query("well == 'A01'")
    cells.columns = cells.columns.str.replace("A01_w?", "", regex=True)
    pd.testing.assert_frame_equal(rows[cells.columns], cells, rtol=1e-9, check_dtype=False)
