"""From images to a classifier: sample them, even out their light, and run a method."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from .auto import method as auto
from .auto import rims
from .auto.foreground import fit_foreground
from .auto.noise import whitening
from .classifier import Classifier, Component, as_matrix, unmixed
from .engine.costs import mix
from .engine.gaussians import Gaussians
from .engine.sample import thin
from .engine.threads import thread_map
from .errors import InputError
from .inputs.features import Features
from .inputs.frame import Frame, Patch
from .inputs.source import Source
from .methods import descent, hmrf, mdl, scribbles
from .methods.common import Data, Fit
from .progress import Progress
from .settings import Settings
from .tiling import sampling
from .tiling.conditions import Conditions, frame_sample, lay_out, light, unpadded
from .tiling.quality import count_strays

METHODS = {"auto": auto.fit, "descent": descent.fit, "mdl": mdl.fit, "hmrf": hmrf.fit}
_MOST_FRAMES, _MOST_OF_A_SERIES = 64, 12
_POOLED = 3  # several frames together get this many times the sample of one
_SAME_BRIGHTNESS = 0.1  # deviations: classes this close are ordered by their variance


@dataclass(frozen=True, eq=False)
class _Shot:
    """One frame of a fit: the survey's `windows`, the `patches` for the fit, and its light."""

    frame: Frame
    windows: list[Patch]
    patches: list[Patch]
    conditions: Conditions
    lights: list[np.ndarray]


def train(
    sources: list[Source], settings: Settings, progress: Progress
) -> tuple[Classifier, Fit, dict[int, Conditions]]:
    """The classifier, the method's account of it, and the conditions of the first image's frames."""
    frames = _frames(sources, settings)
    surveys = []
    for survey in thread_map(partial(_survey, settings, 1 / len(frames)), frames):
        surveys.append(survey)
        progress(0.1 * len(surveys) / len(frames), "Reading a sample")
    windows = [window for _, windows in surveys for window in windows]
    if any(len(window.raw) != len(windows[0].raw) for window in windows):
        raise InputError(
            f"The images have {sorted({len(w.raw) for w in windows})} channels, but one model needs "
            "the same channels in all. Fit each kind on its own."
        )
    features = Features.fit(windows, all(source.rgb for source in sources), settings)
    share, shots = min(1, _POOLED / len(frames)) * (1 if len(frames) == 1 else 0.999), []
    for shot in thread_map(
        lambda i: _shoot(*surveys[i], features, settings, share, i), range(len(frames))
    ):
        shots.append(shot)
        progress(0.1 + 0.1 * len(shots) / len(frames), "Estimating the light")
    if settings.follow_intensity and len(shots) > 1:
        # The first frame sets the brightness. The others join it once they are matched to it.
        first = _learn(
            shots[:1], features, replace(settings, n_classes=None), progress.part(0.2, 0.2)
        )
        shots[1:] = [_matched(shot, first[0]) for shot in shots[1:]]
    classifier, found = _learn(shots, features, settings, progress.part(0.2, 1))
    reusable = [] if settings.follow_intensity else shots
    mine = [shot for shot in reusable if shot.frame.arrays is sources[0].arrays]
    return (
        classifier,
        found,
        {shot.frame.index: shot.conditions for shot in mine or reusable[: len(frames) == 1]},
    )


