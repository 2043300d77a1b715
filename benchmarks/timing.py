"""Timing jobs side by side."""

import statistics
import time
from collections.abc import Callable

import numpy as np
from workloads import Scene

# Jobs take turns until each has run this often, or they have used this many seconds together.
MOST_RUNS, PATIENCE = 15, 0.6


def seconds(*jobs: Callable, patience: float = PATIENCE) -> list[float]:
    """The median time of each job. They take turns, so that a busy spell slows all alike."""
    rounds: list[list[float]] = []
    while len(rounds) < MOST_RUNS and np.sum(rounds) < patience:
        rounds.append([once(job) for job in jobs])
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def labels(segment: Callable, scene: Scene, **settings) -> np.ndarray:
    return np.asarray(segment(scene.image, axes=scene.axes, mask=scene.mask, **settings).labels)


def once(job: Callable) -> float:
    """The seconds that one call takes."""
    start = time.perf_counter()
    job()
    return time.perf_counter() - start
