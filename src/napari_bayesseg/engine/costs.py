"""What each pixel costs under each class, and those costs as likelihoods or labels."""

import numpy as np

from .blocks import NONE
from .gaussians import Gaussians
from .jit import inline, kernel

_RUN = 1024  # pixels handled at a time, so that every operand stays in the first-level cache
_DEEPEST = 40.0  # cost gaps stop here, which keeps likelihoods clear of slow subnormal numbers
_LN2 = 0.6931471805599453
f32 = np.float32


def pixel_costs(
    planes: np.ndarray,
    gaussians: Gaussians,
    slopes: np.ndarray | None = None,
    out: np.ndarray | None = None,
) -> np.ndarray:
    """-ln p of every pixel under every class: (class, ...), NaN at excluded pixels.

    `slopes` (channel, ...) widen each pixel's covariance by their outer product.
    """
    if out is None:
        out = np.empty((len(gaussians.offsets), *planes.shape[1:]), f32)
    rows = np.ascontiguousarray(planes.reshape(len(planes), -1))
    wider = rows[:0] if slopes is None else slopes.reshape(len(slopes), -1)
    whiteners, offsets = gaussians.whiteners.astype(f32, "C"), gaussians.offsets.astype(f32)
    _costs(rows, wider, whiteners, offsets, out.reshape(len(out), -1))
    return out


def to_likelihoods(costs: np.ndarray, stray: float = np.inf, trust: float = 0) -> np.ndarray:
    """Turn costs, in place, into likelihoods whose largest is 1. Return each pixel's least cost.

    Excluded pixels favour no class, and return NaN. A pixel that costs more than `stray` under
    every class favours none by more than `trust` nats.
    """
    least = np.empty(costs.shape[1:], f32)
    _likelihoods(costs.reshape(len(costs), -1), f32(stray), f32(trust), least.reshape(-1))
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
    """ln for x >= 1, to within 2e-5."""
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
def _mix(rows: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    for start in range(0, rows.shape[1], _RUN):
        for i in range(len(matrix)):
            _combine(rows, start, matrix[i], f32(0), out[i, start : start + _RUN])


@kernel
def _costs(
    rows: np.ndarray,
    slopes: np.ndarray,
    whiteners: np.ndarray,
    offsets: np.ndarray,
    out: np.ndarray,
) -> None:
    n_classes, n_channels, size = whiteners.shape
    first = size - n_channels
    work = np.empty((4, _RUN), np.float32)
    for start in range(0, rows.shape[1], _RUN):
        n = min(_RUN, rows.shape[1] - start)
        residual, slope, along, width = work[0, :n], work[1, :n], work[2, :n], work[3, :n]
        for k in range(n_classes):
            cost, offset = out[k, start : start + n], offsets[k]
            cost.fill(offset)
            if len(slopes):
                along.fill(0)
                width.fill(1)
            for i in range(n_channels):
                weights = whiteners[k, i]
                _combine(rows, start, weights[1 : first + i + 1], weights[0], residual)
                for x in range(n):
                    cost[x] += f32(0.5) * residual[x] * residual[x]
                if len(slopes):
                    _combine(slopes, start, weights[first : first + i + 1], f32(0), slope)
                    for x in range(n):
                        along[x] += residual[x] * slope[x]
                        width[x] += slope[x] * slope[x]
            if len(slopes):  # the Sherman-Morrison formula and the matrix determinant lemma
                for x in range(n):
                    cost[x] += f32(0.5) * (_log(width[x]) - along[x] * along[x] / width[x])


@kernel
def _likelihoods(costs: np.ndarray, stray: f32, trust: f32, least: np.ndarray) -> None:
    for start in range(0, costs.shape[1], _RUN):
        low = least[start : start + _RUN]
        for k in range(len(costs)):
            cost = costs[k, start : start + _RUN]
            for x in range(len(low)):
                low[x] = cost[x] if (k == 0) | (cost[x] < low[x]) else low[x]
        for k in range(len(costs)):
            cost = costs[k, start : start + _RUN]
            for x in range(len(low)):
                gap, most = cost[x] - low[x], trust if low[x] > stray else f32(_DEEPEST)
                gap = gap if gap > 0 else f32(0)
                cost[x] = _exp(-gap if gap < most else -most)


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
                lower = cost[x] < low[x]
                best[x] = np.uint8(k) if lower else best[x]
                low[x] = cost[x] if lower else low[x]
