"""One generated image for each way in which a foreground can go wrong."""

import io
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from cells import balls, camera, dice, field, waves
from PIL import Image
from scipy import ndimage

import napari_bayesseg as bs
from napari_bayesseg import samples
from napari_bayesseg.auto.foreground import find_foreground, fit_foreground

EVEN = (1.0, 1.0, 1.0)
CELLS = field()
Y, X = np.indices((300, 340))


def window(image):
    return np.array(image, np.float32, ndmin=4)


def fit(*images, rgb=False, polarity="auto", spacing=EVEN):
    return fit_foreground([window(image) for image in images], spacing, rgb, polarity)


def foreground(image, rule=None, spacing=EVEN, **options):
    rule = rule or fit(image, spacing=spacing, **options)
    found = find_foreground(window(image), rule, spacing)
    return found[0] if len(found) == 1 else found


def jpeg(image, quality):
    file = io.BytesIO()
    Image.fromarray(image.astype(np.uint8)).save(file, "JPEG", quality=quality)
    return np.array(Image.open(file))


def area_shares(found, truth):
    """For each cell, the area found within a few pixels of it, over its true area."""
    near = ndimage.grey_dilation(truth, 5)
    return np.bincount(near[found], minlength=truth.max() + 1)[1:] / np.bincount(truth.ravel())[1:]


@pytest.mark.parametrize(("radius", "rows"), [(4, 8), (10, 5), (25, 3), (60, 2), (150, 1)])
def test_cells_of_any_size(radius, rows):
    truth = field(radius, rows, pitch=3.5)
    assert dice(foreground(camera(20 + 100 * (truth > 0))), truth) > (0.9 if radius < 10 else 0.97)


@pytest.mark.parametrize("levels", [[60, 600], np.geomspace(60, 600, 7)])
def test_dim_and_bright_cells_get_the_same_outline(levels):
    light = np.r_[0, np.resize(levels, CELLS.max())][CELLS]
    assert area_shares(foreground(camera(20 + light)), CELLS) == pytest.approx(1, abs=0.15)


def test_haze_brighter_than_the_cells():
    haze = 60 * np.exp(0.5 * waves(CELLS.shape, 45))
    assert dice(foreground(camera(haze + 80 * (CELLS > 0))), CELLS) > 0.93


def test_cells_at_twice_the_noise():
    assert dice(foreground(camera(25 + 10 * (CELLS > 0))), CELLS) > 0.9


@pytest.mark.parametrize("radius", [4, 10])
def test_confluent_cells_are_neither_ground_nor_noise(radius):
    truth = field(radius, rows=12, pitch=2.1)
    assert (truth > 0).mean() > 0.68
    assert dice(foreground(camera(20 + 400 * (truth > 0), blur=0.8)), truth) > 0.92


@pytest.mark.parametrize("radius", [2, 2.5, 3])
@pytest.mark.parametrize("contrast", [25, 100])
def test_tiny_packed_cells_in_noise(radius, contrast):
    truth = np.tile(field(radius, rows=14, pitch=2.5), (2, 2))
    assert dice(foreground(camera(20 + contrast * (truth > 0), blur=0.7)), truth) > 0.85


@pytest.mark.parametrize(("size", "noise"), [(2, 0.3), (5, 0.6), (5, 1), (8, 1)])
def test_a_mosaic_whose_gaps_mirror_its_patches(size, noise):
    truth = waves(X.shape, size) > 0
    assert dice(foreground(truth + noise * waves(X.shape, 0, seed=1)), truth) > 0.85


def test_dark_nucleoli_and_bright_specks_leave_cells_whole():
    truth = field(radius=24, rows=3)
    nucleoli = ndimage.distance_transform_edt(truth) > 17
    specks = (waves(truth.shape, 1.5) > 1.8) & (truth > 0)
    found = foreground(camera(20 + 100 * (truth > 0) - 70 * nucleoli + 120 * specks))
    assert found[nucleoli].all()
    assert dice(found, truth) > 0.96


