"""Many small frames at a time: one by one, Python's own overhead would outweigh their pixels."""

from dataclasses import replace

import numpy as np

from ..classifier import Classifier
from ..engine.sample import whole_vectors
from ..errors import require_memory
from ..inputs.image import Image
from ..inputs.source import Source
from ..progress import Progress
from .correction import Correction
from .prediction import Predictor

_PIXELS = 2**17  # of the frames that are labelled together
_APART = 1e6  # pixels between frames: no filter reaches from one to the next


def can_stack(classifier: Classifier, source: Source) -> bool:
    """Whether the frames are planes in memory, with nothing that belongs to one frame alone."""
    plain = classifier.features.step == 1 and not classifier.mixture.n_terms
    return plain and not (source.lazy or source.overlays or source.shape[0] > 1)


def labels(classifier: Classifier, source: Source, progress: Progress) -> np.ndarray:
    """The labels (t, 1, y, x) of frames that need no correction.

    Features take the frames as the slices of a stack. The field takes them one below the other,
    with excluded rows between them.
    """
    (_, height, width), first = source.shape, source.frame(0)
    require_memory(source.n_frames * height * width, "The labels")
    axes = source.image.axes.replace("Z", "Q").replace("T", "Z")
    stack = replace(
        Source(Image(source.image.data, axes)).frame(0), spacing=(_APART, *first.spacing[1:])
    )
    predictor, out = Predictor(classifier, stack, Correction()), np.empty(stack.shape, np.uint8)
    size, count = classifier.settings.block_size, max(1, _PIXELS // (height * width))
    padded = whole_vectors((-(-(height + 2) // size) * size, width))

    def label(start: int) -> None:
        patch = stack.read([(slice(start, min(start + count, len(out))), *first.box[1:])])[0]
        planes = predictor.features(patch)
        spaced = np.full((*planes.shape[:2], *padded), np.nan, np.float32)
        spaced[..., :height, :width] = planes
        costs = classifier.mixture.costs(spaced.reshape(len(planes), 1, -1, padded[1]))
        whole = tuple(slice(0, n) for n in costs.shape[1:])
        found = classifier.method.predict(
            costs, whole, classifier.mixture, classifier.settings, first
        )
        out[start : start + count] = classifier.lookup.take(
            found.reshape(-1, *padded)[:, :height, :width]
        )

    progress.map(label, range(0, len(out), count), "Computing the labels")
    return out[:, None]
