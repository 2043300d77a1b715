"""Choosing some of a file's channels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from ..errors import InputError
from ..files.container import Window
from ..files.lazy import Windowed
from ..inputs.image import Image
from ..inputs.source import Source
from ..inputs.windows import Windows


def checked_channels(channels: Any) -> tuple[int | str, ...] | None:
    """A user's choice, which may be one name or number, as a tuple."""
    if channels is None:
        return None
    several = isinstance(channels, Sequence) and not isinstance(channels, str)
    listed = channels if several else [channels]
    if not all(isinstance(c, Integral | str) for c in listed) or not 0 < len(listed) == len(
        set(listed)
    ):
        raise InputError(f"`channels` is {channels!r}, but it needs names or numbers, each once.")
    return tuple(c if isinstance(c, str) else int(c) for c in listed)


def choose(image: Image, channels: tuple[Any, ...]) -> Image:
    """The image with these channels alone, in this order and under the names that they had."""
    axis = image.axes.find("C" if "C" in image.axes else "S")
    names = Source.of(image).channel_names
    numbers = positions_of(channels, names)
    if missing := [c for c in numbers if c not in range(len(names))]:
        raise InputError(
            f"There is no channel {missing[0]!r} in {image.name}, which has {', '.join(names)}. "
            "Choose by name, or by number from 0."
        )
    if len(set(numbers)) < len(numbers):
        raise InputError(f"`channels` is {list(channels)}, which chooses one channel twice.")
    if axis < 0:
        return image
    data = image.data
    shape = (*data.shape[:axis], len(numbers), *data.shape[axis + 1 :])
    chosen = _Chosen(shape, data.dtype, Windows.of(data, image.axes).store, axis, tuple(numbers))
    return replace(
        image,
        data=data.take(numbers, axis)
        if isinstance(data, np.ndarray)
        else chosen.as_dask(data.chunksize),
        axes=f"{image.axes[:axis]}C{image.axes[axis + 1 :]}",
        channel_names=tuple(names[number] for number in numbers),
    )


def positions_of(channels: tuple[Any, ...], names: Sequence[str]) -> list[Any]:
    """Each channel's position, or what was asked for if there is no such channel.

    Numbers are positions if they all can be. Otherwise names come first, such as 488.
    """
    positions: dict[Any, int] = {name: position for position, name in enumerate(names)}
    if not all(c in range(len(names)) for c in channels if isinstance(c, int)):
        positions |= {int(name): n for n, name in enumerate(names) if name.isdecimal()}
    return [positions.get(c, c) for c in channels]


@dataclass(frozen=True, eq=False)
class _Chosen(Windowed):
    """Reads only the channels that were chosen."""

    store: Any
    axis: int
    numbers: tuple[int, ...]

    def read(self, window: Window) -> np.ndarray:
        before, after = window[: self.axis], window[self.axis + 1 :]
        numbers = self.numbers[window[self.axis]]
        planes = [self.store[(*before, slice(n, n + 1), *after)] for n in numbers]
        return np.concatenate(planes, self.axis)
