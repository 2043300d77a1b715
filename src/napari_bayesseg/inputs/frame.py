"""One time point of an image, with all that decides which of its pixels count."""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from ..engine.blocks import Spacing, shifted
from ..engine.grid import Box
from ..engine.sample import Place
from ..errors import InputError
from ..settings import MAX_LABEL
from .windows import Windows

SMALL = 2**23  # pixels of a frame that may be held in memory whole
# No measurement is this large. Some programs mark missing data with the largest float instead of
# NaN, and its square would overflow.
_AS_INFINITE = 1e100


class Patch(NamedTuple):
    """A box of a frame.

    Attributes
    ----------
    raw : (channel, z, y, x), in the image's own type
    valid : bool (z, y, x), or None if every pixel counts
    known : uint8 (z, y, x), the scribbles, or None
    place : Place
    """

    raw: np.ndarray
    valid: np.ndarray | None
    known: np.ndarray | None
    place: Place

    @property
    def box(self) -> Box:
        """Where it lies in the frame."""
        sides = zip(self.place.origin, self.raw.shape[1:], strict=True)
        return tuple(slice(start, start + n) for start, n in sides)


@dataclass(frozen=True, eq=False)
class Frame:
    """`arrays` holds ``pixels``, and any of ``mask``, ``scribbles`` and stored ``labels``.

    Channels past `n_channels` are opacity. If `transparent`, an opacity of 0 excludes a pixel.
    `fill` is the value (channel,) of the padding, if there is any.
    """

    arrays: dict[str, Windows]
    index: int
    shape: tuple[int, ...]
    spacing: Spacing
    n_channels: int
    transparent: bool
    fill: np.ndarray | None = None

    @property
    def size(self) -> int:
        """The number of pixels."""
        return math.prod(self.shape)

    @property
    def box(self) -> Box:
        """The whole frame."""
        return tuple(slice(0, n) for n in self.shape)

    def loaded(self, box: Box) -> "Frame":
        """The frame with `box` in memory. Only that box may then be read."""
        return replace(self, arrays={k: a.loaded(self.index, box) for k, a in self.arrays.items()})

    def near(self) -> "Frame":
        """The frame in memory if it is small: one read then costs less than many little ones."""
        return self.loaded(self.box) if self.size <= SMALL else self

    def read(self, boxes: list[Box]) -> list[Patch]:
        """These boxes."""
        names = [name for name in self.arrays if name != "labels"]
        columns = zip(*(self.arrays[name].read(self.index, boxes) for name in names), strict=True)
        parts = (dict(zip(names, column, strict=True)) for column in columns)
        return [self._patch(box, **part) for box, part in zip(boxes, parts, strict=True)]

    def _patch(
        self,
        box: Box,
        pixels: np.ndarray,
        mask: np.ndarray | None = None,
        scribbles: np.ndarray | None = None,
    ) -> Patch:
        raw = np.asarray(pixels)[: self.n_channels]
        tests: list[Any] = []
        if len(raw) < self.n_channels:
            raw = np.broadcast_to(raw, (self.n_channels, *raw.shape[1:]))
        if mask is not None:
            tests.append(np.ma.filled(mask[0], 0) > 0)
        if np.ma.is_masked(pixels):
            tests.append(~np.ma.getmaskarray(pixels).any(0))
        if raw.dtype.kind == "f" and not (finite := _finite(raw)).all():
            tests.append(finite.all(0))
        if self.transparent:
            tests.append(np.asarray(pixels[-1]) != 0)
        if self.fill is not None:
            tests.append(~_in_runs((raw == self.fill[:, None, None, None]).all(0)))
        valid = np.logical_and.reduce(tests) if tests else None
        known = None if scribbles is None else as_labels(scribbles[0], "`scribbles`")
        place = Place(tuple(side.start for side in box), self.shape)
        return Patch(raw, None if valid is None or valid.all() else valid, known, place)


def _in_runs(filled: np.ndarray) -> np.ndarray:
    """The pixels with the fill's value that lie in a run of three, which noise rarely makes."""
    found = np.zeros_like(filled)
    if not filled.any():
        return found
    for axis in (1, 2):
        (first, second), (start, end) = shifted(axis), shifted(axis, 2)
        run = filled[start] & filled[second][first] & filled[end]
        for part in (found[start], found[second][first], found[end]):
            part |= run
    return found


def _finite(values: np.ndarray) -> np.ndarray:
    if values.dtype.itemsize <= 4:
        return np.isfinite(values)
    return (values < _AS_INFINITE) & (values > -_AS_INFINITE)


def as_labels(values: np.ndarray, name: str) -> np.ndarray:
    """A user's class numbers as uint8."""
    values = np.ma.filled(values, 0)
    with np.errstate(invalid="ignore"):
        labels = values.astype(np.uint8, copy=False)
    if labels is not values and (wrong := labels != values).any():
        raise InputError(
            f"{name} holds {values[wrong][0]}, but classes are whole numbers from 1 to "
            f"{MAX_LABEL}, with 0 for unknown. Renumber them."
        )
    return labels
