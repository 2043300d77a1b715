"""Bright and dark blobs of every size, each measured along rays from its centre."""

from functools import cache
from typing import NamedTuple

import numpy as np

from .filters import blur, halve
from .jit import inline, kernel

N_RAYS = 8
# A ray's length, in pixels of its level of the pyramid, which so answers for radii of 2 to 8.
RAY_LENGTH = 10
# A ray that leaves the image sooner than this says nothing about where the blob ends.
SHORTEST_RAY = 6
# What a blob in a corner still has.
FEWEST_RAYS = 2
# Rays cannot resolve a radius under 2 pixels, so this one is assumed for such blobs.
UNRESOLVED_RADIUS = 1.5
# Deviations in pixels: of the smoothing of each level, and of the two sides of its band-pass.
PYRAMID_BLUR, BAND_INNER, BAND_OUTER = (0, 0.7, 0.7), (0, 1.0, 1.0), (0, 1.6, 1.6)
# A centre must stand this many pixel noises out of the band-pass: 7 of the band's own noise.
LEAST_RESPONSE = 0.45
# A blob with a radius above this share of the field could be the light itself. So its rays are
# followed again, up to `ZOOM` times finer: an edge stays steep there, and a dome of light does not.
LARGE, ZOOM = 0.06, 4
# The share of the edge that must remain there, above the noise. A dome keeps 1 / `ZOOM`.
FINE_SHARPNESS = 0.45
# An image is clipped if this share of it has one extreme value, and so is what lies this near that.
CLIPPED_SHARE, NEARLY_CLIPPED = 0.001, 0.15


class Blobs(NamedTuple):
    """One entry for each blob.

    Attributes
    ----------
    sign : 1 for bright and -1 for dark
    response : height of the centre in the band-pass image
    radius : distance in pixels to the steepest fall
    contrast : the whole fall along a typical ray
    sharpness : the share of that fall which is crowded into an edge; 0.7 for a blurred disc
    roundness : the same on a weak side, where a ridge has none
    visible : the share of the outline that lies in the image
    clipped : 1 if the centre is about at a level where the image is clipped
    """

    sign: np.ndarray
    response: np.ndarray
    radius: np.ndarray
    contrast: np.ndarray
    sharpness: np.ndarray
    roundness: np.ndarray
    visible: np.ndarray
    clipped: np.ndarray


def find_blobs(stacks: list[np.ndarray], noise: float) -> Blobs:
    """The blobs in each plane of some float32 stacks, whose pixels have deviation `noise`."""
    found = [np.empty((len(Blobs._fields), 0))]
    for planes in stacks:
        pyramid = [blur(planes, PYRAMID_BLUR)]
        limits = _clipping_levels(planes)
        while max(planes.shape[1:]) > SHORTEST_RAY:
            planes = halve(planes)
            pyramid.append(blur(planes, PYRAMID_BLUR))
            found.append(_last_level(pyramid, planes, limits, noise))
    return Blobs(*np.concatenate(found, 1))


def _clipping_levels(planes: np.ndarray) -> tuple[float, float]:
    """The levels beyond which a block is mostly clipped, out of reach at an end that is not."""
    rows = planes[:, ::8]
    low, high = np.fmin.reduce(rows, None), np.fmax.reduce(rows, None)
    near = NEARLY_CLIPPED * (high - low)
    below, above = ((rows == end).sum() > CLIPPED_SHARE * rows.size + 1 for end in (low, high))
    return low + near if below else -np.inf, high - near if above else np.inf


def _last_level(
    pyramid: list[np.ndarray], planes: np.ndarray, limits: tuple[float, float], noise: float
) -> np.ndarray:
    """Blobs with centres on a pyramid's last level, measured on the one before."""
    step = 2 ** (len(pyramid) - 2)
    band = blur(pyramid[-1], BAND_INNER)
    band -= blur(band, BAND_OUTER)
    centres = np.empty((band.size, 3), np.intp)
    centres = centres[: _extrema(band, np.float32(LEAST_RESPONSE * noise / step), centres)]
    response = band[*centres.T]
    sign = np.sign(response)
    radius, contrast, edge, weak_edge, count = _measure(pyramid[-2], centres, sign, 1)
    keep = (count >= FEWEST_RAYS) & (contrast > 0)
    radius[radius <= 2] = UNRESOLVED_RADIUS
    large = keep & (radius > LARGE * max(pyramid[-2].shape[1:]))
    if step >= ZOOM and large.any():
        finer = _measure(pyramid[-1 - ZOOM.bit_length()], centres[large], sign[large], ZOOM)[2]
        needed = FINE_SHARPNESS * np.maximum(edge, contrast / 2)[large]
        keep[large] = finer > needed + noise * ZOOM / step
    rows = [sign, abs(response), radius * step, contrast, edge, weak_edge, count / N_RAYS]
    middle = planes[*centres.T]
    blobs = np.array([*rows, np.where(sign > 0, middle > limits[1], middle < limits[0])])[:, keep]
    blobs[4:6] /= blobs[3]
    return blobs


