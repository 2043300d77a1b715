"""Class count, class error and steadiness, beside k-means and a Gaussian mixture.

    python benchmarks/class_accuracy.py [FOLDER ...] [--nuclei FOLDER ...]

It scores generated scenes, and then each folder of pairs NAME.tif and NAME_truth.tif. A truth
holds one number for each class, or with --nuclei one for each object. docs/accuracy.md explains
the columns.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pages
import pairs
import pandas as pd
from families import FAMILIES
from learners import CLUSTERERS, blur_features, clustered, texture_features
from scipy.optimize import linear_sum_assignment
from threadpoolctl import threadpool_limits
from workloads import Scene, scenes, wrong

import napari_bayesseg as bs

BLURS, REACHES = (0, 1, 2, 4), (4, 8, 16)
VIEWS = {"blur": (blur_features, BLURS), "texture": (texture_features, REACHES)}
# Pixels that a peer is fitted on. A generated class of 0.1% still has ten of them.
GENERATED_SAMPLE, REAL_SAMPLE = 10_000, 4_000
SCORED = 40_000  # pixels of a real window on which every method is judged
OURS = ["No settings", "Count given"]


def forgiving_error(labels: np.ndarray, truth: np.ndarray) -> float:
    """The class error, after joining two of the classes found if that lowers it."""
    shared = pd.crosstab(labels, truth).to_numpy()

    def error(table: np.ndarray) -> float:
        overlap = table / (table.sum(1, keepdims=True) + table.sum(0) - table)
        return 1 - overlap[linear_sum_assignment(overlap, maximize=True)].sum() / table.shape[1]

    def joined(kept: int, gone: int) -> np.ndarray:
        table = shared.copy()
        table[kept] += table[gone]
        table[gone] = 0
        return table

    joins = (joined(*two) for two in combinations(range(len(shared)), 2))
    return min(map(error, (shared, *joins)))


def _segment(scene: Scene, count: int | None = None) -> bs.Segmentation:
    return bs.segment(scene.image, axes=scene.axes, n_classes=count, **scene.settings)


def score_generated(scene: Scene) -> dict[str, float]:
    """Each peer takes the blur that does best on this very scene."""
    found, told = _segment(scene), _segment(scene, scene.n_classes)
    row = {"excess": found.n_classes - scene.n_classes}
    for name, result in zip(OURS, (found, told), strict=True):
        row[name] = scenes.class_error(result.labels, scene.truth)
    views = [blur_features(scene.image, scene.axes, sigma) for sigma in BLURS]
    for peer in CLUSTERERS:
        tries = (clustered(view, peer, scene.n_classes, GENERATED_SAMPLE) for view in views)
        row[peer] = min(scenes.class_error(labels, scene.truth) for labels in tries)
    return row | {"Best peer": min(row[peer] for peer in CLUSTERERS)}


def score_real(scene: Scene, found: bs.Segmentation) -> tuple[dict, dict]:
    """Our errors, and the peers' by column and setting."""
    where = np.random.default_rng(0).permutation(scene.truth.size)[:SCORED]
    truth, count = scene.truth.ravel()[where], len(np.unique(scene.truth))
    ours = {"excess": found.n_classes - count}
    for name, result in zip(OURS, (found, _segment(scene, count)), strict=True):
        ours[name] = forgiving_error(np.ravel(result.labels)[where], truth)
    peers = {}
    for view, (describe, widths) in VIEWS.items():
        for width in widths:
            features = describe(scene.image, scene.axes, width)[where]
            for peer, extra in product(CLUSTERERS, (0, 1)):
                labels = clustered(features, peer, count + extra, REAL_SAMPLE)
                peers[f"{peer}, {view}", width, extra] = forgiving_error(labels, truth)
    return ours, peers


def score_set(group: list[Scene], results: list[bs.Segmentation]) -> pd.DataFrame:
    """A row for each image. Each peer takes the one setting that does best over the set."""
    ours, peers = zip(*map(score_real, group, results), strict=True)
    tuned: dict[str, list[float]] = {}
    for setting in peers[0]:
        errors = [image[setting] for image in peers]
        tuned[setting[0]] = min(tuned.get(setting[0], errors), errors, key=sum)
    return pd.DataFrame(ours).assign(**tuned, **{"Best peer": min(tuned.values(), key=sum)})


