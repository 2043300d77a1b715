"""Cells, spots, kinds, and the chain that joins them."""

import dask.array as da
import numpy as np
import pandas as pd
import pytest
from cells import balls, camera
from scipy import ndimage
from skimage.segmentation import expand_labels, find_boundaries

import napari_bayesseg as bs

CENTRES = np.array([(35, 35), (35, 75), (75, 35), (75, 75), (55, 140)])
CELLS = balls((110, 180), CENTRES, 26)
NUCLEI = balls(CELLS.shape, np.add(CENTRES, (4, -5)), 11)
N_SPOTS = [0, 1, 2, 3, 2]


def agreement(found, truth):
    return np.mean((found == truth)[(found > 0) | (truth > 0)])


def foci(seed=0):
    points = np.zeros(CELLS.shape)
    for centre, count in zip(np.add(CENTRES, (4, -5)), N_SPOTS, strict=True):
        for step in [(-5, 0), (3, 5), (3, -5)][:count]:
            points[*centre + step] = 4000
    return camera(np.array([20, 60, 400, 150, 90, 250])[NUCLEI] + points, 1.4, seed)


def cytoplasm(seed=0):
    seams = np.where(find_boundaries(CELLS, mode="inner"), 0.5, 1)
    return camera(20 + np.array([0, 200, 90, 300, 200, 150])[CELLS] * seams, seed=seed)


def three_channels():
    channels = [camera(20 + 300 * (NUCLEI > 0)), cytoplasm(), foci()]
    return bs.Image(np.stack(channels), "CYX", channel_names=("dna", "actin", "foci"))


@pytest.mark.parametrize("seed", range(3))
def test_cells_end_at_seams_whatever_the_units(seed):
    cells = bs.grow_objects(NUCLEI, cytoplasm(seed))
    assert cells.dtype == np.int32 and agreement(cells, CELLS) > 0.9
    assert np.array_equal(cells[NUCLEI > 0], NUCLEI[NUCLEI > 0])
    assert agreement(bs.grow_objects(NUCLEI, cytoplasm(seed) / 1000 + 5), cells) > 0.99


def test_dim_cells_that_the_stain_s_foreground_lacks_are_grown_too():
    cells, nuclei = (balls((130, 130), CENTRES[:4] + 10, radius) for radius in (34, 11))
    image = camera(20 + np.array([0, 900, 60, 110, 170])[cells])
    result = bs.segment(image, n_classes=2)
    result = result.with_labels(np.where(cells == 1, 2, 1).astype(np.uint8))
    assert agreement(bs.grow_objects(nuclei, result) > 0, cells > 0) > 0.95


def test_a_dark_margin_is_not_taken_for_the_whole_background():
    margin = ((0, 0), (0, 15))
    image = np.pad(cytoplasm(), margin, constant_values=90)
    assert agreement(bs.grow_objects(np.pad(NUCLEI, margin), image), np.pad(CELLS, margin)) > 0.9


def test_cells_fill_a_membrane_stain():
    membranes = camera(20 + 400 * find_boundaries(CELLS))
    assert agreement(bs.grow_objects(NUCLEI, membranes), CELLS) > 0.8


def test_a_distance_is_calibrated_and_limits_a_stain():
    rings = bs.grow_objects(NUCLEI * 7, distance=1.5, spacing=(0.5, 0.5))
    assert np.array_equal(rings, expand_labels(NUCLEI * 7, 3))
    assert not bs.grow_objects(NUCLEI, cytoplasm(), distance=3)[rings == 0].any()


def test_cells_and_spots_in_an_anisotropic_stack():
    shape, centres, grid = (20, 56, 90), [(10, 28, 26), (10, 28, 62)], (3, 1, 1)
    options = {"axes": "ZYX", "spacing": grid}
    cells, nuclei = (balls(shape, centres, radius, grid) for radius in (22, 9))
    stain = camera(np.array([20, 150, 300])[cells], (0.3, 1, 1))
    assert agreement(bs.grow_objects(nuclei, stain, **options), cells) > 0.88
    rings = bs.grow_objects(nuclei, distance=4, **options)
    assert np.array_equal(rings, expand_labels(nuclei, 4, grid))
    points = np.zeros(shape)
    points[[7, 12, 10], [28, 28, 35], [26, 26, 62]] = 9000
    image = camera(np.array([20, 150, 300])[cells] + points, (0.7, 1.5, 1.5))
    spots = bs.find_spots(image, cells, **options)
    assert bs.measure_objects(cells, children=spots, **options)["n_children"].tolist() == [2, 1]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("scale", [1, 1e-4])
