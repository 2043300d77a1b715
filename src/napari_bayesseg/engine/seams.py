"""Where an image changes: at a step, along a dark seam, or along a bright crest."""

from collections.abc import Sequence

import numpy as np

from .jit import kernel
from .threads import in_bands

f32 = np.float32


def squared_change(
    volume: np.ndarray,
    spacing: Sequence[float],
    slope: float = 0,
    valley: float = 0,
    crest: float = 0,
) -> np.ndarray:
    """The squares of a smooth float32 volume's slope and curvature, each after its weight.

    The curvature is that across a valley or a crest, whichever weighs more: an eigenvalue of the
    Hessian within the plane, or the second derivative along z. The border's pixels are repeated.
    """
    padded, out = np.pad(volume, ((0, 0), (1, 1), (1, 1)), "edge"), np.empty(volume.shape, f32)
    factors = np.array([*np.reciprocal(spacing, dtype=float), slope, valley, crest], f32)
    in_bands(lambda a, b: _change(padded, factors, a, b, out), volume.shape[1], volume.size)
    return out


@kernel
def _change(
    padded: np.ndarray, factors: np.ndarray, start: int, stop: int, out: np.ndarray
) -> None:
    depth, _, width = out.shape
    dz, dy, dx, slope, valley, crest = factors
    half = f32(0.5)
    for z in range(depth):
        for y in range(start, stop):
            up, here, down = padded[z, y], padded[z, y + 1], padded[z, y + 2]
            under, over = padded[max(z - 1, 0), y + 1], padded[min(z + 1, depth - 1), y + 1]
            target = out[z, y]
            for x in range(width):
                twice = here[x + 1] + here[x + 1]
                zz = (under[x + 1] + over[x + 1] - twice) * dz * dz
                yy = (up[x + 1] + down[x + 1] - twice) * dy * dy
                xx = (here[x] + here[x + 2] - twice) * dx * dx
                xy = (up[x] + down[x + 2] - up[x + 2] - down[x]) * half * dy * dx
                radius = np.sqrt((yy - xx) * (yy - xx) + xy * xy)
                most, least = half * (yy + xx + radius), half * (yy + xx - radius)
                hollow = valley * (most if most > zz else zz)
                ridge = -crest * (least if least < zz else zz)
                bend = hollow if hollow > ridge else ridge
                bend = bend if bend > 0 else f32(0)
                gz, gy = (over[x + 1] - under[x + 1]) * dz, (down[x + 1] - up[x + 1]) * dy
                gx = (here[x + 2] - here[x]) * dx
                steep = (gz * gz + gy * gy + gx * gx) * (half * slope) * (half * slope)
                target[x] = steep + bend * bend
