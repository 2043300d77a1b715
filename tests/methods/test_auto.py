"""What must hold of the default method, however it is tuned."""

import io

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image
from scenes import class_error, lamp, levels, patches, photograph, spots, steps, textured, wrong
from scipy import ndimage

import napari_bayesseg as bs

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
FIELD = (256, 280)


def cells(rng, kinds=1):
    truth = spots(rng, FIELD, 36, 11, kinds)
    return photograph(rng, levels(truth, 30, 150, 450)), truth


def regions(rng):
    truth = patches(rng, (150, 170), 4)
    return steps(rng, truth, 0.3), truth


def grains(rng):
    truth = patches(rng, FIELD, 2, 28)
    return textured(rng, truth), truth


def two_kinds(rng):
    return cells(rng, 2)


def dice(found, truth):
    return 2 * np.sum(found & truth) / (found.sum() + truth.sum())


scenes = pytest.mark.parametrize("scene", [cells, two_kinds, regions, grains])


@scenes
def test_a_flip_a_transpose_a_crop_or_other_units_give_the_same_classes(rng, scene):
    image, truth = scene(rng)
    plain = bs.segment(image)
    assert plain.n_classes == truth.max() and not plain.doubtful
    for move in (np.flipud, np.fliplr, np.transpose, lambda array: array[3:, 3:]):
        assert wrong(bs.segment(move(image)).labels, move(plain.labels)) < 0.02
    assert wrong(bs.segment(image * 1e-4 - 3).labels, plain.labels) < 1e-3


@scenes
def test_the_count_is_the_lowest_score_and_a_given_count_is_its_row(rng, scene):
    image = scene(rng)[0]
    result = bs.segment(image)
    table = result.scores.set_index("n_classes").H_s
    assert table.idxmin() == result.n_classes
    for count in {1, result.n_classes, result.n_classes + 1}:
        given = bs.segment(image, n_classes=count)
        assert given.n_classes == count
        assert given.scores.query("chosen").H_s.item() == table[count]
        assert np.array_equal(given.labels, result.labels) == (count == result.n_classes)


@pytest.mark.parametrize("dark", [False, True])
def test_the_foreground_is_whole_classes_and_holds_the_dim_objects(rng, dark):
    image, truth = two_kinds(rng)
    result = bs.segment(2000 - image if dark else image)
    assert_array_equal(result.foreground, np.isin(result.labels, result.model.object_labels))
    assert result.model.background_label == (result.n_classes if dark else 1)
    assert dice(result.foreground, truth > 1) > 0.95


def test_the_polarity_can_be_set(rng):
    image = cells(rng)[0]
    bright, dark = (bs.segment(image, polarity=side).foreground for side in ("bright", "dark"))
    assert_array_equal(bright, ~dark)


@pytest.mark.parametrize("radius", [3, 10, 45])
def test_objects_of_any_size_are_kept_under_one_model(rng, radius):
    truth = spots(rng, FIELD, 30, radius)
    result = bs.fit(cells(rng)[0]).segment(photograph(rng, levels(truth, 30, 150)))
    assert ndimage.label(result.foreground)[1] == ndimage.label(truth > 1)[1]
    assert dice(result.foreground, truth > 1) > 0.85


def disc(y, x, radius):
    return np.hypot(*np.ogrid[-y : FIELD[0] - y, -x : FIELD[1] - x][::-1]) < radius


