"""Taking a polynomial field of light out of tiles, in one pass."""

import math

import numpy as np

from .jit import kernel

f32 = np.float32
DEGREE, DEPTH_DEGREE = 4, 2  # real vignetting is flat in the middle and steep at the corners


@kernel
def even_out(
    plane: np.ndarray,
    tiles: np.ndarray,
    coefficients: np.ndarray,
    low: float,
    high: float,
    level: float,
    contrast: float,
    fading: float,
    dimmest: float,
) -> None:
    """Replace each value v of `plane` (z, y, x) by ``level + (v - level - h) / gain``.

    h is the polynomial with `coefficients` (z, y, x), held between `low` and `high`, and
    ``gain = max(1 + contrast * h, dimmest) * exp(fading * z)``. `tiles` is a `Layout.table`.
    """
    terms = np.empty(DEGREE + 1, np.float32)
    for tile in tiles:
        at, shape, origin, frame = tile[0], tile[1], tile[2], tile[3]
        first, step = f32((2 * origin[2] + 1) / frame[2] - 1), f32(2 / frame[2])
        for i in range(shape[0]):
            z = (2 * (origin[0] + i) + 1) / frame[0] - 1
            fade = f32(math.exp(-fading * z))
            for j in range(shape[1]):
                y = (2 * (origin[1] + j) + 1) / frame[1] - 1
                for k in range(DEGREE + 1):
                    term = 0.0
                    for power in range(DEGREE, -1, -1):
                        along_z = coefficients[1, power, k] + z * coefficients[2, power, k]
                        term = term * y + coefficients[0, power, k] + z * along_z
                    terms[k] = term
                a, b, c, d, e = terms[0], terms[1], terms[2], terms[3], terms[4]
                row = plane[at[0] + i, at[1] + j, at[2] : at[2] + shape[2]]
                for n in range(len(row)):
                    x = first + step * f32(np.int32(n))
                    h = a + x * (b + x * (c + x * (d + x * e)))
                    h = f32(low) if h < f32(low) else f32(high) if h > f32(high) else h
                    gain = f32(1) + f32(contrast) * h
                    gain = gain if gain > f32(dimmest) else f32(dimmest)
                    row[n] = f32(level) + (row[n] - f32(level) - h) * fade / gain
