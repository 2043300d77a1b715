"""From a result or a mask to numbered objects. See docs/objects.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from ..engine.filters import TRUNCATE
from ..engine.grid import Shape
from ..engine.threads import in_bands
from ..errors import InputError, require_memory
from ..inputs.image import Image
from ..inputs.source import Source
from ..inputs.windows import Windows
from ..progress import Callback, Progress
from ..result import Segmentation
from ..tiling.chunks import Arrays, Chunk, Chunks
from . import grids, grouping
from .graph import Piece, flood, join
from .packing import computed_once
from .relief import SMOOTHING, Relief
from .settings import ObjectSettings

# Shares of the progress bar at which the mask is ready, and at which its basins are.
_MASK_DONE, _BASINS_DONE = 0.4, 0.9
# A limit that is a whole number of pixels must keep that size, in spite of rounding.
_ROUNDING = 1e-9


def label_objects(
    source: Any,
    *,
    classes: int | Sequence[int] | None = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    progress: Callback | None = None,
    **settings: Any,
) -> Any:
    """Number the separate objects of a result's foreground, of some classes, or of a mask.

    Parameters
    ----------
    source : Segmentation, or a NumPy, dask or zarr array
        A result is split at dark seams in its image as well as at necks. An array holds booleans
        or labels, and two values above 0 are never joined. Numbered objects from another tool
        keep their outlines and their order.
    classes : label or labels, optional
        Make objects of these classes together, and not of the foreground.
    axes, spacing : optional
        As for `segment`. A result brings its own.
    progress : callable, optional
        ``progress(fraction, stage)``. Returning False raises `Cancelled`.
    **settings
        ``diameter``, ``split_touching``, ``fill_holes``, ``min_size``, ``max_size`` and
        ``border``: see `ObjectSettings`.

    Returns
    -------
    int32 array of the mask's shape
        0 on the background, and 1 to N in each frame, in the order of the objects' first pixels.
        A lazy mask is computed now, to join objects across chunks, and gives lazy labels.
    """
    options, report = ObjectSettings.from_keywords(settings), Progress(progress)
    reading = report.part(0, _MASK_DONE)
    mask = _mask(source, classes, axes, spacing, reading)
    grid, data = Source(mask), computed_once(mask.data, mask.axes, reading, "Computing the mask")
    arrays, n_channels = {"values": Windows.of(data, mask.axes)}, 0
    if isinstance(source, Segmentation):
        under = grids.grid_of(None, source, None if mask.axes == source.axes else axes, None)
        n_channels = under.n_channels * (source.features == "intensity")
        arrays |= {name: a for name, a in under.arrays.items() if n_channels or name == "mask"}
    reach = grids.reach_between_chunks(grid, grids.in_pixels(options.diameter or 0, grid))
    margin = grids.margin_of(grid, reach + TRUNCATE * SMOOTHING + 1)
    chunks = Chunks(grid.n_frames, grids.chunks_of(grid, {}, margin).sides, margin, grid.lazy)
    basins = _Basins(Relief(options, grid.spacing, reach), grid.shape, n_channels)
    if not grid.lazy:
        require_memory(4 * math.prod(data.shape), "The objects")
    out = None if grid.lazy else np.empty((grid.n_frames, *grid.shape), np.int32)
    finding = report.part(_MASK_DONE, _BASINS_DONE)
    pieces = chunks.map(partial(_survey, basins, out), arrays, finding, "Finding objects")
    lookups = _lookups(pieces, chunks, grid, options, report.part(_BASINS_DONE, 1))
    if out is None:
        paint = partial(_paint, basins, lookups)
        return grid.restore(chunks.array(paint, arrays, report, "objects", np.int32))

    def relabel(chunk: Chunk, _: Arrays) -> None:
        part = out[chunk.frame][chunk.box]

        def band(start: int, stop: int) -> None:
            part[:, start:stop] = lookups[chunk.number].take(part[:, start:stop], mode="clip")

        in_bands(band, part.shape[1], part.size)

    chunks.map(relabel, {}, report.part(1, 1), "Numbering the objects")
    return grid.restore(out)


def _mask(source: Any, classes: Any, axes: str | None, spacing: Any, progress: Progress) -> Image:
    chosen = None if classes is None else np.ravel(classes).tolist()
    if chosen is not None and not (chosen and all(isinstance(label, int) for label in chosen)):
        raise InputError(f"`classes` is {classes!r}, but it must be a label or a list of labels.")
    if isinstance(source, Segmentation):
        present = [info.label for info in source.model.classes]
        if chosen is not None and not set(chosen) <= set(present):
            raise InputError(f"`classes` is {classes!r}, but it must name some of {present}.")
        if chosen is None:
            source.compute("foreground", progress=progress)
        data = source.foreground if chosen is None else source.labels
        # The axes of the image are accepted too, since they are what `segment` was given.
        axes = None if axes == source.image.axes else axes
        source = Image(data, source.axes, source.spacing, source.unit)
    image = grids.as_labels_image(source, axes, spacing)
    if chosen is None:
        return image
    return Image(np.isin(image.data, chosen), image.axes, image.spacing, image.unit)


@dataclass(frozen=True)
class _Basins:
    """Floods a chunk, with the help of the image's first `n_channels` if there are any."""

    relief: Relief
    shape: Shape
    n_channels: int

    def __call__(self, chunk: Chunk, arrays: Arrays) -> tuple[np.ndarray, Piece]:
        values = _checked(grids.read_labels(chunk, arrays["values"]))
        image = chunk.read(arrays["pixels"])[: self.n_channels] if self.n_channels else None
        edge = grids.beside_excluded(chunk, arrays)
        return flood(self.relief, self.shape, chunk, values, image, edge)


