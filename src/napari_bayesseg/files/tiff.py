"""TIFF, as ImageJ, OME, Micro-Manager and slide scanners write it, through tifffile."""

import math
import struct
import threading
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import tifffile

from ..errors import require_memory
from .container import Container, Scene, Stored, Window
from .tiff_metadata import read_metadata

# tifffile's letters for positions, mosaic tiles and angles: each is a separate image.
_SCENE_AXES = "RMPA"
# Wavelengths and lifetime bins are channels.
_LETTERS = {**{axis: axis for axis in "TZYXCS"}, "E": "C", "H": "C"}
# Pictures of the whole slide that scanners store beside the scan.
_EXTRAS = ("thumbnail", "label", "macro", "map", "overview", "probability")
_SLIDES = ("svs", "qpi", "ndpi", "bif", "philips", "avs", "indica")
# Uncompressed pixels can be read in any window; rows this long keep the reads sequential.
_MAPPED_CHUNK = 512
# The most that each lossless method can shrink its input: none, LZW, Deflate (twice) and PackBits.
_BEST_RATIOS = {1: 1, 5: 4096, 8: 1032, 32946: 1032, 32773: 64}


class Tiff(Container):
    """Each series is a scene, and so is each stage position within one."""

    def __init__(self, path: Path) -> None:
        self._file = tifffile.TiffFile(path)
        try:
            self._file.filehandle.set_lock(True)
            self._places = [
                (series, position)
                for series in self._file.series
                if not _is_extra(series)
                for position in np.ndindex(*_scene_shape(series))
            ]
            self.scenes = [_scene(series, position, path) for series, position in self._places]
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._file.close()

    def open(self, scene: int, level: int) -> Stored:
        base, position = self._places[scene]
        series = base.levels[level]
        _check_complete(self._file, series)
        kept = [i for i, axis in enumerate(series.axes) if axis not in _SCENE_AXES]
        axes = "".join(_letter(series, series.axes[i]) for i in kept)
        shape = {series.axes[i]: series.shape[i] for i in kept}
        sizes, channel_names = read_metadata(self._file, base)
        for axis in sizes.keys() & shape.keys():
            sizes[axis] *= _shrinkage(base.shape[base.axes.index(axis)], shape[axis])
        lengths, notes = _recorded_shape(series, position)
        return Stored(
            _reader(series, position),
            tuple(lengths[i] for i in kept),
            series.dtype,
            axes,
            tuple(_chunks(series)[i] for i in kept),
            sizes,
            channel_names,
            len(base.levels),
            notes,
        )


def _is_extra(series: Any) -> bool:
    name = series.name.lower()
    if series.kind in _SLIDES:
        return name in _EXTRAS
    first = series is series.parent.series[0]
    return not first and (name.removesuffix(" image") in _EXTRAS or series.keyframe.is_reduced)


def _scene_shape(series: Any) -> list[int]:
    return [n for axis, n in zip(series.axes, series.shape, strict=True) if axis in _SCENE_AXES]


def _at(series: Any, position: tuple[int, ...], window: Window) -> tuple[Any, ...]:
    """The index of a scene's window within the whole series."""
    places, slices = iter(position), iter(window)
    return tuple(next(places if axis in _SCENE_AXES else slices) for axis in series.axes)


def _page_numbers(series: Any, position: tuple[int, ...]) -> np.ndarray:
    """The page of each plane of a scene. The axes within a page have length 1."""
    outer = series.size // series.keyframe.size
    split = next(i for i in range(series.ndim + 1) if math.prod(series.shape[:i]) >= outer)
    numbers = np.arange(outer).reshape(series.shape[:split] + (1,) * (series.ndim - split))
    return numbers[_at(series, position, (slice(None),) * series.ndim)]


def _scene(series: Any, position: tuple[int, ...], path: Path) -> Scene:
    name = f"position {'-'.join(map(str, position))}" if position else series.name
    if series.is_multifile and (page := series[_page_numbers(series, position).flat[0]]):
        path = Path(page.parent.filehandle.path)
    return Scene(name, path)


