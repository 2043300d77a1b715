"""Opening an image file of any format, with its axes and pixel size."""

import math
import warnings
from dataclasses import dataclass
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError, require_memory
from ..inputs.image import AXES_HELP, MICROMETRE, Coordinates, Image
from .atomic import PathLike, absolute
from .container import Scene, StoredImage
from .formats import explained, open_container, stem
from .layout import regular
from .lazy import FilePixels, chunks_for, stamp

# Up to this size, an image with its labels and objects fits easily in a laptop's memory.
_LAZY_BYTES = 2**28
# Past this, dask's list of chunks alone would take minutes. It is a volume 16,000 voxels a side.
MAX_PIXELS = 2**42


@dataclass(frozen=True)
class FileInfo:
    """What `read_image` would give for one scene and level, known without reading pixels.

    Attributes
    ----------
    axes : str
        Axes of length 1 are left out. ``Q`` marks those that the file does not name, where there
        are several; a single one is taken as Z.
    spacing : tuple of float, or None
        In micrometres, for each of Z, Y and X that is present, in the order of `axes`.
    axes_assumed : bool
        Whether the file leaves any of `axes` unnamed.
    notes : tuple of str
        What had to be assumed or left out.
    grid : dict
        As in `Image`.
    legend : dict or None
        If the file says that its pixels are labels, the RGBA bytes that it gives to any of them.
    """

    axes: str
    shape: tuple[int, ...]
    spacing: tuple[float, ...] | None
    unit: str | None
    n_scenes: int
    n_levels: int
    dtype: np.dtype
    channel_names: tuple[str, ...] | None
    axes_assumed: bool
    notes: tuple[str, ...]
    grid: dict[str, Coordinates]
    legend: dict[int, tuple[int, ...]] | None

    @property
    def nbytes(self) -> int:
        """The size of the pixels in memory."""
        return math.prod(self.shape) * self.dtype.itemsize

    @property
    def is_large(self) -> bool:
        """Whether the image is read lazily by default."""
        return self.nbytes > _LAZY_BYTES


def read_image(
    path: PathLike,
    scene: int = 0,
    level: int = 0,
    *,
    axes: str | None = None,
    lazy: bool | None = None,
) -> Image:
    """Read an image file, an OME-Zarr store or a folder of numbered slices.

    Parameters
    ----------
    path : str or Path
    scene : int
        Which image of a file that holds several, such as stage positions or a plate's fields.
    level : int
        Which level of a pyramid. 0 is full resolution.
    axes : str, optional
        Names the axes longer than 1, where the file names them wrongly or not at all.
    lazy : bool, optional
        Whether `data` is a dask array. By default it is for more than 256 MiB of pixels.

    Returns
    -------
    Image
        With `data`, `axes` and `spacing` in micrometres (None if the file is not calibrated).
        Axes of length 1 are dropped. Whatever had to be assumed is raised as a warning.
    """
    with ImageFile(path) as file:
        image = file.read(scene, level, axes, lazy)
        for note in file.describe(scene, level, axes).notes:
            warnings.warn(f"{file.path.name}: {note}", stacklevel=2)
        return image


def describe(path: PathLike, scene: int = 0, level: int = 0) -> FileInfo:
    """The axes, shape and pixel size of a file, and how many scenes and levels it has."""
    with ImageFile(path) as file:
        return file.describe(scene, level)


