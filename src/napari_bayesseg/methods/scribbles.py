"""Strokes on classes that were found: they name them, correct them, or add one."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..engine.costs import DEEPEST
from ..engine.gaussians import Gaussians
from ..engine.moments import class_moments
from ..engine.sample import thin
from .hmrf import LEAST_SWEEPS
from .mixture import Mixture

_STRAYED = 0.25  # of a number's pixels: fewer in one class are a stroke that crossed an edge
_ALIKE = 0.25  # of a class's pixels: a stroke that would take more looks just like that class
_CHANCE = 2.0  # times its class's variance, which a short stroke may show by chance
_TIE = 0.1  # nats: a pixel that suits a stroke this nearly as well counts as taken
_PIXELS = 4096


def pin(costs: np.ndarray, known: np.ndarray, labels: np.ndarray) -> None:
    """Rule out, in place, the classes that contradict a scribble. `labels` are theirs."""
    z, y, x = np.unravel_index(np.flatnonzero(known > 0), known.shape)
    allowed, drawn = labels[:, None] == known[z, y, x], costs[:, z, y, x]
    held = np.where(allowed, np.minimum(drawn, DEEPEST / 3), DEEPEST + 0 * drawn)
    costs[:, z, y, x] = np.where(allowed.any(0), held, drawn)


def _numbers(known: np.ndarray) -> list[int]:
    return (np.flatnonzero(np.bincount(known.ravel())[1:]) + 1).tolist()


def _strokes(found: np.ndarray, known: np.ndarray) -> Iterator[tuple[int, int, np.ndarray]]:
    """Each number, each class that it was drawn on, and where."""
    for number in _numbers(known):
        covered = np.bincount(found[known == number])
        for k in np.flatnonzero(covered >= min(_STRAYED * covered.sum(), covered.max())).tolist():
            yield number, k, (known == number) & (found == k)


def name_classes(
    mixture: Mixture, planes: np.ndarray, found: np.ndarray, known: np.ndarray, labels: list[int]
) -> list[int]:
    """New labels for the classes, where strokes name them.

    One number that a class already has is a correction. Otherwise each number goes to the classes
    that its strokes look like, and the other classes take the free numbers, in their order.
    """
    numbers = _numbers(known)
    if len(numbers) == 1 and numbers[0] in labels:
        return labels
    named, strokes = [0] * len(labels), _strokes(found, known)
    for number, k, stroke in sorted(strokes, key=lambda entry: -np.count_nonzero(entry[2])):
        if not named[k] and _proposal(mixture, planes, found, stroke, k)[1] > _ALIKE:
            named[k] = number
    free = (number for number in range(1, 256) if number not in numbers)
    for k in np.argsort(labels):
        named[k] = named[k] or next(free)
    return named


def correct(
    mixture: Mixture, planes: np.ndarray, found: np.ndarray, known: np.ndarray, labels: list[int]
) -> tuple[Mixture, list[int]]:
    """The mixture with a Gaussian for each stroke that it gets wrong, and its classes' labels.

    That corrects the places like the stroke too. A stroke that looks just like the class it
    overrules adds none, and changes only its own pixels.
    """
    labels = list(labels)
    for number, k, stroke in _strokes(found, known):
        if labels[k] == number:
            continue
        gaussian, taken = _proposal(mixture, planes, found, stroke, k)
        if number not in labels:
            labels.append(number)
        elif taken > _ALIKE:
            continue
        mixture = _with(mixture, gaussian, labels.index(number))
    return mixture, labels


def _proposal(
    mixture: Mixture, planes: np.ndarray, found: np.ndarray, stroke: np.ndarray, k: int
) -> tuple[Gaussians, float]:
    """A Gaussian for a stroke in class `k`, and the share of that class which it would take."""
    own = mixture.gaussians.take(np.flatnonzero(mixture.classes == k))
    spread = np.tensordot(own.proportions, own.covariances, 1)
    values = planes[mixture.n_terms :, stroke]
    moments = class_moments(values, np.ones((1, values.shape[1]), np.float32))
    drawn = Gaussians.from_moments(moments, spread.diagonal() * 1e-6)
    # A stroke is too short to show its class's whole spread, so it borrows that of its rival.
    wider = np.trace(drawn.covariances[0]) / np.trace(spread)
    wider = wider if wider > _CHANCE else 1
    flat = np.pad(drawn.surfaces, [(0, 0), (0, 0), (0, mixture.n_terms)])
    gaussian = Gaussians.from_parameters(flat, wider * spread[None], own.counts[:1])
    index = np.flatnonzero(found == k)
    members = planes.reshape(len(planes), -1)[:, index[thin(len(index), _PIXELS)]]
    rival = _with(mixture, gaussian, mixture.n_classes)
    return gaussian, float(np.mean(rival.costs(members)[-1] < _TIE))


def _with(mixture: Mixture, gaussian: Gaussians, k: int) -> Mixture:
    """The mixture with one more Gaussian, in class `k`."""
    added = replace(Mixture.of(gaussian).components[0], member_of=k, share=1e-3)
    components = sorted([*mixture.components, added], key=lambda component: component.member_of)
    # A lone class needed no sweeps.
    sweeps = mixture.sweeps or LEAST_SWEEPS * (mixture.beta > 0)
    return replace(mixture, components=tuple(components), sweeps=sweeps)
