"""Connected parts of a mask, found and painted as runs of pixels along x."""

from dataclasses import dataclass

import numpy as np

from .jit import inline, kernel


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

    def parts(self, diagonal: bool, across_planes: bool = True) -> np.ndarray:
        """The connected part, from 0 in raster order, to which each run belongs."""
        depth, height, _ = self.shape
        first = np.searchsorted(self.row, np.arange(depth * height + 1))
        part = np.arange(len(self.row))
        _join(first, self.start, self.stop, height, int(diagonal), across_planes, part)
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

    def pixels(self) -> np.ndarray:
        """The flat index of every pixel of every run."""
        lengths = self.lengths
        offsets = self.row * self.shape[2] + self.stop - lengths.cumsum()
        return np.repeat(offsets, lengths) + np.arange(lengths.sum())


def fill_holes(mask: np.ndarray, widest: np.ndarray, spare: np.ndarray | None = None) -> None:
    """Fill, in place, the gaps that a plane of a C-ordered mask encloses.

    Gaps stay if they are wider along y or x than `widest`, or hold a pixel of `spare`.
    """
    gaps = Runs.of(~mask)
    part = gaps.parts(diagonal=False, across_planes=False)
    low, high = (corner[1:].T for corner in gaps.boxes(part))
    enclosed = ((low > 0) & (high < mask.shape[1:]) & (high - low <= widest)).all(1)
    holes, part = gaps.take(enclosed[part]), part[enclosed[part]]
    pixels, part = holes.pixels(), np.repeat(part, holes.lengths)
    if spare is not None:
        enclosed[part[spare.reshape(-1)[pixels]]] = False
    mask.reshape(-1)[pixels[enclosed[part]]] = True


@inline
def _root(parent: np.ndarray, item: int) -> int:
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


@kernel
def _join(
    first: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    height: int,
    slack: int,
    across_planes: bool,
    parent: np.ndarray,
) -> None:
    """Union-find over runs that touch, each row against the row above and the plane above."""
    for row in range(len(first) - 1):
        for back, present in ((1, row % height > 0), (height, across_planes and row >= height)):
            if present:
                this, other = first[row], first[row - back]
                while this < first[row + 1] and other < first[row - back + 1]:
                    if start[this] < stop[other] + slack and start[other] < stop[this] + slack:
                        one, two = _root(parent, this), _root(parent, other)
                        parent[max(one, two)] = min(one, two)
                    if stop[this] < stop[other]:
                        this += 1
                    else:
                        other += 1
    # A parent comes before its children, so one pass turns parents into numbers.
    count = 0
    for run in range(len(parent)):
        if parent[run] == run:
            parent[run] = count
            count += 1
        else:
            parent[run] = parent[parent[run]]
