"""Arithmetic on each pixel alone: its scale, its cost under each class, and its likelihoods."""

import numpy as np

from .blocks import NONE
from .gaussians import Gaussians
from .jit import inline, kernel

_RUN = 1024  # pixels handled at a time, so that every operand stays in the first-level cache
DEEPEST = 40.0  # cost gaps stop here, which keeps likelihoods clear of slow subnormal numbers
_LN2 = 0.6931471805599453
f32 = np.float32


def pixel_costs(
    planes: np.ndarray, gaussians: Gaussians, out: np.ndarray | None = None
) -> np.ndarray:
    """-ln p of every pixel under every Gaussian: (Gaussian, ...), NaN at excluded pixels."""
    if out is None:
        out = np.empty((len(gaussians.offsets), *planes.shape[1:]), f32)
    rows = np.ascontiguousarray(planes.reshape(len(planes), -1))
    whiteners, offsets = gaussians.whiteners.astype(f32, "C"), gaussians.offsets.astype(f32)
    _costs(rows, whiteners, offsets, out.reshape(len(out), -1))
    return out


def class_costs(costs: np.ndarray, classes: np.ndarray, cap: float) -> np.ndarray:
    """How much more each class costs than the cheapest, up to `cap`. It overwrites `costs`.

    `classes` ascends from 0, and names the class of each Gaussian. Their likelihoods add.
    """
    _class_costs(costs.reshape(len(costs), -1), classes, f32(cap))
    return costs[: classes[-1] + 1]


def to_likelihoods(costs: np.ndarray) -> np.ndarray:
    """Turn costs, in place, into likelihoods whose largest is 1. Return each pixel's least cost.

    Excluded pixels favour no class, and return NaN.
    """
    least = np.empty(costs.shape[1:], f32)
    _likelihoods(costs.reshape(len(costs), -1), least.reshape(-1))
    return least


def cheapest(costs: np.ndarray) -> np.ndarray:
    """The class of least cost at each place, or `NONE` where the costs are NaN."""
    labels = np.empty(costs.shape[1:], np.uint8)
    _cheapest(costs.reshape(len(costs), -1), np.uint8(NONE), labels.reshape(-1))
    return labels


