"""A careless user: any call gives valid values or an `InputError`.

Set ``BAYESSEG_EXAMPLES`` to try more than the usual number of seeds.
"""

import re
from dataclasses import asdict

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scenes import class_error, patches, steps, wrong

import napari_bayesseg as bs
from napari_bayesseg.settings import MAX_CHANNELS, MAX_CLASSES

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
METHODS = ["auto", "descent", "mdl", "hmrf"]
DTYPES = ["?", "u1", "i1", "u2", ">u2", "i2", "u4", "i8", "u8", "f2", "f4", ">f4", "f8", "g"]
CHOICES = {
    "n_classes": [1, 2, 3, 5, MAX_CLASSES],
    "max_classes": [1, 2, 12],
    "features": ["intensity", "texture", "texture"],
    "beta": [0, 0.3, 10],
    "shading": [False],
    "polarity": ["bright", "dark"],
    "colour": ["raw", "luv", "density", "density"],
    "follow_intensity": [True],
    "block_size": [1, 2, 8, 32],
    "surface": ["constant", "facet"],
    "clean_up": [False],
}


def pick(rng, options):
    return options[rng.integers(len(options))]


def any_layout(rng, channels=None):
    """Axes in any order, and their lengths. `channels` fixes those of C and S."""
    sizes = {axis: pick(rng, [1, 2, 3, 5, 9, 17, 33, 64, 70]) for axis in "YX"}
    extras = {"Z": [1, 2, 3, 9], "T": [1, 2, 3], "C": [1, 2, 3, 10], "S": [1, 3, 3, 4]}
    sizes |= {axis: pick(rng, lengths) for axis, lengths in extras.items() if rng.random() < 0.25}
    if channels is not None:
        sizes = {axis: n for axis, n in sizes.items() if axis not in "CS"} | channels
    axes = "".join(rng.permutation(list(sizes)))
    return axes, tuple(sizes[axis] for axis in axes)


def any_pixels(rng, axes, shape):
    """Values of any kind, in any type, anywhere in its range."""
    regions = patches(rng, shape, 3, [0 if axis in "CS" else 4 for axis in axes])
    ramp = np.indices(shape).sum(0) / sum(shape)
    values = pick(
        rng,
        [
            rng.normal(regions, 0.2),
            rng.normal(regions, 0.05) * (0.3 + ramp),
            rng.normal(regions, 0.2) * (ramp > 0.3),
            rng.normal(size=shape),
            rng.standard_cauchy(shape),
            rng.poisson(0.05, shape),
            np.arange(regions.size).reshape(shape) == rng.integers(regions.size),
            np.full(shape, rng.integers(2)),
            regions,
            ramp,
        ],
    )
    dtype = np.dtype(pick(rng, DTYPES))
    if dtype.kind == "b":
        return values > np.median(values)
    limits = np.finfo(dtype if dtype.itemsize < 8 else float) if dtype.kind == "f" else None
    low, high = (limits or np.iinfo(dtype)).min, (limits or np.iinfo(dtype)).max
    large = min(float(high), 1e99)
    scale = pick(rng, [1, 30, 30, -30, large / 4, float(limits.tiny) if limits else 3])
    with np.errstate(all="ignore"):
        values = values * float(scale) + pick(rng, [0, 0, 0, 100, large / 2])
        values = values.clip(0.999 * float(low), 0.999 * float(high)).astype(dtype)
    if rng.random() < 0.3:
        oddities = [np.nan, np.nan, np.inf, -np.inf, low, high] if limits else [low, high]
        values[any_region(rng, shape)] = pick(rng, oddities)
    return values


def any_region(rng, shape):
    order = np.arange(np.prod(shape)).reshape(shape)
    scattered = rng.random(shape) < pick(rng, [0.01, 0.5, 0.97])
    one = order == rng.integers(order.size)
    return pick(rng, [scattered, scattered, one, ~one, order % 2 == 0, order < order.size / 2])


def any_call(seed):
    """An image, keywords, and where its labels must be 0."""
    rng = np.random.default_rng(seed)
    axes, shape = any_layout(rng)
    image = any_pixels(rng, axes, shape)
    keywords = {name: pick(rng, values) for name, values in CHOICES.items() if rng.random() < 0.15}
    keywords |= {"axes": axes, "method": pick(rng, [*METHODS, "auto", "auto"])}
    channels = tuple(i for i, axis in enumerate(axes) if axis in "CS")
    excluded = (~np.isfinite(image)).all(channels)
    if rng.random() < 0.3:
        sizes = [1, 1, 0.3, 4, 1e-9, 1e9]
        keywords["spacing"] = [pick(rng, sizes) for axis in axes if axis in "ZYX"]
    if rng.random() < 0.25:
        keywords["mask"] = any_region(rng, excluded.shape).astype(pick(rng, DTYPES))
        excluded |= keywords["mask"] == 0
    if rng.random() < 0.25:
        numbers = rng.choice(pick(rng, [[1], [2, 255], [1, 2, 3]]), excluded.shape)
        keywords["scribbles"] = any_region(rng, excluded.shape) * numbers
        if rng.random() < 0.5:  # a count for each number, which teaches
            keywords["n_classes"] = max(np.count_nonzero(np.unique(keywords["scribbles"])), 1)
    holder = pick(rng, [np.asfortranarray, da.from_array, np.ma.masked_invalid, *[np.asarray] * 5])
    image.flags.writeable = False
    return holder(image), keywords, excluded


