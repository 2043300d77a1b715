"""The napari reader."""

import numpy as np
import PIL.Image
import pytest
import tifffile
from napari.layers import Image, Labels
from npe2 import PluginManifest
from plates import field

import napari_bayesseg as bs
from napari_bayesseg.files.formats import SUFFIXES


def test_the_manifest_lists_every_format():
    (reader,) = PluginManifest.from_distribution("napari-bayesseg").contributions.readers
    assert set(reader.filename_patterns) == {f"*{suffix}" for suffix in SUFFIXES}


@pytest.mark.parametrize("name", ["a.png", "a.jpg", "a.bmp"])
def test_pictures_open(opened, tmp_path, name):
    PIL.Image.new("RGB", (16, 8), (200, 100, 50)).save(tmp_path / name)
    layer = opened(tmp_path / name)
    assert layer.rgb
    np.testing.assert_allclose(layer.data[4, 4], (200, 100, 50), atol=3)


@pytest.mark.parametrize("name", ["a.ome.tif", "a.ome.zarr"])
def test_saved_labels_open_as_labels_that_can_be_painted(opened, tmp_path, name):
    result = bs.segment(bs.Image(np.tile(field(4), (6, 1)), "YX", (0.5, 0.5), "um"))
    layer = opened(bs.write_labels(result, tmp_path / name))
    assert isinstance(layer, Labels) and layer.editable and layer.scale.tolist() == [0.5, 0.5]
    np.testing.assert_array_equal(layer.data, result.labels)
    layer.paint((5, 5), 9, refresh=False)
    assert layer.data[5, 5] == 9
    if name.endswith("zarr"):
        colour = np.round(layer.get_color(2)[:3] * 255).astype(np.uint8).tobytes().hex()
        assert f"#{colour}" == result.model.classes[1].colour


def test_another_programs_whole_numbers_are_an_image(opened, tmp_path):
    tifffile.imwrite(tmp_path / "a_labels.ome.tif", field(4))
    assert isinstance(opened(tmp_path / "a_labels.ome.tif"), Image)