@pytest.mark.parametrize("radius", [45, 90])
def test_a_saturated_clump_neither_hides_the_cells_nor_counts(radius):
    truth = field(rows=6, pitch=7)
    clump = ndimage.gaussian_filter(9000.0 * balls(truth.shape, [(200, 220)], radius), 3)
    glare = 0.15 * ndimage.gaussian_filter(clump, 30)
    image = camera(50 + 400 * (truth > 0) + clump + glare).clip(0, 4095)
    assert dice(foreground(image), truth * (clump < 3000)) > 0.85


@pytest.mark.parametrize("kind", ["lint", "full of holes"])
def test_ragged_saturated_debris_is_left_out(kind):
    truth = field(rows=8)
    y, x = np.indices(truth.shape)
    shape = abs(y - 100 - 0.4 * x + 8 * np.sin(x / 20)) < 11
    if kind == "full of holes":
        shape = (np.hypot(y - 200, x - 220) < 90) & (waves(truth.shape, 5) > -0.3)
    debris = ndimage.gaussian_filter(9000.0 * shape, 2)
    glare = 0.05 * ndimage.gaussian_filter(debris, 30)
    found = foreground(camera(50 + 400 * (truth > 0) + debris + glare).clip(0, 4095))
    assert found[shape].mean() < 0.1
    assert dice(found, truth * (debris < 3000)) > 0.85


def test_a_saturated_cell_is_not_debris():
    light = np.r_[0, 9000, [400] * 11, 9000, [400] * 12][CELLS]
    assert foreground(camera(50 + light).clip(0, 4095))[light == 9000].all()


def test_ground_between_a_dark_halo_and_the_border_is_no_object():
    distance = np.hypot(Y - 150, X - 280)
    light = np.select([distance < 32, distance < 46], [400, 20], 150)
    assert dice(foreground(camera(light, blur=2)), distance < 32) > 0.95


@pytest.mark.parametrize("noisy", [True, False])
@pytest.mark.parametrize(
    "truth",
    [
        X > 190,
        np.hypot(Y - 150, X - 170) < 110,
        abs(np.hypot(Y - 150, X - 170) - 90) < 5,
        waves(X.shape, 14) > 0.4,
        (np.hypot(Y - 150, X - 170) < 70) | (np.hypot(Y % 50 - 25, X % 50 - 25) < 8),
    ],
    ids=["half", "disc", "ring", "patches", "large among small"],
)
def test_shapes_that_are_not_nuclei(truth, noisy):
    assert dice(foreground(camera(30 + 90 * truth) if noisy else truth), truth) > 0.92


@pytest.mark.parametrize("contrast", [60, -70])
def test_filaments(contrast):
    height = waves(X.shape, 14)
    truth = abs(height) < 1.5 * np.hypot(*np.gradient(height))
    found = foreground(camera(max(-contrast, 0) + 30 + contrast * truth, blur=0.6))
    assert found[truth].mean() > 0.9
    assert dice(found, truth) > 0.8


def test_dark_vessels_on_a_mottled_ground():
    truth = abs((Y + 12 * waves(X.shape, 25)) % 70 - 35) < 1.7
    found = foreground(camera(300 + 8 * waves(X.shape, 1.5, seed=1) - 120 * truth))
    assert found[truth].mean() > 0.9
    assert found[~ndimage.binary_dilation(truth, iterations=2)].mean() < 0.05


def test_the_bundled_cell_is_one_object_and_the_retina_has_dark_ones():
    assert ndimage.label(bs.segment(samples.cell().image).foreground)[1] == 1
    retina = samples.microaneurysms().image
    found, light = bs.segment(retina).foreground, np.asarray(retina.data)
    assert found[light < np.percentile(light, 2)].all()
    assert found.mean() < 0.25


def test_a_noise_free_image_is_outlined_exactly():
    assert np.array_equal(foreground(CELLS > 0), CELLS > 0)


@pytest.mark.parametrize("side", [16, 24, 40, 64])
def test_a_crop_of_one_cell(side):
    truth = balls((side, side), [(side / 2, side / 2)], side / 3.5)
    assert dice(foreground(camera(20 + 400 * truth, blur=side / 50)), truth) > 0.88


