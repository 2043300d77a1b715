"""A smooth field of light, and how to take it out of an image. `shading` estimates it."""

from dataclasses import dataclass, replace

import numpy as np

from ..engine.light import even_out

f32 = np.float32
DIMMEST = 0.2  # of the mean light: correcting for less would only magnify noise


@dataclass(frozen=True, eq=False)
class LightField:
    """One channel's light.

    A pixel that would be `v` under even light is seen as ``level + h + gain * (v - level)``,
    with ``gain = (1 + contrast * h) * exp(fading * z)``. Here ``h`` is the polynomial with
    `coefficients` (z, y, x), held within `limits`. A `contrast` of 0 is light that adds, as haze
    does; 1 / (level - camera offset) is light that multiplies.
    """

    coefficients: np.ndarray
    limits: tuple[float, float]
    level: float
    contrast: float
    fading: float

    def correct(self, plane: np.ndarray, table: np.ndarray) -> None:
        """Even out, in place, the tiles of a plane (z, y, x) that a `Layout.table` lists."""
        light = self.level, self.contrast, self.fading, DIMMEST
        even_out(plane, table, self.coefficients, *self.limits, *light)

    def brightness(self, table: np.ndarray) -> np.ndarray:
        """``level + h`` on one tile."""
        plane = np.zeros(table[0, 1], f32)
        replace(self, contrast=0.0, fading=0.0).correct(plane, table)
        return f32(self.level) - plane


def gain(height: np.ndarray, z: np.ndarray, contrast: float, fading: float) -> np.ndarray:
    """By how much the light scales contrast, where the field has this height."""
    found = np.maximum(1 + f32(contrast) * height, f32(DIMMEST))
    return found * np.exp(f32(fading) * z) if fading else found
