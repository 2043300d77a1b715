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


@inline
def _ellipse(moments: np.ndarray, one: int | np.intp, two: int | np.intp, deep: bool) -> float:
    """In proportion to the size of the ellipse or ellipsoid with two sets' joint moments."""
    a, b = moments[one], moments[two]
    n = a[0] + b[0] + 1e-30
    z, y, x = (a[1] + b[1]) / n, (a[2] + b[2]) / n, (a[3] + b[3]) / n
    zz, zy, zx = (a[4] + b[4]) / n - z * z, (a[5] + b[5]) / n - z * y, (a[6] + b[6]) / n - z * x
    yy, yx, xx = (a[7] + b[7]) / n - y * y, (a[8] + b[8]) / n - y * x, (a[9] + b[9]) / n - x * x
    zz, yy, xx = zz + 1 / 12, yy + 1 / 12, xx + 1 / 12
    spread = yy * xx - yx * yx
    if deep:
        spread = zz * spread - zy * (zy * xx - yx * zx) + zx * (zy * yx - yy * zx)
    return np.sqrt(max(spread, 1e-9))


@kernel
def merge_over_passes(
    pairs: np.ndarray,
    levels: np.ndarray,
    summits: np.ndarray,
    moments: np.ndarray,
    deep: bool,
    rule: np.ndarray,
    group: np.ndarray,
) -> None:
    """Apply the fields of a `MergeRule` to each pass in turn."""
    typical, depth, slope, least, shape, slack, fragment = rule
    for k in range(len(levels)):
        one, two = _root(group, np.intp(pairs[k, 0])), _root(group, np.intp(pairs[k, 1]))
        if one == two:
            continue
        sizes, lower = (moments[one, 0], moments[two, 0]), min(summits[one], summits[two])
        if levels[k] + slack < lower and min(sizes) >= fragment * typical:
            apart = _ellipse(moments, one, one, deep) + _ellipse(moments, two, two, deep)
            gain = np.log(_ellipse(moments, one, two, deep) / apart)
            needed = max(depth - slope * np.log2((sizes[0] + sizes[1] + 1) / typical), least)
            dip = 1 - (levels[k] + slack) / lower
            if dip + min(shape * gain, dip) > needed:
                continue
        one, two = (one, two) if one < two else (two, one)
        group[two], summits[one] = one, max(summits[one], summits[two])
        for term in range(moments.shape[1]):
            moments[one, term] += moments[two, term]
    for basin in range(len(group)):
        group[basin] = group[group[basin]]
