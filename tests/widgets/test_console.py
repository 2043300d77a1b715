import subprocess
import sys

import numpy as np
import pytest
from napari.components import ViewerModel
from npe2 import PluginManager, PluginManifest
from viewing import bands, dock, headings, names, succeed

import napari_bayesseg as bs
from napari_bayesseg import samples
from napari_bayesseg.widgets.common.forms import parse_spacing
from napari_bayesseg.widgets.console import open_demo


def test_the_manifest_is_valid_and_every_sample_opens_with_its_axes():
    PluginManager.instance().discover()
    manifest = PluginManifest.from_distribution("napari-bayesseg")
    manifest.validate_imports()
    contributions = manifest.contributions
    assert [w.display_name for w in contributions.widgets] == ["Segment", "Objects", "Batch"]
    assert contributions.menus["napari/layers/segment"][0].command.endswith(".segment")
    for sample in contributions.sample_data:
        layers = ViewerModel().open_sample("napari-bayesseg", sample.key)
        image, expected = bs.stack_channels(layers), getattr(samples, sample.key)().image
        assert (image.axes, image.spacing) == (expected.axes, expected.spacing)


def test_layers_can_be_segmented_without_qt():
    code = "import sys, napari_bayesseg as bs; bs.region_mask; assert 'qtpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_add_to_viewer_shows_an_array_s_result_and_its_tables_work(viewer, qtbot):
    pixels, mask = bands()[0], np.arange(72)[:, None] + np.zeros(96) >= 10
    labels, *scales = bs.add_to_viewer(viewer, bs.segment(pixels, spacing=(2, 2), mask=mask))
    assert names(viewer)[0] == "image"
    assert [layer.name[-1] for layer in scales] == ["4", "2", "1"]
    assert tuple(labels.scale) == (2, 2)
    widget = dock(viewer)
    assert "H_s" in headings(widget.results.scores.table)
    widget.choose_count(2)
    succeed(qtbot, widget)
    assert np.array_equal(labels.data, bs.segment(pixels, mask=mask, n_classes=2).labels)
    assert bs.add_to_viewer(viewer, bs.segment(pixels))[0] is labels


def test_add_to_viewer_needs_no_window_and_keeps_channels_out_of_the_way():
    viewer = ViewerModel()
    pixels = np.stack([bands(seed, shape=(5, 40, 48))[0] for seed in (0, 1)], axis=1)
    result = bs.segment(viewer.add_image(pixels), axes="ZCYX")
    labels = bs.add_to_viewer(viewer, result)[0]
    assert np.array_equal(labels.data[:, 1], result.labels)
    with pytest.raises(bs.InputError, match="what `segment` returns"):
        bs.add_to_viewer(viewer, result.labels)


def test_the_demo_segments_its_sample(viewer, qtbot, monkeypatch):
    monkeypatch.setattr("napari.Viewer", lambda **_: viewer)
    succeed(qtbot, dock(open_demo(samples.mosaic())))
    assert viewer.layers["mosaic labels"].data.shape == (80, 80)


@pytest.mark.parametrize(
    "text", ["1, 0.2, 0.2", "1,0.2,0.2", "1 x 0,2 x 0,2 µm", "1; 0,2; 0,2", "1, 0,2, 0,2"]
)
def test_pixel_sizes_are_read_as_people_type_them(text):
    assert parse_spacing(text) == (1, 0.2, 0.2)