def test_clipping_at_both_ends():
    image = camera(20 + 100 * (CELLS > 0)).clip(126, 200)
    assert dice(foreground(image), CELLS) > 0.95


EMPTY = {
    "vignette": camera(200 * (1 - ((Y - 130) ** 2 + (X - 190) ** 2) / 1.2e5), 0),
    "beam": camera(2000 * np.exp(-((Y - 150) ** 2 + (X - 160) ** 2) / 2 / 90**2), 0),
    "steep ramp": camera(10_000 + 20 * X, 0),
    "hot pixels": camera(np.full(X.shape, 50)) + 4000 * (waves(X.shape, 0) > 3.7),
    "rare photons": camera(np.full(X.shape, 0.1)),
    "clipped": (waves(X.shape, 0) - 1).clip(0).round(),
    "resampled": ndimage.zoom(waves((150, 170), 0), 2, order=1),
    "enlarged": ndimage.zoom(waves((75, 85), 0), 4),
    "denoised": waves(X.shape, 2),
    "much smoothed": waves(X.shape, 4),
    "median": ndimage.median_filter(camera(np.full(X.shape, 25)), 5),
    "deconvolved": waves(X.shape, 1.5) - 0.4 * waves(X.shape, 3),
    "smoothed photons": ndimage.gaussian_filter(camera(np.full(X.shape, 0.5)), 1.5),
    "jpeg": jpeg(100 + 5 * waves(X.shape, 0), 75),
    "uniform": np.random.default_rng(0).random(X.shape),
    "constant": np.full((40, 40), 3),
    "one pixel": np.ones((1, 1)),
    "all excluded": np.full((40, 40), np.nan),
}


@pytest.mark.parametrize("name", EMPTY)
@pytest.mark.parametrize("polarity", ["auto", "bright", "dark"])
def test_an_empty_field_stays_empty(name, polarity):
    assert foreground(EMPTY[name], polarity=polarity).mean() < 1e-4


def test_a_few_cells_in_denoised_noise():
    truth = balls(X.shape, [(60, 70), (200, 250), (240, 90)], 12)
    image = ndimage.gaussian_filter(camera(25 + 12 * (truth > 0)), 2)
    assert dice(foreground(image), truth) > 0.85


def test_a_frozen_rule_keeps_a_control_empty_and_follows_bleaching():
    bright, empty = camera(20 + 300 * (CELLS > 0)), EMPTY["hot pixels"]
    rule = fit(bright, empty)
    assert not foreground(empty, rule).any()
    assert not foreground(camera(20 + 25 * (CELLS > 0)), rule).any()
    bleached = foreground(camera(20 + 120 * (CELLS > 0), seed=1), rule)
    assert bleached.sum() == pytest.approx(foreground(bright, rule).sum(), rel=0.03)


def test_a_rule_from_an_empty_field_still_finds_cells():
    assert dice(foreground(camera(50 + 200 * (CELLS > 0)), fit(EMPTY["hot pixels"])), CELLS) > 0.95


def test_small_cells_in_many_frames():
    truth = np.tile(field(radius=3.5, rows=8, pitch=8), (2, 2))
    image = camera(20 + 100 * (truth > 0), blur=0.7)
    rule = fit(*[image] * 36)
    assert rule.radius < 6
    assert dice(foreground(image, rule), truth) > 0.88


def test_polarity_is_found_and_can_be_set():
    image = camera(300 - 150 * (CELLS > 0))
    assert dice(foreground(image), CELLS) > 0.97
    assert not foreground(image, polarity="bright")[ndimage.binary_erosion(CELLS)].any()


def test_units_and_offset_change_nothing():
    image = camera(20 + 100 * (CELLS > 0))
    assert np.mean(foreground(image) != foreground(image / 512 - 3)) < 1e-4


def test_nuclei_in_dense_stroma_beside_glass():
    tissue = (waves(CELLS.shape, 14) > -0.8) | (CELLS > 0)
    eosin = (
        0.8 * tissue * np.exp(0.3 * waves(CELLS.shape, (1.5, 4), seed=1)) * (1 - 0.5 * (CELLS > 0))
    )
    stains = np.array([[0.65, 0.7, 0.29], [0.1, 0.95, 0.3]]).T
    density = np.tensordot(stains, [1.2 * (CELLS > 0) + 0.15 * eosin, eosin], 1)
    image = (camera(2000 * np.exp(-density), (0, 1, 1)) - 100) / 2100
    assert dice(foreground(image[:, None], rgb=True), CELLS) > 0.9


