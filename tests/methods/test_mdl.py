import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scenes import patches, steps, wrong
from sklearn.mixture import GaussianMixture

import napari_bayesseg as bs
from napari_bayesseg.engine.moments import class_moments
from napari_bayesseg.methods import mdl


def mixed(rng, n_channels):
    """Three classes (channel, y, x), each with a covariance of its own."""
    truth = patches(rng, (80, 90), 3, 6)
    roots = np.eye(n_channels) + 0.2 * rng.normal(size=(3, n_channels, n_channels))
    noise = np.einsum("yxij,jyx->iyx", roots[truth - 1], rng.normal(size=(n_channels, 80, 90)))
    return 500 + 7 * (5.0 * truth + noise)


@pytest.mark.parametrize("n_channels", [1, 3])
def test_mdl_is_half_of_scikit_learn_s_bic(rng, n_channels):
    image = mixed(rng, n_channels)
    result, pixels = bs.segment(image, axes="CYX", method="mdl"), image.reshape(n_channels, -1).T
    for count in (1, 3):
        peer = GaussianMixture(count, tol=1e-6, random_state=0).fit(pixels)
        # The paper charges each parameter for every value, where BIC charges for every pixel.
        n_parameters = count * (n_channels + 1) * (n_channels + 2) / 2 - 1
        expected = (peer.bic(pixels) + n_parameters * np.log(n_channels)) / 2
        assert result.scores.MDL[count - 1] == pytest.approx(expected, abs=1)
    assert result.n_classes == 3 and result.scores.MDL.argmin() == 2
    expected = peer.predict_proba(pixels).T[peer.means_.mean(1).argsort()]
    assert_allclose(result.probabilities.reshape(3, -1), expected, atol=0.03)


@pytest.mark.parametrize("n_channels", [1, 3])
def test_em_never_loses_likelihood(rng, n_channels):
    points = mdl.Points.of((mixed(rng, n_channels)[:, None] / 30 - 19).astype(np.float32))
    weights = rng.dirichlet([0.2] * 4, len(points.weights)).T * points.weights
    start = class_moments(points.values, weights.astype(np.float32))
    history = mdl.cycle(start, points.step, np.full(n_channels, 1e-6), 40, 0).history
    assert history[-1] < history[0] and np.diff(history).max() < 0.01


def test_a_label_depends_on_its_pixel_alone(rng):
    image = steps(rng, patches(rng, (60, 70), 3, 5), 0.25)
    result, order = bs.segment(image, method="mdl"), rng.permutation(image.size)
    shuffled = result.model.segment(image.ravel()[order].reshape(image.shape))
    assert_array_equal(shuffled.labels.ravel(), result.labels.ravel()[order])
    assert result.beta == 0 and result.scales == {}


@pytest.mark.parametrize(("axes", "colour"), [("YXS", "luv"), ("YXC", "raw")])
def test_only_true_colour_is_taken_to_luv(rng, axes, colour):
    truth = patches(rng, (64, 64), 2, 6)
    image = rng.normal(np.array([[150, 60, 60], [90, 160, 90]])[truth - 1], 5).astype(np.uint8)
    result = bs.segment(image, axes=axes, method="mdl", n_classes=2)
    assert (
        result.model.classifier.preprocessor.colour == colour and wrong(result.labels, truth) == 0
    )
