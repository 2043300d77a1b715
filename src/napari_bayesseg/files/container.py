"""What every format's reader gives: scenes, and for each the pixels as they are stored."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ..inputs.image import Coordinates

Window = tuple[slice, ...]

CREATOR = "napari-bayesseg"
"""How the labels that we write are signed."""

_MICROMETRES = {
    **dict.fromkeys(("pm", "picometer"), 1e-6),
    **dict.fromkeys(("å", "angstrom", "ångström"), 1e-4),
    **dict.fromkeys(("nm", "nanometer"), 1e-3),
    **dict.fromkeys(("um", "µm", "μm", "micron", "micrometer"), 1.0),
    **dict.fromkeys(("mm", "millimeter"), 1e3),
    **dict.fromkeys(("cm", "centimeter"), 1e4),
    **dict.fromkeys(("in", "inch"), 25400.0),
    **dict.fromkeys(("m", "meter"), 1e6),
}


class Damaged(Exception):
    """The file breaks the rules of its format. The text follows "cannot be read:"."""


class Unreadable(Exception):
    """The file may be sound, but cannot be used. The text gives the cause, and what to do."""


@dataclass(frozen=True)
class Scene:
    """One image of a file: a position, a well's field or a series.

    Attributes
    ----------
    name : str
    home : Path
        The file that holds its first pixels. Files of one acquisition may list each other's scenes.
    parts : tuple of Path
        Where it is spread over several files, every one that holds its pixels or metadata.
    """

    name: str
    home: Path
    parts: tuple[Path, ...] = ()


@dataclass(frozen=True)
class StoredImage:
    """One pyramid level of one scene, not yet read.

    Attributes
    ----------
    read : callable
        Gives the pixels of a window, which has one slice for each axis, within `shape`. It works
        after the container is closed, on any thread, and leaves no file open.
    axes : str
        One of ``TZYXCS`` for each axis, or ``Q`` where the file does not say.
    chunks : tuple of int
        The smallest window that is worth reading.
    sizes : dict
        Pixel size in micrometres for those of Z, Y and X that are calibrated.
    grid : dict
        Where the file places the pixels, by axis.
    legend : dict or None
        If the file says that its pixels are labels, the RGBA bytes that it gives to any of them.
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
    grid: dict[str, Coordinates] = field(default_factory=dict)
    legend: dict[int, tuple[int, ...]] | None = None

    @property
    def whole(self) -> Window:
        """The window that holds every pixel."""
        return tuple(slice(0, length) for length in self.shape)


class Container(ABC):
    """An open file of one format. Any exception that it raises means that the file is unusable.

    Attributes
    ----------
    continuations : set of Path
        Files that hold only the later planes, or the metadata, of these scenes.
    """

    scenes: list[Scene]
    continuations: frozenset[Path] = frozenset()

    @abstractmethod
    def open(self, scene: int, level: int) -> StoredImage:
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
            sizes[axis] = tidy(size)
    return sizes


def tidy(number: float) -> float:
    """Without the rounding error of a change of unit, so that 0.2 stays 0.2."""
    return float(f"{number:.12g}")


def overlap(window: Window, corner: Any, shape: Any) -> tuple[Window, Window]:
    """What a window shares with a tile: as an index into the window, and into the tile."""
    in_window, in_tile = [], []
    for part, start, length in zip(window, corner, shape, strict=True):
        low = max(part.start, start)
        high = max(low, min(part.stop, start + length))
        in_window.append(slice(low - part.start, high - part.start))
        in_tile.append(slice(low - start, high - start))
    return tuple(in_window), tuple(in_tile)


def recorded(present: np.ndarray, axes: str) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """The shape of `present` less the frames that a stopped acquisition never took, and a note.

    `present` says which planes are in the file. Libraries would fill the others with zeros.
    """
    shape = list(present.shape)
    if present.all():
        return tuple(shape), ()
    if "T" in axes:
        frames = np.moveaxis(present, axes.index("T"), 0)
        complete = np.array([frame.all() for frame in frames])
        if (count := int(complete.argmin())) and not complete[count:].any():
            shape[axes.index("T")] = count
            return tuple(shape), (
                f"The acquisition stopped after {count} of {len(frames)} frames.",
            )
    raise Unreadable(
        f"{(~present).sum()} of its {present.size} planes are missing. If they were never taken, "
        "export the channels, slices and frames that are complete."
    )
