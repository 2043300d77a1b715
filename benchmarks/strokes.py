"""A simulated user teaches bayesseg and a random forest by strokes.

    python benchmarks/strokes.py FOLDER [FOLDER ...]

Each folder holds two or more pairs NAME.tif and NAME_truth.tif, with one number for each class.
docs/accuracy.md explains how the user draws.
"""

import time
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

import numpy as np
import pages
import pairs
from learners import Forest
from scipy import ndimage
from skimage.graph import MCP_Geometric
from workloads import Scene

import napari_bayesseg as bs

FIRST_STROKES, ROUNDS = 4, 3  # strokes for each class at first; rounds of one more for each
REACH = 50  # pixels from a stroke's start to its end, where the region allows
STAGES = ("First strokes", "Corrected", "Next image")
LIMITS = (0.02, 0.1, 0.2, 0.35, 0.5)  # between the rows of the table of uncertainty


class Pupil:
    """bayesseg, with the methods of `Forest`."""

    def __init__(self, image: np.ndarray, axes: str) -> None:
        self.image, self.axes, self.teacher = image, axes, bs.Teacher(image, axes=axes)

    def teach(self, strokes: np.ndarray) -> np.ndarray:
        self.result = self.teacher.segment(strokes)
        return np.asarray(self.result.labels)

    def label(self, other: "Pupil") -> np.ndarray:
        return np.asarray(self.result.model.segment(other.image, axes=other.axes).labels)


def error(labels: np.ndarray, truth: np.ndarray) -> float:
    """The class error with the numbers as drawn: no class is renamed or joined."""
    masks = ((labels == number, truth == number) for number in np.unique(truth))
    return 1 - np.mean([np.sum(found & true) / np.sum(found | true) for found, true in masks])


def depth_in(region: np.ndarray) -> np.ndarray:
    """Each pixel's distance from the region's edge or the image's."""
    return ndimage.distance_transform_edt(np.pad(region, 1))[(slice(1, -1),) * region.ndim]


def stroke(rng: np.random.Generator, depth: np.ndarray, start: int) -> np.ndarray:
    """A path three pixels wide from a flat index, which avoids the region's edge where it can."""
    origin = np.array(np.unravel_index(start, depth.shape))
    box = tuple(slice(max(n - REACH, 0), n + REACH + 1) for n in origin)
    origin -= [part.start for part in box]
    near = depth[box]
    paths = MCP_Geometric(np.where(near > 0, 1 + 8 / np.maximum(near, 1) ** 2, np.inf))
    ends = np.argwhere(np.isfinite(paths.find_costs([tuple(origin)])[0]))
    lengths = np.linalg.norm(ends - origin, axis=1)
    ends = ends[abs(lengths - min(REACH, lengths.max())) <= 2]
    line = np.zeros(depth.shape, bool)
    line[box][*np.transpose(paths.traceback(tuple(rng.choice(ends))))] = True
    return ndimage.binary_dilation(line) & (depth > 0)


def first_strokes(rng: np.random.Generator, truth: np.ndarray) -> np.ndarray:
    strokes = np.zeros(truth.shape, np.uint8)
    for number in np.unique(truth):
        depth = depth_in(truth == number)
        appeal = np.minimum(depth, 3).ravel() ** 2
        for start in rng.choice(truth.size, FIRST_STROKES, p=appeal / appeal.sum()):
            strokes[stroke(rng, depth, start)] = number
    return strokes


