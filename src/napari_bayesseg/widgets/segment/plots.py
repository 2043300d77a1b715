"""The plots: the score curve, the histogram and the classes over time."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import pyqtgraph as pg

from ..common.controls import GREY
from ..common.plot import Plot

MARK = "#e8705f"
SCORE_COLOURS = {"H_s": "#4c9be8", "MDL": "#e0a63c"}


def draw_scores(plot: Plot, scores: pd.DataFrame) -> None:
    """Each score against the class count, with a ring round the chosen count."""
    names = [name for name in SCORE_COLOURS if name in scores and scores[name].notna().any()]
    counts, chosen = scores["n_classes"].to_numpy(), scores["chosen"].to_numpy(bool)
    curves = []
    for name in names:
        values = scores[name].to_numpy(float)
        values = np.where(np.isfinite(values), values, np.nan)
        if len(names) > 1:  # the two scores are on unrelated scales
            values = (values - np.nanmin(values)) / (np.nanmax(values) - np.nanmin(values) or 1)
        line = {"pen": SCORE_COLOURS[name], "connect": "finite"}
        curves += [
            {"x": counts, "y": values, **line, **_dots(5, SCORE_COLOURS[name], None)},
            {"x": counts[chosen], "y": values[chosen], **_dots(13, None, pg.mkPen(MARK, width=2))},
        ]
    plot.draw(curves, "classes", "")
    coloured = [f'<span style="color: {SCORE_COLOURS[name]}">{name}</span>' for name in names]
    plot.setLabel("left", ", ".join(coloured))
    plot.getAxis("left").setTicks([])
    plot.getAxis("bottom").setTicks([[(int(count), str(count)) for count in counts]])


def draw_histogram(plot: Plot, histogram: pd.DataFrame, colours: Mapping[int, str]) -> None:
    """The pixel counts in grey under each fitted class, on a scale that shows rare classes."""
    values = histogram["value"].to_numpy(float)
    pixels = np.log10(1 + histogram["pixels"].to_numpy(float))
    curves = [{"x": values, "y": pixels, "pen": GREY, "fillLevel": 0, "fillBrush": GREY + "60"}]
    for label, colour in colours.items():
        fitted = np.log10(1 + histogram[label].to_numpy(float))
        curves.append({"x": values, "y": fitted, "pen": pg.mkPen(colour, width=2)})
    plot.draw(curves, "intensity", "pixels")
    plot.getAxis("left").setTicks([[(np.log10(1 + 10**n), f"1e{n}") for n in range(1, 13)]])


def draw_series(plot: Plot, classes: pd.DataFrame, name: str, colours: Mapping[int, str]) -> None:
    """One column of the class table against the frame, with a line for each class."""
    curves = []
    for label, colour in colours.items():
        rows = classes[classes["label"] == label]
        x, y = rows["frame"].to_numpy(float), rows[name].to_numpy(float)
        curves.append({"x": x, "y": y, "pen": colour, "connect": "finite"})
    plot.draw(curves, "frame", name)


def _dots(size: int, fill: Any, outline: Any) -> dict[str, Any]:
    return {"symbol": "o", "symbolSize": size, "symbolBrush": fill, "symbolPen": outline}
