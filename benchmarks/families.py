"""Families of generated scenes. Each call draws a new class count, size, contrast and noise."""

import numpy as np
from scipy import ndimage
from workloads import Scene, scenes

FIELD = (320, 336)


def _cells(rng, kinds: int = 1, shape=FIELD) -> np.ndarray:
    return scenes.spots(rng, shape, rng.integers(20, 45), rng.uniform(9, 15), kinds)


def flat(rng) -> Scene:
    truth = scenes.patches(rng, FIELD, rng.integers(2, 8), rng.uniform(8, 14))
    return Scene(scenes.steps(rng, truth, rng.uniform(0.3, 0.7)), truth, "YX")


def noisy(rng) -> Scene:
    truth = scenes.patches(rng, FIELD, rng.integers(2, 5), rng.uniform(12, 18))
    return Scene(scenes.steps(rng, truth, rng.uniform(1, 1.6)), truth, "YX")


def blurred(rng) -> Scene:
    truth = _cells(rng, rng.integers(1, 3))
    photons = scenes.levels(truth, *rng.uniform(20, 60) * np.cumprod([1, *rng.uniform(2, 3, 2)]))
    return Scene(scenes.photograph(rng, photons, rng.uniform(1, 2.2)), truth, "YX")


def shaded(rng) -> Scene:
    truth = _cells(rng, rng.integers(1, 3))
    photons = scenes.levels(truth, *rng.uniform(60, 120) * np.cumprod([1, *rng.uniform(1.6, 2, 2)]))
    light = scenes.lamp(FIELD, rng.uniform(0.4, 0.7))
    return Scene(scenes.photograph(rng, photons * light), truth, "YX")


def dim(rng) -> Scene:
    truth = _cells(rng)
    photons = scenes.levels(truth, rng.uniform(0.1, 1), rng.uniform(2.5, 5))
    return Scene(rng.poisson(ndimage.gaussian_filter(photons, 1)).astype(np.uint8), truth, "YX")


def clipped(rng) -> Scene:
    truth = _cells(rng)
    image = scenes.photograph(rng, scenes.levels(truth, 30, 300))
    image = image.clip(rng.integers(245, 265), rng.integers(780, 830))
    image.flat[rng.integers(0, image.size, 30)] = 4095
    return Scene(image, truth, "YX")


def rare(rng) -> Scene:
    truth = scenes.patches(rng, (480, 480), 2, 16)
    truth[scenes.spots(rng, truth.shape, 2, rng.uniform(6, 8)) == 2] = 3
    photons = scenes.levels(truth, 60, 160, rng.uniform(350, 900))
    return Scene(scenes.photograph(rng, photons), truth, "YX")


def filaments(rng) -> Scene:
    height = ndimage.gaussian_filter(rng.normal(size=FIELD), rng.uniform(10, 18))
    near = np.abs(height) < rng.uniform(1, 1.8) * np.hypot(*np.gradient(height))
    truth = 1 + near.astype(np.uint8)
    photons = scenes.levels(truth, 30, rng.uniform(60, 110))
    return Scene(scenes.photograph(rng, photons, 0.7), truth, "YX")


def variance(rng) -> Scene:
    truth = scenes.patches(rng, FIELD, rng.integers(2, 4), 15)
    return Scene(rng.normal(0, rng.uniform(2, 3) ** truth), truth, "YX")


def hue(rng) -> Scene:
    count = rng.integers(2, 6)
    truth = scenes.patches(rng, FIELD, count)
    angles = 2 * np.pi * (rng.random() + np.arange(count + 1)[:, None] / count + np.arange(3) / 3)
    colours = 130 + rng.uniform(18, 30) * np.cos(angles)
    return Scene(rng.normal(colours[truth], 16).clip(0, 255).astype(np.uint8), truth, "YXS")


def multiplexed(rng) -> Scene:
    count, n_channels = rng.integers(3, 7), rng.integers(5, 13)
    truth = scenes.patches(rng, (220, 220), count)
    photons = 10 * rng.lognormal(0, 0.5, (n_channels, count + 1))[:, truth]
    return Scene(scenes.photograph(rng, photons, (0, 0.8, 0.8)), truth, "CYX")


def deep(rng) -> Scene:
    truth = scenes.patches(rng, (24, 84, 84), rng.integers(2, 4), (2.5, 7, 7))
    fading = np.linspace(1, rng.uniform(0.5, 0.9), len(truth))[:, None, None]
    image = scenes.photograph(rng, scenes.levels(truth, 30, 70, 140) * fading, (0.5, 1, 1))
    return Scene(image, truth, "ZYX", {"spacing": (2.8, 1, 1)})


def empty(rng) -> Scene:
    image = scenes.photograph(rng, rng.uniform(20, 300) * scenes.lamp(FIELD, rng.uniform(0, 0.6)))
    image.flat[rng.integers(0, image.size, 20)] = rng.integers(1000, 4096, 20)
    return Scene(image, np.ones(FIELD, np.uint8), "YX")


FAMILIES = {
    "2 to 7 flat classes": flat,
    "Noise of 1 to 1.6 steps": noisy,
    "Blurred cells, 1 or 2 kinds": blurred,
    "Cells in uneven light": shaded,
    "A few photons a pixel": dim,
    "Clipped at both ends, hot pixels": clipped,
    "A class of 0.1 to 0.2%": rare,
    "Filaments 2 to 4 pixels wide": filaments,
    "Only the variance differs": variance,
    "Only the hue differs": hue,
    "5 to 12 blurred channels": multiplexed,
    "Anisotropic stack that fades with depth": deep,
    "Empty well": empty,
}
