import numpy as np
import PIL.Image
import pytest

from napari_bayesseg import Image
from napari_bayesseg.files.overlay import write_overlay
from napari_bayesseg.model import ClassInfo

CLASSES = [ClassInfo(1, "left", "#ff0000"), ClassInfo(7, "right", "#0000ff")]
RIGHT = np.broadcast_to(np.arange(40) >= 20, (20, 40))


@pytest.mark.parametrize(
    ("data", "axes"),
    [
        (RIGHT, "YX"),
        (np.where(RIGHT, 1e9 + 1, np.where(np.eye(20, 40), np.nan, 1e9)), "YX"),
        (np.dstack([RIGHT * 255] * 4).astype("u1"), "YXS"),
        (np.dstack([RIGHT * 4000] * 3).astype(">u2"), "YXS"),
        (np.stack([[RIGHT] * 5] * 2).astype("f2"), "ZCYX"),
    ],
)
def test_the_image_is_shown_beside_its_tinted_classes(tmp_path, data, axes):
    image = Image(data, axes)
    labels = np.broadcast_to(np.where(RIGHT, 7, 1).astype("u1"), image.label_shape)
    write_overlay(tmp_path / "a.png", image, labels, CLASSES, labels == 7, side=80)
    with PIL.Image.open(tmp_path / "a.png") as picture:
        row = np.array(picture)[5]
    plain, tinted = row[:80], row[-80:]
    assert plain[20].max() == 0 and plain[60].min() == 255
    assert (tinted[20].argmax(), tinted[60].argmax()) == (0, 2) and tinted[40].min() == 255
