import pytest
from viewing import bands, dock


@pytest.fixture
def viewer(make_napari_viewer):
    return make_napari_viewer()


@pytest.fixture
def widget(viewer):
    """The Segment widget, on an image of three bands called "bands"."""
    viewer.add_image(bands()[0], name="bands")
    return dock(viewer)
