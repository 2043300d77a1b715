"""Bright spots on an uneven haze. See docs/objects.md."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import NormalDist
from typing import Any, NamedTuple

import numpy as np

from ..engine.basins import find_basins
from ..engine.blocks import Spacing, shifted
from ..engine.filters import TRUNCATE, blur, despike, dilate, erode
from ..engine.grid import Shape, cuts, extent
from ..engine.sample import thin
from ..errors import InputError
from ..inputs.source import Source
from ..progress import Callback, Progress
from ..tiling.chunks import Arrays, Chunk, Chunks
from . import grids
from .settings import checked

# A spot stands this many deviations above the haze's own variation.
THRESHOLD = 5.0
# Two deviations away in any direction, its light has fallen by this many times the filter's
# response. That of a perfect spot falls by 1.4, and that along an edge or a fibre not at all.
LEAST_FALL = 0.65
# The deviations in pixels that are tried, and the one that serves where none finds a spot.
SCALES, USUAL_SCALE = (1.0, 1.4, 2.0, 2.8, 4.0), 1.4
# The filter is the difference of two Gaussians, of which the second is this much wider.
SURROUND = 1.6
# The haze is what an opening of this many deviations leaves. Its levels are put in this many
# groups, of at least so many pixels, and each group has its own deviation.
HAZE_REACH, HAZE_GROUPS, GROUP_PIXELS = 3, 48, 1500

_WIDTH = 2 * math.sqrt(2 * math.log(2))  # of a Gaussian at half its height, in deviations
_PLANE_WINDOW, _VOLUME_WINDOW = (1, 256, 256), (32, 128, 128)
_SAMPLED_WINDOWS, _SAMPLED_SPOTS, _SAMPLED_PIXELS = 128, 50, 2**15
_LEAST_GROUP, _ROUNDS, _LINES = 100, 4, 8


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
        own = np.zeros(zones.shape, bool)
        own[chunk.core] = True
        if not len(peaks := peaks[own.take(peaks)]):
            return _Spots(peaks, peaks)
        # A spot is the part of its basin that is above half its peak.
        high = response >= response.take(peaks).min() / 2
        basins, summits, _ = find_basins(response, zones * high, self.spacing)
        halves = np.full(len(summits) + 1, np.inf, np.float32)
        halves[basins.flat[peaks]] = response.take(peaks) / 2
        pixels = np.flatnonzero(high)
        pixels = pixels[response.take(pixels) >= halves[basins.flat[pixels]]]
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
        light, outside = despike(np.asarray(light)), zones == 0
        light[_widened(outside)] = np.nan
        return light, zones

    def filtered(self, light: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The light smoothed at the spots' size, and that less its surroundings."""
        sigmas, missing = np.divide(self.sigma, self.spacing), np.isnan(light)
        # Each is a mean over the pixels that count: their smoothed light over their smoothed count.
        terms = np.stack([np.fmax(light, 0), ~missing], dtype=np.float32)
        with np.errstate(invalid="ignore"):
            smooth, wide = (np.divide(*blur(terms, k * sigmas)) for k in (1, SURROUND))
        response = np.subtract(smooth, wide, out=wide)
        response[np.isnan(response)] = 0
        return smooth, response

    def peaks(self, smooth: np.ndarray, response: np.ndarray, zones: np.ndarray) -> np.ndarray:
        """The flat indices of the response's maxima that are strong and round."""
        found = _maxima(response, zones)
        falls = _least_fall(smooth, found, np.divide(2 * self.sigma, self.spacing[1:]))
        found = found[falls > LEAST_FALL * response.take(found)]
        if not len(found):
            return found
        # Both images are smooth, so the haze and its variation are read off a coarser grid.
        steps = np.ceil(np.divide(self.sigma, self.spacing)).astype(int).clip(1, zones.shape)
        grid = tuple(slice(None, None, step) for step in steps)
        reaches = HAZE_REACH * self.sigma / (steps * self.spacing)
        haze, ripples = dilate(erode(smooth[grid], reaches), reaches), response[grid].ravel()
        pixels = np.array(np.unravel_index(found, zones.shape))
        places = np.ravel_multi_index(tuple(pixels // steps[:, None]), haze.shape)
        strengths, group = response.take(found), max(GROUP_PIXELS // steps.prod(), _LEAST_GROUP)
        # Rounding is all the noise that a flat or a drawn image has.
        least, busy = 1e-5 * smooth.take(found), (zones[grid] == 0).astype(np.float32)
        deviation = partial(_haze_deviation, ripples, haze, places, group)
        # Spots may fill most of a small object, so at first only the calmest quarter is trusted.
        noise = deviation(np.r_[_sample(busy), places[0]], 0.25)
        # Each later estimate leaves out the objects' edges and the spots that the last one showed.
        for turn in range(_ROUNDS):
            spots = places[strengths > THRESHOLD * noise]
            if turn and busy.take(spots).all():
                break
            busy.flat[spots] = 1
            if len(quiet := _sample(dilate(busy, reaches))) >= _LEAST_GROUP:
                noise = deviation(quiet, 0.68)
        return found[strengths > self.threshold * np.maximum(noise, least)]


def _widened(mask: np.ndarray) -> np.ndarray:
    """A mask with its pixels' 8 neighbours in the plane."""
    for first, second in map(shifted, (1, 2)):
        mask, before = mask.copy(), mask
        mask[first] |= before[second]
        mask[second] |= before[first]
    return mask


def _maxima(response: np.ndarray, zones: np.ndarray) -> np.ndarray:
    """The flat indices of the positive pixels in the zones that no neighbour exceeds."""
    top = (response > 0) & (zones > 0)
    for first, second in map(shifted, range(3)):
        top[first] &= response[first] >= response[second]
        top[second] &= response[second] >= response[first]
    found = np.flatnonzero(top)
    pixels = np.array(np.unravel_index(found, top.shape))[..., None]
    moves = np.indices((3 if len(top) > 1 else 1, 3, 3)).reshape(3, 1, -1) - 1
    around = np.ravel_multi_index(tuple(pixels + moves), top.shape, "clip")
    return found[response.take(found) >= response.take(around).max(1)]


def _sample(busy: np.ndarray) -> np.ndarray:
    """The flat indices of an even sample of the zeros."""
    pixels = np.flatnonzero(busy == 0)
    return pixels[thin(len(pixels), _SAMPLED_PIXELS)]


def _haze_deviation(
    response: np.ndarray,
    haze: np.ndarray,
    peaks: np.ndarray,
    group: int,
    pixels: np.ndarray,
    share: float,
) -> np.ndarray:
    """For each peak, the deviation of the response among those `pixels` that have a like haze.

    It is that of Gaussian noise whose size has the same quantile at `share`.
    """
    count = np.clip(len(pixels) // group, 1, HAZE_GROUPS)
    pixels = pixels[np.argsort(haze.take(pixels), kind="stable")]
    groups = pixels[thin(len(pixels), len(pixels) // count * count)].reshape(count, -1)
    levels = haze.take(groups[:, groups.shape[1] // 2])
    sizes = np.sort(np.abs(response[groups]))[:, int(share * groups.shape[1])]
    return np.interp(haze.take(peaks), levels, sizes / NormalDist().inv_cdf((1 + share) / 2))


def _least_fall(smooth: np.ndarray, peaks: np.ndarray, radii: np.ndarray) -> np.ndarray:
    """How far the light falls on both sides of each peak, along the line where that is least.

    Only lines within the plane are tried, since optics lengthen a spot in z.
    """
    z, y, x = np.unravel_index(peaks, smooth.shape)
    angles = np.arange(_LINES) * math.pi / _LINES
    down, right = np.round(np.c_[np.sin(angles), np.cos(angles)] * radii.clip(1)).astype(int).T

    def side(sign: int) -> np.ndarray:
        places = z, y + sign * down[:, None], x + sign * right[:, None]
        return smooth.take(np.ravel_multi_index(places, smooth.shape, "clip"))

    return smooth.take(peaks) - (side(1) + side(-1)).max(0) / 2


def _commonest_scale(grid: Source, arrays: Arrays, progress: Progress) -> float:
    """The scale at which spots respond most, in as many windows as hold enough of them."""
    finders = [_Finder(grid.spacing, grid.shape, grid.n_channels, s, THRESHOLD) for s in SCALES]
    size = _VOLUME_WINDOW if grid.shape[0] > 1 else _PLANE_WINDOW
    sides = [cuts(slice(0, n), m, (m + 1) // 2) for n, m in zip(grid.shape, size, strict=True)]
    chunks = Chunks(grid.n_frames, sides, (0, 0, 0), lazy=False)
    votes, count, tried = np.zeros(len(SCALES)), 0, thin(len(chunks), _SAMPLED_WINDOWS)
    # Steps of the golden ratio, from the middle, leave the windows spread wherever they stop.
    for done, number in enumerate(tried[np.argsort((np.arange(len(tried)) * 0.618 + 0.5) % 1)]):
        progress(done / len(tried), "Measuring the spots' size")
        light, zones = finders[0].read(chunks[number], arrays)
        if not zones.any():
            continue
        filtered = (finder.filtered(light) for finder in finders)
        responses, peaks = [], []
        for finder, (smooth, response) in zip(finders, filtered, strict=True):
            responses.append(response.ravel())
            peaks.append(finder.peaks(smooth, response, zones))
        # A spot votes for a scale if it is found there, and responds less at the others.
        for scale, found in enumerate(peaks):
            strengths = np.array([response[found] for response in responses])
            votes[scale] += np.sum(strengths[scale] * (strengths.argmax(0) == scale))
        if (count := count + max(map(len, peaks))) >= _SAMPLED_SPOTS:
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
