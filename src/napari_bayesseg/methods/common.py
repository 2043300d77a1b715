"""What every method receives and returns."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..engine.blocks import Block, Spacing, block_shape
from ..engine.gaussians import Gaussians
from ..engine.moments import block_moments, n_moments
from ..engine.sample import Sample, thin, usable_pixels
from ..errors import InputError
from ..settings import MAX_CLASSES, Settings

_PART_PIXELS = 2**17  # whose messages stay in cache


@dataclass(frozen=True, eq=False)
class Data:
    """The pixels that a model is fitted to.

    Attributes
    ----------
    sample : Sample
    floor : (channel,)
        The least variance of a class.
    spacing : relative pixel size (z, y, x)
    unit_cost : float
        Added to a pixel's cost, it gives the cost in the image's own units.
    """

    sample: Sample
    floor: np.ndarray
    spacing: Spacing
    unit_cost: float = 0.0

    @property
    def planes(self) -> np.ndarray:
        """(channel, z, y, x), NaN at excluded pixels."""
        return self.sample.planes

    @cached_property
    def valid(self) -> np.ndarray:
        """True at the pixels that count."""
        return ~np.isnan(self.planes[-1])

    @cached_property
    def parts(self) -> list[np.ndarray]:
        """The planes cut across y between rows of tiles, for threads. One tile is never cut."""
        height = self.sample.layout.cell[0]
        rows = self.planes.shape[2] // height
        count = min(rows, 2 * math.ceil(self.valid.size / _PART_PIXELS / 2))
        cuts = [height * (rows * i // count) for i in range(1, count)]
        return [np.ascontiguousarray(part) for part in np.split(self.planes, cuts, axis=2)]

    @cached_property
    def n_distinct(self) -> int:
        """How many different pixel values there are, counted to just past the most classes."""
        for most in (256, self.valid.size):
            pixels = usable_pixels(self.planes, most)
            count = len(np.unique(np.einsum("c,cn->n", np.exp(np.arange(len(pixels)) / 9), pixels)))
            if count > MAX_CLASSES:
                break
        return count

    def block(self, size: int) -> Block:
        """The shape of a block that is `size` pixels wide."""
        return block_shape(size, self.spacing, self.planes.shape[1])

    def counts(self, settings: Settings, n_units: int | None = None) -> list[int]:
        """The class counts to try, less those that the image is too poor to fill."""
        most = min(self.n_distinct, n_units or self.n_distinct)
        if settings.counts[0] > most:
            what = "distinct value" if most == self.n_distinct else "block"
            raise InputError(
                f"The image holds {most} {what}{'s' * (most > 1)}, too few for "
                f"{settings.n_classes} classes. Lower `n_classes`."
            )
        return [count for count in settings.counts if count <= most]


@dataclass(frozen=True, eq=False)
class Fit:
    """A method's classes, and how it came to their number.

    `scores` gives the H_s or MDL of each count, over `pixels` pixels, and can be pickled.
    `reason` says why the count was chosen. `blur` and `grain` describe edges: see `auto.rims`.
    """

    gaussians: Gaussians
    scores: Callable[[], dict[int, float]] = dict
    pixels: int = 0
    reason: str = ""
    beta: float = 0.0
    sweeps: int = 0
    blur: float = 0.0
    grain: float = 0.0


def block_units(planes: np.ndarray, block: Block, most: int) -> np.ndarray:
    """The moments (moment, block) of at most `most` blocks that hold pixels."""
    units = block_moments(planes, block).reshape(n_moments(len(planes)), -1)
    index = np.flatnonzero(units[0])
    return units.take(index[thin(len(index), most)], axis=1)


def unit_means(units: np.ndarray, n_channels: int) -> np.ndarray:
    """The mean (channel, unit) of each unit."""
    size = int(np.sqrt(2 * len(units)))
    return units[[i * (i + 1) // 2 for i in range(size - n_channels, size)]] / units[0]
