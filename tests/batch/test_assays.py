"""A plate with a file for each channel, taken to a row for each cell."""

import numpy as np
import pandas as pd
import pytest
from plates import field, read_lazily, save, tables
from scipy import ndimage
from typer.testing import CliRunner

import napari_bayesseg as bs
from napari_bayesseg.cli.main import app

CHAIN = {"cell_channel": "actin", "spot_channel": "marker", "kinds_by": "marker"}
OPTIONS = {"objects": True, "pattern": "{well}_{channel}", "channels": "dna", **CHAIN}
POSITIVE = {"A01": 0, "A02": 3, "A03": 12}


@pytest.fixture
def assay(tmp_path):
    for seed, (well, count) in enumerate(POSITIVE.items()):
        rng, dna = np.random.default_rng(seed), field(12, seed)
        nuclei = ndimage.label(ndimage.gaussian_filter(dna, 1) > 250)[0]
        marker = np.r_[20, rng.uniform(50, 70, 12) * np.where(np.arange(12) < count, 9, 1)][nuclei]
        actin = 20 + 150 * ndimage.binary_dilation(nuclei, iterations=4)
        for name, light in {"marker": marker, "actin": actin}.items():
            pixels = rng.poisson(ndimage.gaussian_filter(light.astype(float), 1))
            save(tmp_path / "plate" / f"{well}_{name}.tif", pixels.astype(np.uint16))
        save(tmp_path / "plate" / f"{well}_dna.tif", dna)
    return tmp_path / "plate"


@pytest.mark.parametrize("lazy", [False, True])
def test_kinds_are_found_once_for_the_plate(assay, out, lazy, monkeypatch):
    if lazy:
        read_lazily(monkeypatch, 4096)
    batch = bs.run_batch(assay, out, **OPTIONS)
    assert batch.images["error"].tolist() == [""] * 3
    assert batch.images["well"].tolist() == list(POSITIVE) and "channel" not in batch.images
    assert batch.images["percent_positive"].tolist() == [0, 25, 100]
    assert batch.objects.query("kind > 1").groupby("well").size().tolist() == [3, 12]
    assert len(batch.spots) == batch.images["n_spots"].sum()
    assert len(list(out.glob("A02_*.ome.*"))) == 4


def test_python_the_batch_and_the_shell_agree(assay, out, tmp_path):
    files = sorted(assay.glob("A02_*"))
    batch = bs.run_batch(files, out, **OPTIONS)
    stack = bs.stack_channels([bs.read_image(path) for path in files])
    image = bs.Image(stack.data, "CYX", stack.spacing, "um", "A02", ("actin", "dna", "marker"))
    table = bs.analyse_objects(bs.segment(bs.read_image(files[1])), image, **CHAIN).table
    pd.testing.assert_frame_equal(batch.objects[list(table)], table, check_dtype=False)
    words = [f"--{k.replace('_', '-')}={v}" for k, v in OPTIONS.items() if k != "objects"]
    command = ["segment", *map(str, files), "--out", str(tmp_path / "shell"), "--objects", *words]
    assert CliRunner().invoke(app, command).exit_code == 0
    assert tables(tmp_path / "shell") == tables(out)


def test_a_change_to_any_channel_is_seen_and_a_missing_one_fails_alone(assay, out):
    bs.run_batch(assay, out, **OPTIONS)
    before = tables(out)
    assert bs.run_batch(assay, out, **OPTIONS).n_resumed == 3 and tables(out) == before
    (assay / "A02_marker.tif").write_bytes((assay / "A01_actin.tif").read_bytes())
    (assay / "A03_actin.tif").unlink()
    batch = bs.run_batch(assay, out, **OPTIONS)
    assert (batch.n_resumed, batch.n_failed, len(batch.images)) == (1, 1, 3)
    assert "each of actin, dna, marker" in batch.images["error"].iloc[2]


@pytest.mark.parametrize(
    ("pattern", "name"),
    [
        ("{well}_w{channel}-*", "{well}_w{channel}-{channel}{well}x"),
        ("*_w{channel}", "{well}_w{channel}"),
        ("{channel}/{well}", "{channel}/{well}"),
    ],
)
def test_files_are_grouped_however_they_are_named(tmp_path, out, pattern, name):
    for well, count in (("A01", 5), ("B01", 8)):
        for channel in (1, 2):
            save(tmp_path / "in" / f"{name.format(well=well, channel=channel)}.tif", field(count))
    batch = bs.run_batch(tmp_path / "in", out, pattern=pattern, subfolders=True, objects=True)
    assert batch.images["n_objects"].tolist() == [5, 8]
    assert {"mean_1", "mean_2"} <= set(batch.objects)


def test_an_unknown_column_is_named_with_those_that_there_are(assay, out):
    batch = bs.run_batch(assay, out, **OPTIONS | {"kinds_by": "gfp"})
    assert batch.images["error"].str.contains("mean_marker").all()
