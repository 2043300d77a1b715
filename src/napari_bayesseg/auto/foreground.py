"""What a biologist would outline: objects that stand out from their surroundings."""

import math
from dataclasses import dataclass

import numpy as np

Spacing = tuple[float, float, float]


@dataclass(frozen=True)
class ForegroundRule:
    """What is frozen across images: a direction in channel space, and a level along it."""

    weights: tuple[float, ...]
    level: float

    def __post_init__(self) -> None:
        if not all(map(math.isfinite, (*self.weights, self.level))):
            raise ValueError("The foreground rule holds a number that is not finite.")

    def margin(self, spacing: Spacing) -> tuple[int, int, int]:
        """The overlap in pixels that chunks need to come out without seams."""
        return (0, 0, 0)


def fit_foreground(
    windows: list[np.ndarray], spacing: Spacing, rgb: bool, polarity: str
) -> ForegroundRule:
    """Learn the rule from float32 windows of shape (channel, z, y, x)."""
    values = np.concatenate(
        [w.reshape(len(w), -1)[:, :: 1 + w[0].size // 4096] for w in windows], 1
    )
    grey = values.mean(0)
    grey = grey[np.isfinite(grey)]
    if grey.size == 0:
        return ForegroundRule((0.0,) * len(values), 1.0)
    bright = grey.mean() >= np.median(grey) if polarity == "auto" else polarity == "bright"
    sign = 1 if bright else -1
    level = sign * np.percentile(grey, [1, 99]).mean()
    return ForegroundRule((sign / len(values),) * len(values), float(level))


def find_foreground(window: np.ndarray, rule: ForegroundRule, spacing: Spacing) -> np.ndarray:
    """The foreground of one frame or chunk, as booleans of shape (z, y, x)."""
    return np.tensordot(np.float32(rule.weights), window, 1) > rule.level
