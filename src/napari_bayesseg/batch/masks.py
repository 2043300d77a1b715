"""Finding each image's masks, and bringing them to the image's size."""

import os
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..errors import InputError
from ..files.container import Window
from ..files.formats import explained, is_image, stem
from ..files.lazy import Windowed
from ..files.reading import ImageFile
from ..inputs.axes import arrange
from ..inputs.image import Image
from ..inputs.windows import Windows

_INCLUDE, _EXCLUDE = "_mask", "_exclude"
# Pyramid levels round their sides, so a mask's proportions may differ by this many of its pixels.
_ROUNDING = 2


class MaskFiles:
    """A folder of masks named after their images, or one mask for every image."""

    def __init__(self, path: Path) -> None:
        if not os.path.exists(path):
            raise InputError(f"There is no mask file or folder {path}. Check the path.")
        self._shared = is_image(path)
        with explained(path):
            found = [path] if self._shared else sorted(path.iterdir())
        # One in a format that cannot be read counts too: its image must fail, not run unmasked.
        named = [p for p in found if _parts(p)[1] in (_INCLUDE, _EXCLUDE) and p.name[0] != "."]
        readable = {_parts(p) for p in named if is_image(p)}
        usable = [p for p in named if is_image(p) or (p.is_file() and _parts(p) not in readable)]
        self.paths = found if self._shared else usable

    def of(self, images: Sequence[Sequence[str]]) -> list[tuple["Mask", ...]]:
        """The masks of each image, given all the names that it goes by, most specific first.

        Case does not matter, unless it is what tells two images apart.
        """
        if self._shared:
            return [tuple(map(Mask, self.paths))] * len(images)
        spelled = {name for names in images for name in names}
        by_name: dict[tuple[str, str], list[Path]] = {}
        for path in self.paths:
            name, kind = _parts(path)
            by_name.setdefault((_folded(name), kind), []).append(path)

        def first(names: Sequence[str], kind: str) -> list[Path]:
            for name in names:
                alike = by_name.get((_folded(name), kind), [])
                if own := [
                    p for p in alike if _parts(p)[0] in names or _parts(p)[0] not in spelled
                ]:
                    return own
            return []

        return [tuple(map(Mask, sorted(first(n, _INCLUDE) + first(n, _EXCLUDE)))) for n in images]


def _parts(path: Path) -> tuple[str, str]:
    """The image that a mask is named after, and its ending in lower case."""
    name, joint, kind = (stem(path) if is_image(path) else path.stem).rpartition("_")
    return name, joint + kind.casefold()


def _folded(name: str) -> str:
    """macOS may store an accented letter as two characters, where other systems store one."""
    return unicodedata.normalize("NFC", name).casefold()


@dataclass(frozen=True)
class Mask:
    """A file whose nonzero pixels count or, if its name says so, are left out."""

    path: Path

    def load(self, image: Image) -> "_Loaded":
        """Open the mask, and check that it was drawn on this image."""
        with ImageFile(self.path) as file:
            info = file.describe()
            # Labels saved from napari name no axes, and then have those of the image.
            unnamed = info.axes_assumed and len(info.axes) == len(image.label_axes)
            mask = file.read(axes=image.label_axes if unnamed else None)
        self._check_fit(mask, image)
        store = Windows.of(mask.data, mask.axes).store
        return _Loaded(store, mask.axes, _parts(self.path)[1] == _EXCLUDE)

    def _check_fit(self, mask: Image, image: Image) -> None:
        have = dict(zip(mask.label_axes, mask.label_shape, strict=True))
        need = dict(zip(image.label_axes, image.label_shape, strict=True))
        skew = abs(have["Y"] * need["X"] - have["X"] * need["Y"]) / max(need["Y"], need["X"])
        scaled = have["X"] != need["X"]
        lengths = all(have.get(a, need.get(a)) == need.get(a) for a in ("T" if scaled else "TZ"))
        if skew > _ROUNDING * scaled or not lengths or not have.keys() <= need.keys():
            raise InputError(
                f"The mask {self.path.name} is {mask.label_axes} {mask.label_shape}, but its image "
                f"is {image.label_axes} {image.label_shape}. Draw it on a level of that image."
            )


def combined(masks: tuple[Mask, ...], image: Image) -> Any:
    """The pixels that every mask lets through, lazily if the image is. None if there is no mask."""
    if not masks:
        return None
    loaded = tuple(mask.load(image) for mask in masks)
    stretched = _Stretched(image.label_shape, np.dtype(bool), image.label_axes, loaded)
    return stretched[()] if isinstance(image.data, np.ndarray) else stretched.as_dask("auto")


class _Loaded(NamedTuple):
    store: Any
    axes: str
    excludes: bool


@dataclass(frozen=True, eq=False)
class _Stretched(Windowed):
    """Masks at the size of the labels, by nearest neighbour."""

    axes: str
    masks: tuple[_Loaded, ...]

    def read(self, window: Window) -> np.ndarray:
        counts = np.ones([part.stop - part.start for part in window], bool)
        for mask in self.masks:
            counts &= self._marked(mask, window) != mask.excludes
        return counts

    def _marked(self, mask: _Loaded, window: Window) -> np.ndarray:
        """Where any colour is nonzero. An opaque black pixel is not marked."""
        have = dict(zip(mask.axes, mask.store.shape, strict=True))
        nearest = {
            axis: (2 * np.arange(part.start, part.stop) + 1) * have[axis] // (2 * need)
            for axis, part, need in zip(self.axes, window, self.shape, strict=True)
            if axis in have
        }
        box = {axis: slice(picks[0], picks[-1] + 1) for axis, picks in nearest.items()}
        box["S"] = slice(3)
        pixels = mask.store[tuple(box.get(axis, slice(None)) for axis in mask.axes)]
        marked = arrange(pixels != 0, mask.axes, "CS" + self.axes).any(axis=(0, 1))
        for axis, picks in nearest.items():
            marked = marked.take(picks - picks[0], self.axes.index(axis))
        return marked
