"""`fit` and `segment`: the one entrance for scripts, widgets and batches."""

from dataclasses import replace
from typing import Any

from .class_set import ClassInfo, Score
from .classifier import Classifier
from .errors import InputError
from .inputs.source import Source
from .methods.base import Fit
from .model import Model
from .progress import Callback, Progress
from .result import Segmentation
from .settings import MAX_CLASSES, Settings
from .tiling.correction import Correction
from .training.fitting import Lessons, stroke_numbers, train


def segment(
    image: Any,
    *,
    axes: str | None = None,
    spacing: Any = None,
    mask: Any = None,
    scribbles: Any = None,
    level: int = 0,
    progress: Callback | None = None,
    **settings: Any,
) -> Segmentation[Model]:
    """Find the classes of an image and label every pixel: ``fit(image).segment(image)``.

    Parameters
    ----------
    image : NumPy, masked, dask or zarr array, napari Image layer, or what `read_image` returns
    axes : str, optional
        One letter for each axis, in any order: T time, Z, Y, X, C channels, S RGB or RGBA. It is
        needed only where the image does not say and its shape leaves doubt.
    spacing : sequence of float, optional
        Pixel size for each of Z, Y and X that is present, in the order of `axes`.
    mask : array or Labels or Shapes layer, optional
        True where pixels count. It has the labels' shape, or that of one frame or plane.
    scribbles : array or Labels layer, optional
        Class numbers, 0 where unknown. Scribbled pixels keep their class and their number.
        If `n_classes` is the count of numbers drawn, the strokes teach the classes.
    level : int
        The level of a multiscale layer; 0 is the finest.
    progress : callable, optional
        ``progress(fraction, stage)``. If it returns False, the run stops with `Cancelled`.
    **settings
        Fields of `settings.Settings`, such as `method`, `n_classes`, `max_classes` and `beta`.

    Raises
    ------
    InputError
        If the image or a setting cannot be used.
    """
    chosen, report = Settings.from_keywords(settings), Progress(progress)
    source = Source.of(image, axes, spacing, level, mask, scribbles).snapshot()
    model, corrections = _fit([source], chosen, report.part(0, 0.5))
    return Segmentation.of(model, source, report.part(0.5, 1), corrections)


def fit(
    images: Any,
    *,
    axes: str | None = None,
    spacing: Any = None,
    mask: Any = None,
    scribbles: Any = None,
    level: int = 0,
    progress: Callback | None = None,
    **settings: Any,
) -> Model:
    """Find one set of classes for an image, or for a list of images together.

    The arguments are those of `segment`. With a list of images, `mask` and `scribbles` are one
    for all, or lists with an entry or None for each.
    """
    chosen = Settings.from_keywords(settings)
    if not isinstance(images, list | tuple):
        images, mask, scribbles = [images], [mask], [scribbles]
    if not images:
        raise InputError("The list of images is empty. Give at least one.")
    overlays = zip(_each(mask, "mask", images), _each(scribbles, "scribbles", images), strict=True)
    sources = [
        Source.of(i, axes, spacing, level, *o) for i, o in zip(images, overlays, strict=True)
    ]
    return _fit(sources, chosen, Progress(progress))[0]


class Teacher:
    """One image that is taught again and again. Its filters are kept between the strokes.

    The arguments are those of `segment`.
    """

    def __init__(
        self,
        image: Any,
        *,
        axes: str | None = None,
        spacing: Any = None,
        mask: Any = None,
        level: int = 0,
    ) -> None:
        self._source = Source.of(image, axes, spacing, level, mask).snapshot()
        self._lessons: Lessons = {}

    def segment(
        self, scribbles: Any, progress: Callback | None = None, **settings: Any
    ) -> Segmentation[Model]:
        """The image in the classes that are drawn: two numbers or more, with 0 elsewhere."""
        drawn = Source.of(self._source.image, scribbles=scribbles).copied_overlays()
        source = replace(self._source, overlays=self._source.overlays | drawn)
        if len(numbers := stroke_numbers([source], MAX_CLASSES)) < 2:
            raise InputError(
                f"The strokes hold {len(numbers)} of the two or more numbers that teaching needs. "
                "Draw on each class with a number of its own."
            )
        chosen = Settings.from_keywords(settings | {"n_classes": len(numbers)})
        report = Progress(progress)
        model, corrections = _fit([source], chosen, report.part(0, 0.5), self._lessons)
        return Segmentation.of(model, source, report.part(0.5, 1), corrections)


def _each(given: Any, name: str, images: Any) -> list[Any]:
    if not isinstance(given, list | tuple):
        return [given] * len(images)
    if len(given) != len(images):
        raise InputError(
            f"`{name}` lists {len(given)} entries for {len(images)} images. Give one for each, "
            "with None where an image has none."
        )
    return list(given)


def _fit(
    sources: list[Source], settings: Settings, progress: Progress, lessons: Lessons | None = None
) -> tuple[Model, dict[int, Correction]]:
    """The model, and what is known of a lone frame."""
    classifier, correction, found = train(sources, settings, progress, lessons)
    classes = tuple(ClassInfo.default(label) for label in classifier.labels)
    notes, scores = _notes(classifier, sources[0]), _scores(found, classifier)
    alone = len(sources) == sources[0].n_frames == 1 and not settings.follow_intensity
    return Model(classes, None, None, notes, classifier, scores), {0: correction} if alone else {}


def _scores(found: Fit | None, classifier: Classifier) -> tuple[Score, ...]:
    count, settings = len(classifier.labels), classifier.settings
    if found is None:
        return (Score(count, None, 0, True, "the strokes"),)
    table = found.scores
    reasons = {min(table, key=table.__getitem__): f"lowest {classifier.method.score}"}
    if settings.n_classes or count not in reasons:
        reasons[count] = "the count was given" if settings.n_classes else "the strokes"
    return tuple(
        Score(n, table.get(n), found.pixels, n == count, reasons.get(n, ""))
        for n in sorted({*table, count})
    )


def _notes(classifier: Classifier, source: Source) -> tuple[str, ...]:
    settings, features, count = classifier.settings, classifier.preprocessor, len(classifier.labels)
    notes = []
    dead = [c for c in range(features.n_channels) if c not in features.kept]
    if dead and features.colour != "luv":
        names = ", ".join(source.channel_names[channel] for channel in dead)
        notes.append(f"Channels that never vary were left out: {names}.")
    if settings.n_classes is None and count == 1:
        notes.append("No region stands out from the noise, so there is one class and no object.")
    if settings.n_classes is None and 1 < count == settings.max_classes:
        notes.append(
            f"The count is at its limit of {count}, so the image may hold more classes, or shading "
            "and rims may have become classes. Set the count, or raise the limit."
        )
    if count < (settings.n_classes or 0):
        notes.append(f"Only {count} of the {settings.n_classes} classes asked for kept any pixels.")
    return tuple(notes)