def _letter(series: Any, axis: str) -> str:
    """Samples are colours only where the file says so. Otherwise they are channels."""
    photometric = tifffile.PHOTOMETRIC
    coloured = series.keyframe.photometric in (photometric.RGB, photometric.YCBCR)
    if axis == "S" and not (coloured and series.keyframe.samplesperpixel <= 4):
        return "C"
    return _LETTERS.get(axis, "Q")


def _shrinkage(full: int, length: int) -> float:
    """The factor between two levels. A whole number, if rounding the size explains the rest."""
    factor = round(full / length)
    return factor if abs(full / max(factor, 1) - length) < 1 else full / length


def _check_complete(file: Any, series: Any) -> None:
    """Raise where tifffile would go on with fewer planes, or with zeros for the missing ones."""
    keyframe = series.keyframe
    if series.kind in ("generic", "uniform", "shaped") and _ends_early(file, series):
        raise ValueError("it ends too soon")
    if len(keyframe.dataoffsets) < math.prod(keyframe.chunked) or _too_few_bytes(keyframe):
        raise ValueError(f"it claims the shape {series.shape}, but holds far fewer pixels")
    if series.dataoffset is not None:
        ends = [(series.dataoffset + series.nbytes, keyframe.parent)]
    else:
        pages = [page for page in series.pages if page is not None]
        ends = [(np.add(p.dataoffsets, p.databytecounts).max(), p.parent) for p in pages]
    if any(end > owner.filehandle.size for end, owner in ends):
        raise ValueError("it ends too soon")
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
    with file.filehandle.lock:
        file.filehandle.seek(place)
        return struct.unpack(form, file.filehandle.read(struct.calcsize(form)))[0]


def _recorded_shape(series: Any, position: tuple[int, ...]) -> tuple[list[int], tuple[str, ...]]:
    """The series' shape, less the frames that an acquisition planned but was stopped before."""
    shape = list(series.shape)
    if series.dataoffset is not None:
        return shape, ()
    numbers = _page_numbers(series, position)
    present = np.array([page is not None and page.offset > 0 for page in series.pages])[numbers]
    if present.all():
        return shape, ()
    axes = [axis for axis in series.axes if axis not in _SCENE_AXES]
    if series.kind in ("mmstack", "ndtiff") and "T" in axes:
        frames = np.moveaxis(present, axes.index("T"), 0)
        complete = frames.reshape(len(frames), -1).all(axis=1)
        if (count := int(complete.argmin())) and not complete[count:].any():
            shape[series.axes.index("T")] = count
            return shape, (f"The acquisition stopped after {count} of {len(frames)} frames.",)
    raise ValueError(f"{(~present).sum()} of its {present.size} planes are missing")


def _is_mapped(series: Any) -> bool:
    return series.dataoffset is not None and series.transform is None


def _chunks(series: Any) -> tuple[int, ...]:
    if _is_mapped(series):
        return tuple(_MAPPED_CHUNK if axis in "YX" else 1 for axis in series.axes)
    keyframe = series.keyframe
    lengths = {"Y": keyframe.tilelength or keyframe.rowsperstrip, "X": keyframe.tilewidth}
    return tuple(
        (lengths[axis] or length) if axis in lengths else 1
        for axis, length in zip(series.axes, series.shape, strict=True)
    )


def _reader(series: Any, position: tuple[int, ...]) -> Callable[[Window], np.ndarray]:
    lock = threading.Lock()

    @cache
    def decoder() -> Any:
        from .tiff_store import as_zarr

        return as_zarr(series)

    def read(window: Window) -> np.ndarray:
        index = _at(series, position, window)
        if _is_mapped(series):
            # Mapping afresh each time keeps the pages that were read out of the process's memory.
            dtype = series.dtype.newbyteorder(series.parent.byteorder)
            path = series.keyframe.parent.filehandle.path
            mapped = np.memmap(path, dtype, "r", series.dataoffset, series.shape)
            return np.array(mapped[index], series.dtype)
        with lock:
            if math.prod(part.stop - part.start for part in window) == series.size:
                return series.asarray()[index]
            array = decoder()
        return array[index]

    return read
