"""PNG, JPEG and BMP, through Pillow. They hold no calibration and are read whole."""

from pathlib import Path

import numpy as np
import PIL.Image

from .container import Container, Scene, StoredImage, Unreadable, Window

# Pillow's modes for one number a pixel.
_GREY = {"1": "bool", "L": "u1", "LA": "u1", "I": "i4", "F": "f4"}
# Where a PNG's header keeps its bit depth and its colour type, and the samples that we take of
# each type. Opacity is left out of a grey picture.
_PNG_DEPTH, _PNG_TYPE = 24, 25
_PNG_SAMPLES = {0: 1, 2: 3, 4: 1, 6: 4}


class Picture(Container):
    """A file with one scene and one level."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self.scenes = [Scene("", path)]

    def open(self, scene: int, level: int) -> StoredImage:
        with self._path.open("rb") as file:
            header = file.read(_PNG_TYPE + 1)
        with self._picture() as picture:
            if picture.format == "PNG" and header[_PNG_DEPTH] == 16:
                samples, dtype, decode = _PNG_SAMPLES[header[_PNG_TYPE]], "u2", self._deep
            else:
                samples, dtype, decode = (
                    _samples(picture),
                    _GREY.get(picture.mode, "u1"),
                    self._plain,
                )
            shape = (picture.height, picture.width, samples)[: 2 + (samples > 1)]
            n_frames = getattr(picture, "n_frames", 1) if picture.format == "PNG" else 1

        def read(window: Window) -> np.ndarray:
            return np.atleast_3d(decode())[..., :samples].reshape(shape)[window].copy()

        notes = (f"It holds {n_frames} frames, and only the first is read.",) * (n_frames > 1)
        return StoredImage(read, shape, np.dtype(dtype), "YXS"[: len(shape)], shape, notes=notes)

    def _picture(self) -> PIL.Image.Image:
        try:
            return PIL.Image.open(self._path)
        except PIL.Image.DecompressionBombError as error:
            raise Unreadable(
                "it has too many pixels for a format that is read whole. Convert it to OME-TIFF."
            ) from error

    def _plain(self) -> np.ndarray:
        with self._picture() as picture:
            plain = picture.mode in _GREY or picture.mode in ("RGB", "RGBA")
            return np.asarray(picture if plain else picture.convert("RGBA"))

    def _deep(self) -> np.ndarray:
        """Pillow would cut colour, and grey with opacity, to 8 bits."""
        import imagecodecs

        return imagecodecs.png_decode(self._path.read_bytes())


def _samples(picture: PIL.Image.Image) -> int:
    """A palette's indices mean nothing. What it shows is grey, colour, or colour with opacity."""
    if picture.mode != "P":
        return 1 if picture.mode in _GREY else 4 if picture.mode == "RGBA" else 3
    used = np.array([colour for _, colour in picture.convert("RGBA").getcolors(256) or ()])
    if (used[:, 3] < 255).any():
        return 4
    return 1 if (used[:, :3] == used[:, :1]).all() else 3
