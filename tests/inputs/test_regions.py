import dask.array as da
import numpy as np
import pytest
from napari.layers import Image, Labels, Points, Shapes
from skimage.measure import points_in_poly

from napari_bayesseg import InputError, region_mask, stack_channels
from napari_bayesseg.files import lazy
from napari_bayesseg.inputs import deferred
from napari_bayesseg.inputs.regions import region_labels

SQUARE = np.array([[1.5, 1.5], [1.5, 5.5], [5.5, 5.5], [5.5, 1.5]])


def transform(rng):
    return {
        "scale": rng.uniform(0.6, 1.6, 2) * rng.choice([1, 1, -1], 2),
        "translate": rng.uniform(-3, 3, 2),
        "rotate": rng.uniform(-40, 40),
    }


def in_layer(image, layer):
    """Each pixel's coordinates in another layer, by napari's own transforms."""
    pixels = np.ndindex(image.data.shape)
    return np.array([layer.world_to_data(image.data_to_world(pixel)) for pixel in pixels])


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(lazy, "CHUNK_PIXELS", 64)


@pytest.mark.parametrize("seed", range(6))
def test_labels_are_sampled_where_napari_draws_them(seed):
    rng = np.random.default_rng(seed)
    image = Image(np.zeros((14, 17)), **transform(rng))
    layer = Labels(rng.integers(0, 4, (15, 12), np.uint8), **transform(rng))
    padded = np.pad(layer.data, 1)
    index = np.clip(np.rint(in_layer(image, layer)).astype(int) + 1, 0, np.array(padded.shape) - 1)
    expected = padded[tuple(index.T)].reshape(14, 17)
    assert np.array_equal(region_labels(layer, image), expected)
    assert np.array_equal(region_mask(layer, image, exclude=True), expected == 0)


@pytest.mark.parametrize("seed", range(6))
def test_polygons_cover_the_pixels_whose_centres_they_hold(seed):
    rng = np.random.default_rng(seed)
    image = Image(np.zeros((14, 17)), **transform(rng))
    angles = np.linspace(0, 6, 7)[:, None]
    star = 3 + rng.uniform(4, 14, (7, 1)) * np.hstack([np.sin(angles), np.cos(angles)])
    layer = Shapes([star], shape_type="polygon", **transform(rng))
    expected = points_in_poly(in_layer(image, layer), star).reshape(14, 17)
    assert expected.any()
    assert np.array_equal(region_mask(layer, image), expected)


def test_ellipses_and_pen_lines_have_their_drawn_area():
    image = np.zeros((50, 50))
    box = np.array([[5, 5], [5, 45], [25, 45], [25, 5]])
    ellipse = Shapes([box], shape_type="ellipse")
    assert region_mask(ellipse, image).sum() == pytest.approx(np.pi * 200, rel=0.02)
    line = Shapes([[[10.5, 10.5], [10.5, 30.5]]], shape_type="line", edge_width=4)
    assert region_mask(line, image).sum() == 4 * 24


def test_units_are_converted():
    image = Image(np.zeros((8, 8)), scale=(0.5, 0.5), units="um")
    layer = Shapes([SQUARE], scale=(500, 500), units="nm")
    assert region_mask(layer, image)[2:6, 2:6].sum() == region_mask(layer, image).sum() == 16


def test_a_shape_covers_every_slice_unless_told_otherwise():
    image = stack_channels([Image(np.zeros((5, 2, 8, 8)))], axes="ZCYX")
    layer = Shapes([np.hstack([np.tile([3, 1], (4, 1)), SQUARE])])
    assert region_mask(layer, image).sum(axis=(1, 2)).tolist() == [16] * 5
    assert region_mask(layer, image, through=False).sum(axis=(1, 2)).tolist() == [0, 0, 0, 16, 0]
    assert region_mask(Shapes([SQUARE]), image, through=False).sum() == 80


def test_strokes_count_whichever_channel_they_were_drawn_in():
    image = stack_channels([Image(np.zeros((5, 2, 8, 8)))], axes="ZCYX")
    strokes = np.zeros((5, 2, 8, 8), np.uint8)
    strokes[3, 1, 4, 4] = 2
    assert np.array_equal(region_labels(Labels(strokes), image), strokes[:, 1])
    assert region_labels(Labels(strokes[3, 1]), image).sum() == 10


def test_a_huge_image_gets_a_lazy_mask(monkeypatch):
    monkeypatch.undo()
    levels = [da.zeros((2**17 >> n, 2**17 >> n), dtype=np.uint8) for n in (0, 8)]
    image = Image(levels, contrast_limits=(0, 1))
    mask = region_mask(Shapes([SQUARE + 100_000]), image)
    assert isinstance(mask, da.Array)
    assert mask[99_990:100_010, 99_990:100_010].sum().compute() == 16


def test_a_labels_pyramid_is_read_at_the_image_s_level():
    fine = np.kron(np.eye(4, dtype=np.uint8), np.ones((4, 4), np.uint8))
    image = stack_channels([Image([np.zeros((16, 16)), np.zeros((4, 4))])], level=1)
    mask = region_mask(Labels([fine, fine[::4, ::4]]), image)
    assert np.array_equal(mask.compute(), np.eye(4))


def test_an_empty_layer_covers_nothing_and_points_are_refused():
    assert region_mask(Shapes(), np.zeros((4, 4)), exclude=True).all()
    with pytest.raises(InputError, match="Labels or Shapes"):
        region_mask(Points(), np.zeros((4, 4)))


@pytest.mark.parametrize(
    "key", [np.s_[3], np.s_[::3, 2:], np.s_[9:2:-2, -1], np.s_[4:4], np.s_[None, 5]]
)
def test_a_deferred_array_indexes_like_its_source(key):
    source = np.arange(14 * 17).reshape(14, 17)
    assert np.array_equal(deferred.as_lazy(source)[key].compute(), source[key])
