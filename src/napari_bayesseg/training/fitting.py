"""The two ways to a classifier: strokes teach every class, or a method finds them."""

from dataclasses import replace
from typing import NamedTuple

from ..classifier import Classifier
from ..engine.threads import without_blas_threads
from ..errors import InputError
from ..inputs.source import Source
from ..methods import METHODS
from ..methods.base import Fit
from ..progress import Progress
from ..settings import MAX_CLASSES, Settings
from ..tiling.correction import Correction
from ..tiling.sampling import drawn_numbers
from .correcting import corrected
from .finding import find_classes
from .reading import read, scribbled_frames, spread_frames
from .teaching import Lesson

Lessons = dict[tuple, Lesson]
"""The last lesson, under the settings and frames that it holds for."""


class Trained(NamedTuple):
    """A classifier, its first frame's correction, and the method's account unless it was taught."""

    classifier: Classifier
    correction: Correction
    found: Fit | None = None


@without_blas_threads()
def train(
    sources: list[Source], settings: Settings, progress: Progress, lessons: Lessons | None = None
) -> Trained:
    """One classifier for all of the images. `lessons` keeps their filters between calls."""
    progress(0, "Reading a sample")
    numbers = stroke_numbers(sources, settings.n_classes or MAX_CLASSES)
    if 1 < len(numbers) == settings.n_classes and METHODS[settings.method].teachable:
        return _teach(sources, numbers, settings, progress, {} if lessons is None else lessons)
    return _find(sources, numbers, settings, progress)


def stroke_numbers(sources: list[Source], most: int) -> list[int]:
    """The numbers that are drawn, if they are not too many."""
    numbers = sorted({n for frame in scribbled_frames(sources) for n in drawn_numbers(frame)})
    if len(numbers) > most:
        raise InputError(
            f"The scribbles name {len(numbers)} classes, and at most {most} are allowed. Raise "
            "`n_classes`, or use fewer labels: they name classes, not objects."
        )
    return numbers


def _teach(
    sources: list[Source],
    numbers: list[int],
    settings: Settings,
    progress: Progress,
    lessons: Lessons,
) -> Trained:
    frames = [frame for frame in scribbled_frames(sources) if drawn_numbers(frame)]
    key = (settings.colour, settings.shading, *(frame.index for frame in frames))
    if key not in lessons:
        lessons.clear()
        rgbs = [source.rgb for source in sources]
        lessons[key] = Lesson(frames, rgbs, settings, progress.part(0, 0.3))
    return Trained(*lessons[key].teach(frames, numbers, settings, progress.part(0.3, 1)))


def _find(
    sources: list[Source], numbers: list[int], settings: Settings, progress: Progress
) -> Trained:
    """The method's classes, which any strokes then name and correct."""
    frames, rgbs = spread_frames(sources), [source.rgb for source in sources]
    preprocessor, readings = read(frames, rgbs, settings, progress.part(0, 0.2))
    wanted, finding, done = settings, progress.part(0.2, 1), progress.part(1, 1)
    while True:
        classifier, found = find_classes(readings, preprocessor, wanted, finding)
        if numbers:
            classifier = corrected(classifier, scribbled_frames(sources), done, naming=True)
        count = wanted.n_classes or 1
        if count == 1 or len(classifier.labels) <= (settings.n_classes or 0):
            return Trained(replace(classifier, settings=settings), readings[0].correction, found)
        # The strokes have added a class, so one that was found makes way.
        wanted, finding = replace(wanted, n_classes=count - 1), done
