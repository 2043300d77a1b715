"""Sums of products, which are all that a Gaussian needs and which add across any grouping.

*Planes* are float32 arrays (variable, z, y, x): any surface terms first, then the channels, which
are NaN where a pixel is excluded. With ``v = (1, *variables)``, the *moments* of a set of pixels
are the sums of ``v[i] * v[j]`` for ``j <= i``, row by row. The first is thus the pixel count.
"""

import math
from functools import cache

import numpy as np

from .blocks import Block, grid_shape
from .jit import inline, kernel

_RUN = 512  # pixels handled at a time, so that every operand stays in the first-level cache


def n_moments(n_variables: int) -> int:
    """The length of a moment vector."""
    return (n_variables + 1) * (n_variables + 2) // 2


def as_matrices(moments: np.ndarray) -> np.ndarray:
    """Moment vectors (..., moment) as symmetric matrices (..., variable + 1, variable + 1)."""
    return moments[..., _square(math.isqrt(2 * moments.shape[-1]))]


def pooled(moments: np.ndarray, share: float) -> np.ndarray:
    """Moments (class, moment) whose covariances are drawn a share of the way to their mean."""
    out = moments.copy()
    _pool(out, math.isqrt(2 * moments.shape[1]), share)
    return out


def block_moments(planes: np.ndarray, block: Block) -> np.ndarray:
    """The moments of every block, partial ones included: (moment, z, y, x)."""
    out = np.zeros((n_moments(len(planes)), *grid_shape(planes.shape[1:], block)))
    _block_moments(np.ascontiguousarray(planes), *block, out)
    return out


def class_moments(planes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Moments (class, moment) under float32 `weights` (class, ...), one for each pixel."""
    out = np.zeros((len(weights), n_moments(len(planes))))
    rows = np.ascontiguousarray(planes.reshape(len(planes), -1))
    _class_moments(rows, np.ascontiguousarray(weights.reshape(len(weights), -1)), out)
    return out


def label_moments(values: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Count, sum and sum of squares of `values` for each uint8 label: (256, 3)."""
    out = np.zeros((4, 256, 3))
    _label_moments(np.require(values, float, ["C", "W"]).ravel(), labels.flatten(), out)
    return out.sum(0)


@cache
def _square(size: int) -> np.ndarray:
    high, low = (
        np.maximum.outer(range(size), range(size)),
        np.minimum.outer(range(size), range(size)),
    )
    return high * (high + 1) // 2 + low


@inline
def _load(source: np.ndarray, last: np.ndarray, constant: bool, out: np.ndarray) -> None:
    """Copy one variable, or the constant 1, with 0 at excluded pixels."""
    for x in range(len(source)):
        value = 1.0 if constant else source[x]
        out[x] = value if last[x] == last[x] else 0.0


@kernel
def _block_moments(planes: np.ndarray, bz: int, by: int, bx: int, out: np.ndarray) -> None:
    n_variables, depth, height, width = planes.shape
    row = np.empty((n_variables + 1, width))
    columns = np.empty((len(out), width))
    for gz in range(out.shape[1]):
        for gy in range(out.shape[2]):
            columns.fill(0)
            for z in range(gz * bz, min(gz * bz + bz, depth)):
                for y in range(gy * by, min(gy * by + by, height)):
                    m = 0
                    for i in range(n_variables + 1):
                        _load(planes[i - 1, z, y], planes[-1, z, y], i == 0, row[i])
                        for j in range(i + 1):
                            total, left, right = columns[m], row[i], row[j]
                            for x in range(width):
                                total[x] += left[x] * right[x]
                            m += 1
            for m in range(len(out)):
                total, target = columns[m], out[m, gz, gy]
                for dx in range(bx):
                    for gx in range((width - dx + bx - 1) // bx):
                        target[gx] += total[np.uint64(gx * bx + dx)]


@kernel
def _class_moments(rows: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    values = np.empty((len(rows) + 1, _RUN))
    weighted = np.empty(_RUN)
    for start in range(0, rows.shape[1], _RUN):
        stop = min(start + _RUN, rows.shape[1])
        for i in range(len(values)):
            _load(rows[i - 1, start:stop], rows[-1, start:stop], i == 0, values[i])
        for k in range(len(weights)):
            m, weight = 0, weights[k, start:stop]
            for i in range(len(values)):
                left = values[i]
                for x in range(stop - start):
                    weighted[x] = left[x] * weight[x]
                for j in range(i + 1):
                    total, right = 0.0, values[j]
                    for x in range(stop - start):
                        total += weighted[x] * right[x]
                    out[k, m] += total
                    m += 1


@kernel
def _label_moments(values: np.ndarray, labels: np.ndarray, out: np.ndarray) -> None:
    # Neighbours mostly share a label. Four sets of sums keep them from waiting on each other.
    for i in range(len(values)):
        lane, label, value = i & 3, labels[i], values[i]
        out[lane, label, 0] += 1
        out[lane, label, 1] += value
        out[lane, label, 2] += value * value


@kernel
def _pool(moments: np.ndarray, size: int, share: float) -> None:
    covariances = np.empty(len(moments))
    for i in range(1, size):
        for j in range(1, i + 1):
            row, column = i * (i + 1) // 2, j * (j + 1) // 2
            for k in range(len(moments)):
                count = max(moments[k, 0], 1e-30)
                product = moments[k, row] * moments[k, column] / count
                covariances[k] = (moments[k, row + j] - product) / count
            mean = covariances.sum() / len(moments)
            for k in range(len(moments)):
                moments[k, row + j] += share * moments[k, 0] * (mean - covariances[k])
