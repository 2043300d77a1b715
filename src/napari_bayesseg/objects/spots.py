"""Bright spots on an uneven haze. See docs/objects.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from ..engine.basins import find_basins
from ..engine.blocks import Spacing
from ..engine.filters import TRUNCATE, blur, despike, dilate, erode
from ..engine.grid import Shape, extent
from ..engine.sample import thin
from ..errors import InputError
from ..inputs.source import Source
from ..progress import Callback, Progress
from ..tiling.chunks import Arrays, Chunk
from . import grids
from .settings import checked

# A spot stands this many deviations above the haze's own variation.
# One above the second figure is left out when that variation is measured.
THRESHOLD, LIKELY = 5.0, 3.5
# Two deviations away in any direction, its light has fallen by this many times the filter's
# response. That of a perfect spot falls by 1.4, and that along an edge or a fibre not at all.
LEAST_FALL = 0.65
# The deviations in pixels that are tried, and the one that serves where none finds a spot.
SCALES, USUAL_SCALE = (1.0, 1.4, 2.0, 2.8, 4.0), 1.4
# The filter is the difference of two Gaussians, of which the second is this much wider.
SURROUND = 1.6
# The haze is what an opening of this many deviations leaves. Its levels are put in this many
# groups, of at least so many pixels, and each group has its own deviation.
HAZE_REACH, HAZE_GROUPS, GROUP_PIXELS = 3, 12, 1500

_WIDTH = 2 * math.sqrt(2 * math.log(2))  # of a Gaussian at half its height, in deviations
_SAMPLED_CHUNKS, _SAMPLED_PIXELS, _LINES = 4, 2**17, 8


def find_spots(
    image: Any,
    within: Any = None,
    *,
    diameter: float | None = None,
    sensitivity: float = 1.0,
    axes: str | None = None,
    spacing: Sequence[float] | None = None,
    progress: Callback | None = None,
) -> Any:
    """Number the bright spots of one channel, such as foci or single molecules.

    Parameters
    ----------
    image
        What `segment` takes, or its result, with one channel.
    within : labels or a mask, optional
        Only spots that peak in these objects are found, and each ends at its object's edge.
    diameter : float, optional
        A spot's width at half its height, in the units of the pixel size. Found from the image
        unless you set it. Raise it if spots come in pieces.
    sensitivity : float
        At 1, noise alone almost never makes a spot. 2 also takes spots half as strong.
    axes, spacing : optional
        As for `segment`.
    progress : callable, optional
        ``progress(fraction, stage)``. Returning False raises `Cancelled`.

    Returns
    -------
    int32 array of the labels' shape, lazy if an input is
        0 on the background, and 1 to N in each frame, in the order of the spots' peaks.
    """
    report, diameter = Progress(progress), checked("diameter", diameter, "spot_diameter")
    threshold = THRESHOLD / checked("sensitivity", sensitivity, "spot_sensitivity")
    grid = grids.grid_of(None, image, axes, spacing)
    if grid.n_channels > 1 and not grid.rgb:
        raise InputError(
            f"The image has {grid.n_channels} channels, but spots are found in one. Choose it, "
            "such as with stack_channels([image], channels=[1])."
        )
    arrays = dict(grid.arrays)
    if within is not None:
        arrays["within"] = grids.on_grid(within, grid, "objects in `within`")
    if diameter is None:
        sigma = _commonest_scale(grid, arrays, report.part(0, 0.5))
    else:
        sigma = min(max(grids.in_pixels(diameter, grid) / _WIDTH, 0.6), max(grid.shape))
    finder = _Finder(grid.spacing, grid.shape, grid.n_channels, sigma, threshold)
    chunks = grids.chunks_of(grid, arrays, finder.margin(grid))
    found = chunks.by_frame(chunks.map(finder, arrays, report.part(0.5, 0.95), "Finding spots"))
    paint = partial(_paint, grid.shape, [_numbered(frame) for frame in found])
    return grid.restore(chunks.array(paint, {}, report.part(0.95, 1), "spots", np.int32))


class _Spots(NamedTuple):
    """The pixels of the spots that peak in a chunk, and each one's peak: indices in the frame."""

    pixels: np.ndarray
    owners: np.ndarray


