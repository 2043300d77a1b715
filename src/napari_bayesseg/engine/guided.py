"""A local mean that stops at the edges of another image: the guided filter."""

from collections.abc import Iterable

import numpy as np

from .filters import blur, interpolate, shrink

_STEP = 4  # pixels to a cell of the grid on which the lines are fitted


def guided_mean(
    values: np.ndarray, guide: np.ndarray, sigmas: Iterable[float], flat: float
) -> np.ndarray:
    """`values` (channel, z, y, x) as their local straight-line fit to `guide` (z, y, x).

    Where the guide's variance within `sigmas` pixels is well under `flat`, that is a plain blur.
    Excluded pixels are NaN in both, and stay so.
    """
    widths = np.divide(tuple(sigmas), (1, _STEP, _STEP))

    def mean(planes: np.ndarray) -> np.ndarray:
        return blur(shrink(planes, _STEP), widths, fill=True)

    def enlarged(cells: np.ndarray) -> np.ndarray:
        return interpolate(blur(cells, widths, fill=True), (1, _STEP, _STEP), guide.shape)

    centre, means = mean(guide), mean(values)
    variance = np.maximum(mean(guide * guide) - centre * centre, 0)
    slopes = (mean(values * guide) - means * centre) / (variance + np.float32(flat))
    out = enlarged(slopes)
    out *= guide
    out += enlarged(means - slopes * centre)
    return out
