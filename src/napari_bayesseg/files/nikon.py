"""Nikon ND2, through the nd2 library."""

import math
import threading
from pathlib import Path
from typing import Any

import nd2
import numpy as np

from ..engine.grid import extent
from .container import Container, Scene, StoredImage, Window, calibration, recorded

# The loops of an experiment. Any other, such as over stage positions, makes separate images.
_LETTERS = {"TimeLoop": "T", "NETimeLoop": "T", "ZStackLoop": "Z"}


class Nd2(Container):
    """Each stage position is a scene."""

    def __init__(self, path: Path) -> None:
        self._lock = threading.Lock()
        with nd2.ND2File(path) as self._file:
            self._attributes, self._loops = self._file.attributes, self._file.experiment
            self._channels = self._file.metadata.channels or []
            self._dtype = self._file.dtype
        self._letters = [_LETTERS.get(loop.type, "") for loop in self._loops]
        self._outer = [loop for loop in self._loops if loop.type not in _LETTERS]
        self._places = list(np.ndindex(*(loop.count for loop in self._outer)))
        self.scenes = [
            Scene("-".join(map(_name, self._outer, place)) or "XYPos:0", path)
            for place in self._places
        ]

    def open(self, scene: int, level: int) -> StoredImage:
        numbers = self._frame_numbers(self._places[scene])
        (n_frames, depth), notes = recorded(numbers < self._attributes.sequenceCount, "TZ")
        n_channels, plane = self._attributes.channelCount or 1, self._attributes.heightPx
        sides = (
            plane,
            self._attributes.widthPx or 1,
            self._attributes.componentCount // n_channels,
        )
        # Colours are stored blue first, and the library hands them on as they are.
        order = [2, 1, 0, 3][: sides[2]] if sides[2] > 2 and not self._file.is_legacy else None

        def read(window: Window) -> np.ndarray:
            times, channels, depths, *box = window
            pixels = np.empty(extent(window), self._dtype)
            with self._lock, self._file:
                for (t, z), number in np.ndenumerate(numbers[times, depths]):
                    frame = self._file.read_frame(number).reshape(n_channels, *sides)
                    part = frame[channels, box[0], box[1]]
                    pixels[t, :, z] = (part[..., order] if order else part)[..., box[2]]
                    del frame, part  # They are views of the file, which is about to close.
            return pixels

        return StoredImage(
            read,
            (n_frames, n_channels, depth, *sides),
            self._dtype,
            "TCZYX" + ("C" if sides[2] == 2 else "S"),
            (1, n_channels, 1, *sides),
            self._sizes(),
            tuple(channel.channel.name for channel in self._channels),
            notes=notes,
        )

    def _frame_numbers(self, place: tuple[int, ...]) -> np.ndarray:
        """The number in the file of each (time, depth) of a scene."""
        counts = [loop.count for loop in self._loops]
        numbers = np.arange(math.prod(counts)).reshape(counts)
        # Where time loops are nested, the inner one counts within the outer.
        dims = {a: [i for i, own in enumerate(self._letters) if own == a] for a in ("", "T", "Z")}
        numbers = numbers.transpose([i for group in dims.values() for i in group])[place]
        return numbers.reshape([math.prod(counts[i] for i in dims[axis]) for axis in "TZ"])

    def _sizes(self) -> dict[str, float]:
        """The library gives 1 for what is not calibrated, so its flags are asked first."""
        lengths = {}
        for volume in [channel.volume for channel in self._channels[:1]]:
            for i, axis in enumerate("XY"):
                if volume.axesCalibrated[i] and volume.axesInterpretation[i] == "distance":
                    lengths[axis] = (volume.axesCalibration[i], "um")
        for loop in self._loops:
            if loop.type == "ZStackLoop":
                lengths["Z"] = (abs(loop.parameters.stepUm), "um")
        return calibration(**lengths)


def _name(loop: Any, index: int) -> str:
    if loop.type != "XYPosLoop":
        return str(index)
    return loop.parameters.points[index].name or f"XYPos:{index}"
