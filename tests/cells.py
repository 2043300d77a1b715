"""Generated fields of round cells, and how a camera would see them."""

import numpy as np
from scipy import ndimage


def balls(shape, centres, radius, spacing=1.0):
    """Labels of discs or spheres. Where they overlap, a pixel goes to the nearest centre."""
    grid = np.moveaxis(np.indices(shape), 0, -1)
    gaps = np.array([np.linalg.norm((grid - centre) * spacing, axis=-1) for centre in centres])
    return np.where(gaps.min(0) < radius, gaps.argmin(0) + 1, 0)


def field(radius=10, rows=5, pitch=4.5, seed=0):
    """Labels of `rows` x `rows` discs, about `pitch` radii apart."""
    step = pitch * radius
    centres = (np.indices((rows, rows)).reshape(2, -1).T + 0.5) * step
    jitter = max(pitch - 2.6, 0.2) * radius / 2
    centres += np.random.default_rng(seed).uniform(-jitter, jitter, centres.shape)
    return balls((round(rows * step),) * 2, centres, radius)


def camera(photons, blur=1.0, seed=0):
    """Blur, shot noise and an offset."""
    light = ndimage.gaussian_filter(np.asarray(photons, float), blur)
    return np.random.default_rng(seed).poisson(light) + 100.0


def waves(shape, size, seed=0):
    """A smooth random surface with deviation 1."""
    surface = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), size)
    return surface / surface.std()


def dice(found, truth):
    found, truth = found > 0, truth > 0
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())
