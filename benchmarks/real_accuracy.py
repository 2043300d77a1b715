"""Foreground Dice and object F1 on images with ground truth, beside classical thresholds.

    python benchmarks/real_accuracy.py FOLDER [FOLDER ...]

Each folder holds pairs NAME.tif and NAME_truth.tif. The truth is 0 on the background, and a number
for each object, or 1 for all of them. It prints Markdown tables with a row for each folder.
"""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pages
import pairs
import pandas as pd
from scipy import ndimage
from skimage import feature, filters, metrics, segmentation

import napari_bayesseg as bs

THRESHOLDS = {
    "Otsu": filters.threshold_otsu,
    "Li": filters.threshold_li,
    "Triangle": filters.threshold_triangle,
}
OURS = "bayesseg"
DICE, EMPTY, F1 = "Dice", "Foreground share of empty fields", "F1"


def threshold_masks(image: np.ndarray, colour: bool) -> dict[str, np.ndarray]:
    """The usual recipe: blur, threshold and fill holes. Stains are dark, so colour is inverted."""
    smooth = ndimage.gaussian_filter(-image.mean(-1) if colour else image.astype(float), 1)
    return {
        name: ndimage.binary_fill_holes(smooth > level(smooth))
        for name, level in THRESHOLDS.items()
    }


def watershed(mask: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """The usual split on the distance map, with the advantage of knowing the true object size."""
    size = np.median(np.unique(truth[truth > 0], return_counts=True)[1])
    radius = (size / np.pi) ** 0.5 if mask.ndim == 2 else (0.75 * size / np.pi) ** (1 / 3)
    depth = ndimage.gaussian_filter(ndimage.distance_transform_edt(mask), radius / 6)
    gap = max(round(0.7 * radius), 2)
    centres = feature.peak_local_max(depth, gap, threshold_abs=1, exclude_border=False)
    seeds = np.zeros(mask.shape, np.int32)
    seeds[*centres.T] = range(1, len(centres) + 1)
    pieces = segmentation.watershed(-depth, seeds, mask=mask)
    return np.where(np.bincount(pieces.ravel())[pieces] > size / 8, pieces, 0)


def dice(mask: np.ndarray, truth: np.ndarray) -> float:
    return 2 * np.count_nonzero(truth[mask]) / (mask.sum() + np.count_nonzero(truth))


def object_f1(objects: np.ndarray, truth: np.ndarray) -> float:
    """An object is right if it shares more than half of its union with a true one."""
    shared = metrics.contingency_table(truth, objects, sparse_type="array").toarray()
    true, found = shared.sum(1)[1:], shared.sum(0)[1:]
    hits = np.count_nonzero(3 * shared[1:, 1:] > np.add.outer(true, found))
    return 2 * hits / (np.count_nonzero(true) + np.count_nonzero(found))


def score(truth_path: Path) -> list[dict]:
    """A row for each measure that this image's truth allows."""
    scene = pairs.read(truth_path)
    truth, result = scene.truth, bs.segment(scene.image, axes=scene.axes)
    peers = threshold_masks(scene.image, "S" in scene.axes)
    masks = {OURS: result.foreground} | peers
    if not truth.any():
        return [{"measure": EMPTY} | {k: m.mean() for k, m in masks.items()}]
    rows = [{"measure": DICE} | {k: dice(m, truth) for k, m in masks.items()}]
    if truth.max() > 1:
        found = {OURS: bs.label_objects(result)} | {
            k: watershed(m, truth) for k, m in peers.items()
        }
        rows.append({"measure": F1} | {k: object_f1(o, truth) for k, o in found.items()})
    return rows


def summary(measure: str, scores: pd.DataFrame) -> Iterator[dict]:
    """Means by folder, our worst image, and on how many images some peer did better."""
    names, sign = [OURS, *THRESHOLDS], -1 if measure == EMPTY else 1

    def row(name: str, means: pd.Series, images: pd.DataFrame) -> dict:
        merit = sign * images[names]
        return {
            measure: name,
            "Images": len(images),
            **{column: f"{value:.3f}" for column, value in means.items()},
            "Our worst": f"{sign * merit[OURS].min():.3f}",
            "Images lost": sum(merit[list(THRESHOLDS)].max(axis=1) > merit[OURS]),
        }

    sets = scores.groupby("folder")
    for folder, images in sets:
        yield row(folder, images[names].mean(), images)
    if len(sets) > 1:
        yield row("**All**", sets[names].mean().mean(), scores)


def main() -> None:
    parser = pages.parser(__doc__)
    parser.add_argument("folders", nargs="+", type=pairs.folder)
    arguments = parser.parse_args()
    scores = pd.DataFrame(
        {"folder": folder.name} | row
        for folder in arguments.folders
        for path in pairs.truths(folder)
        for row in score(path)
    )
    for name, measures in {"foreground": (DICE, EMPTY), "objects": (F1,)}.items():
        tables = [pages.table(summary(m, scores[scores.measure == m])) for m in measures]
        if arguments.write and any(tables):
            pages.publish("accuracy.md", name, "\n\n".join(filter(None, tables)))


if __name__ == "__main__":
    main()
