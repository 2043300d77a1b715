"""Uneven light, padding and bleaching."""

import numpy as np
import pytest
from scenes import lamp, levels, patches, photograph, spots, wrong
from scipy import ndimage

import napari_bayesseg as bs

FIELD = (300, 320)


@pytest.fixture(params=range(2))
def rng(request):
    return np.random.default_rng(request.param)


@pytest.mark.parametrize("shape", [FIELD, (700, 900)])
def test_light_that_multiplies_is_removed_and_offered_as_a_field(rng, shape):
    truth, light = spots(rng, shape, shape[0] // 6, 13, kinds=2), lamp(shape, 0.65)
    result = bs.segment(photograph(rng, levels(truth, 100, 170, 290) * light))
    even = bs.segment(photograph(rng, levels(truth, 100, 170, 290) * light.mean()))
    assert result.n_classes == 3 and wrong(result.labels, truth) < wrong(even.labels, truth) + 0.005
    assert np.corrcoef(result.shading[0].ravel(), light.ravel())[0, 1] > 0.98


def test_haze_that_adds_is_removed(rng):
    truth = spots(rng, FIELD, 40, 12)
    result = bs.segment(photograph(rng, levels(truth, 10, 70) + 150 * lamp(FIELD, 0.9)))
    assert result.n_classes == 2 and wrong(result.labels, truth) < 0.015


def test_light_that_fades_with_depth_is_removed(rng):
    truth = patches(rng, (30, 110, 110), 3, (3, 9, 9))
    photons = levels(truth, 40, 70, 120) * np.linspace(1, 0.5, 30)[:, None, None]
    result = bs.segment(photograph(rng, photons, (0.3, 0.8, 0.8)), axes="ZYX", spacing=(3, 1, 1))
    assert result.n_classes == 3 and wrong(result.labels, truth) < 0.025


@pytest.mark.parametrize("contrast", [1, 2, 5])
def test_two_large_regions_are_not_shading(rng, contrast):
    truth = 1 + (np.add.outer(np.arange(300), np.arange(320)) > 310)
    result = bs.segment(rng.normal(contrast * truth))
    assert result.shading is None and wrong(result.labels, truth) < 0.01


@pytest.mark.xfail(strict=True, reason="a drift of the stain is taken for light")
def test_tissue_is_not_shading():
    assert bs.segment(bs.samples.immunohistochemistry().image).shading is None


@pytest.mark.parametrize("fill", [0, 60000])
def test_padding_round_a_turned_field_is_left_out(rng, fill):
    image = photograph(rng, levels(spots(rng, FIELD, 30, 12), 50, 200))
    turned = ndimage.rotate(image, 25, order=0, cval=fill)
    result = bs.segment(turned)
    assert result.n_classes == 2
    assert wrong(result.labels == 0, turned == fill) < 1e-4
    assert result.notes == [
        f"{np.mean(turned == fill):.0%} of the pixels are padding and were left out."
    ]


def test_one_cell_on_a_clipped_background_is_not_padding(rng):
    y, x = np.ogrid[-50:50, -50:50]
    cell = np.hypot(y, x) < 30
    image = rng.poisson(80 * ndimage.gaussian_filter(cell * 1.0, 2))
    assert wrong(bs.segment(image).labels, cell + 1) < 0.03


def bleaching(rng, truth, frames=12):
    fading = np.linspace(1, 0.4, frames)
    return np.array([photograph(rng, 20 + gain * levels(truth, 0, 150, 400)) for gain in fading])


def test_bleaching_is_followed_only_on_request(rng):
    truth = spots(rng, (200, 200), 16, 13, kinds=2)
    series = bleaching(rng, truth)
    result = bs.segment(series, axes="TYX", follow_intensity=True)
    areas = result.classes.pivot(index="frame", columns="label", values="pixels")
    assert result.n_classes == 3 and (areas.max() / areas.min()).max() < 1.03
    assert max(wrong(labels, truth) for labels in result.labels) < 0.015
    assert result.classes.gain.iloc[-1] == pytest.approx(0.4, rel=0.08)
    frozen = bs.fit(series[0]).segment(series, axes="TYX")
    assert wrong(frozen.labels[-1], truth) > 0.05


def test_following_does_not_invent_objects_in_a_frame_that_has_none(rng):
    series = bleaching(rng, spots(rng, (200, 200), 16, 13, kinds=2), 4)
    series[2] = photograph(rng, np.full((200, 200), 20))
    labels = bs.fit(series[0]).segment(series, axes="TYX", follow_intensity=True).labels
    assert (labels[2] == 1).all() and labels[3].max() == 3
