"""Brightness as shares of a few tones, whose local means are a local histogram."""

import numpy as np

from .jit import kernel

f32 = np.float32


def tones(level: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Each pixel's share (tone, z, y, x) in each inner one of the ascending `knots`.

    A share is 1 at its own knot, and falls evenly to 0 at the knots on either side.
    """
    out = np.empty((len(knots) - 2, *level.shape), f32)
    slopes = 1 / np.maximum(np.diff(knots), 1e-6)
    _tones(level.ravel(), knots.astype(f32), slopes.astype(f32), out.reshape(len(out), -1))
    return out


@kernel
def _tones(level: np.ndarray, knots: np.ndarray, slopes: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(out)):
        low, high, up, down, row = knots[k], knots[k + 2], slopes[k], slopes[k + 1], out[k]
        for x in range(len(level)):
            rising, falling = (level[x] - low) * up, (high - level[x]) * down
            share = rising if rising < falling else falling
            row[x] = f32(0) if share < 0 else share
