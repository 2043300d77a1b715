"""Kinds of object, such as negative and positive, counted as the classes of pixels are."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..engine.cells import gather
from ..errors import InputError
from ..methods.counting import Observations, score_counts
from .settings import checked

if TYPE_CHECKING:
    import pandas as pd

MOST_KINDS = 6
# No kind is narrower than this share of the deviation of all objects, nor than this share of its
# own value. A few objects that happen to agree are then not a kind.
LEAST_SPREAD, LEAST_RATIO = 0.1, 0.02
_CELL = 1e-3  # of the least spread: values that are closer are one


def classify_objects(
    table: "pd.DataFrame", columns: str | Sequence[str], *, n_kinds: int | None = None
) -> np.ndarray:
    """Sort the rows of a table into kinds, with no threshold to set.

    Parameters
    ----------
    table : pandas.DataFrame
        Such as that of `measure_objects`. Join the tables of a plate to give all the same kinds.
    columns : str, or list of str
        The numbers that the kinds differ in.
    n_kinds : int, optional
        Found from the table unless you set it. A negative control has one kind.

    Returns
    -------
    int array, with an entry for each row
        From 1, for the kind that is lowest in the first column. 0 where a value is missing.
    """
    n_kinds, names = checked("n_kinds", n_kinds, "n_kinds"), require_columns(table, columns)
    values = table[names].to_numpy(float, na_value=np.nan).T
    known = np.isfinite(values).all(0)
    kinds, values = known.astype(np.int64), values[:, known]
    distinct = np.unique(values, axis=1).shape[1]
    if n_kinds is not None and 0 < distinct < n_kinds:
        raise InputError(
            f"The objects have {distinct} distinct values, too few for {n_kinds} kinds. Lower "
            "`n_kinds`."
        )
    if distinct < 2:
        return kinds
    scaled, floors = zip(*(_scaled(v) for v in values if v.min() < v.max()), strict=True)
    floor = np.array(floors)
    units, cells = gather(
        np.array(scaled), np.ones(known.sum()), _CELL * np.sqrt(floor), len(kinds)
    )
    rows, _ = score_counts(Observations(units, floor, 0, 0), n_kinds or MOST_KINDS)
    chosen = max(rows) if n_kinds else min(rows, key=lambda count: rows[count].score)
    labels = rows[chosen].labels[cells]
    means = np.bincount(labels, values[0]) / np.bincount(labels)
    kinds[known] = 1 + np.argsort(np.argsort(means, kind="stable"))[labels]
    return kinds


def require_columns(table: "pd.DataFrame", columns: str | Sequence[str]) -> list[Any]:
    """The names as a list, if the table has numbers under each."""
    if not hasattr(table, "select_dtypes"):
        raise InputError("`table` must be a pandas table, such as that of measure_objects.")
    names = list(columns) if isinstance(columns, list | tuple) else [columns]
    empty = table.empty
    usable = [name for name, dtype in table.dtypes.items() if empty or dtype.kind in "biuf"]
    if not names or not all(isinstance(name, str | int) and name in usable for name in names):
        raise InputError(
            f"Kinds cannot be found by {columns!r}. Name one or more of the table's columns of "
            f"numbers: {', '.join(map(str, usable))}."
        )
    return names


def _scaled(values: np.ndarray) -> tuple[np.ndarray, float]:
    """A column with deviation 1, on a scale where kinds are about equally wide, and its floor."""
    if values.min() >= 0 and (values == np.round(values)).all() and np.median(values) < 50:
        # Small counts vary as Poisson's do, which by Anscombe's transform is with deviation 1.
        values, least = 2 * np.sqrt(values + 3 / 8), 0.5
    elif values.min() > 0:
        # Brightness and size vary in proportion to their value.
        values, least = np.log(values), LEAST_RATIO
    else:
        least = 0
    deviation = values.std() or 1.0
    return (values - values.mean()) / deviation, max(least / deviation, LEAST_SPREAD) ** 2