def check_arrays(result, excluded):
    labels, names = np.asarray(result.labels), [info.label for info in result.model.classes]
    assert labels.dtype == np.uint8 and labels.shape == excluded.shape
    assert not labels[excluded].any() and np.isin(labels, [0, *names]).all()
    for scale in result.scales.values():
        assert_array_equal(np.isin(np.asarray(scale), names), labels > 0)
    beliefs = np.asarray(result.probabilities)
    assert beliefs.dtype == np.float32 and len(beliefs) == len(names) and beliefs.min() >= 0
    assert_allclose(beliefs.sum(0), labels > 0, atol=1e-4)
    uncertainty = np.asarray(result.uncertainty)
    assert 0 <= uncertainty.min() <= uncertainty.max() <= 1 and not uncertainty[labels == 0].any()
    if result.features != "strokes":
        assert_allclose(uncertainty, (labels > 0) - beliefs.max(0), atol=1e-4)
    foreground = np.asarray(result.foreground)
    assert foreground.dtype == bool
    assert_array_equal(foreground, np.isin(labels, result.model.object_labels))
    assert result.shading is None or np.isfinite(result.shading).all()
    return labels


def check_tables(result, labels):
    classes = result.classes
    totals = classes.groupby("label").pixels.sum()
    assert_array_equal(totals, np.bincount(labels.ravel(), minlength=256)[totals.index])
    assert np.isfinite(classes[classes.pixels > 0].select_dtypes("number")).all(axis=None)
    assert np.isfinite(result.histogram()).all(axis=None)
    assert result.scores.n_classes[result.scores.chosen].tolist() == [result.n_classes]
    assert 0 <= result.misfit <= 1 and 0 <= result.beta <= 10
    assert all(note.endswith(".") for note in result.notes)


def check_call(seed, path):
    """Segment an image, apply its saved model to another, and pool the two."""
    image, keywords, excluded = any_call(seed)
    result = bs.segment(image, **keywords)
    check_tables(result, check_arrays(result, excluded))
    result.model.save(path)
    model = bs.load_model(path)
    assert model == result.model
    rng, first = np.random.default_rng([seed, 1]), result.image
    channels = {a: n for a, n in zip(first.axes, image.shape, strict=True) if a in "CS"}
    axes, shape = any_layout(rng, channels)
    other = bs.Image(any_pixels(rng, axes, shape), axes)
    if seed % 2:
        model = bs.fit([first, other], **asdict(model.settings))
    result = model.segment(other)
    check_tables(result, check_arrays(result, np.zeros(other.label_shape, bool)))


def test_any_call_gives_valid_values_or_an_input_error(tmp_path, examples):
    causes = "too few for|No pixel|needs an RGB|scribbles name|no way to keep|same channels"
    causes += "|only on pixels that are left out"
    refused = 0
    for seed in range(examples):
        print("seed", seed)
        try:
            check_call(seed, tmp_path / "model.json")
        except bs.InputError as error:
            assert re.search(causes, str(error)), error
            refused += 1
    assert refused < examples / 3


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize(
    ("scale", "offset", "dtype"),
    [(1, 0, ">i4"), (16, 9000, "u2"), (1e-3, -1.1, "f4"), (1e-90, 0, "f8"), (1e80, 1e88, "f8")],
)
def test_units_and_offset_change_nothing_but_rounding(rng, method, scale, offset, dtype):
    image = steps(rng, patches(rng, (90, 100), 3), 0.25)
    # Left to count, the descent adds classes of border blocks, which rounding can rearrange.
    settings = {"method": method, "n_classes": 3 if method == "descent" else None}
    plain = bs.segment(image, **settings)
    other = bs.segment((image * float(scale) + offset).astype(dtype), **settings)
    assert other.n_classes == plain.n_classes == 3 and wrong(other.labels, plain.labels) < 1e-3
    assert wrong(other.foreground, plain.foreground) < 1e-3
    means = (other.classes.mean_intensity - offset) / scale
    assert_allclose(means, plain.classes.mean_intensity, atol=0.1)
    assert_allclose(other.classes.sd_intensity / scale, plain.classes.sd_intensity, rtol=0.01)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("seed", range(2))
