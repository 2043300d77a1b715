"""Padding: pixels that were never recorded, such as a margin, a missing tile or a data bar.

They hold one exact value, and so does a clipped background. But a lens blurs every real edge, so
clipped pixels fade into their neighbours, and a background lies between many small objects.
"""

import numpy as np

from ..inputs.frame import Patch

_EVERY = 8  # lines between those that are looked at
_MOST_VALUES = 2**17  # along each axis
_RUN = 4  # pixels of one value that noise rarely makes
_LEAST_FIELD = 0.2  # of the image holds data
_LEAST_CHORD = 1 / 8  # of the image's width: the mean length of data between two stretches of fill
_NOISY = 0.3  # of neighbouring pixels differ, at the least, in real data
_ABRUPT = 0.7  # the data's outermost pixels differ from the fill by this much of inner ones
_APART = 2.0  # and by this many steps between neighbours, which a flat patch of a JPEG does not
_INNER = 5  # pixels further in


def find_fill(patches: list[Patch], corners: list[Patch]) -> np.ndarray | None:
    """The value (channel,) of the padding in these parts of a frame, if there is any.

    It is a value that fills one of the frame's `corners`, or else the frame's lowest.
    """
    every = max(_EVERY, round(sum(patch.raw.size for patch in patches) / _MOST_VALUES))
    lines = [
        np.moveaxis(patch.raw, axis, 3)[:, :, ::every].reshape(len(patch.raw), -1, n)
        for patch in patches
        for axis, n in zip((2, 3), patch.raw.shape[2:], strict=True)
        if n > _RUN + _INNER + 1
    ]
    if not lines:
        return None
    flat = [c.raw for c in corners if c.valid is None and (c.raw == c.raw[:, :1, :1, :1]).all()]
    lowest = np.fmin.reduce([np.fmin.reduce(part, axis=(1, 2)) for part in lines])
    # A margin that came from a rotation may have one interpolated pixel.
    depths = dict.fromkeys(sorted(tuple(raw[:, 0, 0, 0]) for raw in flat), 1)
    depths.setdefault(tuple(lowest), 0)
    width = min(patches[0].place.frame[1:])
    fills = (np.array(fill) for fill, depth in depths.items() if _pads(lines, fill, depth, width))
    return next(fills, None)


def _pads(lines: list[np.ndarray], fill: tuple, depth: int, width: int) -> bool:
    """Whether the value is padding in lines (channel, line, pixel), judged `depth` pixels in."""
    value = np.array(fill)[:, None, None]
    filled = [(part == value).all(0) for part in lines]
    runs = [np.logical_and.reduce([f[:, i : i - _RUN] for i in range(_RUN)]) for f in filled]
    n_data = sum(f.size - np.count_nonzero(f) for f in filled)
    if not any(map(np.any, runs)) or n_data < _LEAST_FIELD * sum(f.size for f in filled):
        return False
    outer, inner, steps = [], [], []
    for part in lines:
        with np.errstate(all="ignore"):
            distance = np.nan_to_num(np.abs(part - value.astype(float)).max(0), False)
            data = distance > 0
            steps.append(np.abs(np.diff(distance))[data[:, 1:] & data[:, :-1]])
        for way, known in ((distance, data), (distance[:, ::-1], data[:, ::-1].copy())):
            at = [known[:, i : i - _RUN - _INNER - 1] for i in range(_RUN + 1)]
            line, start = np.nonzero(~np.any(at[:_RUN], axis=0) & at[_RUN])
            outer.append(way[line, start + _RUN + depth])
            inner.append(way[line, start + _RUN + _INNER])
    edge, inside, step = map(np.concatenate, (outer, inner, steps))
    if not len(edge) or 2 * n_data < _LEAST_CHORD * width * len(edge):
        return False
    if np.count_nonzero(step) <= _NOISY * len(step):
        return False
    return bool(np.median(edge) >= max(_ABRUPT * np.median(inside), _APART * step[step > 0].mean()))
