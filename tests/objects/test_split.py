import dask.array as da
import numpy as np
import pytest
from cells import balls, camera, field, waves
from scipy import ndimage

import napari_bayesseg as bs

CELLS = field()
PAIR = balls((60, 90), [(30, 30), (30, 55)], 15)


def matched(objects, truth):
    """How many true cells have an object that overlaps them with an IoU above 0.8."""
    shared = np.zeros((objects.max() + 1, truth.max() + 1))
    np.add.at(shared, (objects, truth), 1)
    union = shared.sum(1, keepdims=True) + shared.sum(0) - shared
    return (shared > 0.8 * union)[1:, 1:].sum()


@pytest.mark.parametrize("radius", [6, 12, 50])
def test_touching_cells_are_split_at_any_size(radius):
    truth = field(radius, rows=4, pitch=1.8)
    objects = bs.label_objects(truth > 0)
    assert objects.dtype == np.int32
    assert objects.max() == matched(objects, truth) == 16


def test_long_cells_are_not_cut():
    y, x = np.indices((90, 400))
    mask = np.zeros(y.shape, bool)
    for k, angle in enumerate([0, 0.4, 0.8, 1.3]):
        along = (x - 50 - 100 * k + 1j * (y - 45)) * np.exp(1j * angle)
        mask |= np.hypot(along.real / 36, along.imag / 10) < 1
    assert bs.label_objects(mask).max() == 4


@pytest.mark.parametrize("angle", np.linspace(0, 1.5, 7))
def test_a_thin_rod_among_short_ones_stays_whole(angle):
    y, x = np.indices((160, 260))
    along = (x - 80 + 1j * (y - 80)) * np.exp(1j * angle)
    mask = np.hypot(np.maximum(abs(along.real) - 60, 0), along.imag) < 3
    mask |= (x > 200) & (x < 218) & (y % 12 < 6)
    assert bs.label_objects(mask).max() == ndimage.label(mask)[1]


@pytest.mark.parametrize("count", [4, 5, 6, 7, 8])
def test_a_ring_of_nuclei_is_not_filled(count):
    turns = np.exp(2j * np.pi * np.arange(count) / count) * 9.3 / np.sin(np.pi / count)
    truth = balls((90, 90), np.c_[turns.real, turns.imag] + 45, 10)
    for source in (truth > 0, bs.segment(camera(20 + 200 * (truth > 0)))):
        assert matched(bs.label_objects(source), truth) == count


def test_a_dish_is_not_filled_over_its_colonies():
    rim = balls((200, 200), [(100, 100)], 95) > balls((200, 200), [(100, 100)], 90)
    colonies = balls((200, 200), [(70, 70), (120, 90), (90, 140)], 7)
    for split in (True, False):
        objects = bs.label_objects(rim | (colonies > 0), split_touching=split)
        assert objects.max() == 4 and matched(objects, colonies) == 3


@pytest.mark.parametrize("sign", [1, -1])
def test_a_seam_parts_what_has_no_neck(sign):
    mask = np.zeros((80, 120), bool)
    mask[20:44, 20:80] = True
    light = 200.0 * mask
    light[:, 49:52] *= 0.3
    result = bs.segment(camera(300 + sign * light), n_classes=2).with_labels(mask + np.uint8(1))
    assert bs.label_objects(mask).max() == 1
    assert bs.label_objects(result, classes=2).max() == 2


@pytest.mark.parametrize("seed", range(3))
def test_noise_makes_no_seams(seed):
    truth = field(radius=20, rows=4, seed=seed)
    result = bs.segment(camera(100 + 20 * (truth > 0), seed=seed))
    assert bs.label_objects(result).max() == truth.max()


def test_small_cells_are_kept_beside_large_ones_and_faint_specks_are_not():
    large = balls((200, 300), [(50, 50), (50, 130), (50, 210)], 30) > 0
    small, faint = (balls((200, 300), [(y, 50), (y, 130)], 7) > 0 for y in (120, 170))
    result = bs.segment(camera(20 + 300 * (large | small) + 60 * faint), n_classes=2)
    result = result.with_labels((large | small | faint) + np.uint8(1))
    assert np.array_equal(bs.label_objects(result) > 0, large | small)


@pytest.mark.parametrize("lazy", [True, False])
def test_another_tools_objects_are_kept_as_they_are(lazy, small_chunks):
    labels = field(pitch=1.3)[::-1]
    labels[labels == 25], labels[0, 0] = 1, 25
    small_chunks()
    found = bs.label_objects(da.from_array(labels) if lazy else labels)
    assert np.array_equal(np.asarray(found), labels)


