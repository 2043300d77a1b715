"""Example images: real ones that scikit-image bundles, and generated ones with a known answer."""

from typing import NamedTuple

import numpy as np
from scipy import ndimage
from skimage import data

from .inputs.image import MICROMETRE, Image

# A typical scientific camera, in counts.
_CAMERA_OFFSET = 100
_READ_NOISE = 2.0


class Sample(NamedTuple):
    """An example image.

    Attributes
    ----------
    image : Image
    truth : uint8 array, or None
        For a generated image, the class of each pixel: from 1, darkest first.
    """

    image: Image
    truth: np.ndarray | None = None


def cell() -> Sample:
    """A cell floating in saline, by quantitative phase imaging.

    CC0. From Müller, Schürmann, Girardo, Cojoc and Guck, Optics Express 26(8), 10729 (2018).
    """
    return Sample(Image(data.cell(), "YX", (0.107, 0.107), MICROMETRE, "cell"))


def immunohistochemistry() -> Sample:
    """Colonic glands, with FHL2 stained by DAB (brown) and a haematoxylin counterstain (blue).

    From the Center for Microscopy And Molecular Imaging (CMMI). No known copyright restrictions.
    """
    return Sample(Image(data.immunohistochemistry(), "YXS", name="immunohistochemistry"))


def microaneurysms() -> Sample:
    """Dark vessels and lesions in the green channel of a photograph of a retina.

    CC0. From the High-Resolution Fundus database: Budai, Bock, Maier, Hornegger and Michelson,
    International Journal of Biomedical Imaging (2013).
    """
    return Sample(Image(data.microaneurysms(), "YX", name="microaneurysms"))


def mosaic(seed: int = 0) -> Sample:
    """Three textures in five segments on 80 x 80 pixels, after Sista and Kashyap's example.

    The paper does not name its textures, so these are CC0 photographs of grass and gravel.
    """
    rng = np.random.default_rng(seed)
    y, x = np.mgrid[:80, :80] - rng.uniform(37, 43, (2, 1, 1))
    truth = np.where(y * x > 0, 1, 3).astype(np.uint8)
    truth[np.hypot(y, x) < 21] = 2
    photographs = (data.gravel(), data.grass(), data.gravel()[::-1].T)
    textures = [
        mean + deviation * _grain(rng, photograph, truth.shape)
        for photograph, mean, deviation in zip(
            photographs, (64, 128, 192), (20, 30, 22), strict=True
        )
    ]
    pixels = np.choose(truth - 1, textures).clip(0, 255).round().astype(np.uint8)
    return Sample(Image(pixels, "YX", name="mosaic"), truth)


def shaded_nuclei(seed: int = 0) -> Sample:
    """Sixty separate nuclei of unlike brightness, under a lamp that is dimmer at the edges."""
    rng = np.random.default_rng(seed)
    shape, spacing = (512, 512), (0.65, 0.65)
    nuclei = _ellipsoids(rng, shape, spacing, count=60, radius=8.0)
    photons = np.concatenate([[60], rng.uniform(260, 380, nuclei.max())])[nuclei]
    y, x = np.indices(shape) / shape[0] - rng.uniform(0.35, 0.65, (2, 1, 1))
    light = 1 / (1 + 1.5 * (y**2 + x**2)) ** 2
    pixels = _expose(rng, ndimage.gaussian_filter(photons, 1.0) * light)
    image = Image(pixels, "YX", spacing, MICROMETRE, "shaded nuclei")
    return Sample(image, (1 + (nuclei > 0)).astype(np.uint8))


def stack(seed: int = 0) -> Sample:
    """Twenty nuclei in a confocal stack with tall voxels, whose light fades with depth."""
    rng = np.random.default_rng(seed)
    shape, spacing = (32, 160, 160), (1.0, 0.4, 0.4)
    nuclei = _ellipsoids(rng, shape, spacing, count=20, radius=4.5)
    photons = ndimage.gaussian_filter(np.where(nuclei, 160.0, 25.0), (0.6, 0.9, 0.9))
    light = np.geomspace(1, 0.55, shape[0])[:, None, None]
    image = Image(_expose(rng, photons * light), "ZYX", spacing, MICROMETRE, "stack")
    return Sample(image, (1 + (nuclei > 0)).astype(np.uint8))


