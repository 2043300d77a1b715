"""The generated images that are timed, each with its true classes."""

import sys
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from scipy import ndimage
from scipy.optimize import linear_sum_assignment

sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
import scenes

# No side is a multiple of a tile's, as few cameras' are.
SMALL, MEGAPIXEL, LARGE, VOLUME = (260, 264), (1000, 1000), (2000, 2100), (66, 250, 254)
NOISE = 0.6  # in steps between classes: a third of the pixels lie nearer to another class


@dataclass(frozen=True)
class Scene:
    """An image, its classes from 1 (0 where masked), and the keywords that it needs."""

    image: Any
    truth: np.ndarray
    axes: str
    settings: dict[str, Any] = field(default_factory=dict)
    mask: np.ndarray | None = None

    @property
    def n_classes(self) -> int:
        return int(self.truth.max())


def wrong(labels: Any, truth: np.ndarray) -> float:
    """The share of unmasked pixels that are wrong, under the best naming of the classes."""
    pairs = truth.ravel().astype(np.uint16) << 8 | np.asarray(labels, np.uint8).ravel()
    shared = np.bincount(pairs, minlength=1 << 16).reshape(256, 256)[1:]
    return 1 - shared[linear_sum_assignment(shared, maximize=True)].sum() / shared.sum()


