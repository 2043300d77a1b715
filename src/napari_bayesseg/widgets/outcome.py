"""Everything that a run shows, worked out on the worker so that the GUI only has to draw."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd

from ..inputs.image import Image
from ..inputs.layers import image_from_layer
from ..model import Model
from ..progress import Progress
from ..result import Segmentation
from .changes import Seen, Version
from .layers import Carry
from .overlays import Overlay, overlays
from .request import Request

# The class table of a lazy image labels every pixel. Past this many that takes more than a few
# seconds, so it waits to be asked for.
MEASURED_PIXELS = 2**28
YOUR_CHOICE = "your choice"


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model with its history.

    Attributes
    ----------
    scores : DataFrame
        The whole table, even if the user then chose a count from it.
    request : Request or None
        What fitted it. None if it was loaded.
    path : Path or None
        The file that holds exactly this model.
    seen : Seen
        The layers that it was fitted on.
    """

    model: Model
    scores: pd.DataFrame
    request: Request | None = None
    path: Path | None = None
    seen: Seen = field(default_factory=Seen)

    @property
    def origin(self) -> str:
        """A few words on where the model came from."""
        if self.request is None:
            return "a file"
        count, frame = len(self.request.fit_on), self.request.fit_frame
        if frame is not None:
            return f"frame {frame}"
        return f"{count} images" if count > 1 else "one image"


@dataclass(eq=False)
class Outcome:
    """A result as the Segment widget shows it.

    Attributes
    ----------
    image : Image
        The result's image, with the layer that shows it.
    results : list of Segmentation
        The result, then the same model on each coarser level of a pyramid.
    classes : DataFrame or None
        None until a large lazy image has been measured.
    extras : set of str
        The layers on request that have been made.
    seen : Seen
        The layers that it was made from.
    measured : Version or None
        The painting that `classes` includes, if any.
    """

    request: Request
    image: Image
    results: Sequence[Segmentation]
    fitted: Fitted
    extras: set[str]
    classes: pd.DataFrame | None = None
    notes: Sequence[str] = ()
    seen: Seen = field(default_factory=Seen)
    measured: Version | None = None

    @property
    def result(self) -> Segmentation:
        """The result at the level that was asked for."""
        return self.results[0]

    @property
    def scores(self) -> pd.DataFrame:
        """The score table."""
        return self.fitted.scores

    @property
    def is_lazy(self) -> bool:
        """Whether labels are computed only as they are looked at."""
        return hasattr(self.result.labels, "dask")

    @property
    def is_quick(self) -> bool:
        """Whether the class table is worth computing unasked."""
        return not self.is_lazy or math.prod(self.result.labels.shape) <= MEASURED_PIXELS


@dataclass(frozen=True, eq=False)
class Edit:
    """A change to an outcome's classes, from when it is made until it is on show."""

    model: Model
    carry: Carry

    @property
    def moves_foreground(self) -> bool:
        """Whether objects would come out differently."""
        before = self.carry.about.result.model
        return bool(self.carry.merged) or self.model.foreground_labels != before.foreground_labels


def segmented(
    request: Request, extras: Collection[str], progress: Progress
) -> tuple[Outcome, list[Overlay]]:
    """Carry out a request."""
    source, follow = request.source, request.settings.follow_intensity
    guided = source.read()
    results = [request.segment(guided, progress.part(0, 0.6))]
    model, labelling = results[0].model, progress.part(0.6, 0.6)
    if source.given is not None:
        results = with_coarser_levels(results[0])
    else:
        for level in range(source.level + 1, len(source.layer.level_shapes)):
            results.append(replace(source, level=level).read().segment(model, follow, labelling))
    return described(request, guided.image, results, extras, progress.part(0.6, 1))


def edited(
    outcome: Outcome, request: Request, extras: Collection[str], progress: Progress
) -> tuple[Outcome, list[Overlay]]:
    """An outcome under the request's edit of its model. No pixel is classified again."""
    results = [result.with_model(request.model or result.model) for result in outcome.results]
    return described(request, outcome.image, results, extras, progress)


def described(
    request: Request,
    image: Image,
    results: Sequence[Segmentation],
    extras: Collection[str],
    progress: Progress,
) -> tuple[Outcome, list[Overlay]]:
    """The tables and the layers of a result."""
    result = results[0]
    outcome = Outcome(
        request, image, results, Fitted(result.model, result.scores, request), set(extras)
    )
    layers = overlays(image, results, {"scales", "labels", *extras}, progress.part(0, 0.7))
    if not outcome.is_lazy:
        outcome.classes = class_table(result, progress.part(0.7, 0.9))
    outcome.notes = result.compute("notes", progress=progress.part(0.9, 1)).notes
    return outcome, layers


def class_table(result: Segmentation, progress: Progress) -> pd.DataFrame:
    """The class table, computed with progress."""
    result.compute("classes", progress=progress)
    return result.classes


def with_coarser_levels(result: Segmentation) -> list[Segmentation]:
    """A result from the console, and its model on each coarser level of its layer's pyramid."""
    image, layer = result.image, result.image.layer
    shapes = (
        [tuple(level.shape) for level in layer.data]
        if layer is not None and layer.multiscale
        else []
    )
    if tuple(image.data.shape) not in shapes:
        return [result]
    results = [result]
    for level in range(shapes.index(tuple(image.data.shape)) + 1, len(shapes)):
        coarse = image_from_layer(layer, image.axes, level=level)
        results.append(result.model.segment(coarse))
    return results


def with_choice(whole: pd.DataFrame, fixed: pd.DataFrame) -> pd.DataFrame:
    """A whole score table, marked for the count that was then fixed, whose own table is `fixed`."""
    added = fixed[~fixed["n_classes"].isin(whole["n_classes"])]
    scores = pd.concat([whole, added]).sort_values("n_classes", ignore_index=True)
    chosen = scores["n_classes"].isin(fixed["n_classes"][fixed["chosen"]])
    reason = scores["reason"].where(scores["reason"] != YOUR_CHOICE, "")
    return scores.assign(chosen=chosen, reason=reason.where(~chosen, YOUR_CHOICE))
