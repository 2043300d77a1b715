"""Teaching: the numbers that are drawn are the classes."""

from dataclasses import replace

import numpy as np

from ..classifier import Classifier
from ..engine.costs import cheapest
from ..engine.grid import Box, aligned, grow
from ..errors import InputError
from ..inputs.frame import Frame
from ..methods import taught
from ..preprocessing import exposure, filter_bank
from ..preprocessing.preprocessor import as_matrix
from ..progress import Progress
from ..settings import Settings
from ..tiling import quality, sampling
from ..tiling.correction import Correction
from .finding import populations
from .reading import read

_WHOLE = 2**21  # pixels of a frame whose filters are worked out at once, and kept


class Lesson:
    """Frames and their filters, which are kept from one set of strokes to the next."""

    def __init__(
        self, frames: list[Frame], rgbs: list[bool], settings: Settings, progress: Progress
    ) -> None:
        self.preprocessor, readings = read(frames, rgbs, settings, progress, padding=False)
        # The first frame sets the exposure, and the others are matched to it as any image is.
        self.reference = exposure.quantiles(readings[0].light.blocks)
        self.corrections = [r.correction.exposed(r.light, self.reference) for r in readings]
        self.bank = filter_bank.Bank.fit(
            [r.correction.planes(self.preprocessor, patch) for r in readings for patch in r.patches]
        )
        self._filters: dict[int, tuple[np.ndarray, filter_bank.Responses]] = {}

    def teach(
        self, frames: list[Frame], numbers: list[int], settings: Settings, progress: Progress
    ) -> tuple[Classifier, Correction]:
        """The classifier that the frames' present strokes teach, and the first frame's correction.

        The frames are those of the lesson. If there is one, its correction holds its features.
        """
        jobs = [(i, box) for i, frame in enumerate(frames) for box in _boxes(frame)]

        def examples(job: tuple[int, Box]) -> taught.Examples:
            frame = frames[job[0]]
            responses = self._respond(job[0], frame, job[1], len(frames))[1]
            known = frame.read([job[1]])[0].known
            assert known is not None
            return taught.examples(responses, known, numbers, len(jobs))

        parts = progress.part(0, 0.8).map(examples, jobs, "Reading the strokes")
        drawn = np.concatenate([part.classes for part in parts])
        if missing := [n for k, n in enumerate(numbers) if k not in drawn]:
            raise InputError(
                f"The strokes of class {missing[0]} lie only on pixels that are left out. Draw "
                "it within the mask, or lower `n_classes`."
            )
        progress(0.8, "Learning from the strokes")
        features, mixture = taught.teach(parts, self.bank, settings.beta)
        planes, responses = self._respond(0, frames[0], jobs[0][1], len(frames))
        values, thinned = responses.combined(features.matrix), np.s_[..., ::4, ::4]
        labels = cheapest(mixture.costs(np.ascontiguousarray(values[thinned])))
        found = populations(planes[thinned], labels, len(numbers), self.preprocessor, settings)
        named = tuple(
            replace(p, label=number, role="background" if p.role == "background" else "object")
            for p, number in zip(found, numbers, strict=True)
        )
        classifier = Classifier(
            settings, self.preprocessor, features, mixture, named, frames[0].spacing
        )
        whole = values if jobs[0][1] == frames[0].box else None
        usual = np.zeros(3)
        for index in range(len(frames)):
            others = np.hstack(
                [p.others for p, job in zip(parts, jobs, strict=True) if job[0] == index]
            )
            seen = features.matrix[:, :-1] @ others + features.matrix[:, -1:]
            signs = quality.signs(seen.astype(np.float32), mixture, classifier.lookup, smooth=True)
            usual = np.maximum(usual, signs)
        classifier = replace(
            classifier, exposure=as_matrix(self.reference), usual_signs=tuple(usual.tolist())
        )
        return classifier, replace(self.corrections[0], features=whole)

    def _respond(
        self, index: int, frame: Frame, box: Box, n_frames: int
    ) -> tuple[np.ndarray, filter_bank.Responses]:
        if index in self._filters:
            return self._filters[index]
        planes = self.corrections[index].planes(self.preprocessor, frame.read([box])[0])
        found = planes, self.bank.respond(planes, frame.spacing)
        if box == frame.box and n_frames == 1:
            self._filters[index] = found
        return found


def _boxes(frame: Frame) -> list[Box]:
    """All of a small frame. Of a large one, windows that hold strokes, with their surroundings."""
    if frame.size <= _WHOLE:
        return [frame.box]
    reach = tuple(np.ceil(filter_bank.margin(frame.spacing)).astype(int).tolist())
    boxes = (grow(box, reach, frame.shape) for box in sampling.scribbled_boxes(frame))
    return [aligned(box, (1, 8, 8), frame.shape) for box in boxes]
