"""OME-Zarr 0.1 to 0.5 (images, labels, plates and converted files), and bare Zarr arrays."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ..inputs.image import MICROMETRE, Coordinates
from .container import Container, Scene, StoredImage, Unreadable, calibration, tidy
from .formats import is_zarr

_LETTERS = {"time": "T", "channel": "C", **{axis.lower(): axis for axis in "TZYXC"}}
_CONVERT = "Convert it to OME-Zarr 0.4 or 0.5, or to OME-TIFF."


class Zarr(Container):
    """Each image in the store is a scene: for a plate, each field of each well."""

    def __init__(self, path: Path) -> None:
        if not is_zarr(path):
            raise Unreadable(
                "it is not a folder with zarr.json, .zgroup or .zarray. Check the path."
            )
        self._root = path
        self._images = list(_images(path))
        self.scenes = [Scene("/".join(i.relative_to(path).parts), path) for i in self._images]

    def open(self, scene: int, level: int) -> StoredImage:
        image = self._node(self._images[scene])
        if isinstance(image, zarr.Array):
            names = getattr(image.metadata, "dimension_names", None)
            return _stored(image, _bare_axes(names or image.attrs.get("_ARRAY_DIMENSIONS"), image))
        ome = _ome(image)
        pyramid = ome["multiscales"][0]
        if "coordinateSystems" in pyramid:
            raise Unreadable(f"its version, {ome.get('version')}, is newer than 0.5. {_CONVERT}")
        dataset = pyramid["datasets"][level]
        folder = self._images[scene] / str(dataset["path"])
        array = _with_separator(self._node(folder), folder)
        # Before version 0.3 there were always these five, and before 0.4 they had only names.
        listed = pyramid.get("axes", "tczyx"[-array.ndim :])
        axes = [{"name": axis} if isinstance(axis, str) else axis for axis in listed]
        letters = _letters(axes)
        steps = [
            s for part in (dataset, pyramid) for s in part.get("coordinateTransformations", ())
        ]
        grid = dict(zip(letters, _coordinates(axes, steps), strict=True))
        grid = {letter: along for letter, along in grid.items() if letter in "TZYX"}
        colours = (ome.get("image-label") or {}).get("colors", ())
        legend = {c["label-value"]: tuple(c["rgba"]) for c in colours if "rgba" in c}
        channels = ome.get("omero", {}).get("channels", ())
        return replace(
            _stored(array, letters),
            sizes={a: along.step for a, along in grid.items() if along.unit == MICROMETRE},
            channel_names=tuple(str(channel.get("label", "")) for channel in channels),
            n_levels=len(pyramid["datasets"]),
            grid=grid,
            legend=legend if "image-label" in ome else None,
        )

    def _node(self, folder: Path) -> Any:
        if not is_zarr(folder):
            raise Unreadable(
                f"it lists {folder.relative_to(self._root).as_posix()}, which is not there. "
                "Copy the whole of it again from its source."
            )
        return zarr.open(folder, mode="r")


def _ome(group: Any) -> dict[str, Any]:
    """Version 0.5 nests under one key what earlier ones keep at the top."""
    attributes = group.attrs.asdict()
    return attributes.get("ome", attributes)


def _images(folder: Path) -> Iterator[Path]:
    """A well or field that is listed but absent is among them, so that it fails alone and aloud."""
    node = zarr.open(folder, mode="r") if is_zarr(folder) else None
    if not isinstance(node, zarr.Group) or "multiscales" in _ome(node):
        yield folder
        return
    listed = _ome(node).get("plate", {}).get("wells") or _ome(node).get("well", {}).get("images")
    if listed:
        names = [str(item["path"]) for item in listed]
    else:
        names = sorted((c.name for c in folder.iterdir() if is_zarr(c)), key=lambda n: (len(n), n))
    for name in names:
        yield from _images(folder / name)


def _with_separator(array: Any, folder: Path) -> Any:
    """Version 0.2 put chunks in nested folders before Zarr could record that they were."""
    metadata = array.metadata
    flat = getattr(metadata, "dimension_separator", None) == "."
    if flat and next(folder.glob("[0-9]*"), folder / "0").is_dir():
        return zarr.Array.from_dict(
            array.store_path, metadata.to_dict() | {"dimension_separator": "/"}
        )
    return array


def _letters(axes: list[dict[str, Any]]) -> str:
    """Axes of space that are not called z, y and x are those, in that order."""
    letters = [_LETTERS.get(axis.get("type", ""), _letter(axis["name"])) for axis in axes]
    space = [i for i, axis in enumerate(axes) if axis.get("type") == "space"]
    if any(letters[i] not in "ZYX" for i in space):
        for i, letter in zip(reversed(space), "XYZ", strict=False):
            letters[i] = letter
    return "".join(letters)


def _coordinates(axes: list[dict[str, Any]], steps: list[dict[str, Any]]) -> Iterator[Coordinates]:
    """The transformations in turn, with lengths in micrometres."""
    scale, shift = np.ones(len(axes)), np.zeros(len(axes))
    for step in steps:
        kind = step["type"]
        if kind != "identity" and (kind not in ("scale", "translation") or kind not in step):
            raise Unreadable(f"its {kind} transformation is of a form that is not read. {_CONVERT}")
        scale = scale * step.get("scale", 1)
        shift = shift * step.get("scale", 1) + step.get("translation", 0)
    for axis, size, start in zip(axes, scale, shift, strict=True):
        unit = axis.get("unit")
        factor = calibration(X=(1, unit)).get("X")
        if not 0 < size < np.inf or not any("scale" in step for step in steps):
            yield Coordinates(1, tidy(start))
        elif factor is None:
            yield Coordinates(tidy(size), tidy(start), unit)
        else:
            yield Coordinates(tidy(size * factor), tidy(start * factor), MICROMETRE)


def _letter(name: Any) -> str:
    return _LETTERS.get(str(name).lower(), "Q")


def _bare_axes(names: Any, array: Any) -> str:
    letters = "".join(map(_letter, names or ()))
    if {"Y", "X"} <= set(letters):
        return letters
    plane = "YXS" if array.ndim > 2 and array.shape[-1] in (3, 4) else "YX"
    return plane.rjust(array.ndim, "Q")


def _stored(array: Any, axes: str) -> StoredImage:
    return StoredImage(array.__getitem__, array.shape, array.dtype, axes, array.chunks)