def test_two_classes_are_never_joined():
    truth = field(pitch=1.5)
    classes = np.where(truth > 0, 1 + truth % 2, 0)
    objects = bs.label_objects(classes)
    assert all(len(set(classes[objects == k]) - {0}) == 1 for k in range(1, objects.max() + 1))
    assert matched(objects, truth) >= 23


def test_the_edge_of_a_region_is_a_border():
    region = np.indices(CELLS.shape)[1] < 112
    result = bs.segment(camera(20 + 200 * (CELLS > 0)), mask=region)
    whole = len(set(CELLS[region]) - set(CELLS[~region]))
    assert bs.label_objects(result, border="drop").max() == whole == 10
    touching = bs.measure_objects(bs.label_objects(result), result)["touches_border"]
    assert touching.any() and (~touching).sum() == whole


def test_spacing_shapes_the_split_in_a_stack():
    spacing = (4, 1, 1)
    truth = balls((22, 50, 70), [(6, 25, 22), (12, 25, 22), (12, 25, 47)], 15, spacing)
    objects = bs.label_objects(truth > 0, axes="ZYX", spacing=spacing)
    assert objects.max() == matched(objects, truth) == 3
    turned = bs.label_objects(truth.T > 0, axes="XYZ", spacing=spacing[::-1])
    assert np.array_equal(turned.T, objects)


@pytest.mark.parametrize("shape", [(60, 70), (9, 30, 33)])
def test_without_splitting_objects_are_the_connected_parts(shape):
    mask = waves(shape, 0.7) > 1
    plain = {"split_touching": False, "fill_holes": False, "min_size": 0}
    objects = bs.label_objects(mask, axes="ZYX"[-len(shape) :], **plain)
    assert np.array_equal(objects, ndimage.label(mask, np.ones((3,) * len(shape)))[0])


def test_the_diameter_decides_a_doubtful_neck():
    assert bs.label_objects(PAIR > 0, diameter=15, spacing=(0.5, 0.5)).max() == 2
    assert bs.label_objects(PAIR > 0, diameter=40, spacing=(0.5, 0.5)).max() == 1


@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("hole", ["round", "crooked"])
def test_holes_are_filled_unless_asked(split, hole):
    whole = balls((60, 60), [(30, 30)], 22)
    mask = whole.copy()
    if hole == "round":
        mask -= balls((60, 60), [(28, 31)], 8)
    else:
        mask[17:19, 22:32] = mask[17:27, 22:24] = 0
    assert np.array_equal(bs.label_objects(mask, split_touching=split), whole)
    assert np.array_equal(bs.label_objects(mask, split_touching=split, fill_holes=False) > 0, mask)


def test_a_gap_between_cells_is_not_a_hole():
    mask = balls((70, 70), [(22, 22), (22, 46), (46, 22), (46, 46)], 13) > 0
    objects = bs.label_objects(mask)
    assert objects.max() == 4
    assert np.array_equal(objects > 0, mask)


def test_a_tunnel_in_a_stack_is_not_a_hole():
    mask = np.zeros((12, 20, 20), bool)
    mask[2:10, 3:17, 3:17] = True
    mask[:, 5:8, 5:8] = mask[5, 12, 12] = False
    objects = bs.label_objects(mask, axes="ZYX", split_touching=False)
    assert objects[5, 12, 12] == 1
    assert not objects[:, 6, 6].any()


def test_size_limits_are_calibrated_and_inclusive():
    mask = np.zeros((30, 60), bool)
    mask[2, 2] = mask[5:10, 5:10] = mask[5:15, 20:30] = mask[5:25, 35:55] = True

    def sizes(**limits):
        return np.bincount(bs.label_objects(mask, spacing=(0.1, 0.1), **limits).ravel())[
            1:
        ].tolist()

    assert sizes(min_size=0) == [1, 25, 100, 400]
    assert sizes(min_size=0.25, max_size=1) == [25, 100]
    assert 1 not in sizes()


def test_one_giant_does_not_make_crumbs_of_ordinary_cells():
    mask = balls((300, 300), [(170, 170)], 110) | balls((300, 300), [(20, 20), (20, 80)], 11)
    assert bs.label_objects(mask).max() == 3