def test_spots_are_counted_on_any_haze(seed, scale):
    spots = bs.find_spots(foci(seed) * scale, within=NUCLEI)
    assert bs.measure_objects(NUCLEI, children=spots)["n_children"].tolist() == N_SPOTS
    parents = bs.measure_objects(spots, parents=NUCLEI)["parent"]
    assert np.bincount(parents)[1:].tolist() == N_SPOTS


def test_crowded_spots_in_small_nuclei_are_not_taken_for_noise():
    centres = np.indices((10, 10)).reshape(2, -1).T * 30 + 15
    nuclei, points = balls((300, 300), centres, 10), np.zeros((300, 300))
    for step in [(-4, 0), (3, 4)]:
        points[*(centres + step).T] = 4000
    assert bs.find_spots(camera(50 + 40 * (nuclei > 0) + points, 1.2), nuclei).max() == 200


def test_the_noise_of_one_bright_nucleus_among_dim_ones_makes_no_spots():
    nuclei = balls((300, 300), np.indices((4, 4)).reshape(2, -1).T * 75 + 37, 32)
    assert bs.find_spots(camera(10 + 20 * (nuclei > 0) + 600 * (nuclei == 6)), nuclei).max() <= 1


def test_noise_hot_pixels_and_a_blank_have_no_spots():
    noise = camera(np.full((200, 200), 50))
    noise[50, 50] = 5000
    for image in (noise, np.full((30, 30), 7), np.full((30, 30), np.nan), np.ones((1, 1))):
        assert not bs.find_spots(image).any()
    assert not bs.find_spots(foci(), within=0 * NUCLEI).any()
    assert bs.find_spots(noise, sensitivity=3).any()


def test_a_child_belongs_to_the_parent_that_holds_most_of_it():
    parents, children = np.array([[5, 5, 9, 9, 9, 0, 2]]), np.array([[0, 1, 1, 1, 3, 4, 0]])
    assert bs.measure_objects(children, parents=parents)["parent"].tolist() == [9, 9, 0]
    assert bs.measure_objects(parents, children=children)["n_children"].tolist() == [0, 0, 2]


def test_one_row_has_nucleus_cytoplasm_and_cell():
    image, cells = cytoplasm(), np.where(CELLS == 5, NUCLEI, CELLS)
    table = bs.measure_objects(NUCLEI, image, cells=cells)
    assert (table["pixels"] + table["cytoplasm_pixels"]).equals(table["cell_pixels"])
    expected = ndimage.mean(image, cells * (NUCLEI == 0), range(1, 5))
    np.testing.assert_allclose(table["cytoplasm_mean_intensity"], [*expected, np.nan])


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize(("count", "share"), [(30, 0), (5000, 0), (400, 0.03), (60, 0.6)])
def test_kinds_need_no_threshold(seed, count, share):
    rng = np.random.default_rng(seed)
    positive = rng.random(count) < share
    table = pd.DataFrame({"a": 100 + 40 * rng.lognormal(0, 0.3, count) * (1 + 8 * positive)})
    table["b"] = rng.normal(size=count)
    for scaled, columns in ((table, "a"), (table / 1e4, "a"), (table, ["a", "b"])):
        assert np.mean(bs.classify_objects(scaled, columns) != 1 + positive) <= 0.02


def test_kinds_of_odd_tables():
    def kinds(values, **options):
        return bs.classify_objects(pd.DataFrame({"a": values}), "a", **options).tolist()

    assert kinds([]) == [] and kinds([3.0, np.nan, 3.0]) == [1, 0, 1]
    assert kinds([900.5, 1.5, 30.5], n_kinds=3) == [3, 1, 2]
    assert set(kinds(np.random.default_rng(0).poisson(1, 500))) == {1}


