"""Edges as a lens leaves them: a pixel on a slope is a blend, and says little about its class.

Each pixel's covariance is widened along the local slope. On a rim every class then fits about
as well as its distance allows, so the edge falls half-way and a middle class gains too little
to pay for a second boundary.
"""

import numpy as np

from ..engine.blocks import Spacing, shifted
from ..engine.costs import pixel_costs, to_likelihoods
from ..engine.gaussians import Gaussians

f32 = np.float32
# A rim pixel is uncertain by the image's change over this many blur widths, less the half pixel
# within which no ring can form.
_WIDENING = 1.6
_SLOPE_NOISE = 3 * 0.375  # three times the variance of a squared slope in noise of variance 1
_SHARP = 0.75  # of an edge's height, in one step: such an edge has no rim
_STRAY_LIGHT = 0.2  # of the distance to the nearest class: the least deviation towards it
_STRAY, _TRUST = 18.0, 3.0  # a pixel six deviations from every class has only a weak vote


def edge_blur(planes: np.ndarray, grain: float) -> float:
    """The deviation in pixels of the blur across strong edges, or 0 if they are sharp or absent.

    `grain` is the variance between neighbouring pixels in the noisiest class.
    """
    shares = []
    for lines in (planes[:, :, ::6], planes[:, :, :, ::6].swapaxes(2, 3)):
        if lines.shape[3] < 14:
            continue
        rows = lines.reshape(len(planes), -1, lines.shape[3])
        at = [rows[..., i : rows.shape[2] - 11 + i] for i in range(12)]
        edge = (at[6] + at[7] + at[8] - at[5] - at[4] - at[3]) / f32(3)
        height = (edge**2).sum(0)
        peak = (height[:, 1:-1] > height[:, :-2]) & (height[:, 1:-1] >= height[:, 2:])
        row, x = np.nonzero(peak & (height[:, 1:-1] > (12 + 2 * len(planes)) * grain))
        rises = np.array(
            [
                ((at[5 + lag][:, row, x + 1] - at[6 - lag][:, row, x + 1]) * edge[:, row, x + 1])
                for lag in (1, 2, 4, 6)
            ]
        ).sum(1)
        shares.append(np.c_[rises[0] / np.fmax.reduce(rises), height[row, x + 1]])
    found = np.concatenate(shares) if shares else np.empty((0, 2))
    if len(found) < 4:
        return 0.0
    share = float(np.median(found[found[:, 1] >= np.median(found[:, 1]), 0]))
    return 0.0 if share > _SHARP else 0.4 / max(share, 0.1)


def slopes(planes: np.ndarray, blur: float, grain: float, spacing: Spacing) -> np.ndarray | None:
    """How much each channel changes over a blur width across the local edge, less the noise."""
    if not blur:
        return None
    steps = [_smooth(_central(planes, 2), 1), _smooth(_central(planes, 1), 2)]
    if planes.shape[1] > 1:  # thick slices blend what lies within half a slice
        reach = max(1 / spacing[0], 0.5 / blur)
        steps.append(_smooth(_smooth(_central(planes, 0), 1), 2) * f32(min(reach, 1)))
    if len(planes) == 1:
        slope = np.sqrt(sum(step * step for step in steps))
    else:  # one step of the power method finds the direction across the edge
        sizes = np.array([(step * step).sum(0) for step in steps])
        main = sum(step * (size == sizes.max(0)) for step, size in zip(steps, sizes, strict=True))
        parts = [(step * main).sum(0) for step in steps]
        slope = sum(step * part for step, part in zip(steps, parts, strict=True))
        slope = slope / np.sqrt(sum(part * part for part in parts) + f32(1e-12))
    noise = f32(_SLOPE_NOISE * grain * (len(planes) + 1) / 2)
    share = 1 - noise / np.maximum((slope * slope).sum(0), noise)
    return slope * (np.sqrt(share) * f32(_WIDENING * blur - 0.5))


def _central(planes: np.ndarray, axis: int) -> np.ndarray:
    first, second = shifted(axis, 2)
    out = np.zeros_like(planes)
    middle = out[shifted(axis)[1]][shifted(axis)[0]]
    np.subtract(planes[second], planes[first], out=middle)
    np.copyto(out, 0, where=np.isnan(out))
    return out * f32(0.5)


def _smooth(values: np.ndarray, axis: int) -> np.ndarray:
    first, second = shifted(axis)
    out = values + values
    out[first] += values[second]
    out[second] += values[first]
    return out * f32(0.25)


def tolerant(gaussians: Gaussians) -> Gaussians:
    """The classes, each widened towards its nearest neighbour to allow for stray light.

    Otherwise a quiet background would give up any faint halo to a class that is merely wide.
    """
    means, covariances = gaussians.means, gaussians.covariances
    if len(means) == 1:
        return gaussians
    gaps = means[None] - means[:, None]
    distances = np.einsum("kji,kji->kj", gaps @ np.linalg.inv(covariances), gaps)
    np.fill_diagonal(distances, np.inf)
    distances[:, gaussians.counts < 1e-6] = 1e30
    gap = gaps[np.arange(len(means)), distances.argmin(1)]
    extra = np.maximum(0, _STRAY_LIGHT**2 - 1 / (distances.min(1) + 1e-30))
    covariances = covariances + extra[:, None, None] * gap[:, :, None] * gap[:, None]
    wider = Gaussians.from_parameters(means[..., None], covariances, gaussians.counts)
    return wider._replace(offsets=np.maximum(wider.offsets, gaussians.offsets))


def _decided_range(gaussians: Gaussians) -> tuple[np.float32, np.float32]:
    """Values past these count as these. Else a wide, bright class would own the darkest pixels."""
    deviations = 1 / gaussians.whiteners[:, 0, 1]
    means, ends = -gaussians.whiteners[:, 0, 0] * deviations, []
    for sign in (-1, 1):
        last = np.argmax(sign * means)
        wider = deviations > 1.2 * deviations[last]
        # A wider class of the same mean is told by its tails, and so keeps them.
        same = np.abs(means - means[last]) < np.maximum(deviations[last], 0.2 * deviations)
        bounded = wider.any() and not (wider & same).any()
        ends.append(f32(means[last] + sign * (deviations[last] if bounded else np.inf)))
    return ends[0], ends[1]


def likelihoods(
    planes: np.ndarray,
    gaussians: Gaussians,
    slopes: np.ndarray | None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """Likelihoods (class, z, y, x) that allow for rims and hot pixels, from `tolerant` classes."""
    if len(planes) == 1:
        planes = planes.clip(*_decided_range(gaussians))
    costs = pixel_costs(planes, gaussians, slopes, out)
    alive = gaussians.offsets[gaussians.offsets < 1e20]
    to_likelihoods(costs, alive.max() + len(planes) + _STRAY, _TRUST)
    return costs
