"""A result's numbers as pandas tables."""

import math
from typing import TYPE_CHECKING

import numpy as np

from .class_set import ClassSet
from .inputs.source import Source
from .tiling.quality import Check

if TYPE_CHECKING:
    import pandas as pd

_BINS = 128
_TAIL = 30  # deviations past which a Gaussian is nothing


def class_table(
    sums: np.ndarray, model: ClassSet, source: Source, checks: list[Check] | None
) -> "pd.DataFrame":
    """A row for each frame and class, from `Run.sums`. A series brings its `checks`."""
    import pandas as pd

    labels, pixels = model.classifier.labels, sums[:, :, 0, 0]
    counted = np.isin(labels, model.denominator_labels or labels)
    total = pixels[:, counted].sum(1, keepdims=True)
    columns = {
        "frame": np.arange(len(sums))[:, None],
        "label": np.array(labels),
        "name": np.array([info.name for info in model.classes], object),
        "pixels": pixels.astype(np.int64),
        "fraction": np.where(counted & (total > 0), pixels / np.maximum(total, 1), np.nan),
    }
    if source.image.spacing is not None:
        deep, unit = source.shape[0] > 1, source.image.unit
        name = ("volume" if deep else "area") + (f"_{unit}{2 + deep}" if unit else "")
        columns[name] = pixels * math.prod(source.sizes[0 if deep else 1 :])
    present = np.where(pixels > 0, 1, np.nan)
    for channel, name in enumerate(source.channel_names):
        columns[f"mean_{name}"] = present * sums[:, :, channel, 1]
        columns[f"sd_{name}"] = np.sqrt(np.maximum(sums[:, :, channel, 2], 0) / (present * pixels))
    if checks is None:
        del columns["frame"]
    else:
        columns["misfit"] = np.array([[check.misfit] for check in checks])
        if model.settings.follow_intensity:
            columns["gain"] = np.array([[check.gain] for check in checks])
    return pd.DataFrame({k: np.broadcast_to(v, pixels.shape).ravel() for k, v in columns.items()})


def histogram(values: np.ndarray, labels: np.ndarray, classes: list[int]) -> "pd.DataFrame":
    """Counts of `values` in even bins, and the counts that each class's Gaussian expects."""
    import pandas as pd

    whole, values = values.dtype.kind != "f", values.astype(float)
    low, high = np.quantile(values, [0.0005, 0.9995]) if len(values) else (0, 0)
    # Bins must be wider than the rounding of their edges.
    width = max((high - low) / _BINS or 1.0, 16 * np.spacing(max(-low, high)))
    if whole:  # bins that hold unequal numbers of integers would show as a comb
        low, width = np.floor(low) - 0.5, np.ceil(width)
    edges = low + width * np.arange(math.ceil((high - low) / width) + 2)
    centres = edges[:-1] + width / 2
    table: dict[str | int, np.ndarray] = {
        "value": centres,
        "pixels": np.histogram(values, edges)[0],
    }
    for label in classes:
        own = values[labels == label]
        mean, deviation = (own.mean(), max(own.std(), width / 2.5)) if len(own) else (0, width)
        distances = (centres - mean).clip(-_TAIL * deviation, _TAIL * deviation) / deviation
        table[label] = len(own) * (width / deviation) * np.exp(-(distances**2) / 2) / math.tau**0.5
    return pd.DataFrame(table)