def mix(planes: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Linear combinations `matrix` (new, old) of the planes."""
    out = np.empty((len(matrix), *planes.shape[1:]), f32)
    rows = np.ascontiguousarray(planes.reshape(len(planes), -1))
    _mix(rows, matrix.astype(f32, "C"), out.reshape(len(out), -1))
    return out


def rescale(
    planes: np.ndarray, offsets: np.ndarray, scales: np.ndarray, darkest: float, limit: float
) -> None:
    """In place, ``(value - offset) * scale`` for each plane, held within `limit` either way.

    With a `darkest` above 0, the value is first replaced by -ln of it, or of that if it is less.
    """
    rows = planes.reshape(len(planes), -1)
    _rescale(rows, offsets.astype(f32), scales.astype(f32), f32(darkest), f32(limit))


def compress(planes: np.ndarray, knee: float) -> None:
    """Shorten each pixel's vector, in place, to asinh(length / knee). Its hue stays."""
    _compress(planes.reshape(len(planes), -1), f32(1 / knee))


@inline
def _exp(x: np.float32) -> np.float32:
    """exp on [-80, 0] to 6 digits. The library's own does not vectorise."""
    power = np.floor(x * f32(1 / _LN2) + f32(0.5))
    r = x - power * f32(_LN2)
    tail = f32(1 / 6) + r * (f32(1 / 24) + r * (f32(1 / 120) + r * f32(1 / 720)))
    scale = np.int32((np.int32(power) + 127) << 23).view(np.float32)
    return (f32(1) + r * (f32(1) + r * (f32(0.5) + r * tail))) * scale


@inline
def _log(x: np.float32) -> np.float32:
    """ln for x > 0, to within 2e-5."""
    bits = np.float32(x).view(np.int32)
    mantissa = np.int32((bits & 0x7FFFFF) | 0x3F800000).view(np.float32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    series = s * (f32(2) + s * s * (f32(2 / 3) + s * s * (f32(2 / 5) + s * s * f32(2 / 7))))
    return series + f32(np.int32((bits >> 23) - 127)) * f32(_LN2)


@inline
def _combine(
    rows: np.ndarray, start: int, weights: np.ndarray, base: np.float32, out: np.ndarray
) -> None:
    """``base + weights @ rows`` for the pixels from `start`, as many as `out` holds."""
    weight, row = weights[0], rows[0, start : start + len(out)]
    for x in range(len(out)):
        out[x] = base + weight * row[x]
    for j in range(1, len(weights)):
        weight, row = weights[j], rows[j, start : start + len(out)]
        for x in range(len(out)):
            out[x] += weight * row[x]


@kernel
def _rescale(
    rows: np.ndarray, offsets: np.ndarray, scales: np.ndarray, darkest: f32, limit: f32
) -> None:
    for c in range(len(rows)):
        row, scale, offset = rows[c], scales[c], offsets[c]
        if darkest > 0:
            for x in range(len(row)):
                row[x] = f32(0) * row[x] - _log(darkest if row[x] < darkest else row[x])
        for x in range(len(row)):
            value = (row[x] - offset) * scale
            row[x] = limit if value > limit else -limit if value < -limit else value


@kernel
def _compress(rows: np.ndarray, scale: np.float32) -> None:
    work = np.empty(_RUN, np.float32)
    for start in range(0, rows.shape[1], _RUN):
        factor = work[: min(_RUN, rows.shape[1] - start)]
        factor.fill(0)
        for c in range(len(rows)):
            row = rows[c, start : start + _RUN]
            for x in range(len(factor)):
                factor[x] += row[x] * row[x]
        for x in range(len(factor)):
            square = factor[x] * scale * scale
            length = np.sqrt(square)
            far = _log(length + np.sqrt(square + f32(1))) / (length + f32(1e-20))
            factor[x] = scale * (far if square > f32(0.01) else f32(1) - square * f32(1 / 6))
        for c in range(len(rows)):
            row = rows[c, start : start + _RUN]
            for x in range(len(factor)):
                row[x] *= factor[x]


@kernel
def _mix(rows: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, rows.shape[1], _RUN):
        for i in range(len(matrix)):
            _combine(rows, start, matrix[i], f32(0), out[i, start : start + _RUN])


@kernel
def _costs(rows: np.ndarray, whiteners: np.ndarray, offsets: np.ndarray, out: np.ndarray) -> None:
    n_classes, n_channels, size = whiteners.shape
    first, work = size - n_channels, np.empty(_RUN, np.float32)
    for start in range(0, rows.shape[1], _RUN):
        residual = work[: min(_RUN, rows.shape[1] - start)]
        for k in range(n_classes):
            cost = out[k, start : start + _RUN]
            cost.fill(offsets[k])
            for i in range(n_channels):
                weights = whiteners[k, i]
                _combine(rows, start, weights[1 : first + i + 1], weights[0], residual)
                for x in range(len(cost)):
                    cost[x] += f32(0.5) * residual[x] * residual[x]


@inline
def _least(costs: np.ndarray, start: int, low: np.ndarray) -> None:
    # A choice that may keep the old value becomes a masked store, which is slow on AMD.
    first, last = costs[0, start : start + _RUN], costs[-1, start : start + _RUN]
    for x in range(len(first)):
        low[x] = first[x] if first[x] < last[x] else last[x]
    for k in range(1, len(costs) - 1):
        cost = costs[k, start : start + _RUN]
        for x in range(len(cost)):
            low[x] = np.fmin(cost[x], low[x])


@kernel
def _class_costs(costs: np.ndarray, classes: np.ndarray, cap: np.float32) -> None:
    low, count = np.empty(_RUN, np.float32), classes[-1] + 1
    for start in range(0, costs.shape[1], _RUN):
        for g in range(1, len(costs)):
            total, cost = costs[classes[g], start : start + _RUN], costs[g, start : start + _RUN]
            if classes[g] == classes[g - 1]:
                for x in range(len(cost)):
                    gap = abs(total[x] - cost[x])
                    both = _log(f32(1) + _exp(-gap if gap < f32(DEEPEST) else f32(-DEEPEST)))
                    total[x] = (total[x] if total[x] < cost[x] else cost[x]) - both
            elif classes[g] != g:
                for x in range(len(cost)):
                    total[x] = cost[x]
        _least(costs[:count], start, low)
        for k in range(count):
            cost = costs[k, start : start + _RUN]
            for x in range(len(cost)):
                gap = cost[x] - low[x]
                cost[x] = cap if gap > cap else gap


@kernel
def _likelihoods(costs: np.ndarray, least: np.ndarray) -> None:
    for start in range(0, costs.shape[1], _RUN):
        low = least[start : start + _RUN]
        _least(costs, start, low)
        for k in range(len(costs)):
            cost = costs[k, start : start + _RUN]
            for x in range(len(low)):
                gap = cost[x] - low[x]
                gap = gap if gap > 0 else f32(0)
                cost[x] = _exp(-gap if gap < f32(DEEPEST) else f32(-DEEPEST))


@kernel
def _cheapest(costs: np.ndarray, none: np.uint8, labels: np.ndarray) -> None:
    low = np.empty(_RUN, np.float32)
    for start in range(0, costs.shape[1], _RUN):
        best = labels[start : start + _RUN]
        for x in range(len(best)):
            low[x] = costs[0, np.uint64(start + x)]
            best[x] = np.uint8(0) if low[x] == low[x] else none
        for k in range(1, len(costs)):
            cost = costs[k, start : start + _RUN]
            for x in range(len(best)):
                new, old = cost[x], low[x]
                # Not a choice: AVX2 cannot store single bytes under a mask.
                best[x] ^= (best[x] ^ np.uint8(k)) * np.uint8(new < old)
                low[x] = np.fmin(new, old)