def test_the_order_of_the_axes_changes_nothing(method, seed):
    rng = np.random.default_rng(seed)
    image = steps(rng, patches(rng, (2, 1, 6, 40, 44), 2, (0, 0, 2, 6, 6)).repeat(2, 1), 0.3)
    sizes, axes = {"Z": 2.5, "Y": 1, "X": 0.8}, "".join(rng.permutation(list("TCZYX")))
    plain = bs.segment(image, axes="TCZYX", spacing=list(sizes.values()), method=method)
    spacing = [sizes[axis] for axis in axes if axis in sizes]
    moved = np.einsum(f"TCZYX->{axes}", image).copy()
    other = bs.segment(moved, axes=axes, spacing=spacing, method=method)
    assert other.model == plain.model and other.classes.equals(plain.classes)
    for name in ("labels", "foreground", "probabilities"):
        back = np.einsum(f"...{other.axes}->...TZYX", getattr(other, name))
        assert_array_equal(back, getattr(plain, name))


def huge(*shape):
    """An array that takes no memory, and far too long to read."""
    return np.broadcast_to(np.uint8(1), shape)


@pytest.mark.parametrize(
    ("image", "keywords", "message"),
    [
        (huge(MAX_CHANNELS + 1, 10**5, 10**5), {"axes": "CYX"}, "limit is 64"),
        (huge(10**7, 10**7), {}, "GB of memory"),
        (huge(10**9, 100, 100), {"axes": "TYX"}, "GB of memory"),
        (huge(9, 9), {"n_classes": MAX_CLASSES + 1}, "from 1 to 32"),
        (huge(9, 9), {"n_classes": 2.5}, "whole number"),
        (huge(9, 9), {"n_classes": "3"}, "whole number"),
        (huge(9, 9), {"n_classes": True}, "whole number"),
        (huge(9, 9), {"n_classes": 2}, "1 distinct value, too few"),
        (huge(9, 9), {"beta": np.nan}, "from 0 to 10"),
        (huge(9, 9), {"method": "otsu"}, "one of 'auto'"),
        (huge(9, 9), {"block_size": 3}, "one of 1, 2, 4"),
        (huge(9, 9), {"classes": 3}, "no setting 'classes'"),
        (huge(9, 9), {"progress": True}, "`progress`"),
        (huge(9, 9), {"axes": "XX"}, "no letter twice"),
        (huge(9, 9), {"axes": "ZYX"}, "needs 2 letters"),
        (huge(9, 9), {"spacing": (1, 0)}, "positive pixel size"),
        (huge(9, 9), {"spacing": "12"}, "positive pixel size"),
        (huge(9, 9), {"level": 1}, "multiscale"),
        (huge(9, 9), {"mask": huge(9, 8)}, "`mask` has shape"),
        (huge(9, 9), {"mask": 0 * huge(9, 9)}, "No pixel"),
        (huge(9, 9), {"scribbles": "drawn.tif"}, "is a path"),
        (huge(5, 9, 9), {}, "Name them with `axes`"),
        (huge(9), {}, "rows and columns"),
        (huge(0, 9), {}, "no pixels"),
        (huge(9, 9) * 1j, {}, "real numbers"),
        (None, {}, "real numbers"),
        ([[1, 2], [3]], {}, "rows differ"),
        ([huge(9, 9)] * 2, {}, "is a list"),
        ("cells.tif", {}, "read_image"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_used_is_refused_before_any_labelling(image, keywords, message):
    reached = []
    with pytest.raises(bs.InputError, match=message):
        bs.segment(image, **{"progress": lambda done, _: reached.append(done)} | keywords)
    assert max(reached, default=0) < 0.5


TOO_FINE = pytest.mark.xfail(strict=True, reason="the steps are finer than a class's least spread")


@pytest.mark.parametrize("method", ["hmrf", pytest.param("auto", marks=TOO_FINE)])
def test_the_most_classes_are_allowed(rng, method):
    truth = 1 + np.arange(16 * MAX_CLASSES)[None].repeat(32, 0) // 16
    result = bs.segment(steps(rng, truth, 0.05), method=method, n_classes=MAX_CLASSES)
    assert wrong(result.labels, truth) < 0.01


@pytest.mark.parametrize("method", ["hmrf", "auto"])
def test_the_most_classes_are_found_in_two_channels(rng, method):
    truth = 1 + np.arange(16 * MAX_CLASSES)[None].repeat(32, 0) // 16
    image = [steps(rng, levels, 0.05) for levels in divmod(truth - 1, 6)]
    result = bs.segment(np.array(image), axes="CYX", method=method, n_classes=MAX_CLASSES)
    assert class_error(result.labels, truth) < 0.01


def test_the_most_channels_are_allowed(rng):
    truth = patches(rng, (64, 64), 2)
    image = rng.normal(truth, 1, (MAX_CHANNELS, 64, 64))
    assert wrong(bs.segment(image, axes="CYX").labels, truth) < 0.01
