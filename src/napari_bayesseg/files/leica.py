"""Leica LIF. liffile finds the metadata and the blocks, whose pixels are stored as they are."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

import liffile
import numpy as np

from ..engine.grid import extent
from .container import (
    Container,
    Damaged,
    Scene,
    StoredImage,
    Unreadable,
    Window,
    calibration,
    overlap,
)
from .leica_tiles import Tiles, mosaics

# By Leica's numbers, in the order of our axes. 9 and 5 are the wavelengths of excitation and
# emission. Tiles are joined, and any other dimension, such as rotation, makes separate images.
_LETTERS = {4: "T", 9: "C", 5: "C", 3: "Z", 2: "Y", 1: "X"}
_X, _Y, _TILES = 1, 2, 10
_DESCRIPTION = "Data/Image/ImageDescription"
_CHUNK = 512


class _Dimension(NamedTuple):
    length: int
    stride: int
    micrometres: float | None


@dataclass(frozen=True)
class _SeriesScene:
    """One scene of a series: some of its tiles, `offset` bytes into its block."""

    series: Element
    offset: int
    tiles: Tiles


class Lif(Container):
    """Each series is a scene, and so is each stage position that touches no other."""

    def __init__(self, path: Path) -> None:
        self._path, self._parts, self.scenes = path, [], []
        with liffile.LifFile(path) as file:
            self._blocks = {key: (b.offset, b.size) for key, b in file.memory_blocks.items()}
            root = file.xml_element
        for name, series in _series(
            root.findall("Element/Children/Element") or root.findall("Element")
        ):
            parts = list(_series_scenes(series))
            self._parts += parts
            self.scenes += [
                Scene(f"{name} position {i}" if len(parts) > 1 else name, path)
                for i in range(len(parts))
            ]

    def open(self, scene: int, level: int) -> StoredImage:
        part = self._parts[scene]
        if part.series.find("Data/Image") is None:
            raise Unreadable(
                f"{self.scenes[scene].name} is a list of photons. Export an image of it from LAS X."
            )
        dims = _dimensions(part.series)
        offsets, dtypes, names = _channels(part.series)
        start, size = self._block(part.series, dims, offsets, dtypes)
        # A scan in X and Z has no Y, and a lone line is one row high.
        lone = _Y not in dims and not dims.keys() & {3, 4}
        dims = {_Y: _Dimension(1, 0, None)} | dims if lone else dims
        numbers = [number for number in _LETTERS if number in dims]
        lengths, strides = [dims[n].length for n in numbers], [dims[n].stride for n in numbers]
        corners = {i: (0,) * (len(numbers) - 2) + at for i, at in part.tiles.items()}
        tile_stride = dims[_TILES].stride if _TILES in dims else 0
        dtype, at = np.result_type(*dtypes.flat), int(4 in dims)

        def read(window: Window) -> np.ndarray:
            channels, colours, box = window[at], window[-1], window[:at] + window[at + 1 : -1]
            pixels = np.zeros(extent(window), dtype)
            # Mapping afresh each time keeps the pages that were read out of the process's memory.
            block = np.memmap(self._path, np.uint8, "r", start, size)
            planes = np.moveaxis(pixels, (at, -1), (0, 1))
            for tile, corner in corners.items():
                here, there = overlap(box, corner, lengths)
                if all(extent(here)):
                    for slot, offset in np.ndenumerate(offsets[channels, colours]):
                        first = part.offset + tile * tile_stride + offset
                        kind = dtypes[channels, colours][slot]
                        planes[slot][here] = np.ndarray(lengths, kind, block, first, strides)[there]
            return pixels

        axes = [_LETTERS[number] for number in numbers]
        shape = (np.max(list(corners.values()), axis=0) + lengths).tolist()
        axes.insert(at, "C")
        shape.insert(at, len(offsets))
        sizes = {_LETTERS[n]: (dims[n].micrometres, "um") for n in numbers if _LETTERS[n] in "ZYX"}
        return StoredImage(
            read,
            (*shape, offsets.shape[1]),
            dtype,
            "".join(axes) + "S",
            (*(_CHUNK if axis in "YX" else 1 for axis in axes), 1),
            calibration(**sizes),
            names,
        )

    def _block(
        self, series: Element, dims: dict[int, _Dimension], offsets: np.ndarray, dtypes: np.ndarray
    ) -> tuple[int, int]:
        """Where a series' pixels start in the file, and how many bytes they take."""
        memory = series.find("Memory")
        if memory is None or memory.get("Size") == "0":
            raise Unreadable(
                f"{series.get('Name')} was saved without pixels. Choose another scene."
            )
        last = sum((dim.length - 1) * dim.stride for dim in dims.values())
        need = last + max(o + d.itemsize for o, d in zip(offsets.flat, dtypes.flat, strict=True))
        start, size = self._blocks.get(memory.attrib["MemoryBlockID"], (0, 0))
        if size < need or start + need > self._path.stat().st_size:
            raise Damaged("it ends too soon")
        return start, int(need)


