import pytest

from napari_bayesseg.objects import grids


@pytest.fixture
def small_chunks(monkeypatch):
    """A function that makes chunks small enough for a small test image to have several."""

    def shrink():
        monkeypatch.setattr(grids, "PLANE_CHUNK", (1, 50, 70))
        monkeypatch.setattr(grids, "VOLUME_CHUNK", (20, 30, 36))
        monkeypatch.setattr(grids, "PLANE_REACH", 48)
        monkeypatch.setattr(grids, "VOLUME_REACH", 16)

    return shrink
