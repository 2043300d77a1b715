"""Saving labels and tables. Every write is atomic."""

import csv
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ..errors import InputError
from ..inputs.axes import arrange
from ..inputs.image import MICROMETRE, Image, default_axes
from ..progress import Callback, Progress
from .atomic import PathLike, absolute, atomic_write
from .container import calibration, tidy
from .labels import LabelImage, is_ours

# A spreadsheet runs a cell that starts with one of these as a formula.
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
# Enough digits for any measurement and for exact sums of 16-bit pixels, without rounding noise.
_FLOAT_FORMAT = "%.12g"


def write_labels(
    labels: Any,
    path: PathLike,
    *,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    unit: str | None = None,
    like: Any = None,
    overwrite: bool = False,
    progress: Callback | None = None,
) -> Path:
    """Save labels as OME-TIFF (``.ome.tif``) or as OME-Zarr with a pyramid (``.ome.zarr``).

    Parameters
    ----------
    labels : Segmentation, or an integer or boolean array
        A result brings its axes, pixel size, place and class names. A dask array is written
        chunk by chunk, on the active cluster if there is one.
    path : str or Path
    axes : str, optional
        Letters of ``TZYX``. They are written in that order, as both formats ask.
    spacing : sequence of float, optional
        Pixel size for each of Z, Y and X that is present, in the order of `axes`.
    unit : str, optional
        The unit of `spacing`. Micrometres, unless a result says otherwise.
    like : Segmentation or Image, optional
        What an array of labels lies over. It gives the axes, the pixel size and the place.
    overwrite : bool
        Replace a file that is not labels saved earlier. By default that is refused, so that a slip
        in a name cannot destroy an image.
    progress : callable, optional
    """
    path = absolute(path)
    if path.suffix.lower() not in (".tif", ".tiff", ".zarr"):
        raise InputError(f"Labels cannot be saved as {path.name}. End it in .ome.tif or .ome.zarr.")
    if not overwrite and _holds_data(path) and not is_ours(path):
        raise InputError(
            f"{path} exists and is not labels saved earlier, so it may be an image. Choose another "
            "name, or pass overwrite=True."
        )
    prepared = _prepare(labels, like, axes, spacing, unit)
    with atomic_write(path) as partial:
        prepared.write(partial, Progress(progress))
    return path


def write_table(table: pd.DataFrame, path: PathLike) -> Path:
    """Save a table as CSV, with no index, so that a spreadsheet shows its text as text."""
    return write_csv([as_csv(table)], path)


def as_csv(table: pd.DataFrame | Mapping[str, Any]) -> str:
    """Columns as CSV. In a mapping, a value that is not a column fills one.

    Text that a spreadsheet would run gets a leading apostrophe.
    """
    named = list(table.items())
    n_rows = max((len(column) for _, column in named if np.ndim(column)), default=1)
    text = io.StringIO(newline="")
    writer = csv.writer(text)
    writer.writerow(_cell(name) for name, _ in named)
    writer.writerows(zip(*(_cells(column, n_rows) for _, column in named), strict=True))
    return text.getvalue()


def write_csv(parts: Sequence[str], path: PathLike) -> Path:
    """Join the rows of tables made by `as_csv` into one file. Their columns may differ."""
    path = absolute(path)
    if path.suffix.lower() != ".csv" and _holds_data(path):
        raise InputError(f"{path} exists and is not a table. Choose a name that ends in .csv.")
    headers = [next(csv.reader(io.StringIO(part, newline="")), []) for part in parts]
    columns = _merged(headers)
    # Excel needs a byte-order mark to show accents, and some other programs trip over one.
    encoding = "utf-8" if all(part.isascii() for part in parts) else "utf-8-sig"
    with (
        atomic_write(path) as partial,
        partial.open("w", encoding=encoding, errors="backslashreplace", newline="") as file,
    ):
        writer = csv.DictWriter(file, columns)
        csv.writer(file).writerow(columns)
        for header, part in zip(headers, parts, strict=True):
            if header == columns and not any("\r\n" in name for name in header):
                file.write(part.partition("\r\n")[2])
            else:
                writer.writerows(csv.DictReader(io.StringIO(part, newline="")))
    return path


