import errno
import json
import os
import shutil

import numpy as np
import pytest
import tifffile
import zarr
from plates import field, plate, save, tables

import napari_bayesseg as bs


def test_a_second_run_does_only_what_is_missing_or_changed(wells, out):
    bs.run_batch(wells, out, objects=True)
    before, model = tables(out), (out / "model.json").read_bytes()
    assert bs.run_batch(wells, out, objects=True).n_resumed == 3
    (out / "A01_s1_labels.ome.tif").unlink()
    (out / ".records/A02_s1.json").write_text('{"name": "A0')
    assert bs.run_batch(wells, out, objects=True).n_resumed == 1
    assert tables(out) == before
    save(wells / "A10_s2.tif", field(6))
    save(wells / "B01_s1.tif", field(2))
    save(wells / "C01_s1.tif", field(1))
    result = bs.run_batch(wells, out, objects=True)
    assert (result.n_resumed, list(result.images["n_objects"])) == (2, [9, 0, 6, 2, 1])
    assert (out / "model.json").read_bytes() == model


def test_a_moved_folder_resumes(wells, out, tmp_path):
    bs.run_batch(wells, out)
    assert bs.run_batch(wells.rename(tmp_path / "moved"), out).n_resumed == 3


def test_rows_are_neither_lost_nor_repeated_as_the_inputs_change(wells, out, model, tmp_path):
    bs.run_batch(wells / "A01_s1.tif", out, model=model)
    assert len(bs.run_batch(wells / "A02_s1.tif", out, model=model).images) == 2
    more = plate(tmp_path / "more", {"C01": 1})
    files = bs.run_batch([wells / "A01_s1.tif", more], out, model=model).images["file"]
    assert list(files) == ["A02_s1.tif", "more/C01.tif", "plate/A01_s1.tif"]


def test_a_full_disk_stops_the_run_and_it_resumes(wells, out, tmp_path, monkeypatch):
    write, room = tifffile.imwrite, iter([True])

    def write_until_full(path, *arguments, **keywords):
        write(path, *arguments, **keywords)
        if not next(room, False):
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(bs.InputError, match="No space left"):
        patch.setattr(tifffile, "imwrite", write_until_full)
        bs.run_batch(wells, out)
    assert not tables(out) and not list(out.rglob(".partial*"))
    bs.run_batch(wells, out)
    bs.run_batch(wells, tmp_path / "unbroken")
    assert tables(out) == tables(tmp_path / "unbroken")


def test_a_cancelled_run_resumes(tmp_path, out, model):
    wells = plate(tmp_path / "in", {f"w{number}": 3 for number in range(60)})

    def until_one_is_done(fraction, stage):
        return not list(out.glob(".records/w*"))

    with pytest.raises(bs.Cancelled):
        bs.run_batch(wells, out, model=model, progress=until_one_is_done)
    result = bs.run_batch(wells, out, model=model)
    assert result.n_resumed > 0 and len(result.classes) == 60 * model.n_classes


@pytest.mark.parametrize(
    "change", [{"beta": 1}, {"objects": True}, {"spacing": (2, 2)}, {"fit_each": True}]
)
def test_other_settings_are_refused_unless_the_run_restarts(wells, out, change):
    bs.run_batch(wells, out)
    before = tables(out)
    with pytest.raises(bs.InputError, match=f"made with {next(iter(change))} ="):
        bs.run_batch(wells, out, **change)
    assert tables(out) == before
    assert bs.run_batch(wells / "A01_s1.tif", out, restart=True, **change).n_resumed == 0
    assert [path.name for path in out.glob("*_labels*")] == ["A01_s1_labels.ome.tif"]


def test_another_model_or_version_is_refused(wells, out, model):
    bs.run_batch(wells, out, model=model)
    with pytest.raises(bs.InputError, match="another model"):
        bs.run_batch(wells, out, model=model.rename(1, "glass"))
    with pytest.raises(bs.InputError, match="would fit a new one"):
        bs.run_batch(wells, out)
    run = json.loads((out / "run.json").read_text())
    run["settings"]["version"] = "0.0.1"
    (out / "run.json").write_text(json.dumps(run))
    with pytest.raises(bs.InputError, match=r"version = '0\.0\.1'"):
        bs.run_batch(wells, out, model=model)
    (out / "run.json").write_text("[]")
    with pytest.raises(bs.InputError, match="missing or damaged"):
        bs.run_batch(wells, out, model=model)


