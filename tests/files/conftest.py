import pytest
from napari.components import ViewerModel
from npe2 import PluginManager


@pytest.fixture
def opened():
    """Gives the one layer that the plugin's reader makes of a file."""
    PluginManager.instance().discover()

    def layer_of(path):
        (layer,) = ViewerModel().open(path, plugin="napari-bayesseg")
        return layer

    return layer_of
