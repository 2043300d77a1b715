"""The two kernels that are built on union-find. A set's root is always its lowest member."""

import numpy as np

from .jit import inline, kernel


@inline
def _root(parent: np.ndarray, item: int | np.intp) -> int | np.intp:
    while parent[item] != item:
        parent[item] = parent[parent[item]]
        item = parent[item]
    return item


@kernel
def join_runs(
    first: np.ndarray,
    start: np.ndarray,
    stop: np.ndarray,
    height: int,
    across_planes: bool,
    parent: np.ndarray,
) -> None:
    """Union-find over runs that touch, each row against the row above and the plane above."""
    for row in range(len(first) - 1):
        for back, present in ((1, row % height > 0), (height, across_planes and row >= height)):
            if present:
                this, other = first[row], first[row - back]
                while this < first[row + 1] and other < first[row - back + 1]:
                    if start[this] < stop[other] and start[other] < stop[this]:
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


@kernel
def merge_over_passes(
    pairs: np.ndarray,
    levels: np.ndarray,
    summits: np.ndarray,
    pixels: np.ndarray,
    rule: np.ndarray,
    group: np.ndarray,
) -> None:
    """Apply the fields of a `MergeRule` to each pass in turn."""
    typical, share, slope, most, slack, fragment = rule
    for k in range(len(levels)):
        one, two = _root(group, np.intp(pairs[k, 0])), _root(group, np.intp(pairs[k, 1]))
        if one != two:
            both = pixels[one] + pixels[two]
            needed = min(share + slope * np.log2((both + 1) / typical), most)
            high = levels[k] >= needed * min(summits[one], summits[two]) - slack
            if high or min(pixels[one], pixels[two]) < fragment * typical:
                one, two = (one, two) if one < two else (two, one)
                group[two], pixels[one], summits[one] = one, both, max(summits[one], summits[two])
    for basin in range(len(group)):
        group[basin] = group[group[basin]]
