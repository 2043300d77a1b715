"""What every format's reader gives: scenes, and for each the pixels as they are stored."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

Window = tuple[slice, ...]

# Inches are left out: they come from printers, never from microscopes.
_MICROMETRES = {
    **dict.fromkeys(("pm", "picometer"), 1e-6),
    **dict.fromkeys(("å", "angstrom"), 1e-4),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("um", "µm", "μm", "\\u00b5m", "\\u03bcm", "micron", "micrometer"), 1.0),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("m", "meter"), 1e6),
}


@dataclass(frozen=True)
class Scene:
    """One image of a file: a position, a well's field or a series.

    Attributes
    ----------
    name : str
    home : Path
        The file that holds its first pixels. Files of one acquisition may list each other's scenes.
    """

    name: str
    home: Path


@dataclass(frozen=True)
class Stored:
    """One pyramid level of one scene, not yet read.

    Attributes
    ----------
    read : callable
        Gives the pixels of a window, which has one slice for each axis, within `shape`.
    axes : str
        One of ``TZYXCS`` for each axis, or ``Q`` where the file does not say.
    chunks : tuple of int
        The smallest window that is worth reading.
    sizes : dict
        Pixel size in micrometres for those of Z, Y and X that are calibrated.
    """

    read: Callable[[Window], np.ndarray]
    shape: tuple[int, ...]
    dtype: np.dtype
    axes: str
    chunks: tuple[int, ...]
    sizes: dict[str, float] = field(default_factory=dict)
    channel_names: tuple[str, ...] = ()
    n_levels: int = 1
    notes: tuple[str, ...] = ()

    @property
    def whole(self) -> Window:
        """The window that holds every pixel."""
        return tuple(slice(0, length) for length in self.shape)


class Container(ABC):
    """An open file of one format. Any exception that it raises means that the file is unusable."""

    scenes: list[Scene]

    @abstractmethod
    def open(self, scene: int, level: int) -> Stored:
        """Describe one level of one scene. Level 0 always exists."""

    def close(self) -> None:  # noqa: B027 (most formats hold nothing open)
        """Let go of the file."""


def calibration(**lengths: tuple[Any, Any]) -> dict[str, float]:
    """Micrometres by axis, from pairs of number and unit. Pairs that mean nothing are left out."""
    sizes = {}
    for axis, (number, unit) in lengths.items():
        unit = str(unit).strip().lower().removesuffix("s").replace("metre", "meter")
        size = float(number or 0) * _MICROMETRES.get(unit, 0)
        if 0 < size < math.inf:
            sizes[axis] = size
    return sizes
