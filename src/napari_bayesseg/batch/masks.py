"""Finding each image's masks, and bringing them to the image's size."""

from dataclasses import dataclass
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from ..errors import InputError
from ..files.formats import is_image, stem
from ..files.reading import ImageFile
from ..inputs.axes import arrange
from ..inputs.image import Image

_INCLUDE, _EXCLUDE = "_mask", "_exclude"
# Pyramid levels round their sides, so a mask's proportions may differ by this many of its pixels.
_ROUNDING = 2


class MaskFiles:
    """A folder of masks named after their images, or one mask for every image."""

    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise InputError(f"There is no mask file or folder {path}. Check the path.")
        self._shared = is_image(path)
        found = [path] if self._shared else sorted(filter(is_image, path.iterdir()))
        self.paths = [p for p in found if self._shared or stem(p).endswith((_INCLUDE, _EXCLUDE))]
        self._by_image: dict[str, list[Path]] = {}
        for mask in self.paths:
            self._by_image.setdefault(stem(mask).rpartition("_")[0], []).append(mask)

    def of(self, name: str) -> tuple["Mask", ...]:
        """The masks for an image whose results are called `name`."""
        return tuple(map(Mask, self.paths if self._shared else self._by_image.get(name, ())))


@dataclass(frozen=True)
class Mask:
    """A file whose nonzero pixels count or, if its name says so, are left out."""

    path: Path

    def load(self, image: Image) -> Any:
        """True where pixels count, with the shape of the image's labels."""
        with ImageFile(self.path) as file:
            info = file.describe()
            # Labels saved from napari name no axes, and then have those of the image.
            unnamed = info.axes_assumed and len(info.axes) == len(image.label_axes)
            mask = file.read(axes=image.label_axes if unnamed else None)
        marked = _marked(mask)
        counts = ~marked if stem(self.path).endswith(_EXCLUDE) else marked
        self._check_fit(mask, image)
        return _stretched(arrange(counts, mask.label_axes, image.label_axes), image)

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
    """The pixels that every mask lets through, or None if there is no mask."""
    return reduce(lambda a, b: a & b, (mask.load(image) for mask in masks)) if masks else None


def _marked(mask: Image) -> Any:
    """Where any colour is nonzero. An opaque black pixel is not marked."""
    colours = tuple(i for i, axis in enumerate(mask.axes) if axis in "CS")
    visible = mask.data[tuple(slice(3 if axis == "S" else None) for axis in mask.axes)]
    return (visible != 0).any(axis=colours) if colours else visible != 0


def _stretched(mask: Any, image: Image) -> Any:
    """Nearest-neighbour scaling, chunk by chunk if the image is lazy."""
    shape = image.label_shape
    if isinstance(image.data, np.ndarray):
        return _resample(np.asarray(mask), shape, [(0, length) for length in shape])
    import dask
    import dask.array as da

    chunks = tuple(
        c for axis, c in zip(image.axes, image.data.chunks, strict=True) if axis not in "CS"
    )
    if not isinstance(mask, np.ndarray):
        for axis, (have, need) in enumerate(zip(mask.shape, shape, strict=True)):
            if have not in (1, need):
                mask = da.take(mask, _nearest(have, need, 0, need), axis)
        return da.broadcast_to(mask, shape).rechunk(chunks)
    block = partial(_resample_block, shape=shape)
    return da.map_blocks(
        block, dask.delayed(mask), chunks=chunks, meta=np.empty((0,) * len(shape), bool)
    )


def _resample_block(mask: np.ndarray, shape: tuple[int, ...], block_info: Any = None) -> np.ndarray:
    return _resample(mask, shape, block_info[None]["array-location"])


def _resample(mask: np.ndarray, shape: tuple[int, ...], box: list[tuple[int, int]]) -> np.ndarray:
    """The part `box` of the mask as it would be at `shape`."""
    if mask.shape == shape:
        return mask[tuple(slice(*ends) for ends in box)]
    for axis, (length, ends) in enumerate(zip(shape, box, strict=True)):
        mask = mask.take(_nearest(mask.shape[axis], length, *ends), axis)
    return mask


def _nearest(have: int, need: int, start: int, stop: int) -> np.ndarray:
    return (2 * np.arange(start, stop) + 1) * have // (2 * need)