def stained_cells(seed: int = 0, positive: int = 10) -> Sample:
    """Forty cells in four channels: dna, actin, foci and marker.

    The nuclei hold 0, 1, 2, 3 or 4 foci, eight of each, and `positive` of them are bright in the
    marker. The truth is 1 for the background, 2 for cytoplasm and 3 for nuclei.
    """
    rng = np.random.default_rng(seed)
    shape, spacing, count = (512, 512), (0.5, 0.5), 40
    cells = _ellipsoids(rng, shape, spacing, count, radius=11.0)
    numbers = np.arange(1, count + 1)
    centres = np.array(ndimage.center_of_mass(cells > 0, cells, numbers))
    y, x = np.indices(shape) - np.moveaxis(centres[cells.astype(int) - 1], -1, 0)
    nuclei = cells * (np.hypot(y, x) < 12)
    foci = np.zeros(shape)
    for number, centre in zip(numbers, centres, strict=True):
        for angle in rng.uniform(0, np.pi) + np.pi / 2 * np.arange(number % 5):
            foci[*np.round(centre + 6 * np.array([np.sin(angle), np.cos(angle)])).astype(int)] = (
                5000
            )

    def lit(objects: np.ndarray, level: np.ndarray | float) -> np.ndarray:
        return np.concatenate([[0], level * rng.lognormal(0, 0.12, count)])[objects]

    photons = {
        "dna": lit(nuclei, 400),
        "actin": lit(cells, 150),
        "foci": lit(nuclei, 40) + foci,
        "marker": lit(nuclei, np.where(rng.permutation(count) < positive, 400, 50)),
    }
    pixels = np.stack(
        [_expose(rng, 30 + ndimage.gaussian_filter(p, 1.2)) for p in photons.values()]
    )
    image = Image(pixels, "CYX", spacing, MICROMETRE, "stained cells", channel_names=tuple(photons))
    return Sample(image, (1 + (cells > 0) + (nuclei > 0)).astype(np.uint8))


def foam(seed: int = 0) -> Sample:
    """A micro-CT scan of three materials, which take up 50%, 30% and 20% of it."""
    rng = np.random.default_rng(seed)
    waves = ndimage.gaussian_filter(rng.normal(size=(64, 128, 128)), 4)
    phases = np.digitize(waves, np.quantile(waves, [0.5, 0.8]))
    pixels = rng.normal(np.take([3000, 7000, 12000], phases), 600).clip(0).astype(np.uint16)
    image = Image(pixels, "ZYX", (5.0, 5.0, 5.0), MICROMETRE, "foam")
    return Sample(image, (1 + phases).astype(np.uint8))


def _grain(rng: np.random.Generator, photograph: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """A patch of fine texture with mean 0 and deviation 1."""
    fine = photograph[::5, ::5].astype(float)
    top, left = rng.integers(0, np.subtract(fine.shape, shape))
    patch = fine[top : top + shape[0], left : left + shape[1]]
    return (patch - patch.mean()) / patch.std()


def _ellipsoids(
    rng: np.random.Generator,
    shape: tuple[int, ...],
    spacing: tuple[float, ...],
    count: int,
    radius: float,
) -> np.ndarray:
    """Objects 1 to `count`, clear of each other and of the border. `radius` is in micrometres."""
    reach = 1.3 * radius
    extent = np.multiply(shape, spacing)
    centres: list[np.ndarray] = []
    while len(centres) < count:
        centre = rng.uniform(reach, extent - reach)
        if all(np.linalg.norm(centre - other) > 2 * reach for other in centres):
            centres.append(centre)
    objects = np.zeros(shape, np.uint8)
    for label, centre in enumerate(centres, 1):
        low, high = (np.divide(centre + side, spacing).astype(int) for side in (-reach, reach))
        box = tuple(map(slice, low, high))
        offsets = np.moveaxis(np.mgrid[box], 0, -1) * spacing - centre
        rotation = np.linalg.qr(rng.normal(size=(len(shape), len(shape))))[0]
        radii = radius * rng.uniform(0.8, 1.15, len(shape))
        objects[box][np.linalg.norm(offsets @ rotation / radii, axis=-1) < 1] = label
    return objects


def _expose(rng: np.random.Generator, photons: np.ndarray) -> np.ndarray:
    """What a camera records: shot noise, read noise and an offset."""
    counts = rng.normal(_CAMERA_OFFSET + rng.poisson(photons), _READ_NOISE)
    return counts.round().astype(np.uint16)
