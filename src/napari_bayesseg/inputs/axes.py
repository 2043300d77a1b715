"""Moving between a user's axis order and the engine's."""

from typing import Any


def arrange(data: Any, axes: str, order: str) -> Any:
    """A view of `data`, whose axes are `axes`, with the axes `order`.

    Axes that `order` lacks must have length 1, and those that `axes` lacks are added with
    length 1, so ``arrange(arrange(a, axes, "TZYX"), "TZYX", axes)`` gives `a` back.
    """
    shared = [axis for axis in order if axis in axes and axis != "Q"]
    data = data[tuple(slice(None) if axis in shared else 0 for axis in axes)]
    kept = [axis for axis in axes if axis in shared]
    data = data.transpose([kept.index(axis) for axis in shared])
    return data[tuple(slice(None) if axis in shared else None for axis in order)]
