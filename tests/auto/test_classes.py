"""Each kind of image on which counting or labelling has gone wrong, in small."""

import numpy as np
import pytest
from scenes import class_error, lamp, levels, patches, photograph, spots, steps, wrong
from scipy import ndimage
from skimage import data

import napari_bayesseg as bs

FIELD = (300, 320)


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


def check(image, truth, most_wrong, **options):
    result = bs.segment(image, **options)
    assert result.n_classes == len(np.unique(truth))
    assert class_error(result.labels, truth) <= most_wrong
    return result


@pytest.mark.parametrize(
    ("count", "noise", "most"), [(2, 0.5, 0.01), (8, 0.5, 0.03), (3, 1.3, 0.07)]
)
def test_flat_classes_in_noise(rng, count, noise, most):
    truth = patches(rng, FIELD, count, 13)
    result = check(steps(rng, truth, noise), truth, most)
    assert wrong(result.labels, truth) <= most


def test_rims_are_neither_a_class_nor_a_ring(rng):
    truth = spots(rng, FIELD, 40, 13, kinds=2)
    result = check(photograph(rng, levels(truth, 40, 100, 240), blur=1.7), truth, 0.04)
    round_bright = ndimage.binary_dilation(truth == 3, iterations=3)
    assert np.mean(result.labels[round_bright] == 2) < 0.02


def test_edges_are_half_way_even_if_one_class_is_far_wider(rng):
    truth = spots(rng, FIELD, 30, 14)
    texture = 1 + 1.5 * ndimage.gaussian_filter(rng.normal(size=FIELD), 2)
    result = check(photograph(rng, 5 + 600 * texture * (truth == 2), blur=1.5), truth, 0.04)
    assert np.sum(result.labels == 2) == pytest.approx(np.sum(truth == 2), rel=0.06)


def test_cells_of_graded_brightness_are_one_class(rng):
    truth = spots(rng, (400, 400), 60, 12)
    cells, count = ndimage.label(truth == 2)
    check(photograph(rng, np.r_[60, rng.uniform(260, 380, count)][cells]), truth, 0.02)


def test_dim_noisy_cells_without_a_valley_are_not_an_empty_well(rng):
    cells, count = ndimage.label(spots(rng, FIELD, 25, 12) == 2)
    image = photograph(rng, np.r_[4, 4 + rng.exponential(8, count)][cells], blur=4)
    assert bs.segment(image).n_classes in (2, 3)


@pytest.mark.parametrize("depth", [0, 0.6])
def test_an_empty_well_has_one_class(rng, depth):
    image = photograph(rng, 150 * lamp(FIELD, depth))
    image.flat[rng.integers(0, image.size, 20)] = rng.integers(800, 4096, 20)
    assert bs.segment(image).n_classes == 1


@pytest.mark.parametrize("photons", [0.05, 0.5, 3])
def test_counts_of_a_few_photons_are_one_class(rng, photons):
    assert bs.segment(rng.poisson(photons, FIELD)).n_classes == 1


def test_cells_of_a_few_photons(rng):
    truth = spots(rng, FIELD, 30, 13)
    check(rng.poisson(levels(truth, 0.2, 2.5)), truth, 0.07)


def test_a_background_clipped_to_zero_is_one_class(rng):
    truth = spots(rng, FIELD, 20, 12)
    image = (
        rng.normal(ndimage.gaussian_filter(levels(truth, -6, 60), 1), 5).clip(0).astype(np.uint8)
    )
    assert np.mean(image[truth == 1] == 0) > 0.8
    assert check(image, truth, 0.04).labels.min() == 1


def test_saturated_cells_are_not_two_classes(rng):
    truth = spots(rng, FIELD, 30, 14)
    check(photograph(rng, levels(truth, 30, 300)).clip(0, 790), truth, 0.02)


@pytest.mark.parametrize("level", [2000, 240], ids=["brightest", "in between"])
def test_a_class_of_one_pixel_in_a_thousand(rng, level):
    truth = spots(rng, (1500, 1500), 500, 16)
    y, x = np.ogrid[:1500, :1500]
    centre = rng.uniform(100, 1400, 2)
    distance = np.hypot(y - centre[0], x - centre[1])
    truth[distance < 36], truth[distance < 27] = 1, 3
    check(photograph(rng, levels(truth, 100, 500, level)), truth, 0.04)


def test_filaments_are_a_class(rng):
    height = ndimage.gaussian_filter(rng.normal(size=FIELD), 14)
    truth = 1 + (np.abs(height) < 1.4 * np.hypot(*np.gradient(height)))
    check(photograph(rng, levels(truth, 30, 75), blur=0.6), truth, 0.07)


