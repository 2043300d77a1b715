"""From images to a classifier: pool their samples, run a method, and number its classes."""

from dataclasses import replace

import numpy as np

from .auto import method as auto
from .auto.foreground import fit_foreground
from .auto.noise import whitening
from .classifier import Classifier, Component, as_matrix, unmixed
from .engine.costs import mix
from .engine.gaussians import Gaussians
from .engine.sample import Sample
from .engine.threads import in_background, without_blas_threads
from .inputs.features import Features
from .inputs.source import Source
from .methods import descent, hmrf, mdl, scribbles
from .methods.common import Data, Fit
from .progress import Progress
from .settings import MAX_LABEL, Settings
from .tiling.conditions import Conditions
from .tiling.quality import calibrated
from .tiling.shots import Shot, Tile, take_shots

METHODS = {"auto": auto.fit, "descent": descent.fit, "mdl": mdl.fit, "hmrf": hmrf.fit}
_SAME_BRIGHTNESS = 0.1  # deviations: classes this close are ordered by their variance


@without_blas_threads()
def train(
    sources: list[Source], settings: Settings, progress: Progress
) -> tuple[Classifier, Fit, dict[int, Conditions]]:
    """The classifier, the method's account of it, and what is known of a lone image's frames."""
    features, shots = take_shots(sources, settings, progress.part(0, 0.2))
    if settings.follow_intensity and len(shots) > 1:
        # The first frame sets the brightness. The others join it once they are matched to it.
        free = replace(settings, n_classes=None)
        first = _learn(shots[:1], features, free, progress.part(0.2, 0.4))[0]
        shots[1:] = [shot.matched(first) for shot in shots[1:]]
        progress = progress.part(0.25, 1)
    classifier, found = _learn(shots, features, settings, progress.part(0.2, 1))
    complete = len(sources) == 1 and not settings.follow_intensity
    return classifier, found, {shot.frame.index: shot.conditions for shot in shots if complete}


def _learn(
    shots: list[Shot], features: Features, settings: Settings, progress: Progress
) -> tuple[Classifier, Fit]:
    spacing, tiles = shots[0].frame.spacing, [tile for shot in shots for tile in shot.tiles]
    lights = [planes for shot in shots for planes in shot.lights]
    rule = in_background(fit_foreground, lights, spacing, features.rgb, settings.polarity)
    data, mixing = _pooled(tiles, features, settings, shots[0])
    found, labels = _classes(data, tiles, settings, progress)
    order, labels = _numbered(found.gaussians, labels, mixing, features.colour)
    fitted = found.gaussians.take(order)
    parts = zip(
        labels.tolist(), fitted.proportions, fitted.surfaces, fitted.covariances, strict=True
    )
    components = tuple(
        Component(label, max(float(share), 1e-9), as_matrix(mean), as_matrix(covariance))
        for label, share, mean, covariance in parts
    )
    matrix = None if mixing is None else as_matrix(mixing)
    numbers = found.beta, found.sweeps, found.blur, found.grain
    classifier = Classifier(settings, features, matrix, components, *numbers, spacing, rule())
    return calibrated(classifier, [shot.sample for shot in shots]), found


def _pooled(
    tiles: list[Tile], features: Features, settings: Settings, first: Shot
) -> tuple[Data, np.ndarray | None]:
    """The tiles as one sample, and the matrix that mixed its channels."""
    places, gap = [tile.place for tile in tiles], max(4, settings.block_size)
    sample = Sample.of([tile.planes for tile in tiles], places, gap)
    floor, unit_cost, mixing = np.array(features.floors), features.unit_cost, None
    if settings.method == "auto":
        mixing = whitening(sample.planes, floor, settings.n_classes is None)
        sample = sample._replace(planes=mix(sample.planes, mixing))
        floor = np.minimum((mixing**2 * floor).sum(1), 1)
        unit_cost -= np.linalg.slogdet(mixing @ mixing.T)[1] / 2
    return Data(sample, floor, first.frame.spacing, unit_cost), mixing


def _classes(
    data: Data, tiles: list[Tile], settings: Settings, progress: Progress
) -> tuple[Fit, np.ndarray]:
    """The method's fit, and the label that scribbles give each component, or 0."""
    strokes = [False if tile.known is None else tile.known for tile in tiles]
    known = data.sample.layout.arrange(strokes, 0, np.empty(0, np.uint8)) * data.valid
    if not known.any():
        found = METHODS[settings.method](data, settings, progress)
        return found, np.zeros(len(found.gaussians.counts), int)
    found = METHODS[settings.method](data, replace(settings, surface="constant"), progress)
    plain = settings.method != "auto"
    evidence = list(map(hmrf.Densities, data.parts)) if plain else auto.evidence(data, found)
    assigned = hmrf.Refinement(data, found, None, evidence).labels()
    gaussians, labels = scribbles.claim(data, found.gaussians, assigned, known, settings.n_classes)
    sweeps = max(found.sweeps, hmrf.LEAST_SWEEPS) if found.beta else 0
    reason = "the scribbles, and what else was found"
    return replace(found, gaussians=gaussians, sweeps=sweeps, reason=reason), labels


def _numbered(
    gaussians: Gaussians, labels: np.ndarray, mixing: np.ndarray | None, colour: str
) -> tuple[np.ndarray, np.ndarray]:
    """The components' order and labels. Those without one take the free numbers, darkest first."""
    back = unmixed(np.eye(gaussians.means.shape[1]), mixing)
    levels = gaussians.means @ back
    brightness = (
        levels[:, 0] if colour == "luv" else levels.mean(1) * (-1 if colour == "density" else 1)
    )
    spread = np.sqrt(np.einsum("ic,kij,jc->k", back, gaussians.covariances, back) / back.shape[1])
    order = np.argsort(brightness, kind="stable")
    wider = np.maximum(spread[order][1:], spread[order][:-1])
    tiers = np.r_[0, np.cumsum(np.diff(brightness[order]) > _SAME_BRIGHTNESS * wider)]
    order = order[np.lexsort((spread[order], tiers))]
    free = (number for number in range(1, MAX_LABEL + 1) if number not in labels)
    numbers = np.array([labels[k] or next(free) for k in order])
    ranks = np.argsort(numbers, kind="stable")
    return order[ranks], numbers[ranks]
