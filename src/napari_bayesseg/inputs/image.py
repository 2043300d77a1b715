"""Pixels together with what their axes mean."""

import math
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..errors import InputError

AXES_HELP = (
    "One letter for each axis of the image: T time, Z depth, Y rows, X columns, C channels, "
    "S the red, green and blue of a colour image."
)
MICROMETRE = "um"


class Coordinates(NamedTuple):
    """Where the pixels lie along one axis: the centre of pixel i is at ``start + i * step``."""

    step: float = 1.0
    start: float = 0.0
    unit: str | None = None


@dataclass(frozen=True, eq=False)
class Image:
    """An array with named axes.

    Attributes
    ----------
    data : NumPy, masked, dask or zarr array
    axes : str
        One of ``TZYXCS`` for each axis. ``Q`` marks an axis of length 1 that means nothing.
    spacing : tuple of float, or None
        Pixel size for each of Z, Y and X that is present, in the order of `axes`.
    unit : str or None
        The unit of `spacing`, if it is known. Files give ``"um"``.
    name : str
    channel_names : tuple of str, or None
    layer : napari Image layer, or None
        The layer that the pixels came from, whose placement results copy.
    grid : dict of Coordinates
        By axis, where the image's file or layer puts it. Saved labels copy this, and nothing is
        measured by it.
    """

    data: Any
    axes: str
    spacing: tuple[float, ...] | None = None
    unit: str | None = None
    name: str = "image"
    channel_names: tuple[str, ...] | None = None
    layer: Any = None
    grid: dict[str, Coordinates] = field(default_factory=dict)

    def __post_init__(self) -> None:
        object.__setattr__(self, "axes", _checked_axes(self.axes, tuple(self.data.shape)))
        if self.spacing is not None:
            object.__setattr__(self, "spacing", _checked_spacing(self.spacing, self.space_axes))

    @property
    def space_axes(self) -> str:
        """The axes that `spacing` describes."""
        return "".join(axis for axis in self.axes if axis in "ZYX")

    @property
    def label_axes(self) -> str:
        """The axes of this image's labels."""
        return "".join(axis for axis in self.axes if axis not in "CS")

    @property
    def label_shape(self) -> tuple[int, ...]:
        """The shape of this image's labels."""
        return tuple(n for a, n in zip(self.axes, self.data.shape, strict=True) if a not in "CS")

    def coordinates(self, axis: str) -> Coordinates:
        """Where the pixels lie along an axis. `spacing` overrules the step of `grid`."""
        own = self.grid.get(axis, Coordinates())
        if self.spacing is None or axis not in self.space_axes:
            return own
        step = self.spacing[self.space_axes.index(axis)]
        alike = own.unit is not None and own.unit == self.unit
        return Coordinates(step, own.start * (1 if alike else step / own.step), self.unit)


def default_axes(shape: tuple[int, ...]) -> str:
    """The axes of an array whose shape leaves no doubt. Otherwise raise `InputError`."""
    if len(shape) == 2:
        return "YX"
    long = [n for n in shape if n != 1]
    if len(long) == 2 or (len(long) == 3 and long[-1] in (3, 4)):
        letters = iter("YXS")
        return "".join("Q" if n == 1 else next(letters) for n in shape)
    if len(shape) > 2 and len(long) < 2 and math.prod(shape[:-2]) == 1:
        return "Q" * (len(shape) - 2) + "YX"
    if len(shape) < 2:
        raise InputError(f"The array has shape {shape}, but an image needs rows and columns.")
    raise InputError(
        f"The array has shape {shape}, and its extra axes could be depth, time or channels. "
        'Name them with `axes`, such as "ZYX", "TYX" or "CYX".'
    )


def _checked_axes(axes: str, shape: tuple[int, ...]) -> str:
    if not isinstance(axes, str) or len(axes) != len(shape):
        raise InputError(
            f"`axes` is {axes!r}, but the image has shape {shape} and needs {len(shape)} "
            f"letters. {AXES_HELP}"
        )
    axes = axes.upper()
    named = [a for a, n in zip(axes, shape, strict=True) if (a, n) != ("Q", 1)]
    if len(set(named)) < len(named) or not {"Y", "X"} <= set(named) <= set("TZYXCS"):
        raise InputError(
            f"`axes` is {axes!r} for shape {shape}, but it needs Y and X, and no letter twice. "
            f"{AXES_HELP}"
        )
    if "S" in axes and shape[axes.index("S")] not in (1, 3, 4):
        raise InputError(
            f"Axis S has length {shape[axes.index('S')]}, but RGB or RGBA needs 3 or 4. "
            "Name that axis C if it holds channels."
        )
    return axes


def _checked_spacing(spacing: Any, space_axes: str) -> tuple[float, ...]:
    try:
        sizes = () if isinstance(spacing, str) else tuple(float(size) for size in spacing)
    except (TypeError, ValueError):
        sizes = ()
    if len(sizes) != len(space_axes) or not all(0 < size < math.inf for size in sizes):
        raise InputError(
            f"`spacing` is {spacing!r}, but it needs one positive pixel size for each of "
            f"{', '.join(space_axes)}, in that order."
        )
    return sizes