@pytest.mark.parametrize(("border", "count"), [("keep", 3), ("drop_sides", 2), ("drop", 1)])
def test_the_border_rule(border, count):
    mask = balls((24, 40, 60), [(12, 20, 30), (1, 20, 10), (12, 20, 58)], 7)
    assert bs.label_objects(mask, axes="ZYX", border=border).max() == count


def test_frames_are_numbered_apart():
    series = np.stack([CELLS > 0, CELLS < 0, CELLS > 20], -1)
    assert bs.label_objects(series, axes="YXT").max((0, 1)).tolist() == [25, 0, 5]


def test_from_the_foreground_or_from_classes():
    result = bs.segment(camera(np.r_[20, np.resize([150, 400], 25)][CELLS]), n_classes=3)
    assert matched(bs.label_objects(result), CELLS) == 25
    assert bs.label_objects(result, classes=3).max() == 12
    assert bs.label_objects(result, classes=[2, 3]).max() == 25


@pytest.mark.parametrize("shape", [(1, 1), (1, 9), (40, 40), (2, 1, 1), (3, 20, 20)])
@pytest.mark.parametrize("value", [0, 1])
def test_an_empty_or_a_full_mask(shape, value):
    mask = np.full(shape, value)
    assert np.array_equal(bs.label_objects(mask, axes="ZYX"[-len(shape) :]), mask)


@pytest.mark.parametrize("shape", [(2, 170, 230), (1, 50, 70, 80)])
@pytest.mark.parametrize("split", [True, False])
@pytest.mark.parametrize("lazy", [True, False])
def test_chunks_give_the_labels_of_the_whole(shape, split, lazy, small_chunks):
    mask = waves(shape, (0, *[2.5] * (len(shape) - 1))) > (0.3 if split else 0.6)
    mask &= waves(shape, 0, seed=1) < 2.8
    # Between chunks, a hole is filled only if it is narrower than their margin.
    options = {"axes": "TZYX" if len(shape) == 4 else "TYX", "split_touching": split}
    whole = bs.label_objects(mask, **options)
    small_chunks()
    found = bs.label_objects(da.from_array(mask, 37) if lazy else mask, **options)
    assert isinstance(found, da.Array if lazy else np.ndarray)
    found = np.asarray(found)
    assert np.array_equal(found, bs.label_objects(mask, **options))
    assert np.mean((found > 0) != (whole > 0)) < 1e-3
    # A cut that crosses from one chunk to the next may move a little.
    for ours, theirs in zip(found, whole, strict=True):
        assert matched(ours, theirs) >= 0.93 * theirs.max() if split else (ours == theirs).all()


def test_on_a_cluster(small_chunks):
    distributed = pytest.importorskip("distributed")
    mask, image = CELLS > 0, camera(20 + 100 * CELLS)
    objects = bs.label_objects(mask)
    table = bs.measure_objects(objects, image)
    small_chunks()
    with distributed.Client(
        n_workers=1, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ):
        lazy = bs.label_objects(da.from_array(mask, 64))
        assert np.array_equal(lazy.compute(), objects)
        np.testing.assert_allclose(
            bs.measure_objects(lazy, image).astype(float), table.astype(float), atol=1e-6
        )


@pytest.mark.parametrize("lazy", [True, False])
def test_progress_rises_and_cancels(lazy, small_chunks):
    small_chunks()
    mask, seen = da.from_array(CELLS) if lazy else CELLS, []
    bs.label_objects(mask, progress=lambda fraction, stage: seen.append(fraction))
    assert seen == sorted(seen)
    assert len(seen) > 5
    with pytest.raises(bs.Cancelled):
        bs.label_objects(mask, progress=lambda fraction, stage: fraction < 0.6)


@pytest.mark.parametrize(
    ("mask", "options", "cause"),
    [
        (np.ones((9, 9, 3)), {}, "no channels"),
        (np.ones((9, 9, 9)), {}, "axes"),
        (PAIR, {"diameter": -1}, "diameter"),
        (PAIR, {"min_size": 9, "max_size": 3}, "no object could remain"),
        (PAIR, {"radius": 3}, "no setting 'radius'"),
        (PAIR, {"classes": "nuclei"}, "classes"),
        (camera(PAIR) / 7, {}, "Segment"),
    ],
)
def test_misuse_is_explained(mask, options, cause):
    with pytest.raises(bs.InputError, match=cause):
        bs.label_objects(mask, **options)


def test_a_class_that_the_result_lacks_is_refused():
    with pytest.raises(bs.InputError, match=r"\[1, 2\]"):
        bs.label_objects(bs.segment(PAIR > 0), classes=[5])
