"""OME-Zarr 0.4 and 0.5 (images, plates and converted files), and bare Zarr arrays."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import zarr

from .container import Container, Scene, Stored, calibration

_LETTERS = {"time": "T", "channel": "C", **{axis.lower(): axis for axis in "TZYXC"}}


class Zarr(Container):
    """Each image in the store is a scene: for a plate, each field of each well."""

    def __init__(self, path: Path) -> None:
        self._images = list(_images(zarr.open(path, mode="r")))
        self.scenes = [Scene(image.path, path) for image in self._images]

    def open(self, scene: int, level: int) -> Stored:
        image = self._images[scene]
        if isinstance(image, zarr.Array):
            names = getattr(image.metadata, "dimension_names", None)
            return _stored(image, _bare_axes(names or image.attrs.get("_ARRAY_DIMENSIONS"), image))
        pyramid = _ome(image)["multiscales"][0]
        dataset = pyramid["datasets"][level]
        letters = [_LETTERS.get(a.get("type"), _letter(a["name"])) for a in pyramid["axes"]]
        steps = [
            *dataset["coordinateTransformations"],
            *pyramid.get("coordinateTransformations", ()),
        ]
        scales = zip(*(step["scale"] for step in steps if step["type"] == "scale"), strict=True)
        lengths = {
            letter: (math.prod(factors), axis.get("unit"))
            for letter, axis, factors in zip(letters, pyramid["axes"], scales, strict=True)
            if letter in "ZYX"
        }
        channels = _ome(image).get("omero", {}).get("channels", ())
        return _stored(
            image[dataset["path"]],
            "".join(letters),
            sizes=calibration(**lengths),
            channel_names=tuple(str(channel.get("label", "")) for channel in channels),
            n_levels=len(pyramid["datasets"]),
        )


def _ome(group: Any) -> dict[str, Any]:
    """Version 0.5 nests under one key what 0.4 keeps at the top."""
    attributes = group.attrs.asdict()
    return attributes.get("ome", attributes)


def _images(node: Any) -> Iterator[Any]:
    if isinstance(node, zarr.Array) or "multiscales" in _ome(node):
        yield node
        return
    listed = _ome(node).get("plate", {}).get("wells") or _ome(node).get("well", {}).get("images")
    names = [item["path"] for item in listed] if listed else sorted(node, key=lambda n: (len(n), n))
    for name in names:
        yield from _images(node[name])


def _letter(name: Any) -> str:
    return _LETTERS.get(str(name).lower(), "Q")


def _bare_axes(names: Any, array: Any) -> str:
    letters = "".join(map(_letter, names or ()))
    if {"Y", "X"} <= set(letters):
        return letters
    plane = "YXS" if array.ndim > 2 and array.shape[-1] in (3, 4) else "YX"
    return plane.rjust(array.ndim, "Q")


def _stored(array: Any, axes: str, **details: Any) -> Stored:
    return Stored(array.__getitem__, array.shape, array.dtype, axes, array.chunks, **details)
