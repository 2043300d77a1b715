"""A batch replaces or deletes only what it wrote itself and nobody has changed since."""

import json
import re
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest
import zarr
from plates import field, save, tables

import napari_bayesseg as bs
from napari_bayesseg.batch import process, recipe

CORRECTED = np.full((96, 96), 7, np.uint8)
OUTPUTS = [
    *("A01_s1_labels.ome.tif", "A01_s1_objects.ome.tif", "report_files/A01_s1.jpg"),
    *("objects.csv", "classes.csv", "images.csv", "report.html", "model.json", "run.json"),
]


def contents(folder):
    """The bytes of every file that the user can see."""
    files = (path for path in folder.rglob("*") if path.is_file() and ".records" not in path.parts)
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def put_own(path):
    """Write what a user would: labels as Save labels does, and anything else as text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix == ".tif":
        bs.write_labels(CORRECTED, path)
    else:
        path.write_text("my work")
    return path.read_bytes()


@pytest.mark.parametrize("after_a_run", [False, True])
@pytest.mark.parametrize("name", OUTPUTS)
def test_a_file_in_the_way_stops_a_run_before_it_changes_anything(wells, out, name, after_a_run):
    if after_a_run:
        bs.run_batch(wells, out, objects=True)
    put_own(out / name)
    before = contents(out)
    for restart in [True] if after_a_run else [False, True]:
        with pytest.raises(bs.InputError, match=f"holds {re.escape(name)}, which"):
            bs.run_batch(wells, out, objects=True, restart=restart)
    assert contents(out) == before
    (out / name).rename(out / "mine")
    assert bs.run_batch(wells, out, objects=True, restart=True).n_failed == 1


def test_corrected_labels_outlast_a_resume_a_change_and_a_restart(wells, out, model):
    bs.run_batch(wells, out, model=model)
    mine = put_own(path := out / "A01_s1_labels.ome.tif")
    assert bs.run_batch(wells, out, model=model).n_resumed == 3
    save(wells / "A01_s1.tif", field(2))
    with pytest.raises(bs.InputError, match="someone has changed"):
        bs.run_batch(wells, out, model=model)
    (wells / "A01_s1.tif").write_bytes(b"broken")
    assert bs.run_batch(wells, out, model=model).n_failed == 2
    bs.run_batch(wells / "A02_s1.tif", out, model=model, restart=True)
    assert path.read_bytes() == mine and not (out / "A10_s2_labels.ome.tif").exists()


def test_an_edited_table_outlasts_a_resume(wells, out):
    bs.run_batch(wells, out)
    mine = put_own(out / "images.csv")
    with pytest.raises(bs.InputError, match=r"images\.csv"):
        bs.run_batch(wells, out)
    assert (out / "images.csv").read_bytes() == mine


def test_a_store_of_labels_that_was_painted_in_place_is_kept(wells, out, model):
    options = {"model": model, "format": "zarr", "restart": True}
    for _ in range(2):
        bs.run_batch(wells, out, **options)
    zarr.open_array(out / "A01_s1_labels.ome.zarr/0", mode="r+")[5, 5] = 7
    with pytest.raises(bs.InputError, match=r"holds A01_s1_labels\.ome\.zarr, which"):
        bs.run_batch(wells, out, **options)


def test_labels_saved_while_the_batch_runs_are_kept(wells, out, model, monkeypatch):
    write, path = process.write_labels, out / "A01_s1_labels.ome.tif"

    def overtaken(labels, staged, **keywords):
        if staged.name == path.name:
            put_own(path)
        return write(labels, staged, **keywords)

    monkeypatch.setattr(process, "write_labels", overtaken)
    errors = bs.run_batch(wells, out, model=model).images["error"]
    assert "did not write" in errors[0] and errors[1] == ""
    np.testing.assert_array_equal(bs.read_image(path).data, CORRECTED)


def test_another_program_s_unfinished_save_is_not_swept_away(wells, out, model):
    mine = put_own(out / ".partial-0123.tif")
    bs.run_batch(wells, out, model=model)
    assert (out / ".partial-0123.tif").read_bytes() == mine


def test_the_user_s_model_in_the_folder_is_used_and_never_becomes_the_batch_s(wells, out, model):
    model.save(out / "model.json")
    assert bs.run_batch(wells, out, model=out / "model.json").n_failed == 1
    with pytest.raises(bs.InputError, match=r"holds model\.json"):
        bs.run_batch(wells, out, restart=True)


def test_a_copy_of_a_folder_is_still_the_batch_s(wells, out, tmp_path):
    bs.run_batch(wells, out)
    copy = shutil.copytree(out, tmp_path / "copy", copy_function=shutil.copyfile)
    assert bs.run_batch(wells, copy).n_resumed == 3
    assert bs.run_batch(wells, copy, restart=True).n_resumed == 0


@pytest.fixture
def released(tmp_path, monkeypatch):
    """A plate, and the folder that version 0.1.0 made of it, as a later version finds them."""
    monkeypatch.setattr(recipe, "version", lambda _: "9.0")
    with tarfile.open(Path(__file__).with_name("folder-0.1.0.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return tmp_path / "plate", tmp_path / "out"


@pytest.mark.parametrize("given", [False, True])
def test_a_folder_of_0_1_0_opens_whole(released, given):
    wells, out = released
    before, model = contents(out), out / "model.json" if given else None
    for _ in range(2):
        result = bs.run_batch(wells, out, model=model, objects=True)
        assert result.n_resumed == 3 and list(result.images["n_objects"][:3]) == [3, 1, 2]
    after = contents(out)
    assert after["objects.csv"] == before["objects.csv"]
    assert all(after.get(f"from-0.1.0/{name}", after[name]) == before[name] for name in before)
    assert all(after[name] == before[name] for name in before if name.endswith((".tif", ".json")))


def test_a_folder_of_0_1_0_that_was_killed_resumes(released):
    wells, out = released
    for name in [".records/A02.json", "report.html", *tables(out)]:
        (out / name).unlink()
    result = bs.run_batch(wells, out, objects=True)
    assert (result.n_resumed, result.n_failed) == (2, 1)
    assert ["version 9.0" in notes for notes in result.images["notes"][:3]] == [False, True, False]
    assert json.loads((out / "run.json").read_text())["settings"]["version"] == "0.1.0"


def test_a_restart_loses_nothing_of_a_folder_of_0_1_0(released):
    wells, out = released
    put_own(out / "A01_labels.ome.tif")
    before = contents(out)
    assert "from-0.1.0" in bs.run_batch(wells, out, restart=True).summary
    bs.run_batch(wells, out, restart=True)
    assert contents(out / "from-0.1.0") == before