def test_another_plate_with_the_same_names_is_refused(wells, out, model, tmp_path):
    twin = shutil.copytree(wells, tmp_path / "twin")
    bs.run_batch(wells, out, model=model)
    with pytest.raises(bs.InputError, match="would replace"):
        bs.run_batch(twin, out, model=model)
    bs.run_batch(wells, out, restart=True)
    with pytest.raises(bs.InputError, match="fitted on other images"):
        bs.run_batch(twin, out)


def counts(result):
    """The number of objects in each file, as objects.csv has it."""
    return result.objects.groupby("file").size().to_dict()


@pytest.mark.parametrize("name", ["A02.tif", "A01.tiff", "a01.tif", "day1/A01.tif"])
def test_a_renamed_input_counts_once(tmp_path, out, name):
    wells = plate(tmp_path / "in", {"A01": 5})
    bs.run_batch(wells, out, objects=True, subfolders=True)
    (wells / "day1").mkdir()
    renamed = (wells / "A01.tif").rename(wells / name)
    assert counts(bs.run_batch(wells, out, objects=True, subfolders=True)) == {renamed.name: 5}
    assert len(list(out.glob("*_labels*"))) == 1


def test_inputs_of_one_size_and_time_that_swap_names_are_done_again(tmp_path, out, model):
    wells = plate(tmp_path / "in", {"a": 5, "b": 2})
    for path in wells.iterdir():
        os.utime(path, (1e9, 1e9))
    bs.run_batch(wells, out, model=model, objects=True)
    for old, new in ("ac", "ba", "cb"):
        (wells / f"{old}.tif").rename(wells / f"{new}.tif")
    assert counts(bs.run_batch(wells, out, model=model, objects=True)) == {"a.tif": 2, "b.tif": 5}


def test_a_removed_input_has_no_rows_until_it_comes_back(wells, out, tmp_path):
    bs.run_batch(wells, out, objects=True)
    before = tables(out)
    away = (wells / "A01_s1.tif").rename(tmp_path / "away.tif")
    result = bs.run_batch(wells, out, objects=True)
    assert counts(result) == {"A10_s2.tif": 4} and "Left out 1" in result.summary
    assert "A01_s1" not in result.report.read_text() and (out / "A01_s1_labels.ome.tif").exists()
    away.rename(wells / "A01_s1.tif")
    assert bs.run_batch(wells, out, objects=True).n_resumed == 3 and tables(out) == before


def test_an_earlier_input_keeps_its_rows_when_moved_but_not_when_changed(wells, out, tmp_path):
    bs.run_batch(wells, out, objects=True)
    moved = wells.rename(tmp_path / "moved")
    bs.run_batch(moved, out, objects=True)
    save(moved / "A01_s1.tif", field(2))
    assert counts(bs.run_batch(moved / "A02_s1.tif", out, objects=True)) == {"A10_s2.tif": 4}


def test_a_store_whose_chunks_changed_is_done_again(tmp_path, out, model):
    store = bs.write_labels(field(3), tmp_path / "a.ome.zarr")
    bs.run_batch(store, out, model=model, objects=True)
    assert bs.run_batch(store, out, model=model, objects=True).n_resumed == 1
    zarr.open_array(store / "0", mode="r+")[:] = field(7)
    assert counts(bs.run_batch(store, out, model=model, objects=True)) == {"a.ome.zarr": 7}


def test_slices_that_swap_names_are_done_again(tmp_path, out, model):
    stack = plate(tmp_path / "stack", {"z1": 9, "z2": 0, "z3": 0})
    bs.run_batch(stack, out, model=model, slices=True)
    for old, new in ("14", "31", "43"):
        (stack / f"z{old}.tif").rename(stack / f"z{new}.tif")
    assert bs.run_batch(stack, out, model=model, slices=True).n_resumed == 0


def test_a_mask_that_becomes_an_exclusion_is_applied_again(tmp_path, out, model):
    wells, top = plate(tmp_path / "in", {"a": 3}), np.arange(96)[:, None] < np.full(96, 48)
    mask = bs.write_labels(top, wells / "a_mask.tif")
    bs.run_batch(wells, out, model=model, masks=wells)
    mask.rename(wells / "a_exclude.tif")
    bs.run_batch(wells, out, model=model, masks=wells)
    np.testing.assert_array_equal(bs.read_image(out / "a_labels.ome.tif").data > 0, ~top)


def test_a_file_that_is_now_a_mask_loses_its_rows(tmp_path, out, model):
    wells = plate(tmp_path / "in", {"a": 3, "a_mask": 3})
    elsewhere = shutil.copytree(wells, tmp_path / "masks")
    assert len(bs.run_batch(wells, out, model=model, masks=elsewhere).images) == 2
    assert list(bs.run_batch(wells, out, model=model, masks=wells).images["file"]) == ["a.tif"]
