"""Laying out the tiles of a Leica scan by the stage's positions."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np
from scipy import sparse, spatial

Tiles = dict[int, tuple[int, ...]]
"""By tile number, the row and column of its corner in a mosaic."""

# Tiles that were meant to abut may lie this share of a tile apart, through the stage's error.
_SLACK = 0.02


def mosaics(
    series: Element, count: int, shape: Sequence[int], sizes: Sequence[float | None]
) -> list[Tiles]:
    """Tiles that touch or overlap, in groups. Where their places are unknown, each is alone.

    `shape` and `sizes` are a tile's, in pixels and in micrometres a pixel, along Y and X.
    """
    alone: list[Tiles] = [{tile: (0, 0)} for tile in range(count)]
    scan = series.find("Data/Image/Attachment[@Name='TileScanInfo']")
    if scan is None or len(tiles := scan.findall("Tile")) < count or not all(sizes):
        return alone
    # The stage's axes are swapped first, and then reversed, to give the image's.
    keys = ("PosX", "PosY") if scan.get("SwapXY") == "1" else ("PosY", "PosX")
    signs = [-1 if scan.get(key) == "1" else 1 for key in ("FlipY", "FlipX")]
    metres = np.array([[float(tile.get(key, 0)) for key in keys] for tile in tiles[:count]])
    corners = metres * signs * 1e6 / np.array(sizes)
    if len(np.unique(corners.round(), axis=0)) < count:
        return alone
    pairs = spatial.KDTree(corners / shape).query_pairs(1 + _SLACK, np.inf, output_type="ndarray")
    touching = sparse.coo_matrix((np.ones(len(pairs)), tuple(pairs.T)), (count, count))
    n_groups, group_of = sparse.csgraph.connected_components(touching, directed=False)
    groups = []
    for members in (np.flatnonzero(group_of == group) for group in range(n_groups)):
        places = (corners[members] - corners[members].min(axis=0)).round().astype(int)
        groups.append(dict(zip(members.tolist(), map(tuple, places.tolist()), strict=True)))
    return groups
