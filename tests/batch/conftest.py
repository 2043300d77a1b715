import pytest
from plates import field, plate

import napari_bayesseg as bs


@pytest.fixture
def wells(tmp_path):
    return plate(tmp_path / "plate", {"A01_s1": 9, "A02_s1": 0, "A10_s2": 4, "B01_s1": None})


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture(scope="session")
def model():
    return bs.fit([field(9), field(4, seed=1)])
