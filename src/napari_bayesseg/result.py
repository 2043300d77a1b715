"""What a model makes of an image. The labels come at once, and the rest when asked for."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import numpy as np

from . import tables
from .class_set import ClassSet
from .errors import InputError, require_memory
from .files.lazy import FunctionArray
from .inputs.convert import is_lazy
from .inputs.image import Image
from .inputs.source import Source
from .progress import Callback, Progress
from .tiling import quality
from .tiling.correction import Correction
from .tiling.prediction import Predictor
from .tiling.running import LABELS, Output, Run
from .tiling.sampling import require_channels

if TYPE_CHECKING:
    import pandas as pd

# A model makes its results, so a result knows it only as a set of classes.
M = TypeVar("M", bound=ClassSet)


@dataclass(frozen=True, eq=False, repr=False)
class Segmentation(Generic[M]):
    """The result of `segment`. If the image is lazy, so is every array of its size.

    Attributes
    ----------
    model : Model
    labels : uint8, the image's shape without C or S
        Classes count from 1, darkest first. 0 is excluded: masked, not finite, or padding.
    """

    model: M
    labels: Any
    _run: Run
    _cache: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(
        cls,
        model: M,
        source: Source,
        progress: Progress,
        corrections: dict[int, Correction] | None = None,
    ) -> "Segmentation[M]":
        """Label an image. `corrections` holds those of any frames that are known already."""
        require_channels(source, model.n_channels)
        if not source.lazy:  # before the light is estimated in every frame
            require_memory(math.prod(source.image.label_shape), "The labels")
        run = Run(model.classifier, source, corrections or {})
        return cls(model, run.array(LABELS, progress), run)

    def __repr__(self) -> str:
        return (
            f"<Segmentation of {self.image.name!r} {self.labels.shape}, {self.n_classes} classes>"
        )

    @property
    def image(self) -> Image:
        """The image that was segmented."""
        return self._run.source.image

    @property
    def axes(self) -> str:
        """The axes of `labels`."""
        return self.image.label_axes

    @property
    def spacing(self) -> tuple[float, ...] | None:
        """The image's pixel size."""
        return self.image.spacing

    @property
    def unit(self) -> str | None:
        """The unit of `spacing`."""
        return self.image.unit

    @property
    def channel_names(self) -> tuple[str, ...]:
        """The channels, as the tables name them."""
        return self._run.source.channel_names

    @property
    def mask(self) -> Any:
        """The mask that was given, or None."""
        return self._run.source.overlays.get("mask")

    @property
    def scribbles(self) -> Any:
        """The scribbles that were given, or None."""
        return self._run.source.overlays.get("scribbles")

    @property
    def n_classes(self) -> int:
        """The number of classes in the model."""
        return self.model.n_classes

    @property
    def beta(self) -> float:
        """The strength of the Potts prior."""
        return self.model.beta

    @property
    def features(self) -> str:
        """What the classes differ in: ``"intensity"`` or ``"texture"``."""
        return self.model.features

    @property
    def scores(self) -> "pd.DataFrame":
        """The fit's table of H_s or MDL for each count."""
        return self.model.scores

    @property
    def scales(self) -> dict[int, Any]:
        """The descent's labels by block size, on the image's grid. Empty for `mdl` and `hmrf`."""
        return self._get("scales")

    @property
    def probabilities(self) -> Any:
        """float32 beliefs, class axis first. They rank pixels well, but are overconfident."""
        return self._get("probabilities")

    @property
    def uncertainty(self) -> Any:
        """float32: the belief in all classes but the likeliest.

        Under a taught model it is, roughly, the chance that the label is wrong.
        """
        return self._get("uncertainty")

    @property
    def foreground(self) -> Any:
        """Boolean: the classes that are objects. See `Model.object_labels`."""
        return self._get("foreground")

    @property
    def shading(self) -> Any:
        """How an even sample would look in the estimated light, channel axis first, or None."""
        return self._get("shading")

    @property
    def classes(self) -> "pd.DataFrame":
        """Each class's size and raw intensities, with a row for each frame of a series."""
        return self._get("classes")

    @property
    def misfit(self) -> float:
        """From 0, like the images that the model was fitted on, to 1. A series gives its worst."""
        return max(check.misfit for check in self._get("checks"))

    @property
    def doubtful(self) -> bool:
        """Whether the image is so unlike the model that its labels should be looked at."""
        return self.misfit > quality.DOUBTFUL

    @property
    def notes(self) -> list[str]:
        """What the user should know, such as what was left out."""
        return self._get("notes")

    def histogram(self, channel: int = 0) -> "pd.DataFrame":
        """Sampled counts of one channel's raw values, and under each label its fitted Gaussian."""
        if channel not in range(len(self.channel_names)):
            raise InputError(
                f"There is no channel {channel!r}: the image has {len(self.channel_names)}."
            )
        self._run.source.require_unchanged()
        values, labels = quality.sampled_pixels(self._run.predictor(0), channel)
        return tables.histogram(values, labels, self.model.classifier.labels)

    def compute(self, *names: str, progress: Callback | None = None) -> "Segmentation[M]":
        """Work out the named attributes now, with progress and the means to cancel."""
        for i, name in enumerate(names):
            name = "checks" if name in ("misfit", "doubtful") else name
            if name not in _MAKERS and not hasattr(self, name):
                raise InputError(f"A result has no attribute {name!r}.")
            if name in _MAKERS:
                self._get(name, Progress(progress).part(i / len(names), (i + 1) / len(names)))
        return self

    def with_labels(self, labels: Any) -> "Segmentation[M]":
        """This result with other labels, such as corrected or stored ones, behind its tables."""
        source = self._run.source
        source = replace(source, overlays=source.overlays | {"labels": labels})
        kept = self._cached("checks", "notes")
        return Segmentation(self.model, labels, replace(self._run, source=source), kept)

    def labels_in(self, window: tuple[slice, ...], progress: Callback | None = None) -> np.ndarray:
        """The labels within one slice for each axis. Of a lazy image, only that part is read."""
        if not (
            isinstance(window, tuple)
            and len(window) <= len(self.axes)
            and all(isinstance(side, slice) for side in window)
        ):
            raise InputError(
                f"The window is {window!r}, but it needs a slice for each of {self.axes}."
            )
        if not self._run.source.lazy:
            return np.asarray(self.labels[window])

        def read(box: tuple[slice, ...]) -> np.ndarray:
            bounds = dict.fromkeys("TZYX", slice(0, 1)) | dict(zip(self.axes, box, strict=True))
            return self._run.source.restore(self._run.window(bounds, Progress(progress)))

        return FunctionArray(self.labels.shape, self.labels.dtype, read)[window]

    def with_model(self, model: M) -> "Segmentation[M]":
        """This result under an edit of its model: renamed, merged, or with other chosen classes."""
        old, new = self.model.classifier, model.classifier
        if (
            len(new.populations) != len(old.populations)
            or new.relabelled(old.lookup.tolist()) != old
        ):
            raise InputError("That model is not an edit of this result's. Call its `segment`.")
        table = np.zeros(256, np.uint8)
        table[old.lookup] = new.lookup
        run = replace(self._run, classifier=new)
        if (table[old.lookup] != new.lookup).any():  # a merge is undone, which no table can do
            overlays = {name: a for name, a in run.source.overlays.items() if name != "labels"}
            return self.of(
                model, replace(run.source, overlays=overlays), Progress(), run.corrections
            )
        labels = self.labels if new == old else _looked_up(table, self.labels)
        kept = self._cached("checks", "shading") if new == old else self._cached("shading")
        if "scales" in self._cache:
            kept["scales"] = {size: _looked_up(table, old) for size, old in self.scales.items()}
        edited = Segmentation(model, labels, run, kept)
        return edited.with_labels(labels) if "labels" in run.source.overlays else edited

    def _cached(self, *names: str) -> dict[str, Any]:
        return {name: self._cache[name] for name in names if name in self._cache}

    def _get(self, name: str, progress: Progress | None = None) -> Any:
        if name not in self._cache:
            if name != "foreground":
                self._run.source.require_unchanged()
            self._cache[name] = _MAKERS[name](self, progress or Progress())
        return self._cache[name]

    def _scales(self, progress: Progress) -> dict[int, Any]:
        if not (sizes := self.model.classifier.method.scales(self.model.settings)):
            return {}
        output = Output(Predictor.scales, "scales", np.uint8, (len(sizes),))
        return dict(zip(sizes, self._run.array(output, progress), strict=True))

    def _probabilities(self, progress: Progress) -> Any:
        output = Output(Predictor.probabilities, "probabilities", np.float32, (self.n_classes,))
        return self._run.array(output, progress)

    def _uncertainty(self, progress: Progress) -> Any:
        return self._run.array(Output(Predictor.uncertainty, "uncertainty", np.float32), progress)

    def _foreground(self, progress: Progress) -> Any:
        chosen = (self.labels == label for label in self.model.object_labels)
        return reduce(np.logical_or, chosen, np.zeros_like(self.labels, dtype=bool))

    def _shading(self, progress: Progress) -> Any:
        self._run.predictor(0)
        if not any(correction.uneven for correction in self._run.corrections.values()):
            return None
        layers = (len(self.model.classifier.preprocessor.kept),)
        return self._run.array(
            Output(Predictor.shading, "flat field", np.float32, layers), progress
        )

    def _classes(self, progress: Progress) -> "pd.DataFrame":
        run, series = self._run, "T" in self.axes
        if not run.source.lazy:
            run = self.with_labels(self.labels)._run
        sums = run.sums(progress.part(0, 0.5 if series else 1))
        checks = self._get("checks", progress.part(0.5, 1)) if series else None
        return tables.class_table(sums, self.model, run.source, checks)

    def _checks(self, progress: Progress) -> list[quality.Check]:
        frames, predictor = range(self._run.source.n_frames), self._run.predictor
        return progress.map(lambda i: quality.check(predictor(i)), frames, "Checking the fit")

    def _notes(self, progress: Progress) -> list[str]:
        source, checks = self._run.source, self._get("checks", progress)
        left_out = None if source.lazy else 1 - np.count_nonzero(self.labels) / self.labels.size
        found = [*source.notes, *self.model.notes, *quality.notes(checks, source, left_out)]
        empty = [c.name for c in self.model.classes if not (source.lazy or c.label in self.labels)]
        return found + [f"No pixel is in {', '.join(empty)}."] * bool(empty)


def _looked_up(table: np.ndarray, labels: Any) -> Any:
    return labels.map_blocks(table.take, dtype=table.dtype) if is_lazy(labels) else table[labels]


_MAKERS: dict[str, Callable[[Segmentation, Progress], Any]] = {
    "scales": Segmentation._scales,
    "probabilities": Segmentation._probabilities,
    "uncertainty": Segmentation._uncertainty,
    "foreground": Segmentation._foreground,
    "shading": Segmentation._shading,
    "classes": Segmentation._classes,
    "checks": Segmentation._checks,
    "notes": Segmentation._notes,
}
