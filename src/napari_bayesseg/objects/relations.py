"""Which object holds which: spots in nuclei, or nuclei in colonies."""

import numpy as np

from .grids import whole_numbers


def overlaps(children: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Rows of a child, a parent and the number of pixels that they share."""
    both = (children != 0) & (parents != 0)
    labels = whole_numbers(children[both]), whole_numbers(parents[both])
    return _summed(np.c_[*labels, np.ones_like(labels[0])])


def find_parents(children: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
    """The parent of each of a frame's sorted `children`, or 0, from its chunks' `overlaps`."""
    held, found = _held(parts), np.zeros(len(children), np.int64)
    found[np.searchsorted(children, held[:, 0])] = held[:, 1]
    return found


def count_children(parents: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
    """How many children each of a frame's sorted `parents` has, from its chunks' `overlaps`."""
    return np.bincount(np.searchsorted(parents, _held(parts)[:, 1]), minlength=len(parents))


def _held(parts: list[np.ndarray]) -> np.ndarray:
    """Each child's row with its largest overlap. A tie goes to the lower parent."""
    rows = _summed(np.concatenate(parts))
    rows = rows[np.lexsort((-rows[:, 2], rows[:, 0]))]
    return rows[np.diff(rows[:, 0], prepend=0) != 0]


def _summed(rows: np.ndarray) -> np.ndarray:
    rows = rows[np.lexsort((rows[:, 1], rows[:, 0]))]
    first = np.flatnonzero(np.diff(rows[:, :2], axis=0, prepend=0).any(1))
    return np.c_[rows[first, :2], np.add.reduceat(rows[:, 2], first)]
