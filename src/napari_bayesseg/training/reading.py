"""What a fit reads: some frames of each image, the light of each frame, and some windows of it."""

from typing import NamedTuple

import numpy as np

from ..engine.grid import Box
from ..engine.sample import thin
from ..inputs.frame import Frame, Patch
from ..inputs.source import Source
from ..methods import METHODS
from ..preprocessing import flat_field
from ..preprocessing.preprocessor import Preprocessor
from ..progress import Progress
from ..settings import Settings
from ..tiling import sampling
from ..tiling.correction import Correction, overview, unpadded

_MOST_FRAMES, _MOST_OF_A_SERIES = 64, 8
_POOLED_WINDOWS = 48  # of several frames together


class Reading(NamedTuple):
    """One frame of a fit. Each of its `patches` stands for its weight times its own pixels."""

    frame: Frame
    light: flat_field.Estimate
    correction: Correction
    patches: list[Patch]
    weights: list[float]


def spread_frames(sources: list[Source]) -> list[Frame]:
    """Evenly spread frames of evenly spread images, the very first and scribbled ones included."""
    chosen, frames = thin(len(sources), _MOST_FRAMES), []
    for i, source in enumerate(sources):
        most = min(_MOST_OF_A_SERIES, _MOST_FRAMES // len(chosen)) if i in chosen else 0
        times = np.linspace(0, source.n_frames - 1, most).round().astype(int).tolist()
        frames += [source.frame(index) for index in sorted({*times, *_scribbled(source)})]
    return frames


def scribbled_frames(sources: list[Source]) -> list[Frame]:
    """The frames that may hold strokes."""
    return [source.frame(index) for source in sources for index in _scribbled(source)]


def read(
    frames: list[Frame],
    rgbs: list[bool],
    settings: Settings,
    progress: Progress,
    padding: bool = True,
) -> tuple[Preprocessor, list[Reading]]:
    """The preprocessor that suits these frames, which may each be RGB, and each in its terms.

    `padding` is left out if the method allows for it.
    """
    method = METHODS[settings.method]
    count = min(sampling.WINDOWS, max(2, _POOLED_WINDOWS // len(frames)))

    def first_look(frame: Frame) -> tuple[Frame, list[Patch]]:
        frame = unpadded(frame.near()) if method.corrects and padding else frame.near()
        return frame, frame.read(sampling.spread_boxes(frame, count))

    looks = progress.part(0, 0.5).map(first_look, frames, "Reading a sample")
    everything = [patch for _, patches in looks for patch in patches]
    preprocessor = Preprocessor.fit(everything, rgbs, settings.colour, method.rgb_colours)
    if method.corrects:
        preprocessor = preprocessor.in_noise_units(everything)

    def second_look(look: tuple[Frame, list[Patch]]) -> Reading:
        """Estimate the light, and trade half of the even windows for those that add most."""
        (frame, patches), blocks = look, overview(look[0], preprocessor)
        light = flat_field.estimate(blocks, method.corrects and settings.shading)
        extra: list[Box] = []
        if method.corrects and patches[0].box != frame.box:
            wanted, patches = len(patches), patches[::2]
            taken = [patch.box for patch in patches]
            extra = sampling.varied_boxes(blocks, light, taken, wanted - len(taken))
        evenly = max(frame.size / patches[0].raw[0].size - len(extra), len(patches)) / len(patches)
        weights = [1.0] * len(patches) + [1 / evenly] * len(extra)
        correction = Correction(frame.fill, light.field)
        return Reading(frame, light, correction, patches + frame.read(extra), weights)

    return preprocessor, progress.part(0.5, 1).map(second_look, looks, "Estimating the light")


def _scribbled(source: Source) -> list[int]:
    if "scribbles" not in source.arrays:
        return []
    marked = source.arrays["scribbles"].marked_frames()
    return marked[thin(len(marked), _MOST_FRAMES)].tolist()
