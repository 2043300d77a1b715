"""The colour spaces that classes may be described in."""

from typing import Literal

import numpy as np

Colour = Literal["raw", "luv", "density"]
_DARKEST = 1 / 256  # of white: darker pixels have no measurable optical density
_OVER = 1.25  # resampling and added noise take some pixels past white
_WHITES = (1, 255, 1023, 4095, 16383, 65535)


def white_level(brightest: float) -> float:
    """The value of full light: the top of the usual range that holds the brightest pixel."""
    white = next(
        (level for level in _WHITES if level / 256 < brightest <= _OVER * level), brightest
    )
    return float(white) if white > 0 else 1.0


def converted(raw: np.ndarray, colour: Colour, white: float) -> np.ndarray:
    """Values (channel, ...) as they are, as optical density, or as CIE L*u*v* of sRGB."""
    if colour == "raw":
        return raw
    with np.errstate(all="ignore"):  # excluded pixels may hold anything
        light = np.divide(raw, white, dtype=np.result_type(raw, np.float32)).astype(np.float32)
        if colour == "density":
            return -np.log10(np.maximum(light, np.float32(_DARKEST)))
        from skimage.color import rgb2luv

        return rgb2luv(light.clip(0, 1e4), channel_axis=0)