def mirrored(values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Extend an array to `shape` by reflection, which adds no edges."""
    return np.pad(
        values, [(0, n - m) for n, m in zip(shape, values.shape, strict=True)], "symmetric"
    )


def regions(rng, shape, count=4) -> np.ndarray:
    """Rounded regions. Beyond a size that is quick to draw, the pattern is reflected."""
    side, size = (700, 12) if len(shape) == 2 else (100, 5)
    return mirrored(scenes.patches(rng, np.minimum(shape, side), count, size), shape)


def flat(rng, shape=LARGE, count=4, noise=NOISE, **settings) -> Scene:
    """The papers' model: evenly spaced levels in white noise."""
    truth = regions(rng, shape, count)
    return Scene(scenes.steps(rng, truth, noise), truth, "ZYX"[-len(shape) :], settings)


def floats(rng) -> Scene:
    truth = regions(rng, LARGE)
    return Scene(rng.normal(0.01 * truth, 0.01 * NOISE).astype(np.float32), truth, "YX")


def channels(rng, count, shape) -> Scene:
    truth = regions(rng, shape)
    means = rng.normal(0, 2 / count**0.5, (count, 5)).astype(np.float32)
    values = means[:, truth] + rng.standard_normal((count, *shape), np.float32)
    return Scene((1000 + 60 * values).astype(np.uint16), truth, "CYX")


def stained(rng, **settings) -> Scene:
    truth = regions(rng, LARGE)
    colours = [[0, 0, 0], [90, 70, 130], [150, 105, 80], [190, 150, 185], [215, 210, 215]]
    values = np.float32(colours)[truth] + 18 * rng.standard_normal((*LARGE, 3), np.float32)
    return Scene(values.clip(0, 255).astype(np.uint8), truth, "YXS", settings)


def shaded(rng) -> Scene:
    truth = regions(rng, LARGE)
    photons = scenes.levels(truth, 40, 90, 160, 260) * scenes.lamp(LARGE, 0.5)
    return Scene(scenes.photograph(rng, photons), truth, "YX")


def masked(rng) -> Scene:
    scene = flat(rng)
    inside = scenes.lamp(LARGE, 1) > 0.7
    return replace(scene, truth=scene.truth * inside, mask=inside)


def series(rng, frames=400, side=100) -> Scene:
    truth = regions(rng, (frames * side, side)).reshape(frames, side, side)
    return Scene(scenes.steps(rng, truth, NOISE), truth, "TYX")


def lazy(rng, shape, chunks) -> Scene:
    import dask.array as da

    scene = flat(rng, shape)
    return replace(scene, image=da.from_array(scene.image, chunks, name=False))


def nuclei(rng, across=160, radius=3) -> Scene:
    """``across ** 2`` separate discs."""
    pitch = 2 * radius + 8
    truth = mirrored(scenes.spots(rng, (40 * pitch,) * 2, 1600, radius), (across * pitch,) * 2)
    return Scene(scenes.photograph(rng, scenes.levels(truth, 20, 200), 0.7), truth, "YX")


def textures(rng, shape=LARGE) -> Scene:
    """Three classes of one mean: fine grain, coarse grain, and a nearly smooth ground."""
    drawn = np.minimum(shape, 700)
    truth = scenes.patches(rng, drawn, 3, 40)
    grains = [ndimage.gaussian_filter(rng.normal(size=drawn), s) for s in (0.6, 2.5, 1)]
    grains = [depth * g / g.std() for depth, g in zip((100, 100, 20), grains, strict=True)]
    image = (1000 + np.choose(truth - 1, grains)).astype(np.uint16)
    return Scene(mirrored(image, shape), mirrored(truth, shape), "YX")


def ruled(truth: np.ndarray, gap: int) -> np.ndarray:
    """Strokes: the truth along every `gap`-th row, and 0 elsewhere."""
    strokes = np.zeros_like(truth)
    strokes[gap // 2 :: gap] = truth[gap // 2 :: gap]
    return strokes


STAINS = ("dna", "actin", "foci", "marker")


def cells(rng, across=20) -> Scene:
    """``across ** 2`` cells in the channels of STAINS. A fifth are positive for the marker."""
    pitch, count = 50, across**2
    y, x = np.indices((across * pitch,) * 2)
    number = y // pitch * across + x // pitch
    centres = pitch / 2 + rng.uniform(-2, 2, (2, count))
    radius = np.hypot(y % pitch - centres[0, number], x % pitch - centres[1, number])
    nucleus = radius < rng.uniform(9, 12, count)[number]
    marker = rng.lognormal(0, 0.15, count) * np.where(rng.random(count) < 0.2, 500, 60)
    foci = (radius < 8) & (rng.random(radius.shape) < 0.01)
    lights = (
        400 * nucleus,
        150 * (radius < 22),
        40 * nucleus + 4000 * foci,
        marker[number] * nucleus,
    )
    image = np.stack([scenes.photograph(rng, 50 + light, 1.2) for light in lights])
    return Scene(image, 1 + nucleus.astype(np.uint8), "CYX")


def write_plate(rng, folder: Path, wells=12, across=10) -> None:
    """Fields of `cells` with a file for each channel, named WELL_STAIN.tif."""
    folder.mkdir(exist_ok=True)
    for well in range(wells):
        for stain, plane in zip(STAINS, cells(rng, across).image, strict=True):
            tifffile.imwrite(folder / f"A{well + 1:02}_{stain}.tif", plane)


SCENES = {
    "Small, 0.07 MP": partial(flat, shape=SMALL),
    "Plain": flat,
    "Volume": partial(flat, shape=VOLUME),
    "`descent`, count given": partial(flat, method="descent", n_classes=4),
    "`mdl`, count given": partial(flat, method="mdl", n_classes=4),
    "`hmrf`, count given": partial(flat, method="hmrf", n_classes=4),
    "RGB": stained,
    "RGB as density": partial(stained, colour="density"),
    "8 channels, 1 MP": partial(channels, count=8, shape=MEGAPIXEL),
    "40 channels, 1 MP": partial(channels, count=40, shape=MEGAPIXEL),
    "float32": floats,
    "2 classes": partial(flat, count=2),
    "8 classes": partial(flat, count=8),
    "Heavy noise": partial(flat, noise=1.5),
    "Blur and shading": shaded,
    "Textures": textures,
    "Masked": masked,
    "400 frames of 100 x 100": series,
    "dask": partial(lazy, shape=LARGE, chunks=1024),
    "dask volume": partial(lazy, shape=VOLUME, chunks=128),
}
