"""TIFF, as ImageJ, OME, Micro-Manager and slide scanners write it, through tifffile."""

import math
import struct
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..engine.grid import extent
from ..errors import require_memory
from . import ome_xml
from .container import (
    CREATOR,
    Container,
    Damaged,
    Scene,
    StoredImage,
    Unreadable,
    Window,
    recorded,
)
from .tiff_metadata import channel_names, pixel_sizes
from .tiff_pixels import page_numbers, reader

# tifffile's letters for positions, mosaic tiles and angles: each is a separate image.
_SCENE_AXES = "RMPA"
# Wavelengths and lifetime bins are channels.
_LETTERS = {**{axis: axis for axis in "TZYXCS"}, "E": "C", "H": "C"}
# Pictures of the whole slide that scanners store beside the scan, and those that converters keep.
_CONVERTED_EXTRAS = ("thumbnail", "label", "macro")
_EXTRAS = (*_CONVERTED_EXTRAS, "map", "overview", "probability")
_SLIDES = ("svs", "qpi", "ndpi", "bif", "philips", "avs", "indica")
# Uncompressed pixels can be read in any window; rows this long keep the reads sequential.
_MAPPED_CHUNK = 512
# The most that each lossless method can shrink its input: none, LZW, Deflate (twice) and PackBits.
_BEST_RATIOS = {1: 1, 5: 4096, 8: 1032, 32946: 1032, 32773: 64}


class Tiff(Container):
    """Each series is a scene, and so is each stage position within one."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file, self._xml, self._source, shared, self._notes = ome_xml.open_tiff(path)
        try:
            self._places = [
                (series, position)
                for series in self._file.series
                if not _is_extra(series)
                for position in np.ndindex(*_scene_shape(series))
            ]
            if not self._places:
                raise Damaged("it holds no image")
            self.scenes = [self._scene(series, position) for series, position in self._places]
            parts = {part for scene in self.scenes for part in scene.parts}
            self.continuations = frozenset(parts - shared - {scene.home for scene in self.scenes})
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def open(self, scene: int, level: int) -> StoredImage:
        base, position = self._places[scene]
        series, folder = base.levels[level], self._path.parent
        image = None
        if self._xml is not None and base.kind == "ome":
            image = ome_xml.image_of(self._xml, base, folder)
            if any(page is None for page in series) and (lost := ome_xml.missing(image, folder)):
                raise Unreadable(
                    f"some of its planes are in {lost[0]}, which is missing. Keep all the files "
                    "of an OME-TIFF in one folder, under the names that they were given."
                )
        _check_complete(self._file, series)
        kept = [i for i, axis in enumerate(series.axes) if axis not in _scene_axes(series)]
        shape = {series.axes[i]: series.shape[i] for i in kept}
        sizes = pixel_sizes(self._file, base, image)
        for axis in sizes.keys() & shape.keys():
            sizes[axis] *= _shrinkage(base.shape[base.axes.index(axis)], shape[axis])
        lengths, notes = _recorded_shape(series, position)
        if self._xml is not None and base.kind == "generic":
            notes += ("Its OME-XML does not fit its pages, so it is read as a plain TIFF.",)
        pixels, greys = reader(series), _greys(self._file, series.keyframe)
        black = _black(self._file, series)

        def read(window: Window) -> np.ndarray:
            found = pixels(_at(series, position, window)).reshape(extent(window))
            found = found if black is None else found ^ black
            return found if greys is None else greys[found.view(np.uint8)]

        return StoredImage(
            read,
            lengths,
            series.dtype if greys is None else greys.dtype,
            "".join(_letter(series, series.axes[i]) for i in kept),
            tuple(_chunks(series)[i] for i in kept),
            sizes,
            channel_names(self._file, base, image),
            len(base.levels),
            self._notes + notes,
            legend={} if series.keyframe.software == CREATOR else None,
        )

    def _scene(self, series: Any, position: tuple[int, ...]) -> Scene:
        name = f"position {'-'.join(map(str, position))}" if position else series.name
        pages = [series.keyframe]
        if series.is_multifile:
            pages = [series[int(number)] for number in _page_numbers(series, position).flat]
        names = dict.fromkeys(page.parent.filehandle.path for page in pages if page is not None)
        # tifffile follows links, and a batch knows its files by the names that it was given.
        own, folder = self._file.filehandle.path, self._path.parent
        if self._source == self._path:
            own = None
        parts = [self._path if file == own else folder / Path(file).name for file in names]
        home = parts[0] if parts else self._path
        parts = list(dict.fromkeys([*parts, *filter(None, [self._source])]))
        return Scene(name, home, tuple(parts) if len(parts) > 1 else ())


def _is_extra(series: Any) -> bool:
    name, keyframe = series.name.lower(), series.keyframe
    if series.kind in _SLIDES:
        return name in _EXTRAS
    snapshot = series.axes == "YXS" and series.dtype == np.uint8
    named = snapshot and name.removesuffix(" image") in _CONVERTED_EXTRAS
    return series is not series.parent.series[0] and (named or keyframe.is_reduced)


def _scene_axes(series: Any) -> str:
    """An axis with no name, such as OME's modulo "other", can be nothing else beside T, Z and C."""
    return _SCENE_AXES + "Q" * ({"T", "Z", "C"} <= set(series.axes))


def _scene_shape(series: Any) -> list[int]:
    return [n for a, n in zip(series.axes, series.shape, strict=True) if a in _scene_axes(series)]


def _at(series: Any, position: tuple[int, ...], window: Window) -> Window:
    """A scene's window as one of the whole series."""
    places, slices, outer = (slice(i, i + 1) for i in position), iter(window), _scene_axes(series)
    return tuple(next(places if axis in outer else slices) for axis in series.axes)