def _frames(sources: list[Source], settings: Settings) -> list[Frame]:
    """Evenly spread frames of each image, the first among them, and all that are scribbled on."""
    frames = []
    for source in sources:
        most = min(_MOST_OF_A_SERIES, max(1, _MOST_FRAMES // len(sources)))
        chosen = set(np.linspace(0, source.n_frames - 1, most).round().astype(int).tolist())
        if (strokes := source.arrays.get("scribbles")) is not None:
            marked = strokes.marked_frames()
            chosen |= set(marked[thin(len(marked), _MOST_FRAMES)].tolist())
        frames += [source.frame(index) for index in sorted(chosen)]
    plain = [i for i, frame in enumerate(frames) if "scribbles" not in frame.arrays]
    dropped = set(plain) - set(
        np.take(plain, thin(len(plain), _MOST_FRAMES)).tolist() if plain else []
    )
    return [frame for i, frame in enumerate(frames) if i not in dropped]


def _survey(settings: Settings, share: float, frame: Frame) -> tuple[Frame, list[Patch]]:
    boxes = sampling.survey_boxes(frame, share)
    frame = unpadded(frame.loaded(frame.box) if boxes == [frame.box] else frame, settings)
    return frame, frame.read(sampling.masked_boxes(frame, boxes))


def _shoot(
    frame: Frame,
    windows: list[Patch],
    features: Features,
    settings: Settings,
    share: float,
    seed: int,
) -> _Shot:
    patches = frame_sample(frame)
    conditions = light(frame, patches, features, settings)
    lights = [features.light(window) for window in windows]
    boxes = sampling.masked_boxes(frame, sampling.sample_boxes(frame, share, seed))
    if boxes != [frame.box]:
        extra = sampling.scribbled_boxes(frame)
        if settings.method == "auto":
            extra += sampling.rare_boxes(
                list(zip(windows, lights, strict=True)), boxes, frame.shape
            )
        extra = [box for i, box in enumerate(extra) if box not in boxes + extra[:i]]
        patches = (patches if share == 1 else frame.read(boxes)) + frame.read(extra)
    return _Shot(frame, windows, patches, conditions, lights)


def _matched(shot: _Shot, classifier: Classifier) -> _Shot:
    conditions = shot.conditions.following(frame_sample(shot.frame), classifier)
    lights = [conditions.followed(planes, classifier.features) for planes in shot.lights]
    return replace(shot, conditions=conditions, lights=lights)


def _learn(
    shots: list[_Shot], features: Features, settings: Settings, progress: Progress
) -> tuple[Classifier, Fit]:
    spacing = shots[0].frame.spacing
    data, mixing, known = _data(shots, features, settings)
    plain = settings if known is None else replace(settings, surface="constant")
    found = METHODS[settings.method](data, plain, progress.part(0, 0.9))
    labels = np.zeros(len(found.gaussians.counts), int)
    if known is not None:
        found, labels = _with_scribbles(data, found, known, settings)
    progress(0.9, "Learning the foreground")
    lights = [planes for shot in shots for planes in shot.lights]
    rule = fit_foreground(lights, spacing, features.rgb, settings.polarity)
    order, labels = _numbered(found.gaussians, labels, mixing)
    gaussians = found.gaussians.take(order)
    parts = zip(
        labels, gaussians.proportions, gaussians.surfaces, gaussians.covariances, strict=True
    )
    components = tuple(
        Component(label, max(float(share), 1e-9), as_matrix(mean), as_matrix(covariance))
        for label, share, mean, covariance in parts
    )
    matrix = None if mixing is None else as_matrix(mixing)
    numbers = found.beta, found.sweeps, found.blur, found.grain
    classifier = Classifier(settings, features, matrix, components, *numbers, spacing, rule)
    pixels, strays = count_strays(data.sample, classifier)
    rates = (strays / np.maximum(pixels, 1)).tolist()
    components = tuple(replace(c, strays=r) for c, r in zip(components, rates, strict=True))
    return replace(classifier, components=components), found


def _data(
    shots: list[_Shot], features: Features, settings: Settings
) -> tuple[Data, np.ndarray | None, np.ndarray | None]:
    """The pooled sample, the matrix that mixed its channels, and its scribbles."""
    patches = [patch for shot in shots for patch in shot.patches]
    tiles = [shot.conditions.planes(features, patch) for shot in shots for patch in shot.patches]
    sample = lay_out(tiles, patches, max(4, settings.block_size))
    floor, unit_cost, mixing = np.array(features.floors), features.unit_cost, None
    if settings.method == "auto":
        mixing = whitening(sample.planes, floor)
        sample.planes = mix(sample.planes, mixing)
        floor = np.minimum((mixing**2 * floor).sum(1), 1)
        unit_cost -= np.linalg.slogdet(mixing @ mixing.T)[1] / 2
    data = Data(sample, floor, shots[0].frame.spacing, unit_cost)
    if not data.valid.any():
        raise InputError(
            "Almost every pixel is NaN or transparent, and the sample met none that counts. "
            "Crop the image to its data, or pass that part as `mask`."
        )
    known = None
    if any(patch.known is not None for patch in patches):
        blank = (np.zeros(patch.raw.shape[1:], np.uint8) for patch in patches)
        strokes = [b if p.known is None else p.known for p, b in zip(patches, blank, strict=True)]
        known = sample.lay_out(strokes, 0) * data.valid
    return data, mixing, known if known is not None and known.any() else None


def _with_scribbles(
    data: Data, found: Fit, known: np.ndarray, settings: Settings
) -> tuple[Fit, np.ndarray]:
    """The fit with its components as the scribbles would have them, and their labels."""
    likelihoods = hmrf.plain_likelihoods(data)
    if settings.method == "auto":
        edges = rims.Edges(data.planes, found.blur, found.grain, data.spacing)
        likelihoods = edges.tolerant_likelihoods
    assigned = hmrf.Refinement(data, found, None, likelihoods).labels()
    gaussians, labels = scribbles.claim(data, found.gaussians, assigned, known, settings.n_classes)
    if len(found.gaussians.counts) == 1 and settings.method in ("auto", "hmrf"):
        found = replace(found, sweeps=hmrf.LEAST_SWEEPS)
    return replace(found, gaussians=gaussians, reason=f"{found.reason}; scribbles"), labels


def _numbered(
    gaussians: Gaussians, labels: np.ndarray, mixing: np.ndarray | None
) -> tuple[np.ndarray, list[int]]:
    """The components' order and labels. Those without one take the free numbers, darkest first."""
    back = (
        np.eye(gaussians.means.shape[1]) if mixing is None else unmixed(np.eye(len(mixing)), mixing)
    )
    brightness = gaussians.means @ back.mean(1)
    spread = np.sqrt(np.einsum("ic,kij,jc->k", back, gaussians.covariances, back) / back.shape[1])
    order = np.argsort(brightness, kind="stable")
    steps = np.diff(brightness[order]) > _SAME_BRIGHTNESS * np.maximum(
        spread[order][1:], spread[order][:-1]
    )
    order = order[np.lexsort((spread[order], np.r_[0, np.cumsum(steps)]))]
    free = (number for number in range(1, 256) if number not in labels)
    numbers = np.array([labels[k] or next(free) for k in order])
    ranks = np.argsort(numbers, kind="stable")
    return order[ranks], numbers[ranks].tolist()