CHAIN = {"cell_channel": "actin", "spot_channel": 2, "kinds_by": "n_children", "n_kinds": 2}


def test_the_chain_is_its_steps():
    image = three_channels()
    result = bs.segment(image.data[0])
    found = bs.analyse_objects(result, image, **CHAIN)
    nuclei = bs.label_objects(result)
    cells, spots = bs.grow_objects(nuclei, image.data[1]), bs.find_spots(image.data[2], nuclei)
    table = bs.measure_objects(nuclei, image, cells=cells, children=spots)
    table["kind"] = bs.classify_objects(table, "n_children", n_kinds=2)
    pd.testing.assert_frame_equal(found.table, table)
    assert np.array_equal(found.cells, cells) and len(found.spot_table) == sum(N_SPOTS)


def test_kinds_by_a_compartment_and_cells_within_a_mask():
    mask, steps = np.indices(CELLS.shape)[0] > 20, {"cell_channel": 1, "kinds_by": 2, "n_kinds": 2}
    found = bs.analyse_objects(NUCLEI, three_channels(), mask=mask, kinds_within="cells", **steps)
    expected = bs.classify_objects(found.table, "cell_mean_foci", n_kinds=2)
    assert found.table["kind"].tolist() == expected.tolist()
    assert found.cells[21].any() and not found.cells[:21].any()


def test_the_count_follows_an_erased_object():
    found = bs.analyse_objects(NUCLEI * (NUCLEI != 2), three_channels(), numbered=True, **CHAIN)
    assert found.table["label"].tolist() == [1, 3, 4, 5]
    assert found.table["n_children"].tolist() == [0, 2, 3, 2]


@pytest.mark.parametrize("lazy", [True, False])
def test_a_series_in_chunks_with_an_empty_frame(lazy, small_chunks):
    still = three_channels()
    whole = bs.analyse_objects(NUCLEI > 0, still, **CHAIN)
    small_chunks()
    hold = da.from_array if lazy else np.asarray
    series = bs.Image(hold(np.stack([still.data] * 3)), "TCYX", channel_names=still.channel_names)
    found = bs.analyse_objects(
        hold(np.stack([NUCLEI > 0, NUCLEI < 0, NUCLEI > 0])), series, **CHAIN
    )
    assert found.table["frame"].tolist() == [0] * 5 + [2] * 5
    assert found.table["n_children"].tolist() == whole.table["n_children"].tolist() * 2
    assert isinstance(found.cells, da.Array) == isinstance(found.spots, da.Array) == lazy
    assert agreement(np.asarray(found.cells[2]), whole.cells) > 0.95


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: bs.grow_objects(NUCLEI), "`distance`"),
        (lambda: bs.grow_objects(NUCLEI, distance=-1), "`distance` is -1"),
        (lambda: bs.grow_objects(NUCLEI / 2, distance=1), "whole numbers"),
        (lambda: bs.grow_objects(NUCLEI[1:], foci()), "shape"),
        (lambda: bs.find_spots(three_channels()), "3 channels"),
        (lambda: bs.find_spots(foci(), sensitivity=0), "`sensitivity` is 0"),
        (lambda: bs.measure_objects(NUCLEI, children=NUCLEI.T), "children have shape"),
        (lambda: bs.classify_objects(pd.DataFrame({"a": [1]}), "b"), "numbers: a"),
        (lambda: bs.classify_objects(pd.DataFrame({"a": [1]}), "a", n_kinds=2), "too few"),
        (lambda: bs.analyse_objects(NUCLEI, cell_channel=0), "no image"),
        (lambda: bs.analyse_objects(NUCLEI, three_channels(), spot_channel="gfp"), "dna, actin"),
        (lambda: bs.analyse_objects(NUCLEI, spot_diameter=3), "without `spot_channel`"),
        (lambda: bs.analyse_objects(NUCLEI, spot_channel=0, spots_within="cells"), "none are"),
    ],
)
def test_misuse_is_explained(call, cause):
    with pytest.raises(bs.InputError, match=cause):
        call()