def error_rows(scores: Iterator[tuple[str, pd.DataFrame]]) -> Iterator[dict]:
    """A row for each set, and a last one in which every set weighs the same."""

    def row(name: str, *sets: pd.DataFrame) -> dict:
        images = pd.concat(sets, ignore_index=True)
        means = pd.DataFrame([s.drop(columns="excess").mean() for s in sets]).mean()
        return {
            "Images": name,
            "Count right": f"{sum(images.excess == 0)} of {len(images)}",
            "Too few, too many": f"{sum(images.excess < 0)}, {sum(images.excess > 0)}",
            **{column: f"{value:.3f}" for column, value in means.items()},
            "Images lost": sum(images["No settings"] > images["Best peer"]),
        }

    every = []
    for name, table in scores:
        every.append(table)
        yield row(name, table)
    if len(every) > 1:
        yield row("**All**", *every)


def retakes(scene: Scene) -> Iterator[tuple[str, np.ndarray, Callable]]:
    """Each retake's name, its image, and what it does to labels."""
    y, x = scene.axes.index("Y"), scene.axes.index("X")
    moves = {
        "Flipped": lambda a: np.flip(a, x),
        "Transposed": lambda a: a.swapaxes(y, x),
        "Cropped by 3 pixels": lambda a: a[(slice(None),) * y + (slice(3, None),) * 2],
    }
    for name, move in moves.items():
        yield name, move(scene.image), move
    values = scene.image.astype(np.float32)
    spread = 0.25 * np.abs(np.diff(values, axis=x)).mean()
    noise = np.random.default_rng(0).standard_normal(values.shape, np.float32)
    yield "A little noise added", values + spread * noise, np.asarray


def steadiness_rows(taken: list[tuple[Scene, bs.Segmentation]]) -> Iterator[dict]:
    outcomes: dict[str, list[tuple[bool, float]]] = {}
    for scene, first in taken:
        for name, image, move in retakes(scene):
            again = _segment(replace(scene, image=image))
            changed = wrong(again.labels, move(first.labels.astype(np.uint8) + 1))
            outcomes.setdefault(name, []).append((again.n_classes == first.n_classes, changed))
    outcomes["**All**"] = [outcome for group in outcomes.values() for outcome in group]
    for name, group in outcomes.items():
        same, changed = np.transpose(group)
        yield {
            "Retake": name,
            "Same count": f"{same.sum():.0f} of {len(same)}",
            "Pixels changed, median": f"{np.median(changed):.1%}",
            "Mean": f"{changed.mean():.1%}",
            "Worst": f"{changed.max():.1%}",
        }


def main() -> None:
    parser = pages.parser(__doc__)
    parser.add_argument("folders", nargs="*", type=pairs.folder)
    parser.add_argument(
        "--nuclei", nargs="+", default=[], type=pairs.folder, help="folders of numbered objects"
    )
    parser.add_argument("--images", type=int, default=4, help="the most from each folder")
    parser.add_argument("--side", type=int, default=pairs.SIDE, help="the widest window")
    parser.add_argument("--scenes", type=int, default=5, help="how many of each family; 0 for none")
    parser.add_argument("--seed", type=int, default=0, help="the first scene's; the rest count up")
    arguments = parser.parse_args()
    seeds, taken = range(arguments.seed, arguments.seed + arguments.scenes), []

    def generated() -> Iterator[tuple[str, pd.DataFrame]]:
        for name, make in FAMILIES.items() if seeds else ():
            yield name, pd.DataFrame(score_generated(make(np.random.default_rng(s))) for s in seeds)

    def real() -> Iterator[tuple[str, pd.DataFrame]]:
        for folder in arguments.nuclei + arguments.folders:
            nuclei = folder in arguments.nuclei
            group = pairs.windows(folder, arguments.images, arguments.side, nuclei)
            results = list(map(_segment, group))
            taken.extend(zip(group, results, strict=True))
            yield folder.name, score_set(group, results)

    tables = {"generated": error_rows(generated()), "real": error_rows(real())}
    if arguments.folders or arguments.nuclei:
        tables["steady"] = steadiness_rows(taken)
    # These images are too small to repay the peers' thread pools.
    with threadpool_limits(1):
        for name, rows in tables.items():
            if (text := pages.table(rows)) and arguments.write:
                pages.publish("accuracy.md", name, text)


if __name__ == "__main__":
    main()