@dataclass(frozen=True)
class _Finder:
    """Finds spots of deviation `sigma`, in units of the finer side of a pixel in a plane."""

    spacing: Spacing
    shape: Shape
    n_channels: int
    sigma: float
    threshold: float

    def margin(self, grid: Source) -> Shape:
        """The pixels that decide the haze at a peak, and the response over its spot."""
        return grids.margin_of(grid, (2 * HAZE_REACH + SURROUND * TRUNCATE) * self.sigma)

    def __call__(self, chunk: Chunk, arrays: Arrays) -> _Spots:
        light, zones = self.read(chunk, arrays)
        smooth, response = self.filtered(light)
        peaks = self.peaks(smooth, response, zones)
        basins, summits, _ = find_basins(response, zones * (response > 0), self.spacing)
        own = np.zeros(zones.shape, bool)
        own[chunk.core] = True
        peaks = peaks[own.ravel()[peaks]]
        # A spot is the part of its basin that is above half its peak.
        halves = np.full(len(summits) + 1, np.inf, np.float32)
        halves[basins.flat[peaks]] = response.flat[peaks] / 2
        pixels = np.flatnonzero(response >= halves[basins])
        corner = np.array([[side.start] for side in chunk.outer])

        def in_frame(flat: np.ndarray) -> np.ndarray:
            return np.ravel_multi_index(np.unravel_index(flat, zones.shape) + corner, self.shape)

        owners = summits[basins.flat[pixels] - 1]
        return _Spots(in_frame(pixels), in_frame(owners))

    def read(self, chunk: Chunk, arrays: Arrays) -> tuple[np.ndarray, np.ndarray]:
        """The light in the objects, whose edges then make no response, and the objects."""
        light = sum(map(grids.as_float32, chunk.read(arrays["pixels"])[: self.n_channels]))
        zones = np.isfinite(light).astype(np.int32)
        if "within" in arrays:
            zones *= grids.as_int32(grids.read_labels(chunk, arrays["within"]))
        if "mask" in arrays:
            zones *= grids.read_labels(chunk, arrays["mask"]) > 0
        # The haze fades in an object's outermost pixels, which would leave a ridge within them.
        inner = erode((zones > 0).astype(np.float32), (0, 1, 1)) > 0
        return np.where(inner, despike(np.asarray(light)), np.float32(np.nan)), zones

    def filtered(self, light: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The light smoothed at the spots' size, and that less its surroundings."""
        sigmas = np.divide(self.sigma, self.spacing)
        smooth = blur(light, sigmas, fill=True)
        return smooth, np.nan_to_num(smooth - blur(light, SURROUND * sigmas, fill=True))

    def peaks(self, smooth: np.ndarray, response: np.ndarray, zones: np.ndarray) -> np.ndarray:
        """The flat indices of the response's maxima that are strong and round."""
        inside = np.flatnonzero(zones)
        found = inside[response.flat[inside] >= dilate(response, (1, 1, 1)).flat[inside]]
        if not len(found):
            return found
        falls = _least_fall(smooth, found, np.divide(2 * self.sigma, self.spacing[1:]))
        found = found[falls > LEAST_FALL * response.flat[found]]
        reaches = np.divide(HAZE_REACH * self.sigma, self.spacing)
        haze = dilate(erode(smooth, reaches), reaches).ravel()
        # Rounding is all the noise that a flat or a drawn image has.
        strengths, least = response.flat[found], 1e-5 * smooth.flat[found]
        noise = _haze_deviation(response, haze, inside, found)
        # Spots and the objects' edges add to that first estimate, so the second leaves them out.
        busy = (zones == 0).astype(np.float32)
        busy.flat[found[strengths > LIKELY * noise]] = 1
        quiet = np.flatnonzero(dilate(busy, reaches) == 0)
        if len(quiet) >= GROUP_PIXELS:
            noise = _haze_deviation(response, haze, quiet, found)
        return found[strengths > self.threshold * np.maximum(noise, least)]


def _haze_deviation(
    response: np.ndarray, haze: np.ndarray, pixels: np.ndarray, peaks: np.ndarray
) -> np.ndarray:
    """For each peak, the deviation of the response among those `pixels` that have a like haze."""
    sample = pixels[thin(len(pixels), _SAMPLED_PIXELS)]
    sample = sample[np.argsort(haze[sample], kind="stable")]
    groups = np.array_split(sample, np.clip(len(sample) // GROUP_PIXELS, 1, HAZE_GROUPS))
    levels = [haze[group[len(group) // 2]] for group in groups]
    return np.interp(haze[peaks], levels, [grids.deviation(response.flat[g]) for g in groups])


def _least_fall(smooth: np.ndarray, peaks: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """How far the light falls on both sides of each peak, along the line where that is least.

    Only lines within the plane are tried, since optics lengthen a spot in z.
    """
    z, y, x = np.unravel_index(peaks, smooth.shape)
    _, height, width = smooth.shape

    def at(down: int, right: int) -> np.ndarray:
        return smooth[z, (y + down).clip(0, height - 1), (x + right).clip(0, width - 1)]

    angles = np.arange(_LINES) * math.pi / _LINES
    steps = np.round(np.c_[np.sin(angles), np.cos(angles)] * radii.clip(1)).astype(int)
    return at(0, 0) - np.max([at(*step) + at(*-step) for step in steps], 0) / 2


def _commonest_scale(grid: Source, arrays: Arrays, progress: Progress) -> float:
    """The scale at which spots respond most, in the chunks of a sample that have any."""
    finders = [_Finder(grid.spacing, grid.shape, grid.n_channels, s, THRESHOLD) for s in SCALES]
    chunks, votes, used = grids.chunks_of(grid, arrays, (0, 0, 0)), np.zeros(len(SCALES)), 0
    tried = thin(len(chunks), _SAMPLED_CHUNKS**2).tolist()
    for done, number in enumerate(sorted(tried, key=lambda n: tried.index(n) % _SAMPLED_CHUNKS)):
        progress(done / len(tried), "Measuring the spots' size")
        light, zones = finders[0].read(chunks[number], arrays)
        filtered = (finder.filtered(light) for finder in finders)
        responses, peaks = [], []
        for finder, (smooth, response) in zip(finders, filtered, strict=True):
            responses.append(response.ravel())
            peaks.append(finder.peaks(smooth, response, zones))
        # A spot votes for a scale if it is found there, and responds less at the others.
        for scale, found in enumerate(peaks):
            strengths = np.array([response[found] for response in responses])
            votes[scale] += np.sum(strengths[scale] * (strengths.argmax(0) == scale))
        if (used := used + any(map(len, peaks))) == _SAMPLED_CHUNKS:
            break
    # The filter answers most to a spot whose deviation lies between those of its two Gaussians.
    return SCALES[votes.argmax()] * math.sqrt(SURROUND) if votes.any() else USUAL_SCALE


def _numbered(parts: list[_Spots]) -> tuple[np.ndarray, np.ndarray]:
    """The places of a frame's spot pixels, ascending, and the label of each."""
    pixels, owners = (np.concatenate(column) for column in zip(*parts, strict=True))
    pixels, first = np.unique(pixels, return_index=True)
    return pixels, np.unique(owners[first], return_inverse=True)[1].astype(np.int32) + 1


def _paint(
    shape: Shape, frames: list[tuple[np.ndarray, np.ndarray]], chunk: Chunk, _: Arrays
) -> np.ndarray:
    (pixels, labels), out = frames[chunk.frame], np.zeros(extent(chunk.box), np.int32)
    ends = np.array([chunk.corner, chunk.corner + out.shape - 1]).T
    first, last = np.ravel_multi_index(tuple(ends), shape)
    near = slice(*np.searchsorted(pixels, [first, last + 1]))
    places = np.unravel_index(pixels[near], shape) - chunk.corner[:, None]
    inside = ((places >= 0) & (out.shape > places.T).T).all(0)
    out[*places[:, inside]] = labels[near][inside]
    return out
