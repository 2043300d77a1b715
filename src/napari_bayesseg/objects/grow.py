"""A cell round each nucleus. See docs/objects.md."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from ..engine.blocks import Spacing
from ..engine.filters import blur
from ..engine.fronts import spread_seeds
from ..engine.runs import Runs
from ..engine.sample import thin
from ..engine.seams import squared_change
from ..errors import InputError
from ..inputs.windows import Windows
from ..progress import Callback, Progress
from ..result import Segmentation
from ..segmentation import segment
from ..tiling.chunks import Arrays, Chunk
from . import grids
from .packing import computed_once
from .settings import checked

# The deviation in pixels of the smoothing under the stain's slopes.
SMOOTHING = 1.0
# A step costs its length times 1 plus the sixth power of the change, in units of the cells' median.
# The change is the slope of the log of the light and, with this weight, its curvature.
CURVATURE_WEIGHT = 2.5
# A pixel within this many deviations of the background's level is surely background.
BACKGROUND_SPREAD = 3
# The log is taken after adding this share of the cells' brightness, which keeps noise in bounds.
LOG_OFFSET = 0.25
# An unstained patch is the inside of a cell if nuclei fill this share of it, as under a membrane
# stain.
INTERIOR_SHARE = 0.08

_SAMPLED_PIXELS, _LEAST_SAMPLE = 2**15, 2**9
_MODE_REACH = 2.5


def grow_objects(
    objects: Any,
    image: Any = None,
    *,
    distance: float | None = None,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    progress: Callback | None = None,
) -> Any:
    """Grow a cell from each nucleus, out to the edge of a stain or by a fixed distance.

    Parameters
    ----------
    objects : NumPy, dask or zarr array, or a Labels layer
        Numbered nuclei, or other seeds.
    image : optional
        A cytoplasm or membrane stain: what `segment` takes. To decide what counts as stained, pass
        a result of `segment`, whose foreground is then used.
    distance : float, optional
        How far cells reach from their nuclei, in the units of the pixel size. With an image, it is
        the furthest that they may.
    axes, spacing : optional
        As for `segment`: the image's, or the objects' if there is no image.
    progress : callable, optional
        ``progress(fraction, stage)``. Returning False raises `Cancelled`.

    Returns
    -------
    int32 array of the objects' shape, lazy if an input is
        Each cell holds its whole nucleus, and has its number.
    """
    report, distance = Progress(progress), checked("distance", distance, "cell_distance")
    if image is None and distance is None:
        raise InputError("Cells need an `image` of their stain, or a `distance` to grow by.")
    grid = grids.grid_of(objects, image, axes, spacing)
    arrays = {"objects": grids.on_grid(objects, grid, "objects")}
    if image is not None:
        if not isinstance(image, Segmentation):
            image = segment(
                grid.image,
                mask=grid.overlays.get("mask"),
                progress=report.part(0, 0.4),
                features="intensity",
            )
        axes = grid.image.label_axes
        stain = computed_once(image.foreground, axes, report.part(0.4, 0.6), "Finding the stain")
        arrays |= grid.arrays | {"stain": Windows.of(stain, axes)}
    limit = None if distance is None else grids.in_pixels(distance, grid)
    reach = (limit or 0) if image is None else grids.reach_between_chunks(grid, limit or 0)
    chunks = grids.chunks_of(grid, arrays, grids.margin_of(grid, reach))
    task = _Growth(grid.spacing, limit, grid.n_channels)
    return grid.restore(chunks.array(task, arrays, report.part(0.6, 1), "cells", np.int32))


@dataclass(frozen=True)
class _Growth:
    spacing: Spacing
    limit: float | None
    n_channels: int

    def __call__(self, chunk: Chunk, arrays: Arrays) -> np.ndarray:
        seeds = grids.as_int32(grids.read_labels(chunk, arrays["objects"]))
        if not seeds.any():
            return seeds[chunk.core]
        if "stain" not in arrays:
            return self._nearest(seeds)[chunk.core]
        stain = grids.read_labels(chunk, arrays["stain"])
        # Where nuclei lie off the stain it may be a membrane, whose crest must not be a free path.
        crest = CURVATURE_WEIGHT * (stain[seeds > 0].mean() < 0.5)
        stain = stain | (seeds > 0)
        free = np.ones_like(stain) if self.limit is None else self._nearest(seeds) > 0
        if "mask" in arrays:
            free &= grids.read_labels(chunk, arrays["mask"]) > 0
        image = chunk.read(arrays["pixels"])[: self.n_channels]
        sigmas = np.divide(SMOOTHING, self.spacing)
        light = np.array([blur(grids.as_float32(c), sigmas, fill=True) for c in image])
        stained = _sample(stain)
        light[np.isnan(light)] = 0
        light, noise = _above_background(light, stained, _sample(~stain))
        # A cell that is much dimmer than the rest is missing from their class, but has an edge.
        dark = ~stain & (light <= BACKGROUND_SPREAD * noise).all(0)
        interiors = _interiors(dark, seeds > 0)
        sides = (stain | interiors).view(np.int8) - (dark & ~interiors)
        # Its outline is where the light itself is steepest: the log would move it outwards.
        free &= spread_seeds(sides, self._costs(light, stained), free, self.spacing) > 0
        level = np.abs(light.reshape(len(light), -1)[:, stained]).mean() or np.float32(1)
        light = np.log(light.clip(0) + LOG_OFFSET * level)
        costs = self._costs(light, stained, valley=CURVATURE_WEIGHT, crest=crest)
        return spread_seeds(seeds, costs, free, self.spacing)[chunk.core]

    def _nearest(self, seeds: np.ndarray) -> np.ndarray:
        """The nearest seed, where one is within the limit."""
        from scipy.ndimage import distance_transform_edt

        lengths, places = distance_transform_edt(seeds == 0, self.spacing, True, True)
        return np.where(lengths <= (self.limit or 0) * (1 + 1e-6), seeds[*places], 0)

    def _costs(self, light: np.ndarray, sample: np.ndarray, **weights: float) -> np.ndarray:
        """High where the stain changes, whether at a dark seam, a bright membrane or a step."""
        squares = reduce(np.add, (squared_change(c, self.spacing, 1, **weights) for c in light))
        stained = np.take(squares, sample)
        squares /= np.median(stained) or stained.mean() or 1
        np.minimum(squares, 1e3, out=squares)
        return 1 + squares * squares * squares


def _sample(chosen: np.ndarray) -> np.ndarray:
    """The flat indices of an even sample of some pixels."""
    index = thin(chosen.size, _SAMPLED_PIXELS)
    index = index[chosen.take(index)]
    return index if len(index) >= _LEAST_SAMPLE else np.flatnonzero(chosen)


def _above_background(
    light: np.ndarray, stained: np.ndarray, unstained: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's way from the background's level to the stain's, and its deviation there."""
    noise = np.zeros((len(light), 1, 1, 1), np.float32)
    for channel, deviation in zip(light, noise, strict=True) if len(unstained) else ():
        if channel.take(stained).mean() < np.median(channel.take(unstained)):
            channel *= -1
        level, deviation[...] = _mode(channel.take(unstained))
        channel -= level
    return light, noise


def _mode(values: np.ndarray) -> tuple[float, float]:
    """The level and deviation of the background, among values that hold dim cells too.

    They are those of the narrowest half of the values, found again without those that lie far off.
    """
    values = np.sort(values)
    while True:
        half = len(values) // 2
        first = np.argmin(values[half:] - values[: len(values) - half])
        level, deviation = values[first + half // 2], (values[first + half] - values[first]) / 1.349
        near = np.abs(values - level) <= _MODE_REACH * deviation
        if near.all():
            return level, deviation
        values = values[near]


def _interiors(dark: np.ndarray, nuclei: np.ndarray) -> np.ndarray:
    """The dark patches that are little more than a cell."""
    gaps = Runs.of(dark | nuclei)
    part, pixels = gaps.parts(across_planes=True), gaps.pixels()
    held = np.bincount(np.repeat(part, gaps.lengths), nuclei.take(pixels))
    inside = held >= INTERIOR_SHARE * np.bincount(part, gaps.lengths)
    found = np.zeros(dark.shape, bool)
    found.flat[pixels] = np.repeat(inside[part], gaps.lengths)
    return found
