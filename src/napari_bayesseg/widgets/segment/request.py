"""What the Segment widget's controls ask for, and where a model came from."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from ...model import Model
from ...progress import Progress
from ...result import Segmentation
from ...segmentation import fit, segment
from ...settings import Settings
from ..common.changes import LayerVersions
from ..common.layer_input import AnnotatedImage, LayerInput
from .teaching import count_drawn, is_taught, named_like


@dataclass(frozen=True, eq=False)
class ModelRecord:
    """A model with its history.

    Attributes
    ----------
    request : SegmentRequest or None
        What fitted it. None if it was loaded.
    path : Path or None
        The file that holds exactly this model.
    strokes : LayerVersions
        The stroke layers that taught or corrected it, as they were then.
    corrected : bool
        Whether strokes have changed it since the fit.
    """

    model: Model
    request: "SegmentRequest | None" = None
    path: Path | None = None
    strokes: LayerVersions = field(default_factory=LayerVersions)
    corrected: bool = False

    @property
    def scores(self) -> pd.DataFrame:
        """The score table, with the rows that the papers' methods skip when given a count."""
        own, whole = self.model.scores, self.request and self.request.scores
        if not isinstance(whole, pd.DataFrame) or len(own) >= len(whole):
            return own
        others = whole[~whole["n_classes"].isin(own["n_classes"])].assign(chosen=False)
        others = others.assign(reason=others["reason"].replace(own["reason"].tolist(), ""))
        return pd.concat([others, own]).sort_values("n_classes", ignore_index=True)

    @property
    def is_current(self) -> bool:
        """Whether the layers that it was fitted on are as they were."""
        return self.request is not None and not self.request.versions.changed()

    @property
    def is_merged(self) -> bool:
        """Whether classes have been merged since the fit."""
        scores = self.model.scores
        return self.model.n_classes not in scores["n_classes"][scores["chosen"]].tolist()

    @property
    def taught_here(self) -> bool:
        """Whether it was taught by stroke layers in this viewer."""
        return self.request is not None and self.request.teach

    @property
    def origin(self) -> str:
        """A few words on where the model came from."""
        if self.request is None:
            words = "from a file"
        elif self.request.fit_frame is not None:
            words = f"from frame {self.request.fit_frame}"
        else:
            count = len(self.request.fit_on)
            words = "taught on " if is_taught(self.model) else "from "
            words += f"{count} images" if count > 1 else "one image"
        return words + ", corrected" * self.corrected

    def was_taught_by(self, sources: Sequence[LayerInput]) -> bool:
        """Whether all the stroke layers that taught it are among those of these images."""
        if self.request is None or not self.request.teach:
            return False
        return {x.scribbles for x in self.request.fit_on} <= {x.scribbles for x in sources}

    def has_classes_of(self, other: "ModelRecord") -> bool:
        """Whether a label means the same in both models."""
        related = self.request is other.request or (self.taught_here and other.taught_here)
        labels = [{info.label for info in record.model.classes} for record in (self, other)]
        return related and labels[0] >= labels[1]


@dataclass(frozen=True, eq=False)
class SegmentRequest:
    """One press of Run or Teach, or one click in the score table.

    Attributes
    ----------
    settings : Settings
        As the controls have them.
    kept : ModelRecord or None
        The classes to apply. If None, they are fitted.
    correct : bool
        Whether the kept classes first learn from the source's strokes.
    fit_on : sequence of LayerInput
        The images to fit, if not `source` alone.
    fit_frame : int or None
        The only time point to fit.
    n_classes : int or None
        A row of the score table, which overrules `settings` for this request only.
    scores : DataFrame or None
        The table that the row is from.
    teach : bool
        Whether the classes are the numbers drawn on `fit_on`.
    earlier : Model or None
        The model that is being taught again, whose names go on.
    versions : LayerVersions
        Every layer that the result depends on, as it was when the request was made.
    """

    source: LayerInput
    settings: Settings
    kept: ModelRecord | None = None
    correct: bool = False
    fit_on: Sequence[LayerInput] = ()
    fit_frame: int | None = None
    n_classes: int | None = None
    scores: pd.DataFrame | None = None
    teach: bool = False
    earlier: Model | None = None
    versions: LayerVersions = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "versions", LayerVersions(self.layers))

    @property
    def layers(self) -> list[Any]:
        """The Image, region and stroke layers."""
        return [x for each in (self.source, *self.fit_on) for x in each.layers + each.annotations]

    def keywords(self, scribbles: Sequence[Any]) -> dict[str, Any]:
        """The settings of the fit, given the strokes on each of its images."""
        count = count_drawn(scribbles) if self.teach else self.n_classes or self.settings.n_classes
        return asdict(self.settings) | {"n_classes": count}

    def segment(self, annotated: AnnotatedImage, progress: Progress) -> Segmentation:
        """The result. `annotated` is what ``source.read()`` gave."""
        if self.kept is None and not self.fit_on and self.fit_frame is None:
            # One call shares the estimate of the light between the fit and the labels.
            image, mask, scribbles = annotated.image, annotated.mask, annotated.scribbles
            settings = self.keywords([scribbles])
            return segment(image, mask=mask, scribbles=scribbles, progress=progress, **settings)
        model = self.model(annotated, progress.part(0, 0.5))
        return annotated.segment(model, self.settings.follow_intensity, progress.part(0.5, 1))

    def model(self, annotated: AnnotatedImage, progress: Progress) -> Model:
        """The model to apply. `annotated` is what ``source.read()`` gave."""
        if self.kept is not None:
            if not self.correct or annotated.scribbles is None:
                return self.kept.model
            progress(0, "Learning from the corrections")
            image, mask, scribbles = annotated.image, annotated.mask, annotated.scribbles
            return self.kept.model.corrected(image, scribbles=scribbles, mask=mask)
        samples = [annotated if x == self.source else x.read() for x in self.fit_on] or [annotated]
        if self.fit_frame is not None:
            samples = [sample.frame(self.fit_frame) for sample in samples]
        strokes = [sample.scribbles for sample in samples]
        model = fit(
            [sample.image for sample in samples],
            mask=[sample.mask for sample in samples],
            scribbles=strokes,
            progress=progress,
            **self.keywords(strokes),
        )
        return named_like(model, self.earlier)

    def record(self, model: Model) -> ModelRecord:
        """The history of the model that this request gave."""
        if self.kept is None:
            return ModelRecord(model, self, strokes=self.versions)
        if self.correct:
            strokes = self.kept.strokes | self.versions
            return ModelRecord(model, self.kept.request, strokes=strokes, corrected=True)
        return self.kept
