"""The pixels that a model is fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..engine.blocks import Block, Spacing, block_shape
from ..engine.moments import block_moments, n_moments
from ..engine.sample import Place, thin, usable_pixels, whole_vectors
from ..errors import InputError
from ..settings import MAX_CLASSES, Settings

_GAP = 32  # windows start on multiples of the largest block


class Window(NamedTuple):
    """Evenly lit planes (plane, z, y, x) and where they lie.

    A window that was drawn evenly stands for `weight` times its own pixels.
    """

    planes: np.ndarray
    place: Place
    weight: float = 1.0


@dataclass(frozen=True, eq=False)
class Sample:
    """Windows of one or more frames.

    Attributes
    ----------
    floor : (plane,), the least variance of a class
    spacing : relative pixel size (z, y, x)
    unit_cost : added to a pixel's cost, it gives the cost in the image's own units
    origin : (plane,), the commonest level of the flat places
    rising : from -1 to 1, how surely edges lead from there to more signal: light, or stain
    """

    windows: list[Window]
    floor: np.ndarray
    spacing: Spacing
    unit_cost: float
    origin: np.ndarray
    rising: float

    @cached_property
    def planes(self) -> np.ndarray:
        """All windows in one array: see `stack`."""
        return stack([window.planes for window in self.windows])

    @cached_property
    def n_distinct(self) -> int:
        """How many different pixel values there are, counted to just past the most classes."""
        first = self.windows[0].planes
        count = _distinct(first.reshape(len(first), -1)[:, thin(first[0].size, 256)])
        return count if count > MAX_CLASSES else _distinct(self.planes)

    def block(self, size: int) -> Block:
        """The shape of a block that is `size` pixels wide."""
        return block_shape(size, self.spacing, max(w.planes.shape[1] for w in self.windows))

    def counts(self, settings: Settings, n_units: int | None = None) -> list[int]:
        """The class counts to try, less those that the image is too poor to fill."""
        most = min(self.n_distinct, n_units or self.n_distinct)
        if (settings.n_classes or 1) > most:
            what = "distinct value" if most == self.n_distinct else "block"
            raise InputError(
                f"The image holds {most} {what}{'s' * (most > 1)}, too few for "
                f"{settings.n_classes} classes. Lower `n_classes`."
            )
        if settings.n_classes:
            return [settings.n_classes]
        return list(range(1, min(settings.max_classes, most) + 1))


def stack(arrays: Sequence[np.ndarray], fill: float = np.nan) -> np.ndarray:
    """Arrays (..., z, y, x) one below the other, with `fill` between them and beside them.

    A fit can thus run the same kernels on a sample as on an image.
    """
    depth, _, width = np.max([array.shape[-3:] for array in arrays], axis=0)
    starts = np.cumsum([0] + [(array.shape[-2] // _GAP + 1) * _GAP for array in arrays[:-1]])
    shape = whole_vectors((depth, starts[-1] + arrays[-1].shape[-2], width))
    out = np.full((*arrays[0].shape[:-3], *shape), fill, arrays[0].dtype)
    for array, start in zip(arrays, starts, strict=True):
        z, y, x = array.shape[-3:]
        out[..., :z, start : start + y, :x] = array
    return out


def block_units(planes: np.ndarray, block: Block, most: int) -> np.ndarray:
    """The moments (moment, block) of at most `most` blocks that hold pixels."""
    units = block_moments(planes, block).reshape(n_moments(len(planes)), -1)
    index = np.flatnonzero(units[0])
    return units.take(index[thin(len(index), most)], axis=1)


def unit_means(units: np.ndarray, n_channels: int) -> np.ndarray:
    """The mean (channel, unit) of each unit."""
    size = int(np.sqrt(2 * len(units)))
    return units[[i * (i + 1) // 2 for i in range(size - n_channels, size)]] / units[0]


def _distinct(planes: np.ndarray) -> int:
    pixels = usable_pixels(planes, planes.size)
    return len(np.unique(np.einsum("c,cn->n", np.exp(np.arange(len(pixels)) / 9), pixels)))
