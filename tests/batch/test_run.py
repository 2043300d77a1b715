import os
import threading

import numpy as np
import PIL.Image
import pytest
import tifffile
from micromanager import write_stack
from plates import PIXEL_SIZE, field, plate, read_lazily, save, tables

import napari_bayesseg as bs
from napari_bayesseg.batch import process


def labels_of(out, name):
    return bs.read_image(out / f"{name}_labels.ome.tif").data


def test_a_batch_gives_what_python_gives_for_each_image(wells, out):
    result = bs.run_batch(wells, out, pattern="{well}_s{field}", objects=True)
    alone = bs.load_model(out / "model.json").segment(bs.read_image(wells / "A10_s2.tif"))
    np.testing.assert_array_equal(labels_of(out, "A10_s2"), alone.labels)
    objects = bs.read_image(out / "A10_s2_objects.ome.tif")
    np.testing.assert_array_equal(objects.data, bs.label_objects(alone))
    assert objects.spacing == pytest.approx((PIXEL_SIZE,) * 2)
    rows = result.classes.query("well == 'A10' and field == '2'")
    assert list(rows)[:6] == ["file", "scene", "well", "field", "frame", "label"]
    np.testing.assert_allclose(rows["area_um2"], alone.classes["area_um2"])
    assert result.objects.groupby("well").size().to_dict() == {"A01": 9, "A10": 4}


def test_an_empty_well_has_zeros_and_a_broken_file_an_error(wells, out):
    result = bs.run_batch(wells, out, objects=True)
    assert result.summary.startswith("Segmented 3 of 4 images") and result.n_failed == 1
    assert list(result.images["n_objects"].fillna(-1)) == [9, 0, 4, -1]
    classes = result.classes.set_index("file")
    assert set(classes.loc["A02_s1.tif", "n_objects"]) == {0}
    assert classes.loc["A02_s1.tif", "pixels"].iloc[-1] == 0
    assert "cannot be read" in classes.loc["B01_s1.tif", "error"]
    assert np.isnan(classes.loc["B01_s1.tif", "n_objects"])


def test_only_broken_files_still_give_tables(tmp_path, out):
    result = bs.run_batch(plate(tmp_path / "p", {"a": None}), out, objects=True)
    assert (result.n_failed, len(result.classes), len(result.objects)) == (1, 1, 0)


def test_a_stray_picture_or_a_blank_file_does_not_stop_the_fit(wells, out):
    PIL.Image.new("RGB", (40, 40), "red").save(wells / "overview.png")
    save(wells / "blank.tif", np.full((96, 96), np.nan, np.float32))
    result = bs.run_batch(wells, out)
    assert set(result.images.query("error != ''")["file"]) == {"B01_s1.tif", "overview.png"}
    assert list(result.classes.query("file == 'blank.tif'")["pixels"]) == [0, 0]


def test_a_fault_of_our_own_costs_one_image(wells, out, model, monkeypatch):
    def overlay(path, *arguments):
        path.write_text(str(1 / (path.stem != "A02_s1")))

    monkeypatch.setattr(process, "write_overlay", overlay)
    errors = bs.run_batch(wells, out, model=model).images["error"]
    assert list(errors != "") == [False, True, False, True] and "ZeroDivisionError" in errors[1]
    assert not list(out.glob("A02*"))


def test_each_image_can_be_fitted_alone(wells, out):
    result = bs.run_batch(wells, out, fit_each=True)
    assert list(result.images["n_classes"][:2]) == [2, 1]
    assert result.model is None and not (out / "model.json").exists()


def test_objects_can_be_made_of_chosen_classes(wells, out, model):
    result = bs.run_batch(
        wells, out, model=model, objects=True, foreground=[1], split_touching=False
    )
    assert list(result.images["n_objects"][:3]) == [1, 1, 1]
    with pytest.raises(bs.InputError, match="Fit one first"):
        bs.run_batch(wells, out, objects=True, foreground=[1])


