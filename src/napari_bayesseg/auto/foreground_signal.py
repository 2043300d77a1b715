"""From any number of channels to the one signal in which objects are bright."""

from collections.abc import Sequence
from functools import reduce
from operator import iadd

import numpy as np

from ..engine.filters import halve

# Even densely stained tissue lets this fraction of white through in its brightest colour.
LIT = 0.35
# Stray light, as a fraction of white. It also keeps the density of a black pixel finite.
FLARE = 0.1
# Nuclear stains absorb red, which eosin hardly does: the first guess at a stain's direction.
NUCLEAR_STAIN = (0.6, 0.3, 0.1)
# The densest pixels stand for the stain. Nuclei rarely cover less of a section than this.
STAINED_SHARE = 0.02
# Pixels under this fraction of the way from the palest to the stain stand for the ground.
GROUND_LEVEL = 0.5
# Colours of the ground are cancelled only where they vary by more than this much of the stain.
GROUND_TOLERANCE = 0.07
# A channel as often dark as bright (noise, phase contrast) counts this much beside a marker.
SYMMETRIC_WEIGHT = 0.02
# Enough pixels for a direction in colour.
MOST_PIXELS = 8192


def project(window: np.ndarray, weights: Sequence[float], density: bool) -> np.ndarray:
    """The weighted sum of a window's channels, or of their optical densities.

    A lone channel that needs no weight is not copied.
    """
    if not density and tuple(weights) == (1,):
        return window[0]
    terms = (
        np.float32(weight) * (_density(channel) if density else channel)
        for channel, weight in zip(window, weights, strict=True)
    )
    return reduce(iadd, terms)


def is_brightfield(stacks: list[np.ndarray]) -> bool:
    """Whether colour images are mostly lit, as a stained section is and fluorescence is not."""
    light = np.concatenate([stack[:, :, ::8, ::8].max(0).ravel() for stack in stacks])
    return bool((light > LIT).sum() > (light <= LIT).sum())


def stain_weights(stacks: list[np.ndarray]) -> np.ndarray:
    """Fisher's direction in optical density from the ground to the densest stain.

    It follows the stain's own colour on a clean ground, and cancels a counterstain that varies.
    """
    pixels, weights = _density(_pixels(stacks)).astype(float), np.array(NUCLEAR_STAIN)
    for _ in range(3 if pixels.size else 0):
        score = weights @ pixels
        ranked = np.sort(score)
        low, high = ranked[len(score) // 10], ranked[int(len(score) * (1 - STAINED_SHARE))]
        ground = pixels[:, score <= low + GROUND_LEVEL * (ranked[ranked >= high].mean() - low)]
        step = pixels[:, score >= high].mean(1) - ground.mean(1)
        if step @ step < 1e-6:
            break
        spread = np.cov(ground, bias=True) + GROUND_TOLERANCE**2 * (step @ step) * np.eye(3)
        weights = np.linalg.solve(spread, step)
        weights /= np.linalg.norm(weights)
    return weights


def marker_weights(stacks: list[np.ndarray]) -> np.ndarray:
    """Weights that give each marker the same range, so that any one of them makes an object."""
    if len(stacks[0]) == 1 or not (pixels := _pixels(stacks)).size:
        return np.ones(len(stacks[0]))
    pixels.sort()
    low, middle, high = pixels[:, [0, pixels.shape[1] // 2, -1]].T.astype(float)
    span = np.where(high > low, high - low, np.inf)
    lopsided = (high + low - 2 * middle) / span
    return (lopsided**2 + SYMMETRIC_WEIGHT) / span


def _density(light: np.ndarray) -> np.ndarray:
    return -np.log(np.maximum(light, 0) + np.float32(FLARE))


def _pixels(stacks: list[np.ndarray]) -> np.ndarray:
    """Means of 4 x 4 blocks, in which noise matters little, as (channel, pixel)."""
    blocks = [halve(halve(s.reshape(-1, *s.shape[2:]))).reshape(len(s), -1) for s in stacks]
    pixels = np.concatenate(blocks, 1)
    pixels = pixels[:, ~np.isnan(pixels[0])]
    return pixels[:, :: pixels.shape[1] // MOST_PIXELS | 1]
