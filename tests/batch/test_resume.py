import errno
import json
import shutil

import pytest
import tifffile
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
    assert not tables(out) and not list(out.glob(".partial*"))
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


def test_a_users_own_files_in_the_folder_are_kept(wells, out, model):
    model.save(out / "model.json")
    with pytest.raises(bs.InputError, match=r"something else \(model\.json\)"):
        bs.run_batch(wells, out)
    assert bs.run_batch(wells, out, model=out / "model.json").n_failed == 1
