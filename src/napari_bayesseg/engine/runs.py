"""Connected parts of a mask, found and painted as runs of pixels along x."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from .unions import join_runs


@dataclass(frozen=True)
class Runs:
    """Stretches of equal, non-zero value along the rows of a (z, y, x) volume, in raster order.

    `row` is ``z * height + y``, and `stop` is one past a run's last pixel.
    """

    shape: tuple[int, ...]
    row: np.ndarray
    start: np.ndarray
    stop: np.ndarray

    @classmethod
    def of(cls, volume: np.ndarray) -> "Runs":
        """The runs of a mask or of labels."""
        rows = volume.reshape(-1, volume.shape[2])
        cut = np.ones((len(rows), rows.shape[1] + 1), bool)
        np.not_equal(rows[:, 1:], rows[:, :-1], out=cut[:, 1:-1])
        row, x = np.divmod(np.flatnonzero(cut), cut.shape[1])
        first = np.flatnonzero(x < rows.shape[1])
        first = first[rows[row[first], x[first]] != 0]
        return cls(volume.shape, row[first], x[first], x[first + 1])

    @property
    def lengths(self) -> np.ndarray:
        """Pixels in each run."""
        return self.stop - self.start

    def values(self, volume: np.ndarray) -> np.ndarray:
        """The first pixel of each run."""
        return volume[*np.divmod(self.row, self.shape[1]), self.start]

    def take(self, chosen: np.ndarray) -> "Runs":
        """Some of the runs."""
        return Runs(self.shape, self.row[chosen], self.start[chosen], self.stop[chosen])

    def moved(self, corner: np.ndarray, shape: tuple[int, ...]) -> "Runs":
        """The runs in a larger volume, of which theirs is the part that starts at `corner`."""
        z, y = np.divmod(self.row, self.shape[1]) + corner[:2, None]
        return Runs(shape, z * shape[1] + y, self.start + corner[2], self.stop + corner[2])

    def at_border(self) -> tuple[np.ndarray, np.ndarray]:
        """Which runs touch a side of the volume, and which the first or last plane of a stack."""
        (depth, height, width), (z, y) = self.shape, np.divmod(self.row, self.shape[1])
        sides = (y == 0) | (y == height - 1) | (self.start == 0) | (self.stop == width)
        return sides, ((z == 0) | (z == depth - 1)) & (depth > 1)

    def parts(self, across_planes: bool) -> np.ndarray:
        """Which part, joined by faces and counted from 0 in raster order, each run is in."""
        depth, height, _ = self.shape
        first = np.searchsorted(self.row, np.arange(depth * height + 1))
        part = np.arange(len(self.row))
        join_runs(first, self.start, self.stop, height, across_planes, part)
        return part

    def boxes(self, part: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each part's first index, and one past its last, as arrays of shape (3, parts)."""
        z, y = np.divmod(self.row, self.shape[1])
        low = np.full((3, part.max(initial=-1) + 1), max(self.shape))
        high = np.zeros_like(low)
        for axis, (first, last) in enumerate([(z, z + 1), (y, y + 1), (self.start, self.stop)]):
            np.minimum.at(low[axis], part, first)
            np.maximum.at(high[axis], part, last)
        return low, high

    def moments(self) -> np.ndarray:
        """For each run, the sums over its pixels of ``outer((1, z, y, x))``, as (4, 4, runs)."""
        lengths = self.lengths.astype(float)
        middle = (self.start + self.stop - 1) / 2
        terms = np.stack([np.ones_like(middle), *np.divmod(self.row, self.shape[1]), middle])
        sums = lengths * terms * terms[:, None]
        sums[3, 3] += lengths * (lengths**2 - 1) / 12
        return sums

    def pixels(self) -> np.ndarray:
        """The flat index of every pixel of every run."""
        lengths = self.lengths
        offsets = self.row * self.shape[2] + self.stop - lengths.cumsum()
        return np.repeat(offsets, lengths) + np.arange(lengths.sum())


def covariances(moments: np.ndarray) -> np.ndarray:
    """(n, 3, 3) from summed `Runs.moments`, with each pixel taken as a solid box."""
    means = moments[0, 1:] / moments[0, 0]
    return (moments[1:, 1:] / moments[0, 0] - means * means[:, None]).T + np.eye(3) / 12


def find_holes(mask: np.ndarray, widest: ArrayLike, in_planes: bool) -> tuple[Runs, np.ndarray]:
    """The gaps that a mask, or each of its planes, encloses, and the hole that each run is in.

    Gaps that are wider than `widest` (z, y, x) are left out.
    """
    in_planes = in_planes or len(mask) == 1
    gaps = Runs.of(~mask)
    part = gaps.parts(across_planes=not in_planes)
    low, high = (corner.T for corner in gaps.boxes(part))
    inside = (low > 0) & (high < mask.shape) & (high - low <= widest)
    enclosed = inside[:, int(in_planes) :].all(1)
    return gaps.take(enclosed[part]), (enclosed.cumsum() - 1)[part[enclosed[part]]]