def _page_numbers(series: Any, position: tuple[int, ...]) -> np.ndarray:
    """The page of each plane of a scene. The axes within a page have length 1."""
    numbers = page_numbers(series)
    dims = [i for i, axis in enumerate(series.axes) if axis in _scene_axes(series)]
    return np.moveaxis(numbers, dims, range(len(dims)))[position]


def _greys(file: Any, page: Any) -> np.ndarray | None:
    """The greys of a drawing program's palette, which may list them in any order.

    A microscope's palette, and any with colours, is only a way to show the stored intensities.
    """
    drawn = page.photometric == tifffile.PHOTOMETRIC.PALETTE and file.flags <= {"uniform"}
    palette = page.colormap if drawn and page.bitspersample <= 8 else None
    if palette is None or (palette != palette[0]).any():
        return None
    return (palette[0] >> (8 if palette.max() > 255 else 0)).astype(np.uint8)


def _black(file: Any, series: Any) -> np.generic | None:
    """The value with every bit set, if the file has white for 0 and means it.

    ImageJ says so of an inverting lookup table, as on its masks, and tifffile of any booleans.
    """
    page = series.keyframe
    if page.photometric != tifffile.PHOTOMETRIC.MINISWHITE or series.dtype.kind not in "bu":
        return None
    booleans = series.dtype == bool and page.software.startswith("tifffile")
    return None if file.is_imagej or booleans else series.dtype.type(2**page.bitspersample - 1)


def _letter(series: Any, axis: str) -> str:
    """Samples are colours only where the file says so. Otherwise they are channels."""
    photometric = tifffile.PHOTOMETRIC
    coloured = series.keyframe.photometric in (photometric.RGB, photometric.YCBCR)
    if axis == "S" and not (coloured and series.keyframe.samplesperpixel <= 4):
        return "C"
    return _LETTERS.get(axis, "Q")


def _chunks(series: Any) -> tuple[int, ...]:
    """The smallest window that is worth reading."""
    if series.dataoffset is not None:
        return tuple(_MAPPED_CHUNK if axis in "YX" else 1 for axis in series.axes)
    keyframe = series.keyframe
    lengths = {"Y": keyframe.tilelength or keyframe.rowsperstrip, "X": keyframe.tilewidth}
    return tuple(
        (lengths[axis] or length) if axis in lengths else 1
        for axis, length in zip(series.axes, series.shape, strict=True)
    )


def _shrinkage(full: int, length: int) -> float:
    """The factor between two levels. A whole number, if rounding the size explains the rest."""
    factor = round(full / length)
    return factor if abs(full / max(factor, 1) - length) < 1 else full / length


def _check_complete(file: Any, series: Any) -> None:
    """Raise where tifffile would go on with fewer planes, or with zeros for the missing ones."""
    keyframe = series.keyframe
    if series.kind in ("generic", "uniform", "shaped") and _ends_early(file, series):
        raise Damaged("it ends too soon")
    if len(keyframe.dataoffsets) < math.prod(keyframe.chunked) or _too_few_bytes(keyframe):
        raise Damaged(f"it claims the shape {series.shape}, but holds far fewer pixels")
    if series.dataoffset is not None:
        ends = [(series.dataoffset + series.nbytes, keyframe.parent)]
    else:
        pages = [page for page in series if page is not None]
        ends = [(np.add(p.dataoffsets, p.databytecounts).max(), p.parent) for p in pages]
    if any(end > owner.filehandle.size for end, owner in ends):
        raise Damaged("it ends too soon")
    require_memory(math.prod(_chunks(series)) * series.dtype.itemsize, "One strip of the file")


def _too_few_bytes(page: Any) -> bool:
    """Whether no encoder could have packed the page so small. Sparse pages leave tiles out."""
    if not all(page.databytecounts) or page.is_subsampled:
        return False
    most = _BEST_RATIOS.get(page.compression, math.inf) * sum(page.databytecounts)
    return page.size * int(np.min(page.bitspersample)) / 8 > most


def _ends_early(file: Any, series: Any) -> bool:
    first = file.pages.first
    # OME-XML comes last. tifffile drops a tag that points past the end, and the axes with it.
    if not first.description and _number(file, first.offset, "tagno") > len(first.tags):
        return True
    if series.kind != "shaped" and (file.imagej_metadata or {}).get("images", 0) > len(file.pages):
        return True
    if series.kind == "shaped" and series.dataoffset is not None:
        return False
    # The last page points to no other, unless the file was cut.
    return _number(file, file.pages.next_page_offset, "offset") > 0


def _number(file: Any, place: int, kind: str) -> int:
    """A count of tags or an offset, whose widths differ between TIFF and BigTIFF."""
    form = getattr(file.tiff, f"{kind}format")
    file.filehandle.seek(place)
    return struct.unpack(form, file.filehandle.read(struct.calcsize(form)))[0]


def _recorded_shape(
    series: Any, position: tuple[int, ...]
) -> tuple[tuple[int, ...], tuple[str, ...]]:
    """A scene's shape, less the frames that an acquisition planned but was stopped before."""
    own = [
        (a, n)
        for a, n in zip(series.axes, series.shape, strict=True)
        if a not in _scene_axes(series)
    ]
    axes, shape = "".join(a for a, _ in own), tuple(n for _, n in own)
    if series.dataoffset is not None:
        return shape, ()
    present = np.array([page is not None and page.offset > 0 for page in series])
    # Only Micro-Manager lists its frames before it has taken them.
    planned = axes if series.kind in ("mmstack", "ndtiff") else ""
    counts, notes = recorded(present[_page_numbers(series, position)], planned)
    return tuple(
        c if a == "T" and notes else n for a, n, c in zip(axes, shape, counts, strict=True)
    ), notes
