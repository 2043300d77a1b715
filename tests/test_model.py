import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scenes import levels, patches, photograph, spots, steps, wrong
from skimage.segmentation import find_boundaries

import napari_bayesseg as bs

METHODS = ["auto", "descent", "mdl", "hmrf"]
DATA = Path(__file__).parent / "data"
KINDS = ["raw", "intensity", "texture", "strokes"]


def well(seed, count, stain=1.0):
    """Cells that differ in brightness, and where they are."""
    rng = np.random.default_rng(seed)
    truth = spots(rng, (180, 180), count, 10, kinds=30)
    cells = levels(truth, 0, *rng.uniform(160, 240, 30))
    return photograph(rng, 30 + stain * cells), np.minimum(truth, 2)


def tissue(seed, brown=(130, 90, 60)):
    rng = np.random.default_rng(seed)
    truth = patches(rng, (96, 96), 3, 7)
    colours = np.array([brown, (140, 150, 200), (235, 235, 235)])
    return rng.normal(colours[truth - 1], 5).clip(0, 255).astype(np.uint8), truth


@pytest.fixture(scope="module")
def plate():
    return bs.fit([well(seed, count)[0] for seed, count in enumerate([0, 30, 3, 15])])


@pytest.fixture(scope="module")
def slides():
    return bs.fit([tissue(0)[0], tissue(1)[0]], colour="density")


@pytest.mark.parametrize("method", METHODS)
def test_a_pooled_fit_holds_the_classes_of_all_its_images(rng, method):
    halves = np.tile(np.repeat([1, 2], 32), (64, 1))
    truths = [halves, halves[:40] + 1, np.full((32, 100), 3)]
    model = bs.fit([steps(rng, truth, 0.15) for truth in truths], method=method)
    assert model.n_classes == 3
    assert max(wrong(model.segment(steps(rng, t, 0.15)).labels, t) for t in truths) < 0.005


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", [(90, 90), (600, 700)], ids=str)
def test_segment_is_fit_then_label(rng, method, shape):
    image = steps(rng, patches(rng, shape, 3), 0.4)
    result, model = (f(image, method=method, n_classes=3) for f in (bs.segment, bs.fit))
    assert model == result.model
    assert_array_equal(model.segment(image).labels, result.labels)


def test_each_image_of_a_pool_has_its_own_mask_and_scribbles(rng):
    halves = np.tile(np.repeat([1, 2], 32), (64, 1))
    images, drawn = [steps(rng, halves, 0.2), steps(rng, 2 * halves, 0.2)], np.zeros_like(halves)
    drawn[30, 5:25] = 9
    model = bs.fit(images, mask=[None, halves == 1], scribbles=[drawn, None])
    assert [info.label for info in model.classes] == [1, 9]
    with pytest.raises(bs.InputError, match="1 entries for 2 images"):
        bs.fit(images, mask=[None])


def test_images_that_cannot_be_pooled_are_refused(plate, slides):
    grey, colour = well(0, 9)[0], tissue(0)[0]
    for call, message in [
        (lambda: bs.fit([]), "empty"),
        (lambda: bs.fit([grey, colour]), "1 or 3 channels"),
        (lambda: plate.segment(colour), "1 channel, but the image has 3"),
        (lambda: slides.segment(grey), "3 channels, but the image has 1"),
    ]:
        with pytest.raises(bs.InputError, match=message):
            call()


def test_grey_saved_as_colour_suits_a_grey_model(plate):
    image = well(9, 12)[0]
    assert_array_equal(plate.segment(np.dstack([image] * 3)).labels, plate.segment(image).labels)


def test_a_negative_control_stays_negative(plate):
    result = plate.segment(well(9, 0)[0])
    assert (result.labels == 1).all() and not result.foreground.any()
    assert result.classes.pixels.tolist() == [180 * 180, 0] and not result.doubtful


@pytest.mark.parametrize(("count", "stain"), [(1, 1), (10, 0.9), (10, 1.1), (36, 1)])
def test_an_ordinary_image_is_not_doubted(plate, count, stain):
    image, truth = well(10, count, stain)
    result = plate.segment(image)
    assert wrong(result.labels, truth) < 0.02
    assert result.misfit < 0.2 and not result.doubtful and result.notes == []


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("noise", [0.1, 0.25, 0.5, 1])
def test_the_absence_of_a_class_is_no_misfit(rng, method, noise):
    truth = patches(rng, (128, 128), 2, 12)
    model = bs.fit(steps(rng, truth, noise), method=method, n_classes=2, surface="constant")
    assert not any(model.segment(steps(rng, 0 * truth + k, noise)).doubtful for k in (1, 2))
    followed = model.segment(steps(rng, 0 * truth + 1, noise), follow_intensity=True)
    assert followed.classes.fraction.max() > (0.6 if method == "mdl" else 0.98)


