"""The colour spaces that classes may be described in."""

from typing import Literal

import numpy as np

Colour = Literal["raw", "luv", "density"]
DARKEST = 1 / 256  # of white: darker pixels have no measurable optical density
_OVER = 1.25  # resampling and added noise take some pixels past white
_WHITES = (1, 255, 1023, 4095, 16383, 65535)


def white_level(brightest: float) -> float:
    """The value of full light: the top of the usual range that holds the brightest pixel."""
    white = next(
        (level for level in _WHITES if level / 256 < brightest <= _OVER * level), brightest
    )
    return float(white) if white > 0 else 1.0


def luv(raw: np.ndarray, white: float) -> np.ndarray:
    """CIE L*u*v* (3, ...) of sRGB values (3, ...)."""
    from skimage.color.colorconv import rgb2luv

    with np.errstate(all="ignore"):  # excluded pixels may hold anything
        return rgb2luv((raw / white).astype(np.float32).clip(0, 1e4), channel_axis=0)
