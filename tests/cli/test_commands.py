import signal
import subprocess
import sys
import time
from dataclasses import fields

import numpy as np
import pandas as pd
import pytest
import tifffile
from plates import field, plate, tables
from typer.testing import CliRunner

import napari_bayesseg as bs
from napari_bayesseg.batch.settings import HELP, BatchSettings
from napari_bayesseg.cli.main import app
from napari_bayesseg.objects.settings import ObjectSettings
from napari_bayesseg.settings import Settings

COMMAND = [sys.executable, "-m", "napari_bayesseg"]


def bayesseg(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


@pytest.fixture(autouse=True)
def wells(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return plate(tmp_path / "my wells é", {"A01_s1": 9, "A02_s1": 0, "A03_s1": 4})


def test_the_shell_gives_what_python_gives(wells, tmp_path):
    fitted = bayesseg(
        "fit", wells, "--model", "m.json", "--beta", 1.5, "--no-shading", "--block-size", 2
    )
    assert fitted.exit_code == 0 and "fitted on 3" in fitted.output
    assert bs.load_model("m.json").settings == Settings(beta=1.5, shading=False, block_size=2)
    options = [
        "--objects",
        "--min-size",
        9,
        "--pattern",
        "{well}_*",
        "--spacing",
        "2,2",
        "--channels",
        0,
    ]
    run = bayesseg("segment", wells, "--out", "shell", "--model", "m.json", *options)
    assert run.exit_code == 0 and "Segmented 3 of 3" in run.output
    settings = {"beta": 1.5, "shading": False, "block_size": 2, "min_size": 9, "channels": [0]}
    bs.run_batch(wells, "python", objects=True, pattern="{well}_*", spacing=(2, 2), **settings)
    assert tables(tmp_path / "shell") == tables(tmp_path / "python")
    assert len(tables(tmp_path / "shell")) == 3


@pytest.mark.parametrize(
    ("names", "typed", "chosen"),
    [
        (["405", "488", "561"], "488", ["488"]),
        (["405", "488", "561"], "561,0", ["561", "405"]),
        (["1", "2", "3"], "1,3", ["1", "3"]),
        (["1", "2", "3"], "0,2", ["1", "3"]),
    ],
)
def test_a_channel_may_be_named_by_a_number(names, typed, chosen):
    pixels = np.stack([field(3, seed) for seed in range(3)])
    tifffile.imwrite("a.ome.tif", pixels, metadata={"axes": "CYX", "Channel": {"Name": names}})
    assert bayesseg("segment", "a.ome.tif", "--channels", typed, "--out", "out").exit_code == 0
    means = [name for name in pd.read_csv("out/classes.csv") if name.startswith("mean_")]
    assert means == [f"mean_{name}" for name in chosen]


def test_local_workers_give_the_same_tables(wells, tmp_path):
    assert bayesseg("segment", wells, "--out", "workers", "--workers", 1).exit_code == 0
    assert bayesseg("segment", wells, "--out", "threads").exit_code == 0
    assert tables(tmp_path / "workers") == tables(tmp_path / "threads")


@pytest.mark.parametrize("command", [["segment", "--out", "out"], ["fit", "--model", "m.json"]])
def test_a_broken_file_is_named_and_the_exit_code_is_1(wells, command):
    plate(wells, {"B01_s1": None})
    run = bayesseg(*command, wells)
    assert run.exit_code == 1 and "B01_s1.tif cannot be read" in run.stderr
    assert len(run.stderr.splitlines()) == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["segment", "nowhere", "--out", "out"], "There is no file"),
        (["segment", "my wells é", "--out", "out", "--beta", "-1"], "`beta` is -1"),
        (["segment", "my wells é", "--out", "out", "--spacing", "wide"], "needs numbers"),
        (["segment", "my wells é", "--out", "out", "--model", "none.json"], "none.json"),
        (["fit", "my wells é", "--model", "my wells é/A01_s1.tif"], "End the name in .json"),
    ],
)
def test_a_mistake_is_one_sentence_and_the_exit_code_is_2(arguments, words):
    run = bayesseg(*arguments)
    assert run.exit_code == 2 and run.stderr.startswith("Error: ") and words in run.stderr


