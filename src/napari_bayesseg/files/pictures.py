"""PNG, JPEG and BMP, through Pillow. They hold no calibration and are read whole."""

from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageFile

from .container import Container, Scene, Stored, Window

# Pillow's modes for one number a pixel. A palette's indices are the intensities.
_GREY = {"1": "bool", "L": "u1", "P": "u1", "LA": "u1", "I;16": "u2", "I": "i4", "F": "f4"}


class Picture(Container):
    """A file with one scene and one level."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.scenes = [Scene("", path)]

    def open(self, scene: int, level: int) -> Stored:
        with PIL.Image.open(self._path) as picture:
            shape: tuple[int, ...] = (picture.height, picture.width)
            if picture.mode in _GREY:
                return Stored(self._read, shape, np.dtype(_GREY[picture.mode]), "YX", shape)
            shape += (4 if picture.mode == "RGBA" else 3,)
            return Stored(
                self._read, shape, np.dtype("u2" if _deep(picture) else "u1"), "YXS", shape
            )

    def _read(self, window: Window) -> np.ndarray:
        with PIL.Image.open(self._path) as picture:
            if _deep(picture):
                import imagecodecs

                return imagecodecs.png_decode(self._path.read_bytes())[window]
            if picture.mode == "LA":
                return np.array(picture.getchannel("L"))[window]
            plain = picture.mode in _GREY or picture.mode in ("RGB", "RGBA")
            return np.array(picture if plain else picture.convert("RGB"))[window]


def _deep(picture: PIL.ImageFile.ImageFile) -> bool:
    """Whether this is a PNG in 16-bit colour, which Pillow would cut to 8 bits."""
    return picture.format == "PNG" and picture.tile[0].args in ("RGB;16B", "RGBA;16B")