@pytest.mark.parametrize("stain", [0.25, 5])
def test_a_weak_or_a_strong_stain_is_doubted_unless_it_is_followed(plate, stain):
    image = well(10, 15, stain)[0]
    result = plate.segment(image)
    assert result.doubtful and "labels are doubtful" in " ".join(result.notes)
    assert not plate.segment(image, follow_intensity=True).doubtful


@pytest.mark.parametrize("stain", [0.35, 0.5, 0.7, 1.5, 2])
def test_a_stain_that_is_not_doubted_is_labelled_rightly(plate, stain):
    image, truth = well(10, 15, stain)
    result = plate.segment(image)
    assert result.doubtful or wrong(result.labels, truth) < 0.02


@pytest.mark.xfail(strict=True, reason="a class is as wide in hue as it is in brightness")
def test_red_in_place_of_brown_is_doubted(slides):
    assert slides.segment(tissue(5, brown=(170, 60, 60))[0]).doubtful


def test_another_dye_is_doubted(slides):
    assert not slides.segment(tissue(5)[0]).doubtful
    assert slides.segment(tissue(5, brown=(40, 170, 60))[0]).doubtful


def test_a_series_names_its_odd_frames(plate):
    series = np.array([well(seed, 15, 5 if seed == 2 else 1)[0] for seed in range(4)])
    result = plate.segment(series, axes="TYX")
    assert result.classes.groupby("frame").misfit.max().gt(0.3).tolist() == [0, 0, 1, 0]
    assert "doubtful in 1 of 4 frames, from frame 2 " in result.notes[0]


def test_a_merge_joins_labels_and_moves_no_boundary(slides):
    image = tissue(5)[0]
    merged = slides.with_foreground([3]).with_denominator([2, 3]).merge([3, 1], "rest")
    before, after = slides.segment(image), merged.segment(image)
    assert_array_equal(after.labels, np.take([0, 1, 2, 1], before.labels))
    assert_allclose(after.probabilities[0], before.probabilities[::2].sum(0), atol=1e-6)
    assert after.classes.name.tolist() == ["rest", "class 2"]
    assert (merged.foreground_labels, merged.denominator_labels) == ((1,), (1, 2))
    assert [c.colour for c in merged.classes] == [c.colour for c in slides.classes[:2]]
    assert slides.n_classes == 3


def test_chosen_classes_make_the_foreground_and_the_denominator(slides):
    image, truth = tissue(5)
    result = slides.with_foreground([1]).with_denominator(np.uint8([1, 2])).segment(image)
    assert_array_equal(result.foreground, result.labels == 1)
    share = np.mean(truth == 1) / np.mean(truth < 3)
    assert_allclose(result.classes.fraction, [share, 1 - share, np.nan], atol=0.005)
    assert result.model.with_foreground(None).with_denominator(None) == slides


@pytest.mark.parametrize(
    ("edit", "arguments"),
    [
        ("rename", (4, "x")),
        ("rename", (1, " ")),
        ("rename", (1, 2)),
        ("rename", ([1, 2], "x")),
        ("merge", ([1],)),
        ("merge", ([1, 1],)),
        ("merge", ([0, 1],)),
        ("merge", (np.ones((2, 2)),)),
        ("with_foreground", ("class 1",)),
        ("with_denominator", ([1.5],)),
        ("with_follow_intensity", ("yes",)),
    ],
)
def test_a_senseless_edit_is_refused(slides, edit, arguments):
    with pytest.raises(bs.InputError):
        getattr(slides, edit)(*arguments)


@pytest.mark.parametrize("method", METHODS)
def test_a_saved_or_pickled_model_is_the_same_model(tmp_path, method):
    model = bs.fit(tissue(0)[0], method=method, n_classes=3).merge([2, 3], '=é "細胞"\n')
    model = model.with_foreground([1]).with_denominator([2]).with_follow_intensity(True)
    model.save(path := tmp_path / "a modèl.json")
    image = tissue(5)[0]
    for copy in (bs.load_model(path), pickle.loads(pickle.dumps(model))):
        assert copy == model and hash(copy) == hash(model) and copy.to_json() == model.to_json()
        assert copy.scores.equals(model.scores)
        assert_array_equal(copy.segment(image).probabilities, model.segment(image).probabilities)


def test_a_file_of_format_version_1_still_gives_its_labels():
    """Users keep their models for years: if this fails, mend the code and leave the files."""
    model = bs.load_model(DATA / "model-v1.json")
    names = {info.label: info.name for info in model.classes}
    assert names == {1: "background", 2: "single", 4: "double"}
    with np.load(DATA / "model-v1.npz") as stored:
        result = model.segment(stored["image"], axes="CYX")
        # Version 1 weighed the pixels on an edge in another way, so some of those may move.
        on_edge = find_boundaries(stored["labels"], connectivity=2)
        assert wrong(result.labels[~on_edge], stored["labels"][~on_edge]) < 2e-4
        assert wrong(result.labels, stored["labels"]) < 0.01
        assert wrong(result.foreground, stored["foreground"]) < 0.01
    assert result.notes == [] and model.denominator_labels == (2, 4)