class ImageFile:
    """An open file, for reading several of its scenes or levels. Use it in a ``with`` block."""

    def __init__(self, path: PathLike) -> None:
        self.path = absolute(path)
        with explained(self.path):
            self._container = open_container(self.path)
        self.scenes: list[Scene] = self._container.scenes
        self._opened: dict[tuple[int, int], StoredImage] = {}

    def __enter__(self) -> "ImageFile":
        return self

    def __exit__(self, *exception: object) -> None:
        self._container.close()

    def continuations(self) -> frozenset[Path]:
        """Files that only carry on this one's scenes, and so are no images of their own."""
        return self._container.continuations

    def describe(
        self, scene: int = 0, level: int = 0, axes: str | None = None, spacing: Any = None
    ) -> FileInfo:
        """See `describe` and `read_image`. A `spacing` takes the place of the file's."""
        stored = self._stored(scene, level)
        shape = tuple(compress(stored.shape, _kept(stored)))
        axes, axis_notes = _name_axes(stored, axes, self.path)
        spacing, spacing_notes = (spacing, ()) if spacing else _spacing(stored.sizes, axes)
        n_channels = shape[axes.index("C")] if "C" in axes else 0
        names = stored.channel_names
        return FileInfo(
            axes,
            shape,
            spacing,
            MICROMETRE if spacing else None,
            len(self.scenes),
            stored.n_levels,
            stored.dtype.newbyteorder("="),
            names if names and all(names) and len(names) == len(set(names)) == n_channels else None,
            bool(axis_notes) or "Q" in axes,
            stored.notes + axis_notes + spacing_notes,
            stored.grid,
            stored.legend,
        )

    def read(
        self, scene: int = 0, level: int = 0, axes: str | None = None, lazy: bool | None = None
    ) -> Image:
        """See `read_image`."""
        info, stored = self.describe(scene, level, axes), self._stored(scene, level)
        if "Q" in info.axes:
            raise InputError(
                f"{self.path.name} has shape {info.shape}, and does not say what all of its axes "
                f"are. Name them with `axes`. {AXES_HELP}"
            )
        with explained(self.path):
            if info.is_large if lazy is None else lazy:
                files = dict.fromkeys((self.path, *self.scenes[scene].parts))
                kept, version = _kept(stored), tuple(n for file in files for n in stamp(file))
                pixels = FilePixels(info.shape, info.dtype, self.path, scene, level, version, kept)
                smallest = tuple(compress(stored.chunks, kept))
                data = pixels.as_dask(chunks_for(info.axes, info.shape, smallest))
            else:
                require_memory(info.nbytes, f"Reading {self.path.name}")
                data = stored.read(stored.whole).astype(info.dtype, copy=False).reshape(info.shape)
        name, channels = stem(self.path), info.channel_names
        return Image(data, info.axes, info.spacing, info.unit, name, channels, grid=info.grid)

    def _stored(self, scene: int, level: int) -> StoredImage:
        self._check_index("scene", scene, len(self.scenes))
        if level != 0:
            self._check_index("level", level, self._stored(scene, 0).n_levels)
        if (scene, level) not in self._opened:
            with explained(self.path):
                stored = regular(self._container.open(scene, level))
            if not 0 < math.prod(stored.shape) <= MAX_PIXELS or len(stored.axes) != len(
                stored.shape
            ):
                raise InputError(
                    f"{self.path.name} claims the shape {stored.shape}, but an image needs rows, "
                    f"columns and at most {MAX_PIXELS:.1e} pixels."
                )
            self._opened[scene, level] = stored
        return self._opened[scene, level]

    def _check_index(self, name: str, index: Any, count: int) -> None:
        if count == 0:
            raise InputError(f"{self.path.name} holds no image. Check that it is the right one.")
        if not isinstance(index, int | np.integer) or not 0 <= index < count:
            raise InputError(
                f"`{name}` is {index!r}, but {self.path.name} has only {count}. "
                f"Choose a number from 0 to {count - 1}."
            )


def _kept(stored: StoredImage) -> tuple[bool, ...]:
    return tuple(n > 1 or axis in "YX" for axis, n in zip(stored.axes, stored.shape, strict=True))


def _name_axes(stored: StoredImage, given: str | None, path: Path) -> tuple[str, tuple[str, ...]]:
    kept = _kept(stored)
    axes = "".join(compress(stored.axes, kept))
    if given is not None:
        if not isinstance(given, str) or len(given) not in (len(axes), len(kept)):
            raise InputError(
                f"`axes` is {given!r}, but {path.name} has shape "
                f"{tuple(compress(stored.shape, kept))} and needs {len(axes)} letters. {AXES_HELP}"
            )
        return (given if len(given) == len(axes) else "".join(compress(given, kept))).upper(), ()
    if axes.count("Q") != 1 or "Z" in axes:
        return axes, ()
    length = tuple(compress(stored.shape, kept))[axes.index("Q")]
    note = (
        f"Its axis of length {length} has no name and is taken as "
        "depth, as Fiji does. Set `axes` if it is time or channels."
    )
    return axes.replace("Q", "Z"), (note,)


def _spacing(
    sizes: dict[str, float], axes: str
) -> tuple[tuple[float, ...] | None, tuple[str, ...]]:
    """All of the pixel size or none, so that no volume rests on an invented depth."""
    space = [axis for axis in axes if axis in "ZYX"]
    if all(axis in sizes for axis in space):
        return tuple(sizes[axis] for axis in space), ()
    if "X" not in sizes:
        return None, ()
    return None, (
        f"Its pixels are {sizes['X']:g} um wide, but the rest of the pixel size is not recorded, "
        "so sizes are in pixels. Set `spacing` to calibrate them.",
    )
