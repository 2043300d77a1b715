"""A smooth field of light, and how to take it out of an image. `shading` estimates it."""

from dataclasses import dataclass

import numpy as np

from ..engine.sample import Place

f32 = np.float32
DEGREE, DEPTH_DEGREE = 4, 2  # real vignetting is flat in the middle and steep at the corners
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

    def height(self, place: Place, shape: tuple[int, ...]) -> np.ndarray:
        """``h`` on a tile."""
        return self._height(*place.coordinates(shape))

    def correct(self, plane: np.ndarray, place: Place) -> None:
        """Even out a tile (z, y, x), in place."""
        z, y, x = place.coordinates(plane.shape)
        height = self._height(z, y, x)
        plane -= height
        if self.contrast or self.fading:
            plane -= f32(self.level)
            plane /= gain(height, z, self.contrast, self.fading)
            plane += f32(self.level)

    def _height(self, z: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
        along_z = np.vander(z.ravel(), DEPTH_DEGREE + 1, increasing=True)
        along_y = np.vander(y.ravel(), DEGREE + 1, increasing=True)
        planes = (along_z @ self.coefficients.reshape(DEPTH_DEGREE + 1, -1)).reshape(
            -1, *[DEGREE + 1] * 2
        )
        rows = (along_y @ planes).astype(f32)[:, :, :, None]
        out = rows[:, :, DEGREE] * x
        for power in range(DEGREE - 1, 0, -1):
            out += rows[:, :, power]
            out *= x
        out += rows[:, :, 0]
        return out.clip(f32(self.limits[0]), f32(self.limits[1]), out=out)


def gain(height: np.ndarray, z: np.ndarray, contrast: float, fading: float) -> np.ndarray:
    """By how much the light scales contrast, where the field has this height."""
    found = np.maximum(1 + f32(contrast) * height, f32(DIMMEST))
    return found * np.exp(f32(fading) * z) if fading else found