def _series(elements: list[Element], folder: str = "") -> Iterator[tuple[str, Element]]:
    """Every image and its path. liffile's own list may keep only one of those that share a name."""
    for element in elements:
        name = folder + element.get("Name", "")
        if element.findall("Data/Image") or element.findall("Data/*[@IsImage='true']"):
            yield name, element
        yield from _series(element.findall("Children/Element"), f"{name}/")


def _dimensions(series: Element) -> dict[int, _Dimension]:
    """Those longer than 1. Leica's length runs from the first pixel's centre to the last one's."""
    dims = {}
    for item in series.iterfind(f"{_DESCRIPTION}/Dimensions/DimensionDescription"):
        number, length = int(item.attrib["DimID"]), int(item.attrib["NumberOfElements"])
        step = abs(float(item.get("Length", 0))) / (length - 1 or math.inf)
        size = calibration(X=(step, item.get("Unit"))).get("X")
        if length > 1:
            dims[number] = _Dimension(length, int(item.attrib["BytesInc"]), size)
    return dims


def _series_scenes(series: Element) -> Iterator[_SeriesScene]:
    dims = _dimensions(series)
    groups: list[Tiles] = [{0: (0, 0)}]
    if _TILES in dims:
        plane = [dims.get(number, _Dimension(1, 0, None)) for number in (_Y, _X)]
        shape, sizes = [dim.length for dim in plane], [dim.micrometres for dim in plane]
        groups = mosaics(series, dims[_TILES].length, shape, sizes)
    others = [dim for number, dim in dims.items() if number not in (*_LETTERS, _TILES)]
    for place in np.ndindex(*(dim.length for dim in others)):
        offset = sum(index * dim.stride for index, dim in zip(place, others, strict=True))
        yield from (_SeriesScene(series, offset, tiles) for tiles in groups)


def _channels(series: Element) -> tuple[np.ndarray, np.ndarray, tuple[str, ...]]:
    """The byte offset and the type of each (channel, colour), and the channels' names."""
    found = series.findall(f"{_DESCRIPTION}/Channels/ChannelDescription")
    found.sort(key=lambda channel: int(channel.attrib["BytesInc"]))
    rows = [[channel] for channel in found]
    # A camera's red, green and blue are tagged 1, 2 and 3, in whichever order they are stored.
    triples = [sorted(found[i : i + 3], key=_tag) for i in range(0, len(found), 3)]
    if all(list(map(_tag, triple)) == ["1", "2", "3"] for triple in triples):
        rows = triples
    offsets = np.array([[int(channel.attrib["BytesInc"]) for channel in row] for row in rows])
    dtypes = np.array([[_dtype(channel) for channel in row] for row in rows], object)
    return offsets, dtypes, tuple(_name(row[0], series) for row in rows)


def _tag(channel: Element) -> str:
    return channel.get("ChannelTag", "0")


def _dtype(channel: Element) -> Any:
    width = next(n for n in (1, 2, 4, 8) if 8 * n >= int(channel.attrib["Resolution"]))
    return np.dtype(f"<{'f' if channel.get('DataType') == '1' else 'u'}{width}")


def _name(channel: Element, series: Element) -> str:
    """The channel's colour on screen, and in a widefield image its contrast method and filter."""
    colour = channel.get("LUTName", "")
    for detail in series.iterfind("Data//WideFieldChannelInfo"):
        if detail.get("LUT") == colour:
            keys = ("LUT", "ContrastingMethodName", "FluoCubeName")
            return "--".join(detail.get(key, "") for key in keys)
    return colour