def test_every_scene_and_frame_has_rows(tmp_path, out, model):
    with tifffile.TiffWriter(tmp_path / "two.ome.tif") as file:
        file.write(field(2), metadata={"axes": "YX", "Name": "left"})
        file.write(np.stack([field(3), field(0), field(5)]), metadata={"axes": "TYX"})
    classes = bs.run_batch(tmp_path / "two.ome.tif", out, model=model, objects=True).classes
    counts = classes.groupby(["scene", "frame"])["n_objects"].first().to_dict()
    assert counts == {(0, 0): 2, (1, 0): 3, (1, 1): 0, (1, 2): 5}
    assert classes["scene_name"][0] == "left" and labels_of(out, "two_scene1").shape == (3, 96, 96)


def test_positions_that_several_files_list_are_done_once(tmp_path, out, model):
    for position in range(2):
        path = tmp_path / f"run_MMStack_Pos{position}.ome.tif"
        write_stack(path, {(0, 0, 0, position): field(position + 2)}, Frames=1, Positions=2)
    result = bs.run_batch(tmp_path, out, model=model, objects=True)
    assert list(result.images["n_objects"]) == [2, 3]


def test_inputs_of_one_name_never_share_an_output(tmp_path, out, model):
    names = ["p/a.tif", "q/a.tif", "q/A.tiff", "p_a.tif", "x" * 240 + ".tif"]
    for count, name in enumerate(names):
        save(tmp_path / "in" / name, field(count))
    images = bs.run_batch(tmp_path / "in", out, model=model, subfolders=True, objects=True).images
    assert dict(zip(images["file"], images["n_objects"], strict=True)) == {
        name: count for count, name in enumerate(names)
    }
    assert images["labels"].str.casefold().nunique() == len(list(out.glob("*_labels*"))) == 5


def test_results_among_the_images_harm_none_and_are_not_taken_for_images(wells, model):
    before = save(wells / "A01_s1_labels.ome.tif", field(3)).read_bytes()
    first = bs.run_batch(wells, wells, model=model, subfolders=True)
    second = bs.run_batch(wells, wells, model=model, subfolders=True)
    assert (wells / "A01_s1_labels.ome.tif").read_bytes() == before
    assert (len(first.images), len(second.images), second.n_failed, second.n_resumed) == (
        5,
        5,
        1,
        4,
    )


def test_names_stay_text_in_the_tables_and_the_report(tmp_path, out, model):
    plate(tmp_path / "in", {"=1+1 é #2": 3, "a&b{{7}}": 2, "007": 1})
    result = bs.run_batch(tmp_path / "in", out, model=model.rename(2, "<b>x"), pattern="{well}")
    assert set(result.classes["well"]) == {"'=1+1 é #2", "a&b{{7}}", "007"}
    page = result.report.read_text(encoding="utf-8")
    assert "<b>x" not in page and "&lt;b&gt;x" in page and "a&amp;b{{7}}" in page
    assert 'src="report_files/%3D1%2B1%20%C3%A9%20%232.jpg"' in page
    assert (out / "report_files/=1+1 é #2.jpg").exists()


def test_the_report_puts_doubtful_images_first(wells, out, model):
    save(wells / "Z99_s1.tif", field(9) * 9)
    result = bs.run_batch(wells, out, model=model)
    assert list(result.images.query("doubtful")["file"]) == ["Z99_s1.tif"]
    page = result.report.read_text(encoding="utf-8")
    assert page.index("B01_s1.tif") < page.index("Z99_s1.jpg") < page.index("A01_s1.jpg")