def corrected(rng, strokes: np.ndarray, labels: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """One more stroke for each class, from the middle of the thickest patch that was missed."""
    strokes = strokes.copy()
    for number in np.unique(truth):
        if (missed := (truth == number) & (labels != number)).any():
            depth = depth_in(missed)
            strokes[stroke(rng, depth, depth.argmax())] = number
    return strokes


def lessons(learner: type, two: list[Scene], seed: int) -> np.ndarray:
    """The error at each stage and the seconds to the first labels, each image taught in turn."""
    pupils, set_up, rows = [], [], []
    for scene in two:
        start = time.perf_counter()
        pupils.append(learner(scene.image, scene.axes))
        set_up.append(time.perf_counter() - start)
    for this, other in ((0, 1), (1, 0)):
        rng, pupil, truth = np.random.default_rng([seed, this]), pupils[this], two[this].truth
        strokes = first_strokes(rng, truth)
        start = time.perf_counter()
        labels = pupil.teach(strokes)
        seconds, first = set_up[this] + time.perf_counter() - start, error(labels, truth)
        for _ in range(ROUNDS):
            strokes = corrected(rng, strokes, labels, truth)
            labels = pupil.teach(strokes)
        unseen = error(pupil.label(pupils[other]), two[other].truth)
        rows.append((first, error(labels, truth), unseen, seconds))
    return np.mean(rows, axis=0)


def row(name: str, ours: np.ndarray, forest: np.ndarray) -> dict:
    """Each cell gives our figure and then the forest's. Ours is bold where it is the worse."""
    cells = {"Set": name}
    for column, mine, theirs in zip((*STAGES, "Seconds"), ours, forest, strict=True):
        digits = 3 if column in STAGES else 2
        mark = "**" * int(mine > theirs)
        cells[column] = f"{mark}{mine:.{digits}f}{mark} / {theirs:.{digits}f}"
    return cells


def rows(sets: dict[Path, list[Scene]], seed: int) -> Iterator[dict]:
    every = []
    for folder, two in sets.items():
        # Untimed, so that no kernel is compiled or loaded on the clock.
        Pupil(two[0].image, two[0].axes).teach(
            first_strokes(np.random.default_rng([seed, 0]), two[0].truth)
        )
        every.append([lessons(learner, two, seed) for learner in (Pupil, Forest)])
        yield row(folder.name, *every[-1])
    ours, forest = np.mean(every, axis=0)
    yield (last := row("Mean of sets", ours, forest))
    ratios = (f"{ratio:.2f}" for ratio in ours / forest)
    yield dict(zip(last, ("Ours over the forest's", *ratios), strict=True))


def tally(result: bs.Segmentation, truth: np.ndarray) -> np.ndarray:
    """For each range of uncertainty: its share of the pixels, times 1, the mean, and the error."""
    stated, wrong = np.ravel(result.uncertainty), np.ravel(result.labels != truth)
    ranges = np.digitize(stated, LIMITS)
    sums = [np.bincount(ranges, weights, len(LIMITS) + 1) for weights in (None, stated, wrong)]
    return np.array(sums) / truth.size


def calibration(scenes: list[Scene], seed: int) -> Iterator[dict]:
    """How often labels are wrong at each uncertainty. Every image weighs the same."""
    sums = np.zeros((2, 3, len(LIMITS) + 1))
    for index, scene in enumerate(scenes):
        rng, pupil = np.random.default_rng([seed, index % 2]), Pupil(scene.image, scene.axes)
        strokes = first_strokes(rng, scene.truth)
        labels = pupil.teach(strokes)
        sums[0] += tally(pupil.result, scene.truth)
        for _ in range(ROUNDS):
            strokes = corrected(rng, strokes, labels, scene.truth)
            labels = pupil.teach(strokes)
        sums[1] += tally(pupil.result, scene.truth)
    names = [f"{low} to {high}" for low, high in pairwise((0, *LIMITS, 1))]
    columns = [*np.moveaxis(sums, 2, 0), sums.sum(2)]
    for name, stages in zip([*names, "All"], columns, strict=True):
        cells = {"Uncertainty": name}
        for stage, (share, stated, wrong) in zip(STAGES, stages, strict=False):
            cells[f"{stage}: pixels"] = f"{share / len(scenes):.0%}"
            means = np.array([stated, wrong]) / (share or np.nan)
            cells[f"{stage}: stated / wrong"] = "{:.2f} / {:.2f}".format(*means)
        yield cells


def main() -> None:
    parser = pages.parser(__doc__)
    parser.add_argument("folders", nargs="+", type=pairs.folder)
    parser.add_argument("--side", type=int, default=pairs.SIDE, help="the widest window")
    parser.add_argument("--seed", type=int, default=0, help="draws other strokes")
    arguments = parser.parse_args()
    sets = {folder: pairs.windows(folder, 2, arguments.side) for folder in arguments.folders}
    for folder, two in sets.items():
        if len(two) < 2 or any(np.ptp(scene.truth) == 0 for scene in two):
            parser.error(f"{folder} needs two images, each with two or more classes in its window")
    text = pages.table(rows(sets, arguments.seed))
    scenes = [scene for two in sets.values() for scene in two]
    chances = pages.table(calibration(scenes, arguments.seed))
    if arguments.write:
        pages.publish("accuracy.md", "calibration", chances)
        pages.publish("accuracy.md", "strokes", f"{text}\n\nTimed on {pages.machine()}")


if __name__ == "__main__":
    main()
