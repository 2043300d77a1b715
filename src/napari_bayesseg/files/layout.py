"""Bringing a file's own axes to those of an image: rows, columns and one axis of channels."""

import math
from dataclasses import replace

import numpy as np

from ..engine.grid import extent
from .container import StoredImage, Window

_STAND_INS = {"Z": "depths", "T": "times"}


def regular(stored: StoredImage) -> StoredImage:
    """The same pixels, with Y and X, and with C at most once among the axes longer than 1."""
    return _one_channel_axis(_with_plane(stored))


def _with_plane(stored: StoredImage) -> StoredImage:
    """A scan in X and Z, or of one line over time, is shown as the picture that it makes."""
    for lacking, sides in (("Y", "rows"), ("X", "columns")):
        spare = next((axis for axis in _STAND_INS if axis in stored.axes), None)
        if lacking in stored.axes or spare is None:
            continue
        stored = replace(
            stored,
            axes=stored.axes.replace(spare, lacking),
            sizes={a.replace(spare, lacking): size for a, size in stored.sizes.items()},
            notes=(*stored.notes, f"It has no {lacking}, so its {sides} are {_STAND_INS[spare]}."),
        )
    return stored


def _one_channel_axis(stored: StoredImage) -> StoredImage:
    """Each wavelength or lifetime bin of each detector becomes a channel of the first C."""
    dims = [i for i, axis in enumerate(stored.axes) if axis == "C" and stored.shape[i] > 1]
    if len(dims) < 2:
        return stored
    first, lengths = dims[0], [stored.shape[i] for i in dims]
    kept = [i for i in range(len(stored.axes)) if i not in dims[1:]]

    def read(window: Window) -> np.ndarray:
        parts = dict(zip(kept, window, strict=True))
        planes, shape = [], (*extent(window)[:first], 1, *extent(window)[first + 1 :])
        for channel in range(window[first].start, window[first].stop):
            for i, at in zip(dims, map(int, np.unravel_index(channel, lengths)), strict=True):
                parts[i] = slice(at, at + 1)
            planes.append(stored.read(tuple(parts[i] for i in sorted(parts))).reshape(shape))
        return np.concatenate(planes, first)

    return replace(
        stored,
        read=read,
        shape=tuple(math.prod(lengths) if i == first else stored.shape[i] for i in kept),
        axes="".join(stored.axes[i] for i in kept),
        chunks=tuple(stored.chunks[i] for i in kept),
        channel_names=(),
    )
