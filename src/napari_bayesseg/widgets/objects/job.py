"""What the Objects widget does on the worker: from a Labels layer to objects and their tables."""

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from ...errors import InputError
from ...files.blocks import compute_blocks
from ...inputs.image import Image
from ...inputs.regions import region_labels
from ...inputs.source import Source
from ...objects.analysis import Analysis, analyse_objects
from ...objects.packing import computed_once
from ...objects.settings import AnalysisSettings
from ...progress import Progress
from ...result import Segmentation
from ..common.changes import LayerVersion, LayerVersions
from ..common.layer_input import LayerInput
from ..common.layer_spec import LayerSpec
from .channels import measured_image
from .layer_specs import derived_specs, objects_spec

# Lazy objects are slow to find again at every pan, so up to a gigabyte of them stays in memory.
KEPT_PIXELS = 2**28


@dataclass(eq=False)
class MeasuredObjects:
    """Objects on the grid of `image`, and all that follows from them.

    Attributes
    ----------
    mask : array or None
        The region that was segmented.
    labels : array
        The objects as they were found, before any painting.
    analysis : Analysis
        Of the objects with the painting `measured`.
    versions : LayerVersions
        The layers that they were made from.
    """

    image: Image
    mask: Any
    settings: AnalysisSettings
    labels: Any
    analysis: Analysis
    versions: LayerVersions = field(default_factory=LayerVersions)
    measured: LayerVersion | None = None

    @property
    def table(self) -> pd.DataFrame:
        """A row for each object."""
        return self.analysis.table

    def analysed(self, painted: Any, progress: Progress) -> Analysis:
        """The cells, spots, kinds and tables of painted objects, or with None of those found."""
        labels = self.labels if painted is None else painted
        grid, settings = Source.of(self.image, mask=self.mask), self.settings
        try:
            return _analyse(labels, grid, settings, progress, numbered=True)
        except InputError:
            if settings.n_kinds is None:
                raise
            # Erasing may leave fewer objects than there were to be kinds.
            return _analyse(labels, grid, replace(settings, n_kinds=None), progress, numbered=True)


@dataclass(frozen=True, eq=False)
class ObjectRequest:
    """One press of Run.

    Attributes
    ----------
    layer : Labels layer
    also : tuple of Image layers
        More channels to measure in.
    numbered : bool
        Whether `layer` holds finished objects.
    result : Segmentation or None
        What `layer` shows, if it is a layer of classes.
    painted : array or None
        The classes as the user has corrected them.
    classes : tuple of int, or None
        The classes that objects are made of, if not the model's own.
    """

    layer: Any
    source: LayerInput
    settings: AnalysisSettings
    also: tuple[Any, ...] = ()
    numbered: bool = False
    result: Segmentation | None = None
    painted: Any = None
    classes: tuple[int, ...] | None = None

    def run(self, progress: Progress) -> tuple[MeasuredObjects, list[LayerSpec]]:
        """Find and measure the objects. Their layers come bottom first."""
        image, result = measured_image(self.source, self.also), self.result
        mask = None if result is None else result.mask
        labels, classes = self._labels(image)
        grid = Source.of(image, mask=mask)
        analysis = _analyse(
            labels, grid, self.settings, progress, numbered=self.numbered, classes=classes
        )
        objects = objects_spec(image, analysis)
        found = MeasuredObjects(
            image,
            mask,
            self.settings,
            objects.levels[0] if objects.original is None else objects.original,
            analysis,
        )
        return found, [*derived_specs(image, analysis), objects]

    def _labels(self, image: Image) -> tuple[Any, tuple[int, ...] | None]:
        """What the objects are made from, and which of its classes."""
        result = self.result
        if result is None:
            return region_labels(self.layer, image), None
        if self.painted is not None:
            result = result.with_labels(self.painted)
        # The layer may have lost its pixel size since it was segmented.
        if image.spacing is None and result.spacing is not None:
            return result.labels, self.classes or result.model.object_labels
        return result, self.classes


def _analyse(
    labels: Any, grid: Source, settings: AnalysisSettings, progress: Progress, **keywords: Any
) -> Analysis:
    def store(name: str, made: Any, part: Progress) -> Any:
        stage = f"Numbering the {name}"
        if isinstance(made, np.ndarray) or made.size > KEPT_PIXELS:
            return computed_once(made, grid.image.label_axes, part, stage)
        return compute_blocks([made], part, stage)[0]

    if keywords["numbered"]:
        labels = store("objects", labels, progress.part(0, 0.1))
    rest = progress.part(0.1 * keywords["numbered"], 1)
    return analyse_objects(labels, grid, store=store, progress=rest, **keywords, **asdict(settings))
