"""The slope of an image across its edges, from each pixel's 3 x 3 neighbourhood."""

import numpy as np

from .jit import inline, kernel

f32 = np.float32
_TINY = f32(1e-15)
_CREST = 3.0  # a slope is at most this many times the lesser of the steps to either neighbour


def soften_and_slope(
    planes: np.ndarray, softening: float, limit: float, depth_share: float, noise: float
) -> tuple[np.ndarray, np.ndarray]:
    """The planes moved by `softening` towards their binomial mean, and their slopes.

    No neighbour pulls by more than `limit`, so hot pixels and strong edges do not spread.
    A slope is each channel's change over one pixel in the direction of greatest change. It is 0
    on a crest, and `noise` is taken off its square. Changes along z count by `depth_share`.
    Excluded and missing neighbours count as equal to the pixel.
    """
    planes = np.ascontiguousarray(planes)
    soft, slopes = np.empty_like(planes), np.empty_like(planes)
    _soften_and_slope(
        planes, f32(softening), f32(limit), f32(depth_share), f32(noise), soft, slopes
    )
    return soft, slopes


@inline
def _step(neighbour: np.float32, centre: np.float32) -> np.float32:
    step = neighbour - centre
    return step if step == step else f32(0)


@inline
def _held(step: np.float32, limit: f32) -> f32:
    return limit if step > limit else -limit if step < -limit else step


@inline
def _limited(behind: np.float32, ahead: np.float32) -> np.float32:
    low, high = (behind, ahead) if behind < ahead else (ahead, behind)
    most = f32(_CREST) * low if low > 0 else f32(0)
    least = f32(_CREST) * high if high < 0 else f32(0)
    central = f32(0.5) * (behind + ahead)
    return most if central > most else least if central < least else central


@kernel
def _soften_and_slope(
    planes: np.ndarray,
    softening: f32,
    limit: f32,
    depth_share: f32,
    noise: f32,
    soft: np.ndarray,
    slopes: np.ndarray,
) -> None:
    n_channels, depth, height, width = planes.shape
    rows = np.empty((3, width + 2), np.float32)
    steps = np.empty((n_channels, 3, width), np.float32)
    products = np.empty((3, 3, width), np.float32)
    for z in range(depth):
        for y in range(height):
            products.fill(0)
            for c in range(n_channels):
                for i in range(3):
                    source, row = planes[c, z, min(max(y + i - 1, 0), height - 1)], rows[i, 1:]
                    for x in range(width):
                        row[x] = source[x]
                    rows[i, 0], rows[i, -1] = source[0], source[-1]
                _in_plane(rows, softening, limit, soft[c, z, y], steps[c, 0], steps[c, 1])
                here, along_z = planes[c, z, y], steps[c, 2]
                under, over = planes[c, max(z - 1, 0), y], planes[c, min(z + 1, depth - 1), y]
                for x in range(width):
                    behind, ahead = -_step(under[x], here[x]), _step(over[x], here[x])
                    along_z[x] = depth_share * _limited(behind, ahead)
                for a in range(3):
                    for b in range(a + 1):
                        total, one, other = products[a, b], steps[c, a], steps[c, b]
                        for x in range(width):
                            total[x] += one[x] * other[x]
            _direction(products, noise)
            u, v, w = products[0, 0], products[1, 1], products[2, 2]
            for c in range(n_channels):
                out, p, q, r = slopes[c, z, y], steps[c, 0], steps[c, 1], steps[c, 2]
                for x in range(width):
                    out[x] = u[x] * p[x] + v[x] * q[x] + w[x] * r[x]


@inline
def _in_plane(
    rows: np.ndarray,
    softening: f32,
    limit: f32,
    soft: np.ndarray,
    along_x: np.ndarray,
    along_y: np.ndarray,
) -> None:
    up, middle, down = rows[0], rows[1], rows[2]
    for x in range(len(soft)):
        c, quarter = middle[x + 1], f32(0.25)
        nw, n, ne = _step(up[x], c), _step(up[x + 1], c), _step(up[x + 2], c)
        w, e = _step(middle[x], c), _step(middle[x + 2], c)
        sw, s, se = _step(down[x], c), _step(down[x + 1], c), _step(down[x + 2], c)
        west, east, column = (
            quarter * (nw + w + w + sw),
            quarter * (ne + e + e + se),
            quarter * (n + s),
        )
        north, south, line = (
            quarter * (nw + n + n + ne),
            quarter * (sw + s + s + se),
            quarter * (w + e),
        )
        sides = _held(n, limit) + _held(s, limit) + _held(w, limit) + _held(e, limit)
        corners = _held(nw, limit) + _held(ne, limit) + _held(sw, limit) + _held(se, limit)
        soft[x] = c + softening * f32(1 / 16) * (sides + sides + corners)
        along_x[x] = _limited(column - west, east - column)
        along_y[x] = _limited(line - north, south - line)


@inline
def _direction(products: np.ndarray, noise: f32) -> None:
    """Replace the structure tensor's diagonal by its main direction, shortened for the noise.

    The tensor's column of largest diagonal is one step of the power method, and exact for an edge.
    """
    xx, yy, zz = products[0, 0], products[1, 1], products[2, 2]
    xy, xz, yz = products[1, 0], products[2, 0], products[2, 1]
    for x in range(len(xx)):
        a, b, c, ab, ac, bc = xx[x], yy[x], zz[x], xy[x], xz[x], yz[x]
        first = f32((a >= b) & (a >= c))
        second = (f32(1) - first) * f32(b >= c)
        third = f32(1) - first - second
        u = first * a + second * ab + third * ac
        v = first * ab + second * b + third * bc
        w = first * ac + second * bc + third * c
        total = a + b + c
        excess = (total - noise) * f32(total > noise)
        length = np.sqrt(excess / (total + _TINY)) / (np.sqrt(u * u + v * v + w * w) + _TINY)
        xx[x], yy[x], zz[x] = u * length, v * length, w * length