def _measure(planes: np.ndarray, centres: np.ndarray, signs: np.ndarray, zoom: int) -> np.ndarray:
    """Rows of median radius, fall and edge over each blob's rays, a weak edge, and the rays."""
    out, rays = np.zeros((5, len(centres))), np.empty((3, N_RAYS))
    profile = np.empty(zoom * RAY_LENGTH)
    _follow_rays(planes, centres, signs, _offsets(zoom), zoom, profile, rays, out)
    return out


@cache
def _offsets(zoom: int) -> np.ndarray:
    """The y and x of each sample of each ray, from the corner of the centre's block."""
    angles = (np.arange(N_RAYS) + 0.5) * 2 * np.pi / N_RAYS
    along = np.multiply.outer([np.sin(angles), np.cos(angles)], np.arange(zoom * RAY_LENGTH))
    return np.floor(zoom + along + 1e-9).astype(np.intp)


@kernel
def _extrema(band: np.ndarray, least: np.float32, out: np.ndarray) -> int:
    """List the peaks above `least` and the pits below its negative."""
    depth, height, width = band.shape
    count = 0
    for z in range(depth):
        for y in range(height):
            row = band[z, y]
            for x in range(width):
                size = abs(row[x])
                if size > least:
                    sign, beaten = np.float32(1 if row[x] > 0 else -1), False
                    # Most pixels lie on a slope, and one look along the row dismisses them.
                    if max(sign * row[x - (x > 0)], sign * row[x + (x + 1 < width)]) > size:
                        continue
                    for j in range(y - (y > 0), y + 1 + (y + 1 < height)):
                        for i in range(x - (x > 0), x + 1 + (x + 1 < width)):
                            beaten |= sign * band[z, j, i] > size
                    if not beaten:
                        out[count, 0], out[count, 1], out[count, 2] = z, y, x
                        count += 1
    return count


@inline
def _insert(rows: np.ndarray, row: int, count: int, value: float) -> None:
    """Add to the `count` sorted values at the start of a row."""
    for k in range(count):
        rows[row, k], value = min(rows[row, k], value), max(rows[row, k], value)
    rows[row, count] = value


@kernel
def _follow_rays(
    planes: np.ndarray,
    centres: np.ndarray,
    signs: np.ndarray,
    offsets: np.ndarray,
    zoom: int,
    profile: np.ndarray,
    rays: np.ndarray,
    out: np.ndarray,
) -> None:
    """Of each ray: where it falls most steeply, how far in all, and its edge. See `_measure`."""
    _, height, width = planes.shape
    for n in range(len(centres)):
        z, y, x = centres[n, 0], 2 * zoom * centres[n, 1], 2 * zoom * centres[n, 2]
        count = 0
        for ray in range(N_RAYS):
            length = 0
            for k in range(len(profile)):
                j, i = y + offsets[0, ray, k], x + offsets[1, ray, k]
                if not (0 <= j < height and 0 <= i < width) or planes[z, j, i] != planes[z, j, i]:
                    break
                profile[k], length = signs[n] * planes[z, j, i], k + 1
            if length < zoom * SHORTEST_RAY:
                continue
            top = lowest = (profile[0] + profile[zoom] + profile[2 * zoom]) / 3
            place, drop, steepest = 2, 0.0, 0.0
            for k in range(2, length):
                # A brighter neighbour's edge is not this blob's, so nothing counts above `top`.
                drop = (profile[k - 2] if profile[k - 2] < top else top) - profile[k]
                if k > 2 and drop > steepest:
                    steepest, place = drop, k - 1
                if profile[k] < lowest:
                    lowest = profile[k]
            # An outline levels off, while a slope of the light goes on falling.
            edge = steepest - drop if drop > 0 else steepest
            _insert(rays, 0, count, float(place))
            _insert(rays, 1, count, top - lowest)
            _insert(rays, 2, count, edge)
            count += 1
        if count:
            for k in range(3):
                out[k, n] = rays[k, count // 2]
            out[3, n], out[4, n] = rays[2, count // N_RAYS], count
