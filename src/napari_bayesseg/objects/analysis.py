"""The whole chain from a segmentation to a row for each cell, for Python, widgets and batches."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..errors import InputError
from ..inputs.image import Image
from ..inputs.source import Source
from ..progress import Callback, Progress
from ..result import Segmentation
from .channels import choose, positions_of
from .classify import classify_objects, require_columns
from .grids import grid_of
from .grow import grow_objects
from .measure import measure_objects
from .packing import computed_once
from .settings import AnalysisSettings
from .split import label_objects
from .spots import find_spots

if TYPE_CHECKING:
    import pandas as pd

Store = Callable[[str, Any, Progress], Any]
"""Takes the name of some labels and the labels, and gives them back ready to be read often."""


@dataclass(frozen=True, eq=False)
class Analysis:
    """What `analyse_objects` found.

    Attributes
    ----------
    objects, cells, spots : labels
        Cells and spots are None unless they were asked for.
    table : pandas.DataFrame
        A row for each object, with its cell, its count of spots and its kind.
    spot_table : pandas.DataFrame or None
        A row for each spot, with its `parent`.
    """

    objects: Any
    cells: Any
    spots: Any
    table: "pd.DataFrame"
    spot_table: "pd.DataFrame | None"


def analyse_objects(
    source: Any,
    image: Any = None,
    *,
    classes: int | Sequence[int] | None = None,
    numbered: bool = False,
    mask: Any = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    store: Store | None = None,
    progress: Callback | None = None,
    **settings: Any,
) -> Analysis:
    """Find objects, grow their cells, count their spots, measure them and sort them into kinds.

    Parameters
    ----------
    source : Segmentation, mask or labels
        As for `label_objects`.
    image : optional
        Every channel of the field, which are all measured. By default, the result's own image.
    classes : label or labels, optional
        As for `label_objects`.
    numbered : bool
        `source` is the objects, such as after correcting them by hand. They keep their numbers,
        and the settings of `label_objects` are not applied.
    mask : array, optional
        The region that was segmented, which bounds the cells and spots. A result brings its own.
    axes, spacing : optional
        As for `segment`: the image's, or the source's if there is no image.
    store : callable, optional
        ``store(name, labels, progress)`` gets the objects, cells and spots as each is made, and
        returns them, such as from the file that it wrote. By default lazy labels are computed
        once and held compressed.
    progress : callable, optional
        ``progress(fraction, stage)``. Returning False raises `Cancelled`.
    **settings
        The fields of `AnalysisSettings`: those of `label_objects`, and ``cell_channel``,
        ``cell_distance``, ``spot_channel``, ``spots_within``, ``spot_diameter``,
        ``spot_sensitivity``, ``kinds_by``, ``kinds_within`` and ``n_kinds``.
    """
    options, report = AnalysisSettings.from_keywords(settings), Progress(progress)
    result = source if isinstance(source, Segmentation) else None
    image = result if image is None else image
    grid = grid_of(source, image, axes, spacing)
    mask = result.mask if mask is None and result is not None else mask
    if mask is not None:
        grid = replace(grid, overlays={"mask": mask})
    stain, foci = (_channel(grid, image, c) for c in (options.cell_channel, options.spot_channel))
    label_axes, sizes = grid.image.label_axes, grid.image.spacing
    names = options.label_names
    steps = {
        n: report.part(0.8 * i / len(names), 0.8 * (i + 1) / len(names))
        for i, n in enumerate(names)
    }

    def stored(name: str, make: Callable[..., Any], *arguments: Any, **keywords: Any) -> Image:
        labels = make(*arguments, progress=steps[name].part(0, 0.6), **keywords)
        rest = steps[name].part(0.6, 1)
        if store is None:
            labels = computed_once(labels, label_axes, rest, f"Numbering the {name}")
        else:
            labels = store(name, labels, rest)
        return Image(labels, label_axes, sizes, grid.image.unit)

    objects, cells, spots = source, None, None
    if not numbered:
        keywords: dict[str, Any] = {"classes": classes, "axes": label_axes, "spacing": sizes}
        objects = stored("objects", label_objects, source, **keywords, **options.for_labelling())
    if options.grows_cells:
        seeds = Image(grid_of(objects, None, label_axes, sizes).image.data, label_axes, sizes)
        cells = stored("cells", grow_objects, seeds, stain, distance=options.cell_distance)
    parents = cells if options.spots_within == "cells" else objects
    if foci is not None:
        keywords = {"diameter": options.spot_diameter, "sensitivity": options.spot_sensitivity}
        spots = stored("spots", find_spots, foci, parents, **keywords)

    def measure(labels: Any, part: Progress, **related: Any) -> "pd.DataFrame":
        if image is None:
            return measure_objects(labels, axes=label_axes, spacing=sizes, progress=part, **related)
        return measure_objects(labels, grid, progress=part, **related)

    table, spot_table = measure(objects, report.part(0.8, 0.92), cells=cells), None
    if spots is not None:
        spot_table = measure(spots, report.part(0.92, 1), parents=parents)
        keys = ["frame"] * ("frame" in table)
        counts = Counter(zip(*(spot_table[key] for key in [*keys, "parent"]), strict=True))
        rows = zip(*(table[key] for key in [*keys, "label"]), strict=True)
        table["n_children"] = np.array([counts[row] for row in rows], np.int64)
    if options.kinds_by is not None:
        table["kind"] = find_kinds(table, options)
    made = (x.data if isinstance(x, Image) else x for x in (objects, cells, spots))
    return Analysis(next(made), next(made), next(made), table, spot_table)


def kind_columns(table: "pd.DataFrame", settings: AnalysisSettings) -> list[str]:
    """The columns that `kinds_by` means: a channel stands for its mean in `kinds_within`."""
    chosen = settings.kinds_by if isinstance(settings.kinds_by, tuple) else ()
    channels = [name.removeprefix("mean_") for name in table if name.startswith("mean_")]
    prefix = {"objects": "", "cells": "cell_", "cytoplasm": "cytoplasm_"}[settings.kinds_within]
    columns = [
        f"{prefix}mean_{channels[position]}" if position in range(len(channels)) else str(position)
        for position in positions_of(chosen, channels)
    ]
    return require_columns(table, columns) if chosen else []


def find_kinds(table: "pd.DataFrame", settings: AnalysisSettings) -> np.ndarray:
    """The kind of each row, for one field's table or for a whole plate's."""
    return classify_objects(table, kind_columns(table, settings), n_kinds=settings.n_kinds)


def _channel(grid: Source, image: Any, channel: int | str | None) -> Source | None:
    """One channel of the image, within its mask."""
    if channel is None:
        return None
    if image is None:
        raise InputError(f"Channel {channel!r} was chosen, but there is no image. Give `image`.")
    return replace(grid, image=choose(grid.image, (channel,)))
