"""Each version of OME-Zarr, and where its labels lie."""

import json
import shutil

import ngff_zarr
import numpy as np
import pytest
import zarr
from napari.components import ViewerModel
from plates import field
from reading_checks import assert_reads, noise

import napari_bayesseg as bs
from napari_bayesseg.files.reading import describe

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def write(path, pixels, pyramid, separator="/"):
    pyramid = {"datasets": [{"path": 0}], **pyramid}
    group = zarr.create_group(path, zarr_format=2, attributes={"multiscales": [pyramid]})
    encoding, chunks = {"name": "v2", "separator": separator}, (1,) * (pixels.ndim - 2) + (32, 32)
    group.create_array(
        "0", shape=pixels.shape, dtype=pixels.dtype, chunks=chunks, chunk_key_encoding=encoding
    )[:] = pixels
    return path


def placed(path, pixels, unit, scale, translation, **more):
    axes = [{"name": name, "type": "space", **({"unit": unit} if unit else {})} for name in "yx"]
    axes = [{"name": "t", "type": "time", "unit": "second"}] * (pixels.ndim - 2) + axes
    steps = [{"type": "scale", "scale": scale}, {"type": "translation", "translation": translation}]
    datasets = [{"path": "0", "coordinateTransformations": steps}]
    return write(path, pixels, {"version": "0.4", "axes": axes, "datasets": datasets, **more})


def place_of(path):
    """Scale, translation and units, as another library reads them."""
    image = ngff_zarr.from_ngff_zarr(path, validate=True).images[0]
    units = [(image.axes_units or {}).get(dim) for dim in image.dims]
    return list(image.scale.values()), list(image.translation.values()), units


@pytest.mark.parametrize(
    ("version", "separator", "axes"),
    [("0.1", ".", {}), ("0.2", "/", {}), ("0.3", "/", {"axes": [*"tczyx"]})],
)
def test_early_versions(tmp_path, version, separator, axes):
    pixels = noise(1, 2, 3, 40, 50)
    path = write(tmp_path / "a.zarr", pixels, {"version": version, **axes}, separator)
    assert_reads(path, pixels[0], "CZYX")
    # Their writers did not record the separator.
    metadata = json.loads((path / "0/.zarray").read_text())
    del metadata["dimension_separator"]
    (path / "0/.zarray").write_text(json.dumps(metadata))
    assert_reads(path, pixels[0], "CZYX")


def test_axes_of_space_may_have_any_names(tmp_path):
    axes = [{"name": name, "type": "space"} for name in ("depth", "row", "column")]
    assert_reads(write(tmp_path / "a.zarr", noise(5, 8, 3), {"axes": axes}), noise(5, 8, 3), "ZYX")


def test_a_plate_with_numbers_for_paths_and_a_well_that_is_absent(tmp_path):
    wells = [{"path": "A/1"}, {"path": "A/2"}]
    plate = zarr.create_group(
        tmp_path / "p.zarr", zarr_format=2, attributes={"plate": {"wells": wells}}
    )
    plate.create_group("A/2", attributes={"well": {"images": [{"path": 0}]}})
    write(tmp_path / "p.zarr/A/2/0", noise(8, 9), {"axes": ["y", "x"]})
    assert_reads(tmp_path / "p.zarr", noise(8, 9), "YX", scene=1)
    with pytest.raises(bs.InputError, match="lists A/1, which is not there"):
        bs.read_image(tmp_path / "p.zarr")


def test_other_files_in_a_group_are_passed_over_in_silence(tmp_path):
    zarr.create_group(tmp_path / "a.zarr", zarr_format=2)
    write(tmp_path / "a.zarr/0", noise(8, 9), {"axes": ["y", "x"]})
    (tmp_path / "a.zarr/METADATA.ome.xml").touch()
    assert describe(tmp_path / "a.zarr").n_scenes == 1
    shutil.rmtree(tmp_path / "a.zarr/0/0")
    with pytest.raises(bs.InputError, match="lists 0/0, which is not there"):
        describe(tmp_path / "a.zarr")


@pytest.mark.parametrize(
    ("pyramid", "cause"),
    [
        ({"coordinateSystems": []}, "newer than 0.5"),
        ({"coordinateTransformations": [{"type": "scale", "path": "s"}]}, "scale transformation"),
    ],
)
def test_what_is_not_read_is_refused_with_its_cause(tmp_path, pyramid, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.read_image(write(tmp_path / "a.zarr", noise(8, 9), pyramid))


@pytest.mark.parametrize(
    ("unit", "expected"),
    [
        ("micrometer", ([0.5, 0.25], [1000, -2000], ["micrometer"] * 2)),
        ("millimeter", ([500, 250], [1e6, -2e6], ["micrometer"] * 2)),
        (None, ([0.5, 0.25], [1000, -2000], [None] * 2)),
    ],
)
def test_labels_lie_where_their_image_does(opened, tmp_path, unit, expected):
    path = placed(tmp_path / "a.zarr", field(4), unit, [0.5, 0.25], [1000, -2000])
    layer = opened(path)
    assert layer.translate.tolist() == (expected[1] if unit else [0, 0])
    for image in (bs.read_image(path), layer):
        result = bs.segment(image)
        assert result.spacing == (tuple(expected[0]) if unit else None)
        assert place_of(bs.write_labels(result, tmp_path / "classes.zarr")) == expected
        objects = bs.label_objects(result)
        assert (
            place_of(bs.write_labels(objects, tmp_path / "objects.zarr", like=result)) == expected
        )


def test_time_and_the_pyramids_own_transformation_are_kept(tmp_path):
    outer = [
        {"type": "scale", "scale": [30, 2, 2]},
        {"type": "translation", "translation": [5, 1, 1]},
    ]
    path = placed(
        tmp_path / "a.zarr",
        noise(2, 8, 9),
        "micrometer",
        [1, 0.5, 0.5],
        [0, 10, 20],
        coordinateTransformations=outer,
    )
    written = bs.write_labels(noise(2, 8, 9), tmp_path / "b.zarr", like=bs.read_image(path))
    assert place_of(written) == ([30, 1, 1], [5, 21, 41], ["second", "micrometer", "micrometer"])


def test_a_layers_own_scale_and_place_are_kept_without_a_unit(tmp_path):
    result = bs.segment(ViewerModel().add_image(field(4), scale=(2, 3), translate=(7, 8)))
    path = bs.write_labels(result, tmp_path / "a.zarr", spacing=result.spacing, unit=result.unit)
    assert place_of(path) == ([2, 3], [7, 8], [None, None])
    assert bs.read_image(bs.write_labels(result, tmp_path / "a.ome.tif")).spacing is None
    with pytest.raises(bs.InputError, match="`like` must be"):
        bs.write_labels(np.ones((3, 3), int), tmp_path / "a.zarr", like=result)
