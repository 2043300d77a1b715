import csv
import errno

import dask.array as da
import ngff_zarr
import numpy as np
import ome_types
import pandas as pd
import pytest
import tifffile
import zarr

import napari_bayesseg as bs
from napari_bayesseg.files.atomic import WriteError, atomic_write
from napari_bayesseg.files.reading import describe
from napari_bayesseg.files.writing import as_csv, write_csv

FORMATS = ["a.ome.tif", "a.ome.zarr"]


def labels(*shape, most=5):
    return np.random.default_rng(0).integers(0, most, shape)


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", FORMATS)
def test_labels_come_back_in_standard_order_and_calibrated(tmp_path, name, lazy):
    data = labels(37, 2, 41, 3, most=70_000)
    given = da.from_array(data, ((5, 20, 12), 1, 17, 2)) if lazy else data
    bs.write_labels(given, tmp_path / name, axes="YTXZ", spacing=(200, 300, 900), unit="nm")
    image = bs.read_image(tmp_path / name)
    assert (image.axes, image.spacing) == ("TZYX", pytest.approx((0.9, 0.2, 0.3)))
    np.testing.assert_array_equal(image.data, data.transpose(1, 3, 0, 2))
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", FORMATS)
def test_a_mask_without_a_pixel_size_is_given_none(tmp_path, name):
    image = bs.read_image(bs.write_labels(labels(1, 600) > 2, tmp_path / "new folder" / name))
    assert (image.spacing, image.data.dtype) == (None, np.uint8)
    np.testing.assert_array_equal(image.data, labels(1, 600) > 2)


def test_tiff_follows_the_ome_schema(tmp_path):
    path = bs.write_labels(
        labels(3, 20, 30), tmp_path / FORMATS[0], axes="ZYX", spacing=(2, 1, 0.5)
    )
    pixels = ome_types.from_tiff(path, validate=True).images[0].pixels
    assert (pixels.size_z, pixels.size_c, pixels.type.value) == (3, 1, "uint8")
    assert (pixels.physical_size_z, pixels.physical_size_x) == (2, 0.5)


def test_zarr_is_a_valid_pyramid_that_keeps_tall_voxels_whole(tmp_path):
    data, path = labels(4, 1100, 70), tmp_path / FORMATS[1]
    bs.write_labels(data, path, axes="ZYX", spacing=(3, 1, 1))
    levels = ngff_zarr.from_ngff_zarr(path, validate=True).images
    assert [tuple(level.scale.values()) for level in levels] == [(3, 1, 1), (3, 2, 2), (6, 4, 4)]
    np.testing.assert_array_equal(levels[2].data, data[::2, ::4, ::4])
    assert describe(path).n_levels == 3


@pytest.mark.parametrize("name", FORMATS)
def test_lazy_labels_are_computed_once_for_the_whole_pyramid(tmp_path, name):
    data, computed = labels(1301, 1103).astype("u1"), []

    def block(pixels):
        computed.append(pixels.size)
        return pixels

    lazy = da.from_array(data, (300, 700)).map_blocks(block, meta=data[:0, :0])
    path = bs.write_labels(lazy, tmp_path / name)
    assert sum(computed) == data.size
    for level in range(describe(path).n_levels):
        expected = data[:: 2**level, :: 2**level]
        np.testing.assert_array_equal(bs.read_image(path, level=level).data, expected)
    if path.is_dir():  # or two tasks would write to one chunk
        chunks = [zarr.open_array(path / level).chunks for level in "012"]
        assert chunks == [(300, 700), (300, 552), (300, 276)]


@pytest.mark.parametrize("name", FORMATS)
def test_a_cancelled_write_leaves_the_old_labels(tmp_path, name):
    bs.write_labels(labels(9, 9, most=2), tmp_path / name)
    bs.write_labels(labels(9, 9), tmp_path / name)
    with pytest.raises(bs.Cancelled):
        ones = da.ones((64, 64), chunks=16, dtype="u1")
        bs.write_labels(ones, tmp_path / name, progress=lambda fraction, stage: fraction < 0.3)
    np.testing.assert_array_equal(bs.read_image(tmp_path / name).data, labels(9, 9))
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_an_image_is_not_overwritten(tmp_path):
    path = tmp_path / "cells.tif"
    tifffile.imwrite(path, labels(9, 9))
    before = path.read_bytes()
    with pytest.raises(bs.InputError, match="may be an image"):
        bs.write_labels(labels(4, 4), path)
    with pytest.raises(bs.InputError, match="not a table"):
        bs.write_table(pd.DataFrame({"a": [1]}), path)
    assert path.read_bytes() == before
    assert bs.read_image(bs.write_labels(labels(4, 4), path, overwrite=True)).data.shape == (4, 4)


@pytest.mark.parametrize(
    ("data", "name", "axes", "words"),
    [
        (np.zeros((4, 4)), "a.tif", None, "whole numbers"),
        (labels(4, 4) - 9, "a.tif", None, "must lie in 0"),
        (da.from_array(labels(4, 4) - 9), "a.zarr", None, "must lie in 0"),
        (labels(4, 4), "a.png", None, "End it in"),
        (labels(5, 5, 5), "a.tif", None, "`axes`"),
        (labels(5, 5, 5), "a.tif", "CYX", "only T, Z, Y and X"),
    ],
)
def test_what_cannot_be_labels(tmp_path, data, name, axes, words):
    with pytest.raises(bs.InputError, match=words):
        bs.write_labels(data, tmp_path / name, axes=axes)


def test_names_stay_text_and_numbers_stay_numbers(tmp_path):
    names = ["=1+1", "+ve", "-ve", "@x", ' é, "a"\nb', "NA"]
    path = bs.write_table(pd.DataFrame({"=name": names, "mean": -1.5}), tmp_path / "a.csv")
    with path.open(encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["'=name", "mean"] and path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert [row[0] for row in rows] == ["'=1+1", "'+ve", "'-ve", "'@x", *names[4:]]
    assert {row[1] for row in rows} == {"-1.5"}


def test_tables_with_unlike_columns_join(tmp_path):
    tables = [{"file": ["a"], "error": ["broken"]}, {"file": ["b"], "area": [2], "error": [""]}]
    path = write_csv([as_csv(pd.DataFrame(table)) for table in tables], tmp_path / "a.csv")
    assert path.read_text() == "file,area,error\na,,broken\nb,2,\n"


def test_a_full_disk_leaves_the_old_file(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(WriteError, match="No space"), atomic_write(tmp_path / "a") as partial:
        partial.write_text("ne")
        raise OSError(errno.ENOSPC, "No space left on device")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_a_folder_that_cannot_be_made(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(bs.InputError, match="choose another folder"):
        bs.write_labels(labels(4, 4), tmp_path / "file" / "a.tif")
