"""From numbered objects to a table. docs/objects.md defines the columns."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.grid import Shape
from ..engine.runs import covariances
from ..inputs.source import Source
from ..progress import Callback, Progress
from ..tiling.chunks import Arrays, Chunk
from .grids import beside_excluded, chunks_of, grid_of, on_grid, pixel_size, read_labels
from .relations import count_children, find_parents, overlaps
from .sums import DIRECTIONS, Sums, combine, sum_chunk

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, np.ndarray]

_KEYS = ["frame", "label"]
# The columns that are 0, and not missing, where there are no pixels.
_SIZES = ("pixels", "area", "volume", "sum_")
_LEVELS = ("mean_", "sd_", "min_", "max_")


def measure_objects(
    objects: Any,
    image: Any = None,
    *,
    cells: Any = None,
    children: Any = None,
    parents: Any = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    progress: Callback | None = None,
) -> "pd.DataFrame":
    """The size, place, shape and raw intensities of each object.

    Parameters
    ----------
    objects : NumPy, dask or zarr array, or a Labels layer
        Whole numbers, with 0 for the background. They need not be consecutive.
    image : optional
        What `segment` takes, or its result, on the objects' grid. Lazy data is read chunk by chunk.
    cells : labels, optional
        What `grow_objects` made of the objects. Each row then also has its whole cell, in columns
        that start with ``cell_``, and the cell without the object, in ``cytoplasm_``.
    children : labels, optional
        Such as spots. Adds ``n_children``: a child counts for the object that holds most of it.
    parents : labels, optional
        Adds ``parent``: the one that holds most of the object, or 0 if none holds any.
    axes, spacing : optional
        As for `segment`: the image's, or the objects' if there is no image.
    progress : callable, optional
        ``progress(fraction, stage)``. Returning False raises `Cancelled`.

    Returns
    -------
    pandas.DataFrame
        A row for each object, and for each frame of a series.
    """
    import pandas as pd

    source = grid_of(objects, image, axes, spacing)
    given = {"objects": objects, "cells": cells, "children": children, "parents": parents}
    arrays = {name: on_grid(a, source, name) for name, a in given.items() if a is not None}
    arrays |= source.arrays if image is not None else {}
    margin = (1, 1, 1) if source.shape[0] == 1 or "mask" in arrays else (0, 0, 0)
    chunks = chunks_of(source, arrays, margin)
    task = partial(_measure_chunk, source.shape, source.n_channels)
    parts = chunks.map(task, arrays, Progress(progress), "Measuring the objects")
    found = {name: chunks.by_frame([part[name] for part in parts]) for name in parts[0]}
    names = source.channel_names if image is not None else ()
    table = _columns(found["objects"], source, names)
    if cells is not None:
        for prefix, name in (("cell_", "cells"), ("cytoplasm_", "cytoplasm")):
            table |= _compartment(table, _columns(found[name], source, names), prefix)
    ends = np.searchsorted(table["frame"], range(1, source.n_frames))
    labels = np.split(table["label"], ends)
    if children is not None:
        table["n_children"] = np.concatenate(list(map(count_children, labels, found["children"])))
    if parents is not None:
        table["parent"] = np.concatenate(list(map(find_parents, labels, found["parents"])))
    if "T" not in source.image.axes:
        del table["frame"]
    return pd.DataFrame(table)


def _measure_chunk(shape: Shape, n_channels: int, chunk: Chunk, arrays: Arrays) -> dict[str, Any]:
    """The sums of each kind of region, and the overlaps of children with parents."""
    image = chunk.read(arrays["pixels"], chunk.box)[:n_channels] if "pixels" in arrays else ()
    objects, edge = read_labels(chunk, arrays["objects"]), beside_excluded(chunk, arrays)
    regions = {"objects": objects}
    if "cells" in arrays:
        cells = read_labels(chunk, arrays["cells"])
        regions |= {"cells": cells, "cytoplasm": np.where(objects != 0, 0, cells)}
    found: dict[str, Any] = {
        name: sum_chunk(shape, chunk, labels, list(image), edge) for name, labels in regions.items()
    }
    own = objects[chunk.core]
    if "children" in arrays:
        found["children"] = overlaps(read_labels(chunk, arrays["children"])[chunk.core], own)
    if "parents" in arrays:
        found["parents"] = overlaps(own, read_labels(chunk, arrays["parents"])[chunk.core])
    return found


def _columns(parts: list[list[Sums]], source: Source, names: tuple[str, ...]) -> Columns:
    frames = list(map(combine, parts))
    sums = Sums(*(np.concatenate(field, -1) for field in zip(*frames, strict=True)))
    frame = np.repeat(range(len(frames)), [len(f.labels) for f in frames])
    keys = {"frame": frame, "label": sums.labels}
    return keys | _geometry(sums, source) | _intensities(sums, names)


def _compartment(objects: Columns, found: Columns, prefix: str) -> Columns:
    """A compartment's columns, on the objects' rows.

    A cell has every column. The cytoplasm, whose outline is the other two's, has no shape.
    """
    import pandas as pd

    own, wanted = (pd.MultiIndex.from_arrays([c[k] for k in _KEYS]) for c in (found, objects))
    rows, columns = own.get_indexer(wanted), {}
    for name, values in found.items():
        if name not in _KEYS and (prefix == "cell_" or name.startswith(_SIZES + _LEVELS)):
            # Row -1 is that of an object which has no such pixels.
            none = np.zeros(1, values.dtype) if name.startswith((*_SIZES, "touches")) else np.nan
            columns[prefix + name] = np.append(values, none)[rows]
    return columns


def _geometry(sums: Sums, source: Source) -> Columns:
    deep, unit = source.shape[0] > 1, source.image.spacing and source.image.unit
    space, length = slice(int(not deep), 3), f"_{unit}" if unit else ""
    sizes, pixels = np.array(source.sizes), sums.moments[0, 0]
    size = pixels * pixel_size(source)
    columns = {
        "pixels": pixels.astype(np.int64),
        ("volume" if deep else "area") + (f"{length}{2 + deep}" if unit else ""): size,
    }
    centres = dict(zip("zyx"[space], (sums.moments[0, 1:] / pixels)[space], strict=True))
    columns |= {f"centroid_{axis}": centre for axis, centre in centres.items()}
    if unit:
        scaled = zip(centres.items(), sizes[space], strict=True)
        columns |= {f"centroid_{axis}{length}": centre * side for (axis, centre), side in scaled}
    spread = (covariances(sums.moments) * np.outer(sizes, sizes))[:, space, space]
    # A solid ellipse is 4 deviations long, and an ellipsoid twice the root of 5.
    widths = 2 * np.sqrt((4 + deep) * np.linalg.eigvalsh(spread).clip(0))
    columns |= {
        f"diameter{length}": (size * (6 if deep else 4) / math.pi) ** (1 / (2 + deep)),
        f"major_axis{length}": widths[:, -1],
        f"minor_axis{length}": widths[:, 0],
        "eccentricity": np.sqrt(1 - (widths[:, 0] / widths[:, -1]) ** 2),
    }
    if not deep:
        perimeter = _crofton_weights(sizes[1:]) @ (2 * (pixels - sums.pairs))
        columns[f"perimeter{length}"] = perimeter
        columns["circularity"] = np.minimum(4 * math.pi * size / perimeter**2, 1)
    return columns | {"touches_border": sums.at_border}


def _crofton_weights(sizes: np.ndarray) -> np.ndarray:
    """The length that a crossing stands for: half the lines' gap, times their share of angle."""
    steps = np.multiply(DIRECTIONS, sizes)
    angles = np.arctan2(*steps.T)
    shares = (np.roll(angles, -1) - np.roll(angles, 1)) % math.pi / 2
    return shares * sizes.prod() / np.hypot(*steps.T) / 2


def _intensities(sums: Sums, names: tuple[str, ...]) -> Columns:
    counts = np.where(sums.counts > 0, sums.counts, np.nan)
    statistics = {
        "mean": sums.totals / counts,
        "sd": np.sqrt(sums.scatter / counts),
        "min": sums.lows,
        "max": sums.highs,
        "sum": sums.totals,
    }
    return {
        f"{statistic}_{name}": values[channel]
        for channel, name in enumerate(names)
        for statistic, values in statistics.items()
    }