def test_help_offers_every_setting_and_loads_nothing_heavy(monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    arguments = [sys.executable, "-X", "importtime", *COMMAND[1:], "segment", "--help"]
    run = subprocess.run(arguments, capture_output=True, encoding="utf-8", check=True)
    names = [
        item.name for kind in (BatchSettings, Settings, ObjectSettings) for item in fields(kind)
    ]
    assert all(f"--{name.replace('_', '-')}" in run.stdout for name in {*names, *HELP} - {"inputs"})
    loaded = {line.split("|")[-1].strip() for line in run.stderr.splitlines()}
    assert "typer" in loaded and not loaded & {"numpy", "numba", "pandas", "dask", "napari"}


def test_the_demo_writes_files_where_there_is_no_display(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "platform", "linux")
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.delenv("WAYLAND_DISPLAY", raising=False)
    run = bayesseg("demo", "--sample", "mosaic")
    written = sorted((tmp_path / "bayesseg-demo").iterdir())
    assert len(written) == 4 and all(str(path) in run.output for path in written)
    labels = bs.read_image("bayesseg-demo/mosaic_labels.ome.tif").data
    assert list(pd.read_csv(written[0])["pixels"]) == list(np.bincount(labels.ravel())[1:])


def test_fit_and_demo_keep_the_files_that_are_in_their_way(wells, tmp_path):
    for number, text in enumerate(["mine", "mine too"], 1):
        for name in ("m.json", "mosaic_classes.csv"):
            (tmp_path / name).write_text(text)
        assert f"earlier-{number}-m.json" in bayesseg("fit", wells, "--model", "m.json").output
        assert bayesseg("demo", "--sample", "mosaic", "--out", ".").exit_code == 0
    for name in ("m.json", "mosaic_classes.csv"):
        kept = sorted(tmp_path.glob(f"earlier-*-{name}"))
        assert [path.read_text() for path in kept] == ["mine", "mine too"]
    assert bs.load_model("m.json").n_classes == 2 and "pixels" in pd.read_csv("mosaic_classes.csv")


def test_the_demo_opens_napari_where_there_is_a_display(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setenv("WAYLAND_DISPLAY", "a screen")
    monkeypatch.setattr(
        "napari_bayesseg.widgets.console.open_demo", lambda s: calls.append(s.image.name)
    )
    monkeypatch.setattr("napari.run", lambda: calls.append("run"))
    assert bayesseg("demo").exit_code == 0
    assert calls == ["immunohistochemistry", "run"] and not (tmp_path / "bayesseg-demo").exists()


def run_until(out, count, *arguments):
    """Start the command, and return when it has finished `count` images."""
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True)
    while len(list(out.glob(".records/[!.]*"))) < count:
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.01)
    return process


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no SIGINT to send")
def test_a_plate_of_384_wells_is_interrupted_and_killed_and_resumes_to_the_same_tables(tmp_path):
    names = [f"{row}{column:02}" for row in "ABCDEFGHIJKLMNOP" for column in range(1, 25)]
    counts = {name: None if i % 50 == 7 else i % 5 for i, name in enumerate(names)}
    wells, out = plate(tmp_path / "plate", counts, side=48), tmp_path / "out"
    arguments = ["segment", wells, "--objects", "--pattern", "{well}", "--out"]

    with run_until(out, 20, *arguments, out) as process:
        process.send_signal(signal.SIGINT)
        assert process.stderr.read() == "Stopped. Run the same command again to go on from here.\n"
    assert process.returncode == 130
    with run_until(out, 192, *arguments, out) as process:
        process.kill()
    assert not tables(out)

    resumed, unbroken = bayesseg(*arguments, out), bayesseg(*arguments, "unbroken")
    assert resumed.exit_code == unbroken.exit_code == 1 and "done earlier" in resumed.output
    assert tables(out) == tables(tmp_path / "unbroken") and not list(out.rglob(".partial*"))
    found = pd.read_csv(out / "images.csv", index_col="well")["n_objects"]
    pd.testing.assert_series_equal(found, pd.Series(counts, dtype=float), check_names=False)
