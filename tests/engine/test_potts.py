import naive
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from napari_bayesseg.engine import potts
from napari_bayesseg.engine.potts import Field, bethe_beta, couplings

EVEN = (1.0, 1.0, 1.0)
BOTH_KERNELS = pytest.mark.parametrize("count", [2, 3, 5])  # unrolled, and not


def evidence(rng, n_classes, shape):
    return rng.uniform(0.02, 1, (n_classes, *shape)).astype(np.float32)


def propagate(likelihoods, beta, sweeps, valid=None, spacing=EVEN):
    valid = np.ones(likelihoods.shape[1:], bool) if valid is None else valid
    field, beliefs = Field(valid, len(likelihoods), spacing), np.empty_like(likelihoods)
    field.messages.fill(np.nan)  # so that reading a message before it is set would show
    return field.sweep(likelihoods, beta, sweeps, beliefs), beliefs, field


@pytest.mark.parametrize("shape", [(1, 1, 7), (1, 7, 1), (7, 1, 1), (1, 1, 1)], ids=str)
@pytest.mark.parametrize("n_classes", [1, 2, 4])
@pytest.mark.parametrize("beta", [0, 0.7, 3])
def test_beliefs_on_a_chain_are_exact(rng, shape, n_classes, beta):
    likelihoods = evidence(rng, n_classes, shape)
    labels, beliefs, _ = propagate(likelihoods, beta, 8)
    exact, _ = naive.enumerated(likelihoods.reshape(n_classes, -1), beta)
    assert_allclose(beliefs.reshape(n_classes, -1), exact, atol=1e-5)
    assert_array_equal(labels.ravel(), exact.argmax(0))


@pytest.mark.parametrize("shape", [(1, 1, 9), (1, 9, 1), (9, 1, 1)], ids=str)
@BOTH_KERNELS
def test_an_excluded_pixel_cuts_a_chain(rng, shape, count):
    likelihoods, valid = evidence(rng, count, (9,)), np.arange(9) != 4
    labels, beliefs, _ = propagate(likelihoods.reshape(-1, *shape), 1.5, 8, valid.reshape(shape))
    left, right = (naive.enumerated(part, 1.5)[0] for part in np.split(likelihoods[:, valid], 2, 1))
    assert_allclose(beliefs.reshape(-1, 9), np.c_[left, np.zeros(count), right], atol=1e-5)
    assert labels.flat[4] == naive.NONE


@pytest.mark.parametrize(
    ("shape", "spacing", "shares"),
    [((1, 5, 6), (9, 2, 1), (0, 0.5, 1)), ((3, 4, 3), (4, 1, 2), (0.25, 1, 0.5))],
)
@BOTH_KERNELS
def test_beliefs_on_a_grid_reach_the_textbook_fixed_point(rng, shape, spacing, shares, count):
    likelihoods, valid = evidence(rng, count, shape), rng.random(shape) > 0.15
    assert_allclose(couplings(spacing, shape[0]), shares)
    expected = naive.propagated(likelihoods, valid, 0.8 * np.array(shares), 20)
    assert_allclose(propagate(likelihoods, 0.8, 30, valid, spacing)[1], expected, atol=1e-4)


@BOTH_KERNELS
def test_sweeps_can_be_taken_one_call_at_a_time(rng, count):
    likelihoods = evidence(rng, count, (4, 9, 40))
    field = propagate(likelihoods, 1, 2)[2]
    assert_array_equal(field.sweep(likelihoods, 1, 3), propagate(likelihoods, 1, 5)[0])


@pytest.mark.parametrize("count", [2, 32])
def test_the_strongest_prior_on_the_sharpest_evidence_does_not_overflow(rng, count):
    truth = rng.integers(0, count, (6, 6, 6))
    truth[:3] = 1
    likelihoods = np.where(truth == np.c_[:count][..., None, None], 1, 4e-18)
    assert_allclose(propagate(likelihoods.astype(np.float32), 10, 24)[1].sum(0), 1, rtol=1e-4)


@BOTH_KERNELS
def test_disagreement_on_a_chain_is_exact(rng, count):
    likelihoods = evidence(rng, count, (1, 1, 7))
    _, beliefs, field = propagate(likelihoods, 1.2, 9)
    expected = naive.enumerated(likelihoods[:, 0, 0], 1.2)[1]
    assert field.disagreement(beliefs, 1.2) == pytest.approx([6 * expected, 6], abs=1e-4)


@pytest.mark.parametrize("beta", [0.2, 0.5, 0.8, 1.2, 2])
def test_beta_is_recovered_from_the_prior_s_own_disagreement(beta):
    message, potential = np.array([0.9, 0.1]), np.exp(beta * np.eye(2))
    for _ in range(500):
        cavity = (message / message.sum()) ** 3
        message = potential @ cavity
    joint = np.outer(cavity, cavity) * potential
    assert bethe_beta(1 - joint.trace() / joint.sum(), 2, 4) == pytest.approx(beta, rel=0.01)


@pytest.mark.parametrize("shape", [(1, 9, 70), (5, 6, 37)], ids=str)
@pytest.mark.parametrize("sweeps", [1, 2, 5])
def test_two_classes_are_three_of_which_one_is_impossible(rng, shape, sweeps):
    likelihoods, valid = evidence(rng, 3, shape), rng.random(shape) > 0.1
    likelihoods[2] = 0
    two, three = (propagate(likelihoods[:n], 1.3, sweeps, valid, (2, 1, 1)) for n in (2, 3))
    assert_array_equal(two[0], three[0])
    assert_allclose(two[1], three[1][:2], atol=1e-5)


@pytest.mark.parametrize("shape", [(1, 600, 50), (70, 9, 20)], ids=str)
@pytest.mark.parametrize("beta", [0.5, 8])
def test_labels_follow_the_marginals_whether_or_not_pixels_are_settled(rng, shape, beta):
    costs = np.zeros((2, *shape), np.float32)
    costs[1] = rng.choice([-1, 1], shape) * rng.uniform(6.1, 7, shape) * beta
    costs[1, -5:, -5:] *= 0.1
    costs[:, rng.random(shape) < 0.05] = np.nan
    box = (slice(0, shape[0]), slice(2, shape[1]), slice(3, shape[2]))
    labels, beliefs = (potts.propagate(costs, box, beta, 4, EVEN, both) for both in (False, True))
    clear = abs(beliefs[1] - 0.5) > 1e-4
    assert_array_equal(
        labels[clear], np.where(beliefs.any(0), beliefs.argmax(0), naive.NONE)[clear]
    )
