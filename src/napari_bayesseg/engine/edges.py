"""The slope of an image, and the restoring of edges that a lens has blurred."""

import numpy as np

from .blocks import Spacing
from .jit import inline, kernel

f32 = np.float32
RAMP = 0.25  # of an edge's height: within this of its level, a pixel still counts as a blend


def slopes(planes: np.ndarray, spacing: Spacing) -> np.ndarray:
    """The length (z, y, x) of the gradient of all channels, by central differences.

    A missing neighbour counts as equal to the pixel. An excluded pixel gives NaN.
    """
    out = np.empty(planes.shape[1:], f32)
    _slopes(np.ascontiguousarray(planes), (0.5 / np.array(spacing)).astype(f32), out)
    return out


def largest_steps(planes: np.ndarray) -> np.ndarray:
    """Like `slopes`, but from the larger step to a neighbour on each axis, so that crests count."""
    out = np.empty(planes.shape[1:], f32)
    _slopes(np.ascontiguousarray(planes), np.zeros(0, f32), out)
    return out


def slope_sums(
    planes: np.ndarray, weights: np.ndarray, cells: list[np.ndarray], out: np.ndarray
) -> None:
    """Add weighted central differences, and last their weights, to the cells of a coarse grid.

    `cells` gives the cell of each index along z, y and x. `out` is (axis, channel + 1, z, y, x).
    """
    z, y, x = cells
    _slope_sums(np.ascontiguousarray(planes), weights, z, y, x, out)


def sharpen(
    planes: np.ndarray,
    smooth: np.ndarray,
    slope: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    width: float,
    least_slope: float,
) -> None:
    """Move each pixel on an edge, in place, to the level on its own side of that edge.

    `low` and `high` are the levels nearby. A pixel is on an edge if its
    `slope` would cross from one to the other within `width`, and is well above `least_slope`.
    """
    planes, smooth, low, high = (a.reshape(len(a), -1) for a in (planes, smooth, low, high))
    _sharpen(planes, smooth, low, high, slope.reshape(-1), f32(width), f32(least_slope))


def fade(planes: np.ndarray, smooth: np.ndarray, top: np.ndarray, share: float) -> None:
    """Take pixels to 0, in place, where `smooth` is under a `share` of the `top` nearby.

    What lies clearly below 0 is no glare: it returns between 1 and 2 deviations of the noise.
    """
    _fade(planes.reshape(len(planes), -1), smooth.reshape(-1), top.reshape(-1), f32(share))


@inline
def _step(neighbour: np.float32, centre: np.float32) -> np.float32:
    step = neighbour - centre
    return step if step == step else f32(0)


@inline
def _add_squares(
    here: np.ndarray, behind: np.ndarray, ahead: np.ndarray, scale: f32, total: np.ndarray
) -> None:
    """Central differences times `scale`, or with a scale of 0 the larger of the two steps."""
    for x in range(len(total)):
        back, on = _step(behind[x], here[x]), _step(ahead[x], here[x])
        larger = back * back if back * back > on * on else on * on
        total[x] += (scale * (on - back)) ** 2 if scale else larger


@kernel
def _slopes(planes: np.ndarray, scales: np.ndarray, out: np.ndarray) -> None:
    count, depth, height, width = planes.shape
    sz, sy, sx = (scales[0], scales[1], scales[2]) if len(scales) else (f32(0), f32(0), f32(0))
    line = np.empty(width + 2, np.float32)
    middle = line[1:]
    for z in range(depth):
        for y in range(height):
            total, last = out[z, y], planes[-1, z, y]
            total.fill(0)
            for c in range(count):
                here = planes[c, z, y]
                for x in range(width):
                    middle[x] = here[x]
                line[0], line[-1] = here[0], here[-1]
                _add_squares(here, line, line[2:], sx, total)
                above, below = planes[c, z, max(y - 1, 0)], planes[c, z, min(y + 1, height - 1)]
                _add_squares(here, above, below, sy, total)
                if depth > 1:
                    under, over = planes[c, max(z - 1, 0), y], planes[c, min(z + 1, depth - 1), y]
                    _add_squares(here, under, over, sz, total)
            for x in range(width):
                total[x] = np.sqrt(total[x]) if last[x] == last[x] else last[x]