def spoiled(rng, image, flaw):
    """The image with something that is not specimen, and where that hides the specimen."""
    image, (y, x), hidden = image.astype(float), np.indices(FIELD), np.zeros(FIELD, bool)
    if flaw == "dust":
        shadow = disc(60, 70, 14) | disc(180, 200, 9)
        image = 200 + (image - 200) * (1 - 0.9 * ndimage.gaussian_filter(1.0 * shadow, 2))
        hidden = ndimage.binary_dilation(shadow, iterations=5)
    elif flaw == "zeros":
        image[hidden := (abs(y - 120) < 40) & (abs(x - 130) < 50)] = 0
    elif flaw == "data bar":
        image[hidden := y >= 226] = 0
        image[236:246, 20:200] = 900 * (rng.random((5, 90)) < 0.3).repeat(2, 0).repeat(2, 1)
    elif flaw == "glare":
        image += 3000 * ndimage.gaussian_filter(1.0 * disc(70, 200, 18), 4)
        hidden = disc(70, 200, 36)
    elif flaw == "seams":
        image = 200 + (image - 200) * rng.uniform(0.88, 1.12, (2, 2))[y // 128, x // 140]
    elif flaw == "hot pixels":
        image.flat[rng.integers(0, image.size, 30)] = 65535
    elif flaw == "JPEG":
        grey = Image.fromarray(((image - 200) / 2).clip(0, 255).astype(np.uint8))
        grey.save(file := io.BytesIO(), "JPEG", quality=30)
        image = np.asarray(Image.open(file))
    return image, hidden


@pytest.mark.parametrize(
    "flaw", ["dust", "zeros", "data bar", "glare", "seams", "hot pixels", "JPEG"]
)
@pytest.mark.parametrize("seed", range(2))
def test_what_is_not_specimen_does_no_harm_elsewhere(flaw, seed):
    image, truth = cells(rng := np.random.default_rng(seed))
    image, hidden = spoiled(rng, image, flaw)
    result = bs.segment(image)
    assert dice(result.foreground[~hidden], truth[~hidden] > 1) > 0.95
    assert class_error(result.labels[~hidden], truth[~hidden]) < 0.06


EMPTY = {
    "noise": lambda rng: rng.normal(size=FIELD),
    "blurred noise": lambda rng: ndimage.gaussian_filter(rng.normal(size=FIELD), 1.5),
    "shaded well": lambda rng: photograph(rng, 100 * lamp(FIELD, 0.5)),
    "a few photons": lambda rng: rng.poisson(0.3, FIELD),
    "clipped noise": lambda rng: rng.normal(0, 5, FIELD).clip(0).astype(np.uint8),
}


@pytest.mark.parametrize("name", EMPTY)
def test_an_empty_field_has_one_class_and_no_object(rng, name):
    result = bs.segment(EMPTY[name](rng))
    assert result.n_classes == 1 and not result.foreground.any()
    assert "one class and no object" in " ".join(result.notes)


@pytest.mark.xfail(strict=True, reason="its humps are taken for objects")
def test_noise_that_is_blurred_over_many_pixels_has_one_class(rng):
    assert bs.fit(ndimage.gaussian_filter(rng.normal(size=FIELD), 4)).n_classes == 1


@pytest.mark.parametrize("count", [2, 5])
def test_a_drawing_keeps_every_pixel(rng, count):
    truth = patches(rng, (90, 100), count, 5)
    truth[40], truth[:, 17] = 1, count
    assert_array_equal(bs.segment(40 * truth).labels, truth)


@pytest.mark.parametrize("blur", [0, 0.8])
def test_a_thin_layer_of_the_middle_class_keeps_its_share(rng, blur):
    waves = ndimage.gaussian_filter(rng.normal(size=FIELD), 5)
    truth = 1 + np.digitize(waves, np.quantile(waves, [0.5, 0.8]))
    result = bs.segment(photograph(rng, levels(truth, 300, 700, 1200), blur), n_classes=3)
    assert np.mean(result.labels == 2) == pytest.approx(0.3, abs=0.025)


def test_bright_objects_have_no_ring_of_the_dim_class(rng):
    truth = spots(rng, FIELD, 36, 11, 2)
    labels = bs.segment(photograph(rng, levels(truth, 30, 150, 600), 1.5)).labels
    round_bright = ndimage.binary_dilation(truth == 3, iterations=3)
    assert labels.max() == 3 and np.mean(labels[round_bright] == 2) < 0.05


@pytest.mark.parametrize("values", [(30, 200), (200, 30)])
def test_objects_that_fill_most_of_the_field_are_still_the_foreground(rng, values):
    y, x = np.indices((160, 160))
    truth = 1 + (np.hypot(y % 40 - 19.5, (x + y // 40 * 20) % 40 - 19.5) < 17.2)
    result = bs.segment(photograph(rng, levels(truth, *values)))
    assert np.mean(truth == 2) > 0.55 and wrong(result.foreground, truth == 2) < 0.15


def test_a_hazier_field_keeps_its_ground_under_a_model_of_dim_and_bright_objects(rng):
    model, truth = bs.fit(cells(rng, 2)[0]), spots(rng, FIELD, 36, 11, 2)
    result = model.segment(photograph(rng, 100 + levels(truth, 30, 150, 450)))
    assert model.n_classes == 3 and wrong(result.foreground, truth > 1) < 0.04


def test_classes_may_differ_only_in_hue(rng):
    truth = patches(rng, (128, 128), 3)
    image = rng.normal((120 + 40 * np.eye(3))[truth - 1], 8).astype(np.uint8)
    result = bs.segment(image)
    assert result.n_classes == 3 and class_error(result.labels, truth) < 0.03


@pytest.mark.parametrize("shape", [FIELD, (10, 160, 180)], ids=str)
def test_classes_may_differ_only_in_texture_and_the_smooth_one_is_ground(rng, shape):
    truth = patches(rng, shape, 2, 24)
    result = bs.segment(textured(rng, truth), axes="ZYX"[-len(shape) :])
    assert result.features == "texture" and result.n_classes == 2
    assert wrong(result.foreground, truth == 2) < 0.1


@pytest.mark.parametrize(
    ("scene", "found", "other"), [(cells, "intensity", "texture"), (grains, "texture", "intensity")]
)
def test_the_choice_of_features_can_be_overruled(rng, scene, found, other):
    image = scene(rng)[0]
    chosen, given = bs.segment(image), bs.segment(image, features=found)
    assert chosen.features == found and bs.fit(image, features=other).features == other
    assert_array_equal(given.labels, chosen.labels)


@pytest.mark.parametrize("seed", range(4))
def test_the_dim_cells_of_a_monolayer_are_not_its_background(seed):
    rng = np.random.default_rng(seed)
    seeds = rng.integers(0, 400, (110, 2))
    gaps = np.linalg.norm(np.indices((400, 400)).T[:, :, None] - seeds, axis=-1)
    mottle = np.exp(2.5 * ndimage.gaussian_filter(rng.normal(size=(400, 400)), 3))
    light = rng.choice((120, 120, 320), 110)[gaps.argmin(-1)] * mottle * (gaps.min(-1) < 26)
    assert dice(bs.segment(photograph(rng, 100 + light)).foreground, light > 0) > 0.95
