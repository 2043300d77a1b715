import math

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scenes import class_error, patches, steps, wrong
from scipy.special import stirling2
from scipy.stats import norm

import napari_bayesseg as bs
from napari_bayesseg.engine.blocks import boundary, enlarge
from napari_bayesseg.engine.fitting import cycle
from napari_bayesseg.engine.partition import Partition
from napari_bayesseg.engine.sample import Place
from napari_bayesseg.methods import descent
from napari_bayesseg.methods.mixture import with_terms
from napari_bayesseg.methods.sample import block_units


@pytest.mark.parametrize("seed", range(24))
def test_j_never_rises(seed):
    rng = np.random.default_rng(seed)
    n_channels, count, truth = 1 + seed % 3, 2 + seed % 7, patches(rng, (1, 45, 50), 3, 5)
    planes = rng.normal(truth, 0.3 * truth, (n_channels, *truth.shape)).astype(np.float32)
    if seed % 2:
        planes = with_terms(planes, Place((0, 0, 0), truth.shape), 3)
    units = block_units(planes, (1, 4, 4), 1000)
    partition = Partition(units, rng.permutation(units.shape[1]) % count, count)
    floor = np.full(n_channels, 0.2 if seed % 4 > 1 else 1e-6)  # one that binds, or not
    history = cycle(partition.moments, partition.step, floor, 100, 0).history
    assert history[-1] < history[0] and np.diff(history).max() < 1e-7


@pytest.mark.parametrize("s", [1, 2, 3, 8, 32])
def test_the_number_of_partitions_is_stirling_s(s):
    for n in (s, s + 1, 5 * s, 40 * s, 40 * s + 1):
        exact = math.log(stirling2(n, s, exact=True))
        assert descent.log_partitions(n, s) == pytest.approx(exact, abs=1e-9, rel=1e-12)


def test_h_s_is_the_misfit_plus_the_partitions_plus_the_parameters(rng):
    image = rng.normal(np.repeat([50, 150], 16), 5, (32, 32))
    table = bs.fit(image, method="descent", surface="constant", max_classes=4).scores
    dispersions = []
    for count in (1, 2):
        parts = np.hsplit(image, count)
        misfit = -sum(norm(part.mean(), part.std()).logpdf(part).sum() for part in parts)
        prior = math.log(stirling2(64, count, exact=True)) + 2 * count * math.log(256)
        dispersions.append((table.H_s[count - 1] - misfit) / prior)
    # The priors share one weight, the dispersion, which is 1 in white noise but for chance.
    assert (
        dispersions[0] == pytest.approx(dispersions[1], abs=1e-3) and 0.999 < dispersions[0] < 2.5
    )
    assert table.chosen.tolist() == [False, True, False, False] and table.H_s.argmin() == 1


def test_the_paper_s_mosaic_is_divided_into_its_textures():
    image, truth = bs.samples.mosaic()
    result = bs.segment(image, method="descent", n_classes=3)
    assert class_error(result.labels, truth) < 0.03


def test_the_paper_s_mosaic_has_three_classes():
    assert bs.fit(bs.samples.mosaic().image, method="descent").n_classes == 3


def test_classes_that_differ_only_in_variance_are_found(rng):
    truth = np.tile(np.repeat([1, 2], 48), (96, 1))
    result = bs.segment(rng.normal(0, 4.0**truth), method="descent")
    assert result.n_classes == 2 and wrong(result.labels, truth) < 0.01


@pytest.mark.parametrize(("shape", "axes"), [((96, 96), "YX"), ((16, 48, 48), "ZYX")])
def test_facets_follow_slopes_that_constants_cut_into_bands(rng, shape, axes):
    *_, y, x = np.indices(shape) / shape[-1]
    truth = 1 + (x >= 0.5)
    image = rng.normal(np.where(truth == 1, 100 * y, 130 - 100 * y), 2)
    result = bs.segment(image, axes=axes, method="descent")
    assert result.n_classes == 2 and wrong(result.labels, truth) < 0.005
    assert bs.fit(image, axes=axes, method="descent", surface="constant").n_classes > 2


@pytest.mark.parametrize("block_size", [2, 4, 8, 16])
@pytest.mark.parametrize("shape", [(128, 128), (127, 133), (65, 258)], ids=str)
def test_each_scale_moves_only_the_boundary_blocks_of_the_last(rng, block_size, shape):
    truth = patches(rng, shape, 2, 20)
    settings = {"n_classes": 2, "block_size": block_size, "clean_up": False, "surface": "constant"}
    result = bs.segment(steps(rng, truth, 0.25), method="descent", **settings)
    assert list(result.scales) == [size for size in (16, 8, 4, 2, 1) if size <= block_size]
    assert_array_equal(result.scales[1], result.labels)
    assert wrong(result.labels, truth) < 0.015
    for size in list(result.scales)[:-1]:
        coarse, block = result.scales[size][None], (1, size, size)
        grid = coarse[:, ::size, ::size]
        assert_array_equal(enlarge(grid, block, coarse.shape), coarse)
        moved = result.scales[size // 2] != coarse
        assert moved.any() and enlarge(boundary(grid), block, coarse.shape)[moved].all()


def test_the_clean_up_removes_specks_and_invents_no_class():
    labels = np.tile(np.uint8([0, 2]).repeat(8), (1, 12, 1))
    specked = labels.copy()
    specked[0, 5, 2], specked[0, 7:9, 12] = 2, 0
    assert_array_equal(descent.clean_up(specked, 3, (1, 1, 1)), labels)


def test_too_few_blocks_are_named_as_the_cause(rng):
    with pytest.raises(bs.InputError, match="4 blocks, too few for 5"):
        bs.segment(rng.normal(size=(8, 8)), method="descent", n_classes=5)
