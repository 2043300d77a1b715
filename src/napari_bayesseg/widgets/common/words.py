"""Counts, lists and times as the widgets say them."""

from collections.abc import Iterable


def count_of(n_classes: int) -> str:
    """A class count in words."""
    return "1 class" if n_classes == 1 else f"{n_classes} classes"


def listed(items: Iterable[object]) -> str:
    """Such as ``a, b and c``."""
    *others, last = map(str, items)
    return f"{', '.join(others)} and {last}" if others else last


def duration(seconds: float) -> str:
    """A time, no more exactly than it is known."""
    if seconds < 90:
        return f"{max(seconds, 1):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
