import dask.array as da
import numpy as np
import pytest
import tifffile
from napari.components import ViewerModel
from napari.layers import Image, Labels
from npe2 import PluginManager

from napari_bayesseg import InputError, stack_channels
from napari_bayesseg.inputs.layers import guess_axes, image_from_layer
from napari_bayesseg.inputs.placement import as_labels, as_shown, placement


@pytest.fixture(scope="module", autouse=True)
def readers():
    PluginManager.instance().discover()


def blank(*shape, **keywords):
    return Image(np.zeros(shape, np.uint8), **{"rgb": False, **keywords})


def test_scale_and_units_become_micrometres():
    image = image_from_layer(blank(4, 8, 8, scale=(1, 200, 200), units=("um", "nm", "nm")), "ZYX")
    assert (image.spacing, image.unit) == ((1, 0.2, 0.2), "um")


def test_a_scale_without_units_is_kept_and_no_scale_is_no_spacing():
    image = image_from_layer(blank(8, 8, scale=(-2, 3), rotate=30))
    assert (image.spacing, image.unit) == ((2, 3), None)
    assert image_from_layer(blank(8, 8)).spacing is None


def test_time_has_no_spacing_and_axis_labels_name_the_axes():
    layer = blank(5, 8, 8, scale=(30, 2, 2), axis_labels=("time", "y", "x"))
    image = image_from_layer(layer)
    assert (image.axes, image.spacing) == ("TYX", (2, 2))


def test_rgb_brings_its_last_axis():
    assert image_from_layer(blank(8, 8, 3, rgb=True)).axes == "YXS"
    assert image_from_layer(blank(5, 8, 8, 3, rgb=True), "TYX").axes == "TYXS"


@pytest.mark.parametrize(
    ("shape", "guess"),
    [
        ((20, 64, 64), "ZYX"),
        ((3, 64, 64), "CYX"),
        ((64, 64, 3), "YXC"),
        ((20, 2, 64, 64), "ZCYX"),
        ((9, 20, 64, 64), "TZYX"),
        ((9, 1, 20, 6, 64, 64), "TQZCYX"),
    ],
)
def test_doubtful_axes_are_guessed_for_the_widget_but_never_assumed(shape, guess):
    assert guess_axes(blank(*shape)) == guess
    with pytest.raises(InputError, match=guess):
        image_from_layer(blank(*shape))


def test_the_source_file_gives_what_napari_s_reader_drops(tmp_path):
    metadata = {"axes": "ZCYX", "spacing": 2.0, "unit": "um"}
    pixels = np.zeros((5, 2, 16, 16), np.uint16)
    tifffile.imwrite(tmp_path / "a.tif", pixels, imagej=True, resolution=(4, 4), metadata=metadata)
    (layer,) = ViewerModel().open(tmp_path / "a.tif", plugin="napari")
    image = image_from_layer(layer)
    assert (image.axes, image.spacing, image.unit) == ("ZCYX", (2, 0.25, 0.25), "um")
    layer.data = layer.data[:, :, :8]
    with pytest.raises(InputError, match="axes"):
        image_from_layer(layer)


def test_a_file_that_does_not_name_its_axes_settles_nothing(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((7, 16, 16), np.uint8))
    with pytest.raises(InputError, match="axes"):
        image_from_layer(ViewerModel().open(tmp_path / "a.tif", plugin="napari")[0])


def test_a_pyramid_s_level_is_lazy_and_has_larger_pixels():
    layer = Image([np.zeros((64, 64)), np.zeros((16, 16))], scale=(0.5, 0.5), units="um")
    assert image_from_layer(layer).data.shape == (64, 64)
    image = image_from_layer(layer, level=1)
    assert isinstance(image.data, da.Array)
    assert image.spacing == (2, 2)
    over = Labels(np.zeros((16, 16), np.uint8), **placement(image))
    assert np.allclose(over.data_to_world((-0.5, 15.5)), layer.data_to_world((-0.5, 63.5)))
    with pytest.raises(InputError, match="levels 0 to 1"):
        image_from_layer(layer, level=2)


def test_other_kinds_of_layer_are_refused():
    with pytest.raises(InputError, match="Labels layer"):
        image_from_layer(Labels(np.zeros((4, 4), np.uint8)))


@pytest.mark.parametrize("axes", ["ZYX", "CYX", "ZCYX", "YXC", "CZYX"])
def test_labels_lie_exactly_over_a_transformed_layer(axes):
    shape = [{"Z": 5, "C": 2, "Y": 8, "X": 9}[axis] for axis in axes]
    ndim = len(axes)
    affine = np.eye(ndim + 1)
    affine[-3:-1, -3:] = [[1, 0.3, 4], [0, -2, 1]]
    layer = blank(*shape, scale=np.arange(ndim) + 2, translate=[7] * ndim, rotate=25, affine=affine)
    image = image_from_layer(layer, axes)
    labels = np.zeros(image.label_shape, np.uint8)
    over = Labels(as_shown(labels, image), **placement(image))
    point = np.arange(1, ndim + 1)
    assert over.data.shape == tuple(shape[-over.ndim :])
    assert np.allclose(over.data_to_world(point), layer.data_to_world(point)[-over.ndim :])
    over.paint([1] * over.ndim, 3)
    assert labels.any()
    assert np.array_equal(as_labels(over.data, image), labels)


def test_layers_stack_as_named_channels():
    layers = [blank(4, 8, 8, name=name, scale=(2, 1, 1)) for name in ("dapi", "gfp")]
    layers[1].data += 5
    image = stack_channels(layers, axes="ZYX", unit="um")
    assert (image.axes, image.channel_names) == ("CZYX", ("dapi", "gfp"))
    assert (image.spacing, image.unit) == ((2, 1, 1), "um")
    assert image.data[:, 0, 0, 0].tolist() == [0, 5]
    assert list(placement(image)["scale"]) == [2, 1, 1]


def test_channels_are_chosen_in_place_and_laziness_and_masks_are_kept():
    pixels = np.arange(5 * 3 * 4 * 4).reshape(5, 3, 4, 4)
    image = stack_channels([pixels], axes="ZCYX", channels=[2, 0])
    assert image.axes == "ZCYX"
    assert np.array_equal(image.data, pixels[:, [2, 0]])
    assert isinstance(stack_channels([np.ones((4, 4)), da.ones((4, 4))]).data, da.Array)
    masked = stack_channels([np.ones((4, 4)), np.ma.masked_equal(np.eye(4), 1)])
    assert masked.data.mask.sum() == 4


@pytest.mark.parametrize(
    ("images", "channels", "message"),
    [
        ([], None, "list of one or more"),
        ([np.ones((4, 4)), np.ones((4, 5))], None, "shape"),
        ([np.ones((4, 4))], [1], "0 to 0"),
        ([blank(8, 8), blank(8, 8, translate=(2, 0))], None, "exactly over"),
    ],
)
def test_what_cannot_be_stacked_is_explained(images, channels, message):
    with pytest.raises(InputError, match=message):
        stack_channels(images, channels=channels)
