"""What a fit reads from its images: some frames of each, and some tiles of each frame."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from ..classifier import Classifier
from ..engine.sample import Place, Sample, thin
from ..engine.threads import thread_map
from ..errors import InputError
from ..inputs.features import Features
from ..inputs.frame import Frame, Patch
from ..inputs.source import Source
from ..inputs.windows import Box
from ..progress import Progress
from ..settings import Settings
from . import sampling
from .conditions import Conditions, light, unpadded
from .grid import spread

_MOST_FRAMES, _MOST_OF_A_SERIES = 64, 12
_EVERY = 17  # rows between those that the noise is judged on
_TILES, _POOLED_TILES = 28, 192  # that the classes are fitted to: of one frame, and of several


class Tile(NamedTuple):
    """Evenly lit planes, their scribbles or None, and where they lie."""

    planes: np.ndarray
    known: np.ndarray | None
    place: Place


@dataclass(frozen=True, eq=False)
class Shot:
    """One frame of a fit.

    `sample` is its even spread of tiles, and `tiles` those that the classes are fitted to.
    `lights` are the windows that the foreground is learnt from.
    """

    frame: Frame
    conditions: Conditions
    sample: Sample
    tiles: list[Tile]
    lights: list[np.ndarray]

    def matched(self, classifier: Classifier) -> "Shot":
        """The shot with its brightness matched to a classifier's."""
        change = Conditions().following(self.sample, classifier)
        tiles = [tile._replace(planes=tile.planes.copy()) for tile in self.tiles]
        for planes, _, place in tiles:
            change.correct(planes, place.table(planes.shape[1:]))
        lights = [change.followed(planes, classifier.features) for planes in self.lights]
        sample = self.sample._replace(planes=self.sample.planes.copy())
        change.correct(sample.planes, sample.layout.table)
        return replace(self, sample=sample, tiles=tiles, lights=lights)


def take_shots(
    sources: list[Source], settings: Settings, progress: Progress
) -> tuple[Features, list[Shot]]:
    """The features that suit all the images, and their frames in those terms."""
    frames, surveys, shots = _frames(sources), [], []
    for survey in thread_map(partial(_survey, settings, 1 / len(frames)), frames):
        surveys.append(survey)
        progress(0.5 * len(surveys) / len(frames), "Reading a sample")
    windows = [window for _, windows in surveys for window in windows]
    features = Features.fit(windows, [source.rgb for source in sources], settings)
    count = None if len(frames) == 1 else math.ceil(_POOLED_TILES / len(frames))
    for shot in thread_map(lambda survey: _shot(*survey, features, settings, count), surveys):
        shots.append(shot)
        progress(0.5 + 0.5 * len(shots) / len(frames), "Estimating the light")
    if all(np.isnan(tile.planes[0]).all() for shot in shots for tile in shot.tiles):
        raise InputError(
            "Almost every pixel is NaN or transparent, and the sample met none that counts. "
            "Crop the image to its data, or pass that part as `mask`."
        )
    return features, shots


def _frames(sources: list[Source]) -> list[Frame]:
    """Evenly spread frames of evenly spread images, the very first and scribbled ones included."""
    chosen, frames = thin(len(sources), _MOST_FRAMES), []
    for i, source in enumerate(sources):
        most = min(_MOST_OF_A_SERIES, _MOST_FRAMES // len(chosen)) if i in chosen else 0
        times = np.linspace(0, source.n_frames - 1, most).round().astype(int)
        if "scribbles" in source.arrays:
            marked = source.arrays["scribbles"].marked_frames()
            times = np.r_[times, marked[thin(len(marked), _MOST_FRAMES)]]
        frames += [source.frame(index) for index in np.unique(times).tolist()]
    return frames


def _survey(settings: Settings, share: float, frame: Frame) -> tuple[Frame, list[Patch]]:
    boxes = sampling.survey_boxes(frame, share)
    frame = unpadded(frame.loaded(frame.box) if boxes == [frame.box] else frame, settings)
    return frame, frame.read(sampling.masked_boxes(frame, boxes))


def _shot(
    frame: Frame, windows: list[Patch], features: Features, settings: Settings, count: int | None
) -> Shot:
    """`count` is the frame's share of tiles, or None if it is the only frame."""
    boxes = sampling.masked_boxes(frame, sampling.sample_boxes(frame))
    patches = frame.read(boxes)
    conditions, sample = light(frame, patches, features, settings)
    lights = [features.light(window) for window in windows]
    tiles = _tiles(sample, patches)
    if boxes != [frame.box]:
        kept = thin(len(boxes), count or (len(boxes) if _noisy(sample) else _TILES)).tolist()
        boxes, tiles = [boxes[i] for i in kept], [tiles[i] for i in kept]
    elif count is not None:
        boxes = spread(frame.shape, sampling.sample_tile(frame.shape), count)
        tiles = [_part(tiles[0], box) for box in boxes]
    if boxes != [frame.box]:
        extra = sampling.scribbled_boxes(frame)
        if settings.method == "auto":
            surveyed = list(zip(windows, lights, strict=True))
            extra += sampling.rare_boxes(surveyed, boxes, frame.shape)
        if patches := frame.read([b for i, b in enumerate(extra) if b not in boxes + extra[:i]]):
            tiles += _tiles(conditions.sample(features, patches), patches)
    return Shot(frame, conditions, sample, tiles, lights)


def _noisy(sample: Sample) -> bool:
    """Whether most of the variance is noise, so that classes need every tile to show."""
    lines = sample.planes[:, :, ::_EVERY]
    steps = lines[..., 1:] - lines[..., :-1]
    known = ~np.isnan(steps[0])
    if not known.any():
        return False
    # A step between neighbours has twice the variance of the noise.
    return bool(steps[:, known].var(1).sum() > lines[..., 1:][:, known].var(1).sum())


def _tiles(sample: Sample, patches: list[Patch]) -> list[Tile]:
    pairs = zip(sample.layout.boxes, patches, strict=True)
    return [Tile(sample.planes[box], patch.known, patch.place) for box, patch in pairs]


def _part(whole: Tile, box: Box) -> Tile:
    place = whole.place._replace(origin=tuple(side.start for side in box))
    return Tile(whole.planes[:, *box], None if whole.known is None else whole.known[box], place)