@pytest.mark.parametrize("method", METHODS)
def test_each_method_s_file_of_version_1_keeps_its_labels_as_version_2(tmp_path, method):
    model = bs.load_model(DATA / f"rgb-v1-{method}.json")
    assert model.settings.method == method and model.classes[2].name == "glass"
    with np.load(DATA / "rgb-v1.npz") as stored:
        labels = model.segment(stored["image"]).labels
        assert wrong(labels, stored[method]) <= (0.003 if method == "auto" else 0)
    model.save(path := tmp_path / "model.json")
    assert json.loads(path.read_text())["version"] == 2 and bs.load_model(path) == model


@pytest.mark.parametrize("key", ["classifier", "components", "covariance", "foreground", "beta"])
def test_a_file_of_version_1_that_lacks_a_part_is_named_as_damaged(tmp_path, key):
    text = (DATA / "model-v1.json").read_text()
    (path := tmp_path / "model.json").write_text(text.replace(f'"{key}"', '"lost"'))
    with pytest.raises(bs.InputError, match=f"damaged.*{key}"):
        bs.load_model(path)


@pytest.mark.parametrize("kind", KINDS)
def test_a_file_of_version_2_loads_with_all_that_it_holds(kind):
    text = (DATA / f"rgb-v2-{kind}.json").read_text()
    model = bs.load_model(DATA / f"rgb-v2-{kind}.json")
    assert json.loads(model.to_json()) == json.loads(text) and model.classes[1].name == "second"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_model_that_an_editor_saved_again_loads(tmp_path, plate, encoding):
    (path := tmp_path / "model.json").write_text(plate.to_json(), encoding, newline="\r\n")
    assert bs.load_model(path) == plate


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[:500], "not JSON"),
        (lambda text: "", "not JSON"),
        (lambda text: "[" * 10**5, "not JSON"),
        (lambda text: "[1]", "not a napari-bayesseg model"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "version 3.*upgrade"),
        (lambda text: text.replace('"sweeps"', '"sweep"'), "damaged at classifier.mixture.sweep"),
        (lambda text: text.replace('"level": [', '"level": [1,'), "level does not match"),
        (lambda text: text.replace('"#e69f00"', '"orange"'), "damaged at classes.1"),
        (lambda text: text.replace('"label": 2', '"label": 3', 1), "not those of the components"),
    ],
)
def test_a_damaged_or_newer_file_is_named_as_such(tmp_path, plate, damage, message):
    (path := tmp_path / "model.json").write_text(damage(plate.to_json()))
    with pytest.raises(bs.InputError, match=message):
        bs.load_model(path)


def test_a_path_that_cannot_be_used_is_refused(tmp_path, plate):
    for path in (tmp_path, tmp_path / "absent.json", None, plate):
        with pytest.raises(bs.InputError):
            bs.load_model(path)
    with pytest.raises(bs.InputError):
        plate.save(tmp_path)


def slots(node):
    """Every container and key within a JSON value."""
    for key in list(node) if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", [*(f"rgb-v2-{k}" for k in KINDS), "rgb-v1-auto", "rgb-v1-descent"])
def test_a_mutated_file_is_refused_or_gives_valid_labels(tmp_path, rng, name, examples):
    odd = [
        0,
        -1,
        1,
        3,
        300,
        1e-300,
        1e-9,
        1e9,
        1e300,
        10**400,
        np.nan,
        None,
        True,
        "",
        [],
        [[]],
        {},
    ]
    image, path, loaded = tissue(0)[0][:40, :40], tmp_path / "model.json", 0
    text = (DATA / f"{name}.json").read_text()
    for _ in range(examples):
        content = json.loads(text)
        places = list(slots(content))
        (node, key), (other, entry) = (places[i] for i in rng.integers(len(places), size=2))
        node[key] = [*odd, json.loads(json.dumps(other[entry]))][rng.integers(len(odd) + 1)]
        if rng.random() < 0.1:
            del node[key]
        path.write_text(json.dumps(content))
        try:
            result = bs.load_model(path).segment(image)
        except bs.InputError:
            continue
        result.compute("scales", "foreground", "shading", "classes", "notes", "scores")
        assert np.isin(result.labels, result.classes.label).all() and 0 <= result.misfit <= 1
        assert_allclose(result.probabilities.sum(0), 1, atol=1e-4)
        loaded += 1
    assert 0 < loaded < examples
