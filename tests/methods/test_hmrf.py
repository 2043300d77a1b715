import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scenes import patches, steps, wrong

import napari_bayesseg as bs


@pytest.mark.parametrize(("shape", "axes"), [((150, 160), "YX"), ((20, 50, 50), "ZYX")])
def test_the_prior_removes_most_of_the_mixture_s_errors(rng, shape, axes):
    truth = patches(rng, shape, 3, 7)
    image = steps(rng, truth, 0.5)
    alone, smooth = (bs.segment(image, axes=axes, method=m, n_classes=3) for m in ("mdl", "hmrf"))
    assert wrong(smooth.labels, truth) < 0.15 * wrong(alone.labels, truth)
    assert_allclose(smooth.classes.mean_intensity, [1000, 1100, 1200], atol=4)
    assert_array_equal(smooth.probabilities.argmax(0) + 1, smooth.labels)


def test_beta_is_estimated_from_the_size_of_the_regions(rng):
    images = (steps(rng, patches(rng, (128, 128), 2, size), 0.3) for size in (1, 2, 8))
    fine, middling, coarse = (bs.fit(image, method="hmrf", n_classes=2).beta for image in images)
    assert 0 < fine < middling < coarse


@pytest.mark.parametrize("method", ["hmrf", "auto"])
def test_a_given_beta_is_kept_and_more_of_it_smooths_more(rng, method):
    image = steps(rng, patches(rng, (96, 96), 2), 0.5)
    results = [bs.segment(image, method=method, n_classes=2, beta=beta) for beta in (0, 0.5, 2)]
    none, some, much = (np.count_nonzero(np.diff(result.labels)) for result in results)
    assert [result.beta for result in results] == [0, 0.5, 2] and none > some > much


@pytest.mark.parametrize("method", ["descent", "hmrf", "auto"])
def test_distant_slices_are_not_smoothed_into_each_other(rng, method):
    truth = patches(rng, (8, 64, 64), 2, (0, 8, 8))
    image = steps(rng, truth, 0.7)
    model = bs.fit(image, axes="ZYX", spacing=(20, 1, 1), method=method, n_classes=2, beta=1.5)
    remembered = model.segment(image, axes="ZYX").labels
    cubic = model.segment(image, axes="ZYX", spacing=(1, 1, 1)).labels
    assert wrong(remembered, truth) < min(0.04, 0.7 * wrong(cubic, truth))
    turned = model.segment(image.transpose(1, 2, 0), axes="YXZ", spacing=(0.1, 0.1, 2)).labels
    assert_array_equal(turned.transpose(2, 0, 1), remembered)


def test_frames_are_never_smoothed_into_each_other(rng):
    series = steps(rng, patches(rng, (3, 64, 64), 2, (0, 8, 8)), 0.7)
    result = bs.segment(series, axes="TYX", method="hmrf", n_classes=2)
    assert_array_equal(result.labels, [result.model.segment(frame).labels for frame in series])
