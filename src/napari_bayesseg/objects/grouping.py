"""Which basins make one object, and which objects are kept."""

from typing import NamedTuple

import numpy as np

from ..engine.basins import MergeRule, Passes, merge_basins
from .graph import ENDS, SIDES, Graph
from .relief import ROUND_HOLE

# The fields of the `MergeRule`, and the depth that is used while the typical size is not known.
DEPTH, DEPTH_SLOPE, LEAST_DEPTH, SHAPE_WEIGHT = 0.22, 0.2, 0.1, 2.7
FIRST_DEPTH = 0.2
# The depth in pixels of a neck that the pixel grid alone can make.
NECK_SLACK = 0.42
# Shares of the typical size: a smaller part is not cut off, and a smaller object may be a speck.
FRAGMENT, SPECK = 0.2, 0.12
# It is one if it is narrower than this many pixels, or has under this share of typical contrast.
SPECK_WIDTH, FAINT = 12, 0.7

_EVERYTHING = MergeRule(1, 0, 0, 0, 0, np.inf, 0)
_BORDER_FLAGS = {"keep": 0, "drop_sides": SIDES, "drop": SIDES | ENDS}


class Typical(NamedTuple):
    """The size in pixels and the contrast of a typical object."""

    pixels: float
    contrast: float


def typical_object(graphs: list[Graph], split: bool) -> Typical:
    """Medians by width times contrast, which neither faint specks nor clumps sway."""
    rule = MergeRule(1, FIRST_DEPTH, 0, 0, SHAPE_WEIGHT, NECK_SLACK, 0) if split else _EVERYTHING
    found = np.hstack([np.array(_totals(graph, _merged(graph, rule)))[:, 1:] for graph in graphs])
    found = found[:, found[0] > 0]
    if not found.size:
        return Typical(1, 1)
    weights = np.sqrt(found[0]) * found[1]
    return Typical(*(_weighted_median(values, weights) for values in found))


def group_basins(graph: Graph, typical: float, split: bool) -> np.ndarray:
    """The leading basin of each basin's object, or 0 for a gap between objects."""
    rule = MergeRule(typical, DEPTH, DEPTH_SLOPE, LEAST_DEPTH, SHAPE_WEIGHT, NECK_SLACK, FRAGMENT)
    return _merged(graph, rule if split else _EVERYTHING)


def are_numbered_objects(graphs: list[Graph]) -> bool:
    """Whether the mask's values are objects already: several, and most of them in one piece."""
    if max(len(np.unique(graph.zones[graph.zones > 0])) for graph in graphs) < 2:
        return False
    pieces = [
        np.unique(graph.zones[np.unique(_merged(graph, _EVERYTHING))], return_counts=True)
        for graph in graphs
    ]
    return bool(np.mean(np.concatenate([n[values > 0] for values, n in pieces]) == 1) > 0.5)


def group_values(graph: Graph) -> np.ndarray:
    """As `group_basins`, with an object for each of the mask's values."""
    _, leaders, value = np.unique(graph.zones, return_index=True, return_inverse=True)
    return np.where(graph.zones > 0, leaders[value], 0)


def specks(graph: Graph, group: np.ndarray, typical: Typical, narrow: float) -> np.ndarray:
    """Which groups are far below the typical size, and also faint or under `narrow` pixels."""
    pixels, contrasts = _totals(graph, group)
    slight = (pixels < narrow) | (contrasts < FAINT * typical.contrast)
    return (pixels < SPECK * typical.pixels) & slight


def number_objects(
    graph: Graph,
    group: np.ndarray,
    dropped: np.ndarray | bool,
    sizes: tuple[float, float],
    border: str,
    order: np.ndarray,
) -> np.ndarray:
    """Each basin's label: from 1 by the least `order` in its object, and 0 if dropped."""
    pixels = np.bincount(group, graph.pixels, len(group))
    kept = (pixels > 0) & (sizes[0] <= pixels) & (pixels <= sizes[1]) & np.logical_not(dropped)
    kept[0] = kept[group[graph.borders & _BORDER_FLAGS[border] > 0]] = False
    first = order.copy()
    np.minimum.at(first, group, order)
    leaders, labels = np.flatnonzero(kept), np.zeros(len(kept), np.int32)
    labels[leaders[np.argsort(first[leaders])]] = np.arange(1, len(leaders) + 1)
    return labels[group]


def _totals(graph: Graph, group: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The pixels and the contrast of each group."""
    pixels = np.bincount(group, graph.pixels, len(group))
    light = np.bincount(group, graph.pixels * graph.contrasts, len(group))
    return pixels, light / np.maximum(pixels, 1)


def _weighted_median(values: np.ndarray, weights: np.ndarray) -> float:
    order = np.argsort(values)
    below = weights[order].cumsum()
    return float(values[order[np.searchsorted(below, below[-1] / 2)]])


def _merged(graph: Graph, rule: MergeRule) -> np.ndarray:
    """Merge the hills of each zone by `rule`, and give each hole to the object round it."""
    (pairs, heights), hole = graph.passes, graph.zones < 0
    zones = graph.zones[pairs]
    within = (zones[:, 0] == zones[:, 1]) | hole[pairs].all(1)
    # Two basins of one hole always merge.
    heights = np.where(hole[pairs[:, 0]], np.float32(np.inf), heights)
    group = merge_basins(Passes(pairs[within], heights[within]), graph.summits, graph.moments, rule)
    shores = group[pairs[hole[pairs].sum(1) == 1]]
    holes, hills = np.where(hole[shores[:, :1]], shores, shores[:, ::-1]).T
    lowest, highest = np.full(len(group), len(group)), np.zeros(len(group), int)
    np.minimum.at(lowest, holes, hills)
    np.maximum.at(highest, holes, hills)
    third = np.zeros(len(group), bool)
    third[holes[(hills != lowest[holes]) & (hills != highest[holes])]] = True
    holes = np.unique(holes[~third[holes]])
    # Two convex objects cannot enclose a round gap, so two that touch round one are one object.
    touching = np.sort(group[pairs[within]], 1) @ (len(group), 1)
    halves = np.isin(lowest[holes] * len(group) + highest[holes], touching)
    halves &= graph.zones[holes] == ROUND_HOLE
    holes = holes[halves | (lowest[holes] == highest[holes])]
    ties = np.r_[np.c_[holes, lowest[holes]], np.c_[holes, highest[holes]]].astype(np.int32)
    passes = Passes(ties, np.zeros(len(ties), np.float32))
    owner = merge_basins(passes, graph.summits, graph.moments, _EVERYTHING)
    walls = np.where(hole, 0, np.arange(len(group)))
    leaders = np.zeros(len(group), int)
    np.maximum.at(leaders, owner, walls)
    return leaders[owner][group]