@kernel
def _slope_sums(
    planes: np.ndarray,
    weights: np.ndarray,
    cell_z: np.ndarray,
    cell_y: np.ndarray,
    cell_x: np.ndarray,
    out: np.ndarray,
) -> None:
    count, depth, height, width = planes.shape
    sums, totals = np.zeros(width, np.float32), np.zeros(width, np.float32)
    for axis in range(int(depth == 1), 3):
        for c in range(count):
            for z in range(depth):
                z0, z1 = (max(z - 1, 0), min(z + 1, depth - 1)) if axis == 0 else (z, z)
                for y in range(height):
                    y0, y1 = (max(y - 1, 0), min(y + 1, height - 1)) if axis == 1 else (y, y)
                    dx = int(axis == 2)
                    behind, ahead = planes[c, z0, y0], planes[c, z1, y1, 2 * dx :]
                    weight, run = weights[z, y, dx:], f32(z1 - z0 + y1 - y0 + 2 * dx)
                    for x in range(width - 2 * dx if run else 0):
                        slope = (ahead[x] - behind[x]) / run
                        known = (slope == slope) & (weight[x] > 0)
                        sums[x] += weight[x] * slope if known else f32(0)
                        totals[x] += weight[x] if known else f32(0)
                    if y + 1 == height or cell_y[y + 1] != cell_y[y]:
                        target = out[axis, :, cell_z[z], cell_y[y]]
                        for x in range(width - 2 * dx):
                            target[c, cell_x[x + dx]] += sums[x]
                            target[count, cell_x[x + dx]] += totals[x] / count
                        sums.fill(0)
                        totals.fill(0)


@kernel
def _sharpen(
    planes: np.ndarray,
    smooth: np.ndarray,
    low: np.ndarray,
    high: np.ndarray,
    slope: np.ndarray,
    width: np.float32,
    least: np.float32,
) -> None:
    work = np.empty(1024, np.float32)
    for start in range(0, len(slope), len(work)):
        steep = slope[start : start + len(work)]
        work.fill(1e-12)
        for c in range(len(planes)):
            bottom, top = low[c, start:], high[c, start:]
            for x in range(len(steep)):
                work[x] += (top[x] - bottom[x]) * (top[x] - bottom[x])
        for x in range(len(steep)):
            crossing, ratio = steep[x] * width / np.sqrt(work[x]), (steep[x] / least) ** 2
            share = (
                (crossing if crossing < 1 else f32(1)) * ratio * ratio / (ratio * ratio + f32(1))
            )
            work[x] = share if crossing == crossing else f32(0)
        for c in range(len(planes)):
            bottom, top = low[c, start:], high[c, start:]
            values, soft = planes[c, start:], smooth[c, start:]
            for x in range(len(steep)):
                rise = top[x] - bottom[x]
                side = (soft[x] - bottom[x] - f32(0.5) * rise) * f32(1 / RAMP) + f32(0.5) * rise
                side = rise if side > rise else side
                move = work[x] * (bottom[x] + (side if side > 0 else f32(0)) - values[x])
                values[x] += move if work[x] > 0 else f32(0)


@kernel
def _fade(planes: np.ndarray, smooth: np.ndarray, top: np.ndarray, share: np.float32) -> None:
    for c in range(len(planes)):
        values = planes[c]
        for x in range(len(values)):
            level = share * top[x] if top[x] > 0 else f32(0)
            kept = (smooth[x] - level) / (f32(RAMP) * level + f32(1e-12)) + f32(0.5)
            below = -smooth[x] - f32(1)
            kept = below if below > kept else kept
            kept = kept if kept < 1 else f32(1)
            values[x] *= kept if kept > 0 else f32(0)
