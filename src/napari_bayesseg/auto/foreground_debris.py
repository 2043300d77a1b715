"""Lint, precipitate and the like: far brighter than the objects, and far larger."""

import numpy as np

from ..engine.filters import dilate, erode
from ..engine.runs import find_holes
from .foreground_rule import DEBRIS_REACH


def find_debris(
    cells: np.ndarray,
    level: np.ndarray,
    opened: np.ndarray,
    summit: np.ndarray,
    reaches: np.ndarray,
    rise: float,
) -> np.ndarray:
    """The cells of the grid that belong to debris or to its fringe.

    Parameters
    ----------
    cells, level, opened : the signal as it is, smoothed, and with the objects shaved off
    summit : the level of the local top
    reaches : those of the opening, in cells
    rise : how far debris rises above its surroundings
    """
    lowest = np.fmin.reduce(opened, None) + rise
    saturated = cells > lowest
    saturated[..., 1:] &= cells[..., 1:] == cells[..., :-1]
    if not (saturated.any() or (opened > lowest).any()):
        return saturated
    around = DEBRIS_REACH * reaches
    ceiling = erode(opened, around) + rise
    # The body of a solid clump is ground already. One that is thin or full of holes is not, and is
    # told from a bright filament by its flat, saturated top.
    saturated &= dilate(cells, (0, 1, 1)) == erode(cells, (0, 1, 1))
    body = np.where(saturated & _too_long(level > ceiling, 2 * around), np.float32(np.inf), opened)
    # What is as bright as the body, and near it, is fringe.
    return (dilate(body, around) > ceiling) & (summit > ceiling)


def _too_long(mask: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The mask without the pieces that fit within `lengths`, which are holes in the rest."""
    padded = np.pad(mask, ((0, 0), (1, 1), (1, 1)))
    padded.flat[find_holes(~padded, lengths, in_planes=True)[0].pixels()] = False
    return padded[:, 1:-1, 1:-1]
