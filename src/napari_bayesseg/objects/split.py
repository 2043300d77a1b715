"""From a result or a mask to numbered objects. See docs/objects.md."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ..engine.grid import Shape
from ..engine.threads import in_bands, thread_map
from ..errors import InputError, require_memory
from ..inputs.image import Image
from ..inputs.source import Source
from ..progress import Callback, Progress
from ..result import Segmentation
from . import grouping
from .chunks import Chunk, Chunks
from .graph import Piece, flood, join
from .grids import as_labels_image, canonical, pixel_size
from .relief import PLANE_REACH, VOLUME_REACH, Relief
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
        An array holds booleans or labels, and every pixel above 0 counts.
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
        A lazy mask is read once now, to join objects across chunks, and gives lazy labels.
    """
    options, report = ObjectSettings.from_keywords(settings), Progress(progress)
    grid = Source(_mask(source, classes, axes, spacing, report.part(0, _MASK_DONE)))
    mask = canonical(grid.image)
    relief, chunks = _plan(grid, options)
    if not grid.lazy:
        require_memory(4 * math.prod(mask.shape), "The objects")
    out = None if grid.lazy else np.empty((grid.n_frames, *grid.shape), np.int32)
    survey = partial(_survey, relief, grid.shape, out)
    pieces = chunks.map(survey, [mask], report.part(_MASK_DONE, _BASINS_DONE), "Finding objects")
    lookups = _lookups(pieces, chunks.per_frame, grid, options, report.part(_BASINS_DONE, 1))
    if out is None:
        return grid.restore(chunks.lazy_labels(partial(_paint, relief, grid.shape), mask, lookups))

    def relabel(index: int) -> None:
        basins = out[chunks.all[index].frame][chunks.all[index].box]

        def band(start: int, stop: int) -> None:
            basins[:, start:stop] = lookups[index].take(basins[:, start:stop], mode="clip")

        in_bands(band, basins.shape[1], basins.size)

    for _ in thread_map(relabel, range(len(lookups))):
        report(1, "Numbering the objects")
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
    image = as_labels_image(source, axes, spacing)
    if chosen is None:
        return image
    return Image(np.isin(image.data, chosen), image.axes, image.spacing, image.unit)


def _plan(grid: Source, settings: ObjectSettings) -> tuple[Relief, Chunks]:
    """A frame that is one chunk has no limit to the width of its objects and holes."""
    reach = VOLUME_REACH if grid.shape[0] > 1 else PLANE_REACH
    whole = max(np.multiply(grid.shape, grid.spacing))
    asked = (settings.diameter or 0) / min(grid.sizes[1:])
    relief = Relief(settings, grid.spacing, min(max(reach, asked), whole))
    chunks = Chunks(grid.n_frames, grid.shape, relief.margin)
    return (relief if chunks.per_frame > 1 else Relief(settings, grid.spacing, whole)), chunks


def _survey(
    relief: Relief, shape: Shape, out: np.ndarray | None, chunk: Chunk, window: np.ndarray
) -> Piece:
    basins, piece = flood(relief, shape, chunk, window)
    if out is not None:
        out[chunk.frame][chunk.box] = basins
    return piece


def _paint(
    relief: Relief, shape: Shape, chunk: Chunk, window: np.ndarray, lookup: np.ndarray
) -> np.ndarray:
    basins, piece = flood(relief, shape, chunk, window)
    if len(piece.graph.pixels) != len(lookup):
        raise InputError(
            "The mask has changed since its objects were found. Call label_objects again, on a "
            "mask that is saved or held in memory."
        )
    return lookup.take(basins)


def _lookups(
    pieces: list[Piece], per_frame: int, grid: Source, settings: ObjectSettings, progress: Progress
) -> list[np.ndarray]:
    """For each chunk, the label of each basin. One typical size serves all frames."""
    frames = [pieces[i : i + per_frame] for i in range(0, len(pieces), per_frame)]
    graphs, split = [join(frame) for frame in frames], settings.split_touching
    pixel = pixel_size(grid)
    if settings.diameter is None:
        typical = grouping.typical_size(graphs, split)
    else:
        typical = _ball(settings.diameter, grid)
    crumb = min(grouping.CRUMB * typical, _ball(grouping.CRUMB_WIDTH * min(grid.sizes[1:]), grid))
    least = crumb if settings.min_size is None else settings.min_size / pixel
    most = math.inf if settings.max_size is None else settings.max_size / pixel
    sizes = least * (1 - _ROUNDING), most * (1 + _ROUNDING)
    lookups: list[np.ndarray] = []
    for frame, graph in zip(frames, graphs, strict=True):
        progress(len(lookups) / len(pieces), "Splitting objects")
        group = grouping.group_basins(graph, typical, split)
        labels = grouping.number_objects(graph, group, sizes, settings.border)
        lookups += np.split(labels, np.cumsum([len(p.graph.pixels) for p in frame[:-1]], dtype=int))
    return lookups


def _ball(diameter: float, grid: Source) -> float:
    """The pixels in a disc, or in a stack a sphere."""
    deep = grid.shape[0] > 1
    return math.pi / (6 if deep else 4) * diameter ** (2 + deep) / pixel_size(grid)
