"""The kinds of object as the widget shows them: labels, a summary and a histogram."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from skimage.util import map_array

from ...objects.analysis import Analysis
from ..common.plot import Plot

# Blue for the lowest kind, and warm colours for those that count as positive.
KIND_COLOURS = ("#3d8bfd", "#ff7f2a", "#e83e8c", "#ffd23f", "#2ecc71", "#b07cff")
FEWEST_BINS, MOST_BINS = 20, 60


def kind_colours(table: pd.DataFrame) -> dict[int, str]:
    """The colour of each kind in a table of objects."""
    kinds = range(1, int(table["kind"].to_numpy().max(initial=0)) + 1)
    return {kind: KIND_COLOURS[(kind - 1) % len(KIND_COLOURS)] for kind in kinds}


def kind_labels(analysis: Analysis, axes: str) -> Any:
    """The objects, each with the number of its kind."""
    objects, table = analysis.objects, analysis.table
    if "T" not in axes:
        return _by_kind(objects, table)
    axis = axes.index("T")
    frames = enumerate(np.moveaxis(objects, axis, 0))
    return np.stack([_by_kind(x, table[table["frame"] == n]) for n, x in frames], axis)


def kind_table(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Each kind's count, its share of the objects that have a kind, and its median."""
    groups = table[table["kind"] > 0].groupby("kind")[column]
    counts = groups.size()
    columns = {"objects": counts, "percent": 100 * counts / counts.sum(), "median": groups.median()}
    return pd.DataFrame(columns).reset_index()


def kind_words(table: pd.DataFrame) -> str:
    """The percent positive, as a batch counts it."""
    kinds = table["kind"][table["kind"] > 0]
    if kinds.nunique() < 2:
        return "They are of one kind: all negative or all positive." * (len(kinds) > 1)
    return f"{100 * (kinds > 1).mean():.1f}% are positive (above kind 1)."


def draw_kinds(plot: Plot, table: pd.DataFrame, column: str) -> None:
    """The histogram of the column that decided the kinds, in their colours."""
    known = table[table["kind"] > 0]
    values, curves = known[column].to_numpy(float), []
    edges = np.histogram_bin_edges(values, np.clip(len(values) // 4, FEWEST_BINS, MOST_BINS))
    for kind, colour in kind_colours(table).items():
        counts = np.histogram(values[known["kind"] == kind], edges)[0]
        bars = {"x": np.repeat(edges, 2), "y": np.pad(np.repeat(counts, 2), 1)}
        curves.append({**bars, "pen": colour, "fillLevel": 0, "fillBrush": colour + "a0"})
    plot.draw(curves, column, "objects")


def _by_kind(objects: Any, rows: pd.DataFrame) -> Any:
    look_up = partial(_mapped, rows["label"].to_numpy(np.int64), rows["kind"].to_numpy(np.uint8))
    if isinstance(objects, np.ndarray):
        return look_up(objects)
    return objects.map_blocks(look_up, meta=np.empty((0,) * objects.ndim, np.uint8))


def _mapped(labels: np.ndarray, kinds: np.ndarray, objects: np.ndarray) -> np.ndarray:
    # map_array refuses arrays that are read-only, as those of pandas are.
    return map_array(objects.astype(np.int64), labels.copy(), kinds.copy())
