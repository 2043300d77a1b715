"""Reading any window of a TIFF series, with no file left open."""

import itertools
import math
from collections.abc import Callable
from contextlib import closing, nullcontext
from typing import Any

import numpy as np

from ..engine.grid import extent
from .container import Window, overlap

# Pixels that one thread decodes at a time.
_BATCH_PIXELS = 2**20


def page_numbers(series: Any) -> np.ndarray:
    """The page of each plane of a series. The axes within a page have length 1."""
    outer = series.size // series.keyframe.size
    split = next(i for i in range(series.ndim + 1) if math.prod(series.shape[:i]) >= outer)
    return np.arange(outer).reshape(series.shape[:split] + (1,) * (series.ndim - split))


def reader(series: Any) -> Callable[[Window], np.ndarray]:
    """What gives the pixels of a window of the whole series."""
    read = _decoder(series) if series.dataoffset is None else _mapper(series)
    return read if series.transform is None else lambda window: series.transform(read(window))


def _mapper(series: Any) -> Callable[[Window], np.ndarray]:
    owner, dtype = series.keyframe.parent, series.keyframe.dtype
    path, stored = owner.filehandle.path, dtype.newbyteorder(owner.byteorder)
    offset, shape = series.dataoffset, series.shape
    # Mapping afresh each time keeps the pages that were read out of the process's memory.
    return lambda window: np.array(np.memmap(path, stored, "r", offset, shape)[window], dtype)


def _decoder(series: Any) -> Callable[[Window], np.ndarray]:
    pages, numbers, keyframe = list(series), page_numbers(series), series.keyframe
    within = [n > 1 and count == 1 for n, count in zip(series.shape, numbers.shape, strict=True)]
    for own in {id(page.keyframe): page.keyframe for page in pages if page is not None}.values():
        _prepare(own)

    def read(window: Window) -> np.ndarray:
        from ..engine.threads import thread_map

        inner = iter(itertools.compress(window, within))
        # A page is always (sample, depth, row, column, sample) to its decoder.
        box = tuple(next(inner) if n > 1 else slice(0, 1) for n in keyframe.shaped)
        outer = [slice(None) if inside else w for w, inside in zip(window, within, strict=True)]
        chosen = numbers[tuple(outer)].ravel().tolist()
        planes = np.full((len(chosen), *extent(box)), keyframe.nodata, keyframe.dtype)
        batches = [
            (pages[number], segments, box, plane)
            for number, plane in zip(chosen, planes, strict=True)
            for segments in _segments(pages[number].keyframe, box)
        ]
        for _ in thread_map(lambda batch: _decode(*batch), batches):
            pass
        return planes.reshape(extent(window))

    return read


def _prepare(keyframe: Any) -> None:
    """Have tifffile make its decoder now, since for JPEG it looks into the file to do so."""
    handle = keyframe.parent.filehandle
    with closing(handle) if handle.closed else nullcontext():
        handle.open()
        keyframe.decode  # noqa: B018 (it is cached)


def _segments(keyframe: Any, box: Window) -> list[list[int]]:
    """The numbers of the tiles or strips that a box touches, in batches."""
    tile = (keyframe.tiledepth, keyframe.tilelength, keyframe.tilewidth)
    strip = (1, keyframe.rowsperstrip or keyframe.imagelength, keyframe.imagewidth)
    sides = (1, *(tile if keyframe.is_tiled else strip))
    counts = [math.ceil(n / side) for n, side in zip(keyframe.shaped, sides, strict=False)]
    spans = [range(p.start // s, math.ceil(p.stop / s)) for p, s in zip(box, sides, strict=False)]
    found = np.ravel_multi_index(np.ix_(*spans), counts).ravel().tolist()
    size = max(1, _BATCH_PIXELS // math.prod(sides))
    return [found[start : start + size] for start in range(0, len(found), size)]


def _decode(page: Any, segments: list[int], box: Window, plane: np.ndarray) -> None:
    keyframe = page.keyframe
    tables = {"jpegtables": page.jpegtables, "jpegheader": keyframe.jpegheader}
    with open(page.parent.filehandle.path, "rb") as file:
        for number in segments:
            # A sparse file leaves out the tiles that hold nothing.
            if page.dataoffsets[number] and page.databytecounts[number]:
                file.seek(page.dataoffsets[number])
                data = file.read(page.databytecounts[number])
                pixels, corner, _ = keyframe.decode(data, number, **tables)
                here, there = overlap(box, corner, (1, *pixels.shape))
                plane[here] = pixels[None][there]