def _checked(values: np.ndarray) -> np.ndarray:
    """A window as booleans, or as labels with 0 for the background."""
    if values.dtype.kind == "f" and (values > np.floor(values)).any():
        raise InputError(
            "The mask holds fractions, but it needs booleans or labels. Segment the image first, "
            "and pass the result."
        )
    if values.dtype == bool:
        return np.ascontiguousarray(values)
    values = np.ascontiguousarray(np.fmax(values, 0))
    if (top := values.max()) >= 2**31:
        if ((values > 0) & (values < top)).any():
            raise InputError(
                f"The labels run up to {top}, but the limit is {2**31 - 1}. Renumber them."
            )
        return values > 0
    return values


def _survey(basins: _Basins, out: np.ndarray | None, chunk: Chunk, arrays: Arrays) -> Piece:
    found, piece = basins(chunk, arrays)
    if out is not None:
        out[chunk.frame][chunk.box] = found
    return piece


def _paint(basins: _Basins, lookups: list[np.ndarray], chunk: Chunk, arrays: Arrays) -> np.ndarray:
    found, piece = basins(chunk, arrays)
    if len(piece.graph.pixels) != len(lookups[chunk.number]):
        raise InputError(
            "The mask or its image has changed since the objects were found. Call label_objects "
            "again, on data that is saved or held in memory."
        )
    return lookups[chunk.number].take(found)


def _lookups(
    pieces: list[Piece], chunks: Chunks, grid: Source, settings: ObjectSettings, progress: Progress
) -> list[np.ndarray]:
    """For each chunk, the label of each basin. One typical object serves all frames."""
    frames, split, pixel = chunks.by_frame(pieces), settings.split_touching, grids.pixel_size(grid)
    graphs = [join(frame, chunks.counts) for frame in frames]
    numbered = grid.image.data.dtype != bool and grouping.are_numbered_objects(graphs)
    typical = grouping.typical_object(graphs, split)
    if settings.diameter is not None:
        typical = typical._replace(pixels=_ball(settings.diameter, grid))
    narrow = _ball(grouping.SPECK_WIDTH * min(grid.sizes[1:]), grid)
    most = math.inf if settings.max_size is None else settings.max_size / pixel
    sizes = (settings.min_size or 0) / pixel * (1 - _ROUNDING), most * (1 + _ROUNDING)
    lookups: list[np.ndarray] = []
    for frame, graph in zip(frames, graphs, strict=True):
        progress(len(lookups) / len(pieces), "Splitting objects")
        if numbered:
            group, order = grouping.group_values(graph), graph.zones
        else:
            group, order = grouping.group_basins(graph, typical.pixels, split), graph.first
        automatic = settings.min_size is None and not numbered
        dropped = automatic and grouping.specks(graph, group, typical, narrow)
        labels = grouping.number_objects(graph, group, dropped, sizes, settings.border, order)
        lookups += np.split(labels, np.cumsum([len(p.graph.pixels) for p in frame[:-1]], dtype=int))
    return lookups


def _ball(diameter: float, grid: Source) -> float:
    """The pixels in a disc, or in a stack a sphere."""
    deep = grid.shape[0] > 1
    return math.pi / (6 if deep else 4) * diameter ** (2 + deep) / grids.pixel_size(grid)