def test_classes_that_differ_only_in_variance_are_ordered_by_it(rng):
    truth = patches(rng, FIELD, 3, 16)
    result = check(rng.normal(0, 2.6**truth), truth, 0.04)
    assert wrong(result.labels, truth) < 0.02


def test_classes_that_differ_only_in_hue(rng):
    truth = patches(rng, FIELD, 3)
    colours = np.array([[0, 0, 0], [150, 120, 120], [120, 150, 120], [120, 120, 150]])
    check(rng.normal(colours[truth], 14).astype(np.uint8), truth, 0.03)


def test_forty_channels_of_which_few_tell(rng):
    truth = patches(rng, (200, 200), 4)
    means = rng.normal(0, 1.5, (40, 5)) * (rng.random((40, 1)) < 0.3)
    image = rng.normal(means[:, truth]) * np.geomspace(1, 1000, 40)[:, None, None]
    check(image, truth, 0.02, axes="CYX")


def test_a_mosaic_of_textures_is_not_taken_for_shading(rng):
    sample = bs.samples.mosaic(int(rng.integers(1000)))
    assert check(sample.image, sample.truth, 0.04).shading is None


def test_a_pattern_finer_than_the_windows(rng):
    truth = patches(rng, FIELD, 4, 1.5)
    check(steps(rng, truth, 0.15), truth, 0.01)


@pytest.mark.parametrize("method", ["auto", "hmrf"])
def test_pixels_that_are_independent_of_their_neighbours_are_not_smoothed(rng, method):
    truth = patches(rng, (128, 128), 2, 0)
    check(steps(rng, truth, 0.15), truth, 0.01, method=method, n_classes=2)


def test_a_class_inside_a_thin_shell_of_another_is_not_its_core(rng):
    height = ndimage.gaussian_filter(rng.normal(size=(100, 100, 100)), 8, mode="wrap")
    truth = 1 + np.digitize(height, np.quantile(height, (0.5, 0.8)))
    check(steps(rng, truth, 0.5), truth, 0.04, axes="ZYX")


def test_spots_of_a_few_pixels_are_not_smoothed_away(rng):
    truth = spots(rng, FIELD, 60, 1.5)
    labels = bs.segment(photograph(rng, levels(truth, 30, 300))).labels
    assert ndimage.label(labels > 1)[1] >= 57


def test_smoothed_noise_is_one_class(rng):
    assert bs.segment(ndimage.gaussian_filter(rng.normal(size=FIELD), 1.5)).n_classes == 1


def test_more_classes_than_the_limit_fill_it_and_say_so(rng):
    result = bs.segment(steps(rng, patches(rng, FIELD, 6), 0.2), max_classes=4)
    assert result.n_classes == 4 and "limit" in result.notes[0]


def test_one_texture_is_one_class():
    assert bs.segment(data.gravel()[::4, ::4]).n_classes == 1


def test_struts_two_voxels_wide_survive(rng):
    truth = np.ones((40, 96, 96), np.uint8)
    truth[:, :, :30] = 2
    struts = np.zeros(truth.shape, bool)
    struts[np.ix_(np.arange(40) % 10 >= 8, np.arange(96) % 12 >= 10, np.arange(96) >= 30)] = True
    image = rng.normal(ndimage.gaussian_filter(9000.0 * ((truth == 2) | struts), 0.6), 500)
    assert np.mean(bs.segment(image, axes="ZYX").labels[struts] > 1) > 0.95


def test_a_drawing_keeps_every_pixel(rng):
    truth = spots(rng, (90, 90), 4, 9, kinds=2)
    truth[45] = 3
    assert np.array_equal(bs.segment(truth * 0.37).labels, truth)


def test_the_count_that_was_found_gives_the_same_classes_when_it_is_given(rng):
    truth = patches(rng, FIELD, 6)
    image = steps(rng, truth, 0.8)
    assert wrong(bs.segment(image, n_classes=6).labels, bs.segment(image).labels) < 0.004


def test_a_given_count_does_not_go_to_the_edges_instead_of_a_class(rng):
    truth = patches(rng, FIELD, 7)
    check(steps(rng, truth, 0.3), truth, 0.01, n_classes=7)
    truth = spots(rng, FIELD, 40, 13)
    truth[:14, :14] = 3
    check(photograph(rng, levels(truth, 40, 200, 400)), truth, 0.08, n_classes=3)


def test_the_table_shows_every_count_and_says_why_one_was_chosen(rng):
    truth = spots(rng, FIELD, 30, 13)
    scores = bs.segment(photograph(rng, levels(truth, 40, 300), blur=2)).scores
    assert scores.n_classes.tolist() == list(range(1, 9)) and scores.H_s.notna().all()
    assert scores.n_classes[scores.chosen].item() == 2
    assert scores.H_s.idxmin() > 1
    assert "rims" in scores.reason[1] and "not chosen" in scores.reason[scores.H_s.idxmin()]
