"""A user's image, mask and scribbles, checked and offered as frames of (channel, z, y, x)."""

import math
import zlib
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..engine.blocks import Spacing
from ..errors import InputError
from ..settings import MAX_CHANNELS
from .axes import arrange
from .convert import as_array, as_image, is_layer, is_lazy
from .frame import Frame
from .image import Image
from .windows import Windows

_PROBE = 256  # pixels across the part that is read to tell opacity from a fourth channel
_MOST_COPIED = 2**25  # bytes: a larger image is watched for changes instead
_WATCHED_ROWS = 64
_MOST_STRETCH = 1000.0  # pixels this much longer than wide have no neighbours worth the name


@dataclass(frozen=True, eq=False)
class Source:
    """An image, and `overlays` of its labels' shape: any of mask, scribbles and labels."""

    image: Image
    overlays: dict[str, Any] = field(default_factory=dict)
    checksum: int | None = None

    @classmethod
    def of(
        cls,
        image: Any,
        axes: str | None = None,
        spacing: Any = None,
        level: int = 0,
        mask: Any = None,
        scribbles: Any = None,
    ) -> "Source":
        """From the arguments of `segment`."""
        image = as_image(image, axes, spacing, level)
        if is_layer(mask) or is_layer(scribbles):
            from .regions import region_labels, region_mask

            mask = region_mask(mask, image) if is_layer(mask) else mask
            scribbles = region_labels(scribbles, image) if is_layer(scribbles) else scribbles
        given = {"mask": mask, "scribbles": scribbles}
        return cls(image, {name: array for name, array in given.items() if array is not None})

    def __post_init__(self) -> None:
        if (count := self._length("C") * self._length("S")) > MAX_CHANNELS:
            raise InputError(
                f"The image has {count} channels, and the limit is {MAX_CHANNELS}. Check `axes`, "
                "or keep the channels that matter."
            )
        self.arrays  # noqa: B018 (overlays of the wrong shape are refused at once)

    def snapshot(self) -> "Source":
        """A source that stays as it is now, for a result that reads its pixels later.

        The caller may refill a buffer, or paint on. Large pixels are not copied, but watched.
        """
        overlays = self.copied_overlays()
        data = _copied(self.image.data, _MOST_COPIED)
        watched = data is self.image.data and not self.lazy
        return Source(
            replace(self.image, data=data), overlays, self._checksum() if watched else None
        )

    def copied_overlays(self) -> dict[str, Any]:
        """The overlays as they are now."""
        return {name: _copied(array, math.inf) for name, array in self.overlays.items()}

    def require_unchanged(self) -> None:
        """Refuse to go on if a watched image has been overwritten."""
        if self.checksum not in (None, self.checksum and self._checksum()):
            raise InputError(
                "The image's array has changed since it was segmented, so this would describe "
                "other pixels. Segment it again, or pass a copy of a buffer that you reuse."
            )

    def _checksum(self) -> int:
        """Of evenly spread rows of every channel, in some planes of some frames."""
        pixels = self.arrays["pixels"].canonical()
        t, _, z, y, _ = (-(-n // _WATCHED_ROWS) for n in pixels.shape)
        return 1 + zlib.crc32(np.asarray(pixels[::t, :, :: 8 * z, ::y]).tobytes())

    @cached_property
    def arrays(self) -> dict[str, Windows]:
        """The pixels and the overlays."""
        found = {"pixels": Windows.of(self.image.data, self.image.axes)}
        for name, given in self.overlays.items():
            array = as_array(given.data if isinstance(given, Image) else given, f"`{name}`")
            found[name] = Windows.of(array, self._overlay_axes(name, array.shape))
        return found

    @property
    def n_frames(self) -> int:
        """The number of time points."""
        return self._length("T")

    @property
    def shape(self) -> tuple[int, ...]:
        """(z, y, x) of one frame."""
        return tuple(self._length(axis) for axis in "ZYX")

    @property
    def lazy(self) -> bool:
        """Whether the image is a dask array."""
        return is_lazy(self.image.data)

    @property
    def n_channels(self) -> int:
        """The number of channels, opacity aside."""
        return self._length("C") * self._length("S") - (self._opacity is not None)

    @property
    def rgb(self) -> bool:
        """Whether the channels are red, green and blue."""
        return self._length("S") > 1 and self.n_channels == 3

    @cached_property
    def channel_names(self) -> tuple[str, ...]:
        """A distinct name for each channel."""
        names = self.image.channel_names
        if names and len(set(names)) == len(names) == self.n_channels:
            return names
        if self.rgb:
            return "red", "green", "blue"
        return (
            tuple(f"c{i}" for i in range(self.n_channels))
            if self.n_channels > 1
            else ("intensity",)
        )

    @cached_property
    def sizes(self) -> tuple[float, ...]:
        """Pixel size along z, y and x: 1 where it is not given."""
        given = dict(zip(self.image.space_axes, self.image.spacing or (), strict=False))
        return tuple(given.get(axis, 1.0) for axis in "ZYX")

    @cached_property
    def spacing(self) -> Spacing:
        """Pixel size relative to the smaller side within a plane, rounded so units cannot show."""
        sizes = (self.sizes[0] if self.shape[0] > 1 else max(self.sizes[1:]), *self.sizes[1:])
        ratios = np.clip(np.divide(sizes, min(sizes[1:])), 1 / _MOST_STRETCH, _MOST_STRETCH)
        z, y, x = ratios.round(6).tolist()
        return z, y, x

    @property
    def notes(self) -> list[str]:
        """What the user should know about how the image was read."""
        if self._length("S") == 4 and self.n_channels == 4:
            return ["The fourth sample varies too much to be opacity, and is used as a channel."]
        return []

    def frame(self, index: int) -> Frame:
        """One time point."""
        transparent = bool(self._opacity)
        return Frame(self.arrays, index, self.shape, self.spacing, self.n_channels, transparent)

    def restore(self, array: Any) -> Any:
        """A result (t, z, y, x), or (t, layer, z, y, x), in the labels' axes, layers first."""
        layered = "K" * (array.ndim - 4)
        return arrange(array, f"T{layered}ZYX", layered + self.image.label_axes)

    def _length(self, axis: str) -> int:
        axes = self.image.axes
        return int(self.image.data.shape[axes.index(axis)]) if axis in axes else 1

    def _overlay_axes(self, name: str, shape: tuple[int, ...]) -> str:
        """The axes of an overlay: the labels', or those without time, or one plane's."""
        for dropped in ("", "Q", "QT", "QTZ"):
            axes = "".join(axis for axis in self.image.label_axes if axis not in dropped)
            if shape == tuple(1 if axis == "Q" else self._length(axis) for axis in axes):
                return axes
        raise InputError(
            f"`{name}` has shape {shape}, but the image's labels have shape "
            f"{self.image.label_shape}. Give it that shape, or the shape of one frame or plane."
        )

    @cached_property
    def _opacity(self) -> float | None:
        """The value of an opaque pixel, or None if there is no fourth sample that is opacity."""
        if self._length("S") != 4 or self._length("C") > 1:
            return None
        reach = _PROBE // 2 if self.lazy else math.inf
        box = tuple(
            slice(int(max(0, n // 2 - r)), int(min(n, n // 2 + r)))
            for n, r in zip(self.shape, (1, reach, reach), strict=True)
        )
        alpha = np.asarray(self.arrays["pixels"].read(0, [box])[0][-1])
        alpha = alpha[:, :: alpha.shape[1] // _PROBE + 1, :: alpha.shape[2] // _PROBE + 1]
        opaque = np.mean(alpha == alpha.max())
        return float(alpha.max()) if opaque > 0.1 and opaque + np.mean(alpha == 0) > 0.8 else None


def _copied(array: Any, most: float) -> Any:
    """A copy of an array in memory, if it has at most `most` bytes that are not mere repeats."""
    if not isinstance(array, np.ndarray) or isinstance(array, np.memmap):
        return array
    if np.ma.isMaskedArray(array):
        return array.copy() if array.nbytes <= most else array
    own = array[tuple(slice(None if step else 1) for step in array.strides)]
    if own.nbytes > most:
        return array
    return own.copy("K") if own.shape == array.shape else np.broadcast_to(own.copy(), array.shape)
