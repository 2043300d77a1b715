"""From numbered objects to a table. docs/objects.md defines the columns."""

import math
from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.runs import covariances
from ..errors import InputError
from ..inputs.convert import as_array, is_layer
from ..inputs.image import Image
from ..inputs.source import Source
from ..progress import Callback, Progress
from ..result import Segmentation
from .chunks import Chunks
from .grids import as_labels_image, canonical, pixel_size
from .sums import DIRECTIONS, Sums, combine, sum_chunk

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[str, np.ndarray]


def measure_objects(
    objects: Any,
    image: Any = None,
    *,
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

    source, labels = _sources(objects, image, axes, spacing)
    arrays = [canonical(labels)]
    if image is not None:
        arrays.append(canonical(source.image)[:, : source.n_channels])
    chunks = Chunks(source.n_frames, source.shape, (0, 0, 0) if source.shape[0] > 1 else (0, 1, 1))
    task, step = partial(sum_chunk, source.shape), chunks.per_frame
    parts = chunks.map(task, arrays, Progress(progress), "Measuring the objects")
    frames = [combine(parts[i : i + step]) for i in range(0, len(parts), step)]
    sums = Sums(*(np.concatenate(field, -1) for field in zip(*frames, strict=True)))
    columns = {"label": sums.labels} | _geometry(sums, source)
    if image is not None:
        columns |= _intensities(sums, source.channel_names)
    if "T" in labels.axes:
        columns = {
            "frame": np.repeat(range(len(frames)), [len(f.labels) for f in frames])
        } | columns
    return pd.DataFrame(columns)


def _sources(objects: Any, image: Any, axes: str | None, spacing: Any) -> tuple[Source, Image]:
    """The image, or else the objects, as what holds the calibration; and the objects."""
    if isinstance(objects, Segmentation):
        raise InputError("The objects are a result of `segment`. Pass it to label_objects first.")
    if image is None:
        labels = as_labels_image(objects, axes, spacing)
        return Source(labels), labels
    source = Source.of(image.image if isinstance(image, Segmentation) else image, axes, spacing)
    data = objects.data if isinstance(objects, Image) or is_layer(objects) else objects
    data = as_array(data, "`objects`")
    if data.shape != source.image.label_shape:
        raise InputError(
            f"The objects have shape {data.shape}, but the image, with axes {source.image.axes}, "
            f"needs {source.image.label_shape}. Check `axes`, and that the two belong together."
        )
    return source, Image(data, source.image.label_axes)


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