@pytest.mark.parametrize("rgb", [False, True])
def test_any_marker_makes_an_object(rgb):
    markers = [
        10 + 60 * (CELLS % 2 == 1),
        10 + 900 * (CELLS % 2 == 0) * (CELLS > 0),
        10 + 0 * CELLS,
    ]
    image = (camera(markers, (0, 1, 1)) - 100) / 1100
    assert area_shares(foreground(image[:, None], rgb=rgb), CELLS) == pytest.approx(1, abs=0.15)


def test_equal_beads_at_the_top_and_bottom_of_a_fading_stack():
    spacing, centres = (3.0, 1.0, 1.0), [(6, 25, 25), (16, 60, 30), (26, 35, 62)]
    truth = balls((33, 90, 90), centres, 11, spacing)
    light = (10 + 80 * (truth > 0)) * np.linspace(1, 0.4, 33)[:, None, None]
    shares = area_shares(foreground(camera(light, (0.5, 1, 1)), spacing=spacing), truth)
    assert shares == pytest.approx(1, abs=0.2)
    assert shares[0] == pytest.approx(shares[2], rel=0.1)


def test_excluded_pixels_are_neither_objects_nor_ground():
    image = camera(200 + 100 * (CELLS > 0))
    excluded = waves(CELLS.shape, 9) > 0.9
    given = window(np.where(excluded, np.nan, image))
    before = given.copy()
    found = find_foreground(given, fit(given), EVEN)[0]
    assert not found[excluded].any()
    assert dice(found, CELLS * ~excluded) > 0.95
    np.testing.assert_array_equal(given, before)


@pytest.mark.parametrize("radius", [5, 20])
def test_a_chunk_with_its_margin_has_no_seam(radius):
    truth = np.tile(field(radius, 40 // radius), (4, 4))
    image = camera(40 * np.exp(0.4 * waves(truth.shape, 50)) + 90 * (truth > 0))
    rule = fit(image)
    _, y, x = rule.margin(EVEN)
    part = foreground(image[320 - y : 448 + y, 320 - x : 448 + x], rule)[y:-y, x:-x]
    assert np.array_equal(part, foreground(image, rule)[320:448, 320:448])


def test_lazy_and_whole_images_agree():
    image = camera(np.tile(20 + 100 * (CELLS > 0), (6, 5)))
    model = bs.fit(image)
    lazy = model.segment(da.from_array(image, 500)).foreground
    assert lazy.npartitions > 1
    assert np.mean(lazy.compute() != model.segment(image).foreground) < 1e-5


@pytest.mark.parametrize("seed", range(30))
def test_any_small_window_gives_a_mask(seed):
    rng = np.random.default_rng(seed)
    rgb, shape = seed % 3 == 0, (rng.choice([1, 1, 2, 9]), *rng.choice([1, 2, 5, 17, 70], 2))
    image = rng.random((3 if rgb else rng.integers(1, 5), *shape)).round(seed % 4)
    image[:, rng.random(shape) < rng.choice([0, 0.1, 0.9])] = np.nan
    spacing = (rng.choice([0.3, 1, 40]), 1.0, rng.choice([1, 3]))
    found = find_foreground(window(image), fit(image, rgb=rgb, spacing=spacing), spacing)
    assert found.shape == shape
    assert not found[np.isnan(image[0])].any()


@pytest.mark.parametrize(
    "damage",
    [
        {"weights": ()},
        {"weights": (np.nan,)},
        {"radius": 0},
        {"reach": 1e9},
        {"smoothing": -1},
        {"least": 0},
        {"noise": np.inf},
    ],
)
def test_a_damaged_rule_is_refused(damage):
    with pytest.raises(ValueError, match="foreground rule"):
        replace(fit(CELLS > 0), **damage)
