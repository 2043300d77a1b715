"""Which basins make one object, and which objects are kept."""

import numpy as np

from ..engine.basins import MergeRule, Passes, merge_basins
from .graph import ENDS, SIDES, Graph

# A neck is cut if it is narrower than this share of the smaller part, when the two parts together
# are of typical size. The share rises with each doubling: large clumps are cut more readily.
NECK_SHARE, NECK_SLOPE, MOST_NECK_SHARE = 0.82, 0.22, 0.97
# The share that is used while the typical size is not yet known.
FIRST_NECK_SHARE = 0.93
# The depth in pixels of a neck that the pixel grid alone can make.
NECK_SLACK = 0.05
# Shares of the typical size: a smaller part is not cut off, and a smaller object is a crumb.
FRAGMENT, CRUMB = 0.2, 0.12
# Nothing wider than this many pixels is a crumb, however large the other objects are.
CRUMB_WIDTH = 18

_EVERYTHING = MergeRule(1, 0, 0, 0, np.inf, 0)
_BORDER_FLAGS = {"keep": 0, "drop_sides": SIDES, "drop": SIDES | ENDS}


def typical_size(graphs: list[Graph], split: bool) -> float:
    """The pixels of a typical object: the median by width, which neither specks nor clumps sway."""
    rule = MergeRule(1, FIRST_NECK_SHARE, 0, 1, NECK_SLACK, 0) if split else _EVERYTHING
    sizes = np.concatenate([np.bincount(_merged(graph, rule), graph.pixels) for graph in graphs])
    sizes = np.sort(sizes[sizes > 0])
    widths = np.sqrt(sizes).cumsum()
    return float(sizes[np.searchsorted(widths, widths[-1] / 2)]) if len(sizes) else 1.0


def group_basins(graph: Graph, typical: float, split: bool) -> np.ndarray:
    """The leading basin of each basin's object, or 0 for a gap between objects."""
    rule = MergeRule(typical, NECK_SHARE, NECK_SLOPE, MOST_NECK_SHARE, NECK_SLACK, FRAGMENT)
    return _merged(graph, rule if split else _EVERYTHING)


def number_objects(
    graph: Graph, group: np.ndarray, sizes: tuple[float, float], border: str
) -> np.ndarray:
    """Each basin's label: from 1 in the order of the objects' first pixels, and 0 if dropped."""
    pixels = np.bincount(group, graph.pixels)
    kept = (pixels > 0) & (sizes[0] <= pixels) & (pixels <= sizes[1])
    kept[0] = kept[group[graph.borders & _BORDER_FLAGS[border] > 0]] = False
    first = graph.first.copy()
    np.minimum.at(first, group, graph.first)
    leaders, labels = np.flatnonzero(kept), np.zeros(len(kept), np.int32)
    labels[leaders[np.argsort(first[leaders])]] = np.arange(1, len(leaders) + 1)
    return labels[group]


def _merged(graph: Graph, rule: MergeRule) -> np.ndarray:
    """Merge the hills by `rule`, and give each hole to its object, if only one surrounds it."""
    pairs, heights = graph.passes
    hole = graph.summits < 0
    within = hole[pairs[:, 0]] == hole[pairs[:, 1]]
    # Two basins of one hole always merge.
    heights = np.where(hole[pairs[:, 0]], np.float32(np.inf), heights)
    group = merge_basins(Passes(pairs[within], heights[within]), graph.summits, graph.pixels, rule)
    shores = group[pairs[~within]]
    holes, hills = np.where(hole[shores[:, :1]], shores, shores[:, ::-1]).T
    owner = np.arange(len(group))
    owner[holes] = hills
    owner[holes[owner[holes] != hills]] = 0
    return owner[group]
