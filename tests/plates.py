"""Small generated fields of nuclei, and plates of them, for the tests of batches."""

import itertools

import numpy as np
import tifffile
from scipy import ndimage

PIXEL_SIZE = 0.65
_PITCH = 24


def field(count, seed=0, side=96):
    """`count` separate nuclei under a lamp that is dimmer at the edges."""
    rng = np.random.default_rng(seed)
    y, x = np.indices((side, side))
    places = list(itertools.product(range(_PITCH // 2, side, _PITCH), repeat=2))
    photons = np.full((side, side), 50.0)
    for row, column in rng.permutation(places)[:count] + rng.uniform(-2, 2, (count, 2)):
        photons[np.hypot(y - row, x - column) < rng.uniform(5.5, 7)] = rng.uniform(280, 360)
    light = 1 - 0.6 * ((y / side - 0.5) ** 2 + (x / side - 0.5) ** 2)
    return (100 + rng.poisson(ndimage.gaussian_filter(photons, 1) * light)).astype(np.uint16)


def save(path, pixels, axes="YX"):
    """Write a calibrated ImageJ TIFF."""
    path.parent.mkdir(parents=True, exist_ok=True)
    metadata = {"axes": axes, "unit": "um"}
    tifffile.imwrite(path, pixels, imagej=True, resolution=(1 / PIXEL_SIZE,) * 2, metadata=metadata)
    return path


def plate(folder, counts, side=96):
    """A file for each name in `counts`, with that many nuclei. None gives a truncated file."""
    for seed, (name, count) in enumerate(counts.items()):
        path = save(folder / f"{name}.tif", field(count or 0, seed, side))
        if count is None:
            path.write_bytes(path.read_bytes()[:1000])
    return folder


def tables(out):
    """The bytes of each table in an output folder."""
    return {path.name: path.read_bytes() for path in out.glob("*.csv")}


def read_lazily(monkeypatch, chunk_pixels):
    """Make small files take the path of those that are larger than memory."""
    monkeypatch.setattr("napari_bayesseg.files.reading._LAZY_BYTES", 5000)
    for name in ("_PLANE_PIXELS", "_VOLUME_PIXELS"):
        monkeypatch.setattr(f"napari_bayesseg.files.lazy.{name}", chunk_pixels)
    monkeypatch.setattr("napari_bayesseg.files.tiff._MAPPED_CHUNK", 16)
