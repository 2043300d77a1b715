"""Kinds of object, found once over a whole plate so that its fields compare."""

import csv
import io
from dataclasses import replace

import numpy as np
import pandas as pd

from ..objects.analysis import kind_columns
from ..objects.classify import classify_objects
from ..objects.settings import AnalysisSettings
from .records import Record


def with_kinds(records: list[Record], settings: AnalysisSettings) -> list[Record]:
    """The records with each object's kind, and each image's share above the lowest kind.

    They are not saved so: when images are added, the kinds are found again over all of them.
    """
    tables = {record.name: _values(record, settings) for record in records if record.objects}
    if not tables:
        return records
    plate = pd.DataFrame(np.concatenate(list(tables.values())))
    kinds = classify_objects(plate, list(plate), n_kinds=settings.n_kinds)
    ends = np.cumsum([len(values) for values in tables.values()])
    shares = dict(zip(tables, np.split(kinds, ends[:-1]), strict=True))
    return [_classified(r, shares[r.name]) if r.name in shares else r for r in records]


def _values(record: Record, settings: AnalysisSettings) -> np.ndarray:
    """(object, column): the numbers that decide the kinds."""
    table = pd.read_csv(io.StringIO(record.objects), low_memory=False)
    return table[kind_columns(table, settings)].to_numpy(float)


def _classified(record: Record, kinds: np.ndarray) -> Record:
    text, rows = io.StringIO(newline=""), csv.reader(io.StringIO(record.objects, newline=""))
    cells = zip(rows, ["kind", *kinds.tolist()], strict=True)
    csv.writer(text).writerows([*row, kind] for row, kind in cells)
    positive, known = int(np.sum(kinds > 1)), int(np.sum(kinds > 0))
    percent = round(100 * positive / known, 4) if known else None
    items = list(record.row.items())
    place = list(record.row).index("misfit")
    items[place:place] = [("n_positive", positive), ("percent_positive", percent)]
    return replace(record, row=dict(items), objects=text.getvalue())
