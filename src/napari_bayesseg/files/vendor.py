"""Nikon ND2, Leica LIF and Zeiss CZI, through bioio."""

import importlib
import threading
from pathlib import Path

import numpy as np

from ..errors import InputError
from .container import Container, Scene, Stored, Window, calibration


class Vendor(Container):
    """Each of bioio's scenes is a scene."""

    def __init__(self, path: Path) -> None:
        kind = path.suffix.lower().lstrip(".")
        try:
            reader = importlib.import_module(f"bioio_{kind}").Reader
            from bioio import BioImage
        except ImportError as error:
            raise InputError(
                f"{path.name} needs a reader for {kind.upper()} files, which is not installed. "
                f"Run `pip install bioio bioio-{kind}`, then try again."
            ) from error
        self._image = BioImage(path, reader=reader)
        self._lock = threading.Lock()
        self.scenes = [Scene(str(name), path) for name in self._image.scenes]

    def open(self, scene: int, level: int) -> Stored:
        image = self._image
        image.set_scene(scene)
        image.set_resolution_level(image.resolution_levels[level])
        data, pixel = image.dask_data, image.physical_pixel_sizes
        # bioio gives a pixel size of exactly 1 to a file that has none.
        known = () if pixel.Y == pixel.X == 1 else "ZYX"

        def read(window: Window) -> np.ndarray:
            with self._lock:
                return np.asarray(data[window].compute(scheduler="synchronous"))

        return Stored(
            read,
            data.shape,
            data.dtype,
            "".join(axis if axis in "TZYXCS" else "Q" for axis in image.dims.order),
            tuple(map(int, data.chunksize)),
            calibration(**{axis: (abs(getattr(pixel, axis) or 0), "um") for axis in known}),
            tuple(map(str, image.channel_names or ())),
            len(image.resolution_levels),
        )
