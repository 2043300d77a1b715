import dask.array as da
import numpy as np
import pandas as pd
import pytest
from cells import balls, camera, field, waves
from skimage.measure import regionprops_table

import napari_bayesseg as bs

CELLS = field()


@pytest.mark.parametrize("spacing", [(0.5, 0.8), (2.0, 0.5, 0.6)])
def test_columns_match_scikit_image(spacing):
    axes = "ZYX"[-len(spacing) :]
    shape = (30, 90, 100)[-len(spacing) :]
    objects = bs.label_objects(waves(shape, 4) > 0.5, axes=axes, min_size=200) * 3
    image = waves(shape, 1, seed=2)
    table = bs.measure_objects(objects, bs.Image(image, axes, spacing, "um"))
    columns = {
        "label": "label",
        "num_pixels": "pixels",
        "area": "area_um2" if len(shape) == 2 else "volume_um3",
        "equivalent_diameter_area": "diameter_um",
        "axis_major_length": "major_axis_um",
        "axis_minor_length": "minor_axis_um",
        "intensity_mean": "mean_intensity",
        "intensity_std": "sd_intensity",
        "intensity_min": "min_intensity",
        "intensity_max": "max_intensity",
    }
    expected = regionprops_table(objects, image, [*columns, "centroid"], spacing=spacing)
    columns |= {f"centroid-{i}": f"centroid_{axis.lower()}_um" for i, axis in enumerate(axes)}
    assert len(table) > 1
    for theirs, ours in columns.items():
        # Pixels are solid boxes here, and points there.
        np.testing.assert_allclose(table[ours], expected[theirs], 0.12 if "axis" in ours else 1e-9)
    np.testing.assert_allclose(table["centroid_x"] * spacing[-1], table["centroid_x_um"])
    np.testing.assert_allclose(table["sum_intensity"], table["mean_intensity"] * table["pixels"])


@pytest.mark.parametrize("spacing", [(1, 1), (1, 2)])
def test_the_shape_of_a_disc(spacing):
    disc = balls((90, 90), [(45, 45)], 40, spacing)
    row = bs.measure_objects(disc, spacing=spacing).iloc[0]
    assert row["perimeter"] == pytest.approx(80 * np.pi, rel=0.02)
    assert row["circularity"] > 0.97
    assert [row["major_axis"], row["minor_axis"]] == pytest.approx([80, 80], rel=0.02)
    assert not row["touches_border"]


def test_channels_frames_and_any_axis_order():
    objects = np.stack([CELLS, 0 * CELLS, CELLS * (CELLS > 20)])
    image = np.stack([objects, 10 - objects]).astype(">i2").transpose(2, 0, 3, 1)
    named = bs.Image(image, "YCXT", channel_names=("dapi", "gfp"))
    table = bs.measure_objects(objects.transpose(1, 2, 0), named)
    assert table["frame"].tolist() == [0] * 25 + [2] * 5
    assert table["mean_dapi"].tolist() == table["label"].tolist()
    assert table["max_gfp"].tolist() == (10 - table["label"]).tolist()


def test_opacity_is_not_a_channel():
    table = bs.measure_objects(CELLS, np.full((*CELLS.shape, 4), 255, np.uint8))
    assert [name for name in table if "mean" in name] == ["mean_red", "mean_green", "mean_blue"]


def test_missing_values_are_left_out():
    image = np.ma.array([[1, 3, np.nan, 50], [np.inf, np.nan, 0, 0]], mask=[[0, 0, 0, 1], [0] * 4])
    table = bs.measure_objects([[1, 1, 1, 1], [2, 2, 0, 0]], image)
    assert table.loc[0, ["pixels", "mean_intensity", "sd_intensity", "max_intensity"]].tolist() == [
        4,
        2,
        1,
        3,
    ]
    assert np.isnan(table.loc[1, "mean_intensity"])


def test_values_far_from_zero_keep_their_spread():
    image = camera(20 + CELLS)
    near, far = (bs.measure_objects(CELLS, image + offset)["sd_intensity"] for offset in (0, 1e9))
    np.testing.assert_allclose(far, near, rtol=1e-6)


@pytest.mark.parametrize("lazy", [False, True])
def test_no_objects_give_the_same_columns(lazy, small_chunks):
    full = bs.measure_objects(CELLS, CELLS)
    small_chunks()
    empty = bs.measure_objects(da.zeros_like(CELLS) if lazy else 0 * CELLS, CELLS)
    assert empty.empty
    assert empty.dtypes.equals(full.dtypes)


def test_more_objects_than_sixteen_bits_hold():
    mask = np.tile(np.pad(np.ones((2, 2), bool), (0, 1)), (270, 270))
    table = bs.measure_objects(bs.label_objects(mask), mask)
    assert table["label"].tolist() == list(range(1, 270**2 + 1))
    assert (table["pixels"] == 4).all()


@pytest.mark.parametrize("shape", [(170, 230), (50, 70, 80)])
@pytest.mark.parametrize("lazy", ["objects", "image", "neither"])
def test_chunks_give_the_table_of_the_whole(shape, lazy, small_chunks):
    axes = "ZYX"[-len(shape) :]
    objects, image = bs.label_objects(waves(shape, 4) > 0.3, axes=axes), waves((2, *shape), 1)
    image[0, ::3] = np.nan
    whole = bs.measure_objects(objects, image, axes="C" + axes)
    small_chunks()
    given = {"objects": objects, "image": image}
    given = {name: da.from_array(a, 41) if name == lazy else a for name, a in given.items()}
    pd.testing.assert_frame_equal(bs.measure_objects(**given, axes="C" + axes), whole, atol=1e-6)


def test_a_result_brings_its_image():
    result = bs.segment(camera(20 + 200 * (CELLS > 0)), spacing=(0.5, 0.5))
    table = bs.measure_objects(bs.label_objects(result), result)
    assert table["area"].tolist() == pytest.approx([25 * np.pi] * 25, rel=0.1)


@pytest.mark.parametrize(
    ("objects", "image", "cause"),
    [
        (CELLS[1:], CELLS, "shape"),
        (CELLS / 2, CELLS, "whole numbers"),
        (-CELLS, None, "whole numbers"),
    ],
)
def test_misuse_is_explained(objects, image, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.measure_objects(objects, image)


def test_cancel():
    with pytest.raises(bs.Cancelled):
        bs.measure_objects(CELLS, progress=lambda fraction, stage: False)
