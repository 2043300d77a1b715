"""Zeiss CZI, through Zeiss's pylibCZIrw, which also joins the tiles of a mosaic."""

import itertools
from collections import defaultdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
from pylibCZIrw import czi

from ..engine.grid import extent
from .container import Container, Scene, StoredImage, Unreadable, Window, calibration, recorded

_PIXEL_TYPES = {
    "Gray8": ("u1", 1),
    "Gray16": ("u2", 1),
    "Gray32Float": ("f4", 1),
    "Bgr24": ("u1", 3),
    "Bgr48": ("u2", 3),
    "Bgr96Float": ("f4", 3),
}
_DIMENSIONS = "Metadata/Information/Image/Dimensions"
# The side of a window that is worth reading from a slide, whose tiles are about this large.
_CHUNK = 2048

Place = tuple[tuple[str, int], ...]
"""A scene: its index along each dimension but time, channel and depth."""


class Czi(Container):
    """Each of the file's scenes is one, and so is each view, phase, illumination or rotation."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        # For each scene, the pixel type of each (time, channel, depth) that was recorded.
        self._planes: dict[Place, dict[tuple[int, ...], str]] = defaultdict(dict)
        path.open("rb").close()  # The library does not say why a file will not open.
        with czi.open_czi(self._path) as file:
            file.enumerate_subblocks_subset(self._note_plane, only_layer0=True)
            self._boxes = file.scenes_bounding_rectangle_no_pyramid
            self._whole = file.total_bounding_rectangle_no_pyramid
            self._xml = ElementTree.fromstring(file.raw_metadata or "<ImageDocument/>")
        self._places = sorted(self._planes)
        self.scenes = [Scene(self._name(dict(place)), path) for place in self._places]

    def open(self, scene: int, level: int) -> StoredImage:
        place, planes = dict(self._places[scene]), self._planes[self._places[scene]]
        if unknown := set(planes.values()) - _PIXEL_TYPES.keys():
            raise Unreadable(f"its pixels are {min(unknown)}. Export it from ZEN as OME-TIFF.")
        dtypes, samples = zip(*(_PIXEL_TYPES[kind] for kind in set(planes.values())), strict=True)
        # A part that was cut from a larger file keeps the numbers that its planes had there.
        indices = [sorted(set(along)) for along in zip(*planes, strict=True)]
        present = np.array([plane in planes for plane in itertools.product(*indices)])
        counts, notes = recorded(present.reshape([len(along) for along in indices]), "TCZ")
        box = self._boxes[place["S"]] if "S" in place else self._whole
        dtype = np.result_type(*dtypes)

        def read(window: Window) -> np.ndarray:
            *outer, rows, columns, colours = window
            pixels = np.empty(extent(window), dtype)
            roi = (box.x + columns.start, box.y + rows.start, *extent((columns, rows)))
            picks = [along[part] for along, part in zip(indices, outer, strict=True)]
            slots = pixels.reshape(-1, *pixels.shape[3:])
            with czi.open_czi(self._path) as file:
                for slot, plane in zip(slots, itertools.product(*picks), strict=True):
                    at = place | dict(zip("TCZ", plane, strict=True))
                    found = file.read(roi, at, place.get("S"), pixel_type=planes[plane])
                    # Colours are stored blue first. A grey channel beside them fills all three.
                    slot[...] = found if found.shape[-1] == 1 else found[..., ::-1][..., colours]
            return pixels

        scales = self._xml.iterfind("Metadata/Scaling/Items/Distance")
        metres = {item.get("Id"): item.findtext("Value") for item in scales}
        names = [
            channel.get("Name") or channel.get("Id", "")
            for channel in self._xml.iterfind(f"{_DIMENSIONS}/Channels/Channel")
        ]
        return StoredImage(
            read,
            (*counts, box.h, box.w, max(samples)),
            dtype,
            "TCZYXS",
            (1, 1, 1, _CHUNK, _CHUNK, max(samples)),
            calibration(**{axis: (abs(float(metres.get(axis) or 0)), "m") for axis in "ZYX"}),
            tuple(names[c] for c in indices[1]) if indices[1][-1] < len(names) else tuple(names),
            notes=notes,
        )

    def _note_plane(self, index: int, block: Any) -> bool:
        at = block.coordinate.to_dict()
        plane = tuple(at.pop(axis, 0) for axis in "TCZ")
        place = tuple(sorted(at.items(), key=lambda item: (item[0] != "S", item[0])))
        self._planes[place][plane] = block.pixelType.name
        return True

    def _name(self, place: dict[str, int]) -> str:
        """The scene's name, its well's, and its index along any other dimension that varies."""
        number = place.pop("S", 0)
        scene = self._xml.find(f"{_DIMENSIONS}/S/Scenes/Scene[@Index='{number}']")
        words = [str(number)]
        if scene is not None:
            wells = [shape.attrib["Name"] for shape in scene.iterfind("Shape[@Name]")]
            words = [scene.get("Name", str(number)), *wells]
        varied = {axis for other in self._places for axis, at in other if at != place.get(axis, at)}
        return "-".join(words + [f"{axis}{place[axis]}" for axis in sorted(varied)])