def _merged(headers: Iterable[list[str]]) -> list[str]:
    """Every column, each new one placed after the one that it follows in its own table."""
    columns: list[str] = []
    for header in dict.fromkeys(map(tuple, headers)):
        place = 0
        for name in header:
            if name not in columns:
                columns.insert(place, name)
            place = columns.index(name) + 1
    return columns


def _cells(column: Any, n_rows: int) -> list[Any]:
    if not np.ndim(column):
        return [_cell(column)] * n_rows
    values = column.tolist()
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        # No text can be here, and tables of objects hold millions of these cells.
        is_float = column.dtype.kind == "f"
        return ["" if v != v else _FLOAT_FORMAT % v for v in values] if is_float else values
    return list(map(_cell, values))


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if value.lstrip(" ").startswith(_FORMULA_STARTS) else value
    return "" if pd.isna(value) is True else value


def _holds_data(path: Path) -> bool:
    try:
        return any(path.iterdir()) if path.is_dir() else path.stat().st_size > 0
    except OSError:
        return False


def _prepare(
    labels: Any, like: Any, axes: str | None, spacing: Any, unit: str | None
) -> LabelImage:
    classes = ()
    if hasattr(labels, "model"):
        labels, like, classes = labels.labels, like or labels, labels.model.classes
    if not hasattr(labels, "dask"):
        labels = np.asarray(labels)
    if labels.dtype.kind not in "biu" or labels.size == 0:
        raise InputError(
            f"The labels are {labels.dtype} with shape {labels.shape}, but they must be whole "
            "numbers or a mask, with at least one pixel."
        )
    image = _placed(labels, like, axes, spacing, unit)
    if image.label_axes != image.axes:
        raise InputError(
            f"The axes are {image.axes}, but labels have only T, Z, Y and X. Set `axes`."
        )
    order = "".join(axis for axis in "TZYX" if axis in image.axes)
    grid = {axis: image.coordinates(axis) for axis in order}
    return LabelImage(arrange(_storable(labels), image.axes, order), order, grid, tuple(classes))


def _placed(labels: Any, like: Any, axes: str | None, spacing: Any, unit: str | None) -> Image:
    """The labels as an image whose `spacing` is in micrometres, or else has no unit."""
    under = getattr(like, "image", like)
    if under is None:
        image = Image(labels, axes or default_axes(labels.shape), spacing, unit or MICROMETRE)
    elif not isinstance(under, Image) or (axes is None and under.label_shape != labels.shape):
        raise InputError(
            f"`like` must be a result or an Image whose labels have the shape {labels.shape}."
        )
    else:
        given = under.spacing if spacing is None else spacing
        image = Image(labels, axes or under.label_axes, given, grid=under.grid)
        image = replace(
            image, unit=unit or (under.unit if image.spacing == under.spacing else MICROMETRE)
        )
    factor = calibration(X=(1, image.unit)).get("X")
    if image.spacing is None or factor is None:
        return replace(image, unit=None)
    return replace(
        image, spacing=tuple(tidy(size * factor) for size in image.spacing), unit=MICROMETRE
    )


def _storable(labels: Any) -> Any:
    """Unsigned and at most 32 bits, as OME and Fiji need. In memory, the narrowest that fits."""
    if isinstance(labels, np.ndarray):
        return _unsigned(labels)
    dtype = np.dtype(f"u{min(labels.dtype.itemsize, 4)}")
    return labels if labels.dtype == dtype else labels.map_blocks(_unsigned, dtype, dtype=dtype)


def _unsigned(labels: np.ndarray, dtype: np.dtype | None = None) -> np.ndarray:
    low, high = int(labels.min(initial=0)), int(labels.max(initial=0))
    if low < 0 or high >= 2**32:
        raise InputError(f"The labels run from {low} to {high}, but must lie in 0 to {2**32 - 1}.")
    return labels.astype(dtype or np.min_scalar_type(high), copy=False)
