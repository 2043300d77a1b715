"""Colour, noise, exposure and features, each on its own."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scenes import patches, textured

from napari_bayesseg.preprocessing import colour, exposure, filter_bank, intensity, noise, texture

CUBIC = (1.0, 1.0, 1.0)


@pytest.mark.parametrize(("brightest", "white"), [(0.8, 1), (200, 255), (3000, 4095), (0, 1)])
def test_white_is_the_top_of_the_usual_range(brightest, white):
    assert colour.white_level(brightest) == white


def test_whitening_measures_the_noise_and_not_the_edges(rng):
    truth = patches(rng, (1, 128, 128), 2, 20)
    grain = rng.normal(size=(2, *truth.shape)) * np.reshape([0.1, 3], (2, 1, 1, 1))
    planes = np.where(rng.random(truth.shape) < 0.1, np.nan, 20 * truth + grain)
    matrix = noise.whitening([planes.astype("f4")], np.full(2, 1e-6))
    assert_allclose((matrix @ grain.reshape(2, -1)).std(1), 1, rtol=0.1)


def blocks(rng, share):
    return rng.normal(40.0 * (rng.random((1, 4000)) < share))


@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.5, 10), (3, -20)])
def test_a_gain_and_an_offset_are_recovered(rng, gain, offset):
    seen = gain * blocks(rng, 0.3) + offset
    found = exposure.match(seen, gain, np.array([[0.0], [40]]), np.array([0.7, 0.3]))
    assert found[0] == pytest.approx(gain, rel=0.05) and found[1] == pytest.approx(offset, abs=1)


def test_another_exposure_is_told_from_other_shares_of_the_classes(rng):
    reference = exposure.quantiles(blocks(rng, 0.3))
    assert exposure.match_histogram(blocks(rng, 0.6), reference) is None
    found = exposure.match_histogram(0.5 * blocks(rng, 0.3) + 10, reference)
    assert_allclose(found[:, 0], [0.5, 10], rtol=0.1)


def test_the_noise_of_an_empty_field_is_not_stretched_into_classes(rng):
    reference = exposure.quantiles(blocks(rng, 0.3))
    assert exposure.match_histogram(rng.normal(-8, 0.05, (1, 4000)), reference) is None


def features(kind, planes):
    if kind == "intensity":
        return intensity.IntensityFeatures((0.0,), 1.0, 6.0, 5.0)
    if kind == "texture":
        return texture.fit([planes], CUBIC, None)
    bank = filter_bank.Bank.fit([planes])
    weights = np.random.default_rng(0).normal(0, 0.1, (2, bank.size + 1))
    return filter_bank.TaughtFeatures(bank, tuple(map(tuple, weights)), (0.0,) * bank.size)


def grainy(rng, shape):
    return (textured(rng, patches(rng, shape, 2, 20))[None].astype("f4") - 1000) / 20


kinds = pytest.mark.parametrize("kind", ["intensity", "texture", "strokes"])


@kinds
@pytest.mark.parametrize("depth", [1, 5])
def test_features_turn_with_the_specimen(rng, kind, depth):
    planes = grainy(rng, (depth, 64, 96))
    made = features(kind, planes)
    plain = made.transform(planes.copy(), CUBIC)
    assert len(plain) == made.size(1)
    for move in (lambda a: a[..., ::-1], lambda a: a[:, ::-1, ::-1], lambda a: a.swapaxes(2, 3)):
        assert_allclose(made.transform(move(planes).copy(), CUBIC), move(plain), atol=2e-3)


@kinds
def test_features_hardly_depend_on_what_lies_past_their_margin(rng, kind):
    planes = grainy(rng, (1, 32, 256))
    made = features(kind, planes)
    whole, part = (made.transform(p.copy(), CUBIC) for p in (planes, planes[..., :160]))
    inner = np.s_[..., : int(160 - made.margin(CUBIC)[2]) // made.step]
    assert part[inner].size and np.abs(part[inner] - whole[inner]).max() < 0.01 * whole.std()


@kinds
def test_excluded_pixels_do_not_spread_to_their_neighbours_features(rng, kind):
    planes = grainy(rng, (1, 64, 96))
    made = features(kind, planes)
    planes[..., 16:48, 32:40] = np.nan
    kept = ~np.isnan(planes[0, :, :: made.step, :: made.step])
    assert np.isfinite(made.transform(planes, CUBIC)[:, kept]).all()