@pytest.mark.parametrize(("channels", "lazy"), [(1, False), (["DAPI"], True)])
def test_one_channel_is_segmented_and_all_are_measured(
    tmp_path, out, model, channels, lazy, monkeypatch
):
    if lazy:
        read_lazily(monkeypatch, chunk_pixels=48 * 48)
    pixels = np.stack([np.full((96, 96), 7, np.uint16), field(5)])
    metadata = {"axes": "CYX", "Channel": {"Name": ["GFP", "DAPI"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, metadata=metadata)
    result = bs.run_batch(
        tmp_path, out, model=model, channels=channels, objects=True, spacing=(2, 2)
    )
    assert list(result.objects["mean_GFP"]) == [7] * 5
    np.testing.assert_allclose(result.objects["area_um2"], 4 * result.objects["pixels"])
    wrong = bs.run_batch(tmp_path, out, model=model, channels=[2], restart=True)
    assert "no channel 2" in wrong.images["error"][0]


def test_masks_are_found_by_name_and_stretched(wells, out, model):
    top = np.arange(24)[:, None] < np.full(24, 12)
    bs.write_labels(top, wells / "A01_s1_mask.tif")
    bs.write_labels(top.T, wells / "A01_s1_exclude.tif")
    bs.write_labels(np.ones((20, 50), bool), wells / "A02_s1_mask.tif")
    images = bs.run_batch(wells, out, model=model, masks=wells).images
    expected = np.zeros((96, 96), bool)
    expected[:48, 48:] = True
    np.testing.assert_array_equal(labels_of(out, "A01_s1") > 0, expected)
    assert labels_of(out, "A10_s2").all()
    assert len(images) == 4 and "The mask A02_s1_mask.tif" in images["error"][1]


@pytest.mark.parametrize(
    ("name", "kept"),
    [
        ("bé_Mask.tif", slice(48)),
        ("BÉ_MASK.TIF", slice(48)),
        ("be\u0301_mask.tif", slice(48)),
        ("bé.tif_mask.tif", slice(48)),
        ("bé_Exclude.tif", slice(48, None)),
    ],
)
def test_a_mask_is_found_however_its_name_is_spelled(tmp_path, out, model, name, kept):
    wells = plate(tmp_path / "in", {"a": 3, "bé": 3, "c": 3})
    for mask in ("a_mask.tif", name):
        bs.write_labels(np.arange(96)[:, None] < np.full(96, 48), wells / mask)
    images = bs.run_batch(wells, out, model=model, masks=wells).images
    assert list(np.flatnonzero(labels_of(out, "bé").any(axis=1))) == list(range(96)[kept])
    assert ["no mask" in notes for notes in images["notes"]] == [False, False, True]


def test_case_tells_masks_apart_where_it_tells_images_apart(tmp_path, out, model):
    save(tmp_path / "in/p/a.tif", field(3))
    save(tmp_path / "in/q/A.tif", field(3))
    masks = bs.write_labels(np.ones((96, 96), bool), tmp_path / "masks/A_mask.tif").parent
    images = bs.run_batch(tmp_path / "in", out, model=model, masks=masks, subfolders=True).images
    assert list(images["mask"].fillna("")) == ["", "A_mask.tif"]


def test_a_scene_s_exclusion_adds_to_its_file_s_mask(tmp_path, out, model):
    with tifffile.TiffWriter(tmp_path / "two.ome.tif") as file:
        for count in (2, 3):
            file.write(field(count), metadata={"axes": "YX"})
    top = np.arange(96)[:, None] < np.full(96, 48)
    bs.write_labels(top, tmp_path / "two_mask.tif")
    bs.write_labels(top.T, tmp_path / "two_scene1_exclude.tif")
    bs.run_batch(tmp_path, out, model=model, masks=tmp_path)
    np.testing.assert_array_equal(labels_of(out, "two_scene0") > 0, top)
    np.testing.assert_array_equal(labels_of(out, "two_scene1") > 0, top & ~top.T)


def test_an_image_whose_mask_cannot_be_read_does_not_run_unmasked(tmp_path, out, model):
    wells = plate(tmp_path / "in", {"a": 3, "b": 3})
    bs.write_labels(np.ones((96, 96), bool), wells / "a_mask.tif")
    for name in ("a_mask.json", "b_mask.roi"):
        (wells / name).write_text("{}")
    errors = bs.run_batch(wells, out, model=model, masks=wells).images["error"]
    assert errors[0] == "" and "b_mask.roi is not in a format" in errors[1]


@pytest.mark.parametrize("format", ["auto", "tiff"])
def test_a_lazy_image_gives_the_same_results(wells, tmp_path, model, format, monkeypatch):
    mask = bs.write_labels(np.arange(48)[:, None] < np.full(48, 36), tmp_path / "all_mask.tif")
    options = {"model": model, "objects": True, "masks": mask}
    whole = bs.run_batch(wells, tmp_path / "whole", **options)
    read_lazily(monkeypatch, chunk_pixels=48 * 48)
    lazy = bs.run_batch(wells, tmp_path / "lazy", format=format, **options)
    stored = bs.read_image(tmp_path / "lazy" / lazy.images["labels"][0])
    assert lazy.images["labels"][0].endswith(".zarr" if format == "auto" else ".tif")
    np.testing.assert_array_equal(stored.data, labels_of(tmp_path / "whole", "A01_s1"))
    np.testing.assert_array_equal(lazy.classes["pixels"], whole.classes["pixels"])
    assert sorted(lazy.objects["pixels"]) == sorted(whole.objects["pixels"])


def test_progress_rises_on_the_calling_thread(wells, out):
    calls = []
    bs.run_batch(wells, out, progress=lambda done, _: calls.append((done, threading.get_ident())))
    fractions, threads = zip(*calls, strict=True)
    assert set(threads) == {threading.get_ident()}
    assert list(fractions) == sorted(fractions) and fractions[-1] == 1


def test_the_thread_count_changes_nothing(wells, tmp_path):
    bs.run_batch(wells, tmp_path / "many", objects=True)
    bs.set_threads(1)
    try:
        bs.run_batch(wells, tmp_path / "one", objects=True)
    finally:
        bs.set_threads(None)
    assert tables(tmp_path / "one") == tables(tmp_path / "many")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"n_clases": 2}, "no setting 'n_clases'"),
        ({"n_classes": 5}, "together with a model"),
        ({"fit_each": True}, "together with a model"),
        ({"diameter": 5}, "`objects` is off"),
        ({"pattern": "{well}-{field}"}, "fits none of the names"),
        ({"pattern": "{label}"}, "second column"),
        ({"masks": "nowhere"}, "no mask file"),
        ({"spacing": (1, -1)}, "`spacing`"),
        ({"channels": [1.5]}, "`channels`"),
        ({"foreground": ["x"]}, "class"),
        ({"workers": 0}, "`workers`"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(wells, out, model, options, words):
    with pytest.raises(bs.InputError, match=words):
        bs.run_batch(wells, out, model=model, **options)
    assert not out.exists()


def test_paths_that_lead_nowhere(wells, tmp_path, out):
    with pytest.raises(bs.InputError, match="no file or folder"):
        bs.run_batch([wells, tmp_path / "typo"], out)
    with pytest.raises(bs.InputError, match="no images in"):
        bs.run_batch(tmp_path, out)
    with pytest.raises(bs.InputError, match="Could not write"):
        bs.run_batch(wells, wells / "A01_s1.tif" / "out")


def test_folders_that_are_closed_to_us(wells, out, model):
    closed = wells / "lost+found"
    closed.mkdir(mode=0)
    try:
        if os.access(closed, os.R_OK):
            pytest.skip("no folder is closed to this user")
        assert len(bs.run_batch(wells, out, model=model).images) == 4
        errors = bs.run_batch(wells, out, model=model, subfolders=True).images["error"]
        assert "Permission denied" in errors[4]
        with pytest.raises(bs.InputError, match="Permission denied"):
            bs.run_batch(wells, closed / "out")
    finally:
        closed.chmod(0o700)
