"""Bounded views of the windows that a fit is given, as stacks of (channel, plane, y, x)."""

import math
from itertools import groupby

import numpy as np

from ..engine.filters import blur
from .foreground_rule import to_grid

# A survey of this many values takes a few milliseconds.
MOST_VALUES = 400_000
# Neighbouring slices are alike, so most may be skipped while this many remain in all.
FEWEST_PLANES = 12
# Side in pixels of a close-up, which holds some dozens of objects too small for the overview.
TILE = 128


def choose_planes(windows: list[np.ndarray]) -> list[np.ndarray]:
    """Every frame, and evenly spaced slices of every stack, as (channel, y, x) sorted by shape."""
    excess = math.ceil(sum(window.size for window in windows) / MOST_VALUES)
    skip = max(1, min(excess, sum(window.shape[1] for window in windows) // FEWEST_PLANES))
    planes = [
        window[:, z]
        for window in windows
        for z in range(min(skip, window.shape[1]) // 2, window.shape[1], skip)
    ]
    return sorted(planes, key=np.shape)


def overview(planes: list[np.ndarray]) -> tuple[list[np.ndarray], int]:
    """Every few pixels of the planes, and how many. Unlike means, these keep a pixel's noise."""
    stride = math.ceil(math.sqrt(sum(plane.size for plane in planes) / MOST_VALUES))
    return _stacked([plane[:, ::stride, ::stride] for plane in planes]), stride


def close_ups(planes: list[np.ndarray], signals: list[np.ndarray], stride: int) -> list[np.ndarray]:
    """Tiles at full resolution, from where the overview's `signals` hold the most fine detail."""
    step = 2 ** max(TILE // stride, 1).bit_length() // 2
    # The root lets many ordinary objects outweigh one piece of debris.
    details = [to_grid(np.sqrt(abs(s - blur(s, (0, 1.5, 1.5)))), step) for s in signals]
    grids = [np.nan_to_num(grid) for detail in details for grid in detail]
    scores = np.concatenate([grid.ravel() for grid in grids])
    firsts = np.cumsum([0] + [grid.size for grid in grids])
    tiles = []
    for best in np.argsort(-scores)[: math.ceil(MOST_VALUES / 2 / len(planes[0]) / TILE**2)]:
        index = int(np.searchsorted(firsts, best, "right")) - 1
        cell = np.array(divmod(best - firsts[index], grids[index].shape[1]))
        y, x = np.minimum(cell * step * stride, np.subtract(planes[index].shape[1:], TILE)).clip(0)
        tiles.append(planes[index][:, y : y + TILE, x : x + TILE])
    return _stacked(sorted(tiles, key=np.shape))


def _stacked(planes: list[np.ndarray]) -> list[np.ndarray]:
    """One stack for each run of planes of the same shape, since calls cost more than pixels."""
    return [np.stack(list(group), 1) for _, group in groupby(planes, np.shape)]
